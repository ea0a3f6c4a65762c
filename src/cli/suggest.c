#include "cli/suggest.h"

#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "suggest/candidates.h"
#include "suggest/common.h"
#include "suggest/input.h"
#include "suggest/load.h"
#include "suggest/skew.h"

#define DEFAULT_TOP 10
#define DEFAULT_LIMIT 1000000000

/* Each has a connection while loading, and then arrays as long as the list of users. */
enum { MOST_DEFAULT_WORKERS = 8 };

typedef bool (*Answer)(int file, const Network *network, const Question *question, GError **error);

typedef struct {
    char *input, *least, *top, *max_followers, *limit;
    gboolean mutual, ignore_case, match_case;
} Options;

static void options_clear(Options *options)
{
    g_free(options->input);
    g_free(options->least);
    g_free(options->top);
    g_free(options->max_followers);
    g_free(options->limit);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

/* Leaves `*number` alone if the option was not given. */
static bool number_parse(const char *option, const char *text, uint64_t most, uint64_t *number,
                         GError **error)
{
    guint64 value = *number;
    if (text && !g_ascii_string_to_unsigned(text, 10, 1, most, &value, NULL))
        return fail(error, ERROR_CONFIG,
                    "%s takes a whole number from 1 to %" G_GUINT64_FORMAT ", not \"%s\"", option,
                    (guint64)most, text_excerpt_of(text).text);
    *number = value;
    return true;
}

/* `own` is the option that only this command has. */
static bool question_parse(Question *question, Invocation *invocation, Options *options,
                           GOptionEntry own, int ids, GError **error)
{
    const GOptionEntry entries[] = {
        {"input", 0, 0, G_OPTION_ARG_FILENAME, &options->input,
         "Read lines such as \"user001: user003,user007\"; - is standard input", "FILE"},
        own,
        {"min", 0, 0, G_OPTION_ARG_FILENAME, &options->least,
         "Drop pairs that share fewer than N users (default: 1)", "N"},
        {"max-followers", 0, 0, G_OPTION_ARG_FILENAME, &options->max_followers,
         "Do not count shared users who have more than N followers (default: no limit)", "N"},
        {"limit", 0, 0, G_OPTION_ARG_FILENAME, &options->limit,
         "Refuse to go through more than N pairs (default: " G_STRINGIFY(DEFAULT_LIMIT) ")", "N"},
        {"ignore-case", 0, 0, G_OPTION_ARG_NONE, &options->ignore_case,
         "In the input, Ann and ann are one user", NULL},
        {"match-case", 0, 0, G_OPTION_ARG_NONE, &options->match_case,
         "In the input, Ann and ann are two users", NULL},
        {},
    };
    if (!command_parse(invocation, entries, 0, ids, error))
        return false;
    *question = (Question){.typed = invocation->argv + 1,
                           .typed_count = (unsigned)invocation->argc - 1,
                           .mutual = options->mutual,
                           .least = 1,
                           .top = DEFAULT_TOP,
                           .limit = DEFAULT_LIMIT,
                           .json = invocation->json,
                           .workers = MIN(g_get_num_processors(), MOST_DEFAULT_WORKERS)};
    if (question->typed_count > 0 && question->typed_count < (unsigned)ids)
        return fail(error, ERROR_CONFIG, "give two ids, or none for every pair");
    if (options->ignore_case && options->match_case)
        return fail(error, ERROR_CONFIG, "give --ignore-case or --match-case, not both");
    if ((options->ignore_case || options->match_case) && !options->input)
        return fail(error, ERROR_CONFIG,
                    "--ignore-case and --match-case go with --input; in the database, the "
                    "column's collation decides");
    return number_parse("--min", options->least, UINT32_MAX, &question->least, error) &&
           number_parse("--top", options->top, UINT32_MAX, &question->top, error) &&
           number_parse("--max-followers", options->max_followers, UINT32_MAX,
                        &question->max_followers, error) &&
           number_parse("--limit", options->limit, UINT64_MAX, &question->limit, error);
}

static Follows *question_load(Question *question, const Invocation *invocation,
                              const Options *options, GError **error)
{
    if (options->input) {
        CaseRule rule = options->ignore_case ? CASE_IGNORE : CASE_REFUSE;
        return input_load(options->input, options->match_case ? CASE_MATCH : rule, question, error);
    }
    g_autoptr(Config) config = config_load(invocation->config_path, error);
    if (!config)
        return NULL;
    if (config->workers)
        question->workers = config->workers;
    return load_follows(config, question, error);
}

/* Says why an answer may be shorter than expected. */
static void question_warn(const Question *question, const Network *network)
{
    for (unsigned i = 0; i < question->typed_count; i++)
        if (network->asked[i] == NO_USER ||
            adjacency_of(&network->following, network->asked[i]).count == 0)
            log_warning("%s follows nobody", network->asked_names[i]->str);
    if (question->typed_count == 0 && network->following.offsets[network->names.count] == 0)
        log_warning("there are no follows");
    g_autofree char *left_out = skew_describe_left_out(network, question);
    if (left_out)
        log_warning("%s", left_out);
}

static ExitStatus question_answer(Invocation *invocation, Options *options, GOptionEntry own,
                                  int ids, Answer answer, GError **error)
{
    Question question = {};
    if (!question_parse(&question, invocation, options, own, ids, error))
        return EXIT_USAGE;
    Follows *follows = question_load(&question, invocation, options, error);
    g_autoptr(Network) network = follows ? network_build(follows, &question, error) : NULL;
    if (!network || !skew_check(network, &question, error))
        return EXIT_FAILED;
    question_warn(&question, network);
    return answer(STDOUT_FILENO, network, &question, error) ? EXIT_OK : EXIT_FAILED;
}

ExitStatus command_common(Invocation *invocation, GError **error)
{
    g_auto(Options) options = {};
    GOptionEntry mutual = {.long_name = "mutual",
                           .arg = G_OPTION_ARG_NONE,
                           .arg_data = &options.mutual,
                           .description = "Count only friends"};
    return question_answer(invocation, &options, mutual, 2, common_write, error);
}

ExitStatus command_suggest(Invocation *invocation, GError **error)
{
    g_auto(Options) options = {.mutual = TRUE};
    GOptionEntry top = {.long_name = "top",
                        .arg = G_OPTION_ARG_FILENAME,
                        .arg_data = &options.top,
                        .description =
                            "Candidates for each user (default: " G_STRINGIFY(DEFAULT_TOP) ")",
                        .arg_description = "N"};
    return question_answer(invocation, &options, top, 1, candidates_write, error);
}
