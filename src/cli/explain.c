#include "cli/explain.h"

#include "base/text.h"
#include "cli/history.h"
#include "run/explain.h"
#include "run/report.h"

static bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static void print_follow(const json_t *users, const json_t *follow)
{
    const char *first = json_string_value(json_array_get(users, 0));
    const char *second = json_string_value(json_array_get(users, 1));
    puts("follow");
    if (second) {
        printf("  %s %s %s\n", first, flag_at(follow, "follows") ? "follows" : "does not follow",
               second);
        printf("  %s %s %s\n", second,
               flag_at(follow, "followed_back") ? "follows" : "does not follow", first);
    } else {
        printf("  %s has friends: %s, followers: %s, following: %s\n", first,
               text_count((uint64_t)json_integer_at(follow, "friends")).text,
               text_count((uint64_t)json_integer_at(follow, "followers")).text,
               text_count((uint64_t)json_integer_at(follow, "following")).text);
    }
    for (size_t i = 0; i < json_array_size(users); i++)
        if (json_is_false(json_array_get(json_object_get(follow, "live"), i)))
            printf("  %s is missing or not live in [users], so their follows are ignored\n",
                   json_string_value(json_array_get(users, i)));
    if (flag_at(follow, "excluded"))
        puts("  a row of an [exclude] table forbids their friendship");
    if (second)
        printf("  so they are %s\n", flag_at(follow, "friends") ? "friends" : "not friends");
    if (flag_at(follow, "vetoed"))
        puts("  a row vetoes adding the pair, so it is not added where it is absent");
}

static void print_relation(const json_t *relation, const json_t *previous)
{
    const json_t *ends = json_object_get(relation, "ends"), *end;
    const char *filter = json_text_at(relation, "filter");
    const char *live = flag_at(relation, "has_where") ? "live " : "";
    uint64_t count = (uint64_t)json_integer_at(relation, "count");
    size_t index;
    if (g_strcmp0(json_text_at(previous, "name"), json_text_at(relation, "name")) != 0 ||
        g_strcmp0(json_text_at(previous, "filter"), filter) != 0)
        printf("%s%s%s\n", json_text_at(relation, "name"), filter ? " where " : "",
               filter ? filter : "");
    printf("  `%s` has ", json_text_at(relation, "table"));
    if (json_array_size(ends) == 2)
        printf("%s %srow", count ? "a" : "no", live);
    else
        printf("%s %s%s%s", text_count(count).text, live,
               flag_at(relation, "by_rows") ? "row" : "pair", count == 1 ? "" : "s");
    json_array_foreach (ends, index, end)
        printf(" %s %s = %s", index ? "and" : "with", json_text_at(end, "column"),
               json_text_at(end, "id"));
    putchar('\n');
    json_array_foreach (ends, index, end)
        if (!flag_at(end, "live"))
            printf("  %s is missing or not live in %s, so its rows are ignored\n",
                   json_text_at(end, "id"), json_text_at(end, "entity"));
}

/* The follower comes first, whichever end is the owner. */
static void print_pair(const json_t *pair, const json_t *target)
{
    const char *owner = json_text_at(pair, "owner"), *member = json_text_at(pair, "member");
    const char *holds = json_text_at(target, "holds");
    bool incoming = g_strcmp0(holds, "followers") == 0 || g_strcmp0(holds, "incoming") == 0;
    if (!member) {
        fputs(owner, stdout);
        return;
    }
    printf("%s -> %s", incoming ? member : owner, incoming ? owner : member);
    if (g_strcmp0(json_text_at(target, "entry"), "flag") != 0)
        printf(" (list of %s, entry %s)", owner, member);
}

static void print_counter(const json_t *entry)
{
    json_int_t have = json_integer_at(entry, "have"), want = json_integer_at(entry, "want");
    if (json_text_at(entry, "problem"))
        printf("WRONG: it should be %" JSON_INTEGER_FORMAT ", but %s\n", want,
               json_text_at(entry, "problem"));
    else if (have != want)
        printf("WRONG: it is %" JSON_INTEGER_FORMAT ", but should be %" JSON_INTEGER_FORMAT "\n",
               have, want);
    else if (flag_at(entry, "absent"))
        puts("ok: there is no such counter, and nothing to count");
    else
        printf("ok: it is %" JSON_INTEGER_FORMAT "\n", have);
}

static void print_entry(const json_t *entry, const json_t *target)
{
    const char *verdict = json_text_at(entry, "verdict"), *thing = json_text_at(target, "entry");
    json_int_t have = json_integer_at(entry, "have"), want = json_integer_at(entry, "want");
    const char *age = flag_at(entry, "too_old") ? ", as it is not among the newest" : "";
    fputs("  ", stdout);
    print_pair(entry, target);
    fputs(": ", stdout);
    if (g_str_equal(verdict, "locked"))
        puts("unknown: the application is changing it; ask again");
    else if (g_str_equal(verdict, "uncached"))
        printf("ok: no %s, which its mode allows\n", thing);
    else if (!json_text_at(entry, "member"))
        print_counter(entry);
    else if (have == want)
        printf(have ? "ok: the %s is there%s\n" : "ok: no %s%s\n", thing, age);
    else if (have < want)
        printf("WRONG: the %s is missing\n", thing);
    else if (want > 0)
        printf("WRONG: the %s is there %" JSON_INTEGER_FORMAT " times\n", thing, have);
    else
        printf("WRONG: the %s should not be there%s\n", thing, age);
}

/* `id` is NULL if a pair was asked about. */
static void print_target(const char *name, const json_t *target, const char *id)
{
    if (json_text_at(target, "error")) {
        printf("%s\n  cannot be read: %s\n", name, json_text_at(target, "error"));
        return;
    }
    const char *thing = json_text_at(target, "entry");
    printf("%s (holds = %s)\n", name, json_text_at(target, "holds"));
    size_t index;
    json_t *entry, *entries = json_object_get(target, "entries");
    json_array_foreach (entries, index, entry)
        print_entry(entry, target);
    if (json_integer_at(target, "more"))
        printf("  and %s more that are wrong; mutuald check --user ID --list prints them all\n",
               text_count((uint64_t)json_integer_at(target, "more")).text);
    uint64_t own = (uint64_t)json_integer_at(target, "right_as_owner");
    uint64_t others = (uint64_t)json_integer_at(target, "right") - own;
    if (!id || g_str_equal(thing, "counter"))
        return;
    printf("  %s: %s %s%s ", json_array_size(entries) ? "the rest is right" : "ok",
           text_count(own).text, thing, text_plural(own));
    printf(g_str_equal(thing, "flag") ? "set on rows from %s, and %s on rows to %s\n"
                                      : "in the list of %s, and %s in other lists that name %s\n",
           id, text_count(others).text, id);
}

static void print_last_change(const json_t *change, const json_t *targets)
{
    g_autofree char *started = history_time(json_integer_at(change, "started"));
    const char *name = json_text_at(change, "target"), *state = json_text_at(change, "state");
    const char *action = json_text_at(change, "action");
    const json_t *target = json_object_get(targets, name);
    json_int_t run = json_integer_at(change, "run");
    if (g_strcmp0(json_text_at(target, "entry"), "flag") == 0)
        action = g_str_equal(action, "add") ? "set the flag on" : "clear the flag on";
    printf("\nLast changed by run %" JSON_INTEGER_FORMAT
           " on %s. `mutuald history %" JSON_INTEGER_FORMAT
           "` lists all its changes; the last one here was:\n  %s: %s ",
           run, started, run, name, action);
    print_pair(change, target);
    if (!json_text_at(change, "member"))
        printf(" from %" JSON_INTEGER_FORMAT " to %" JSON_INTEGER_FORMAT,
               json_integer_at(change, "have"), json_integer_at(change, "want"));
    puts(g_str_equal(state, "made")     ? ""
         : g_str_equal(state, "undone") ? " (undone since)"
                                        : " (perhaps not made)");
}

static void print_explanation(const json_t *result)
{
    const json_t *users = json_object_get(result, "users");
    const char *name;
    json_t *target, *entry;
    size_t index;
    if (json_object_get(result, "follow"))
        print_follow(users, json_object_get(result, "follow"));
    const json_t *relations = json_object_get(result, "relations");
    json_array_foreach (relations, index, entry)
        print_relation(entry, index ? json_array_get(relations, index - 1) : NULL);
    json_object_foreach (json_object_get(result, "targets"), name, target)
        print_target(name, target,
                     json_array_size(users) == 1 ? json_string_value(json_array_get(users, 0))
                                                 : NULL);
    const char *other = json_text_at(result, "other_entity");
    if (other)
        printf("\nBoth ids were taken for users. If the second is an id in %s, write %s=%s.\n",
               other, other, json_string_value(json_array_get(users, 1)));
    const json_t *change = json_object_get(result, "last_change");
    if (json_text_at(result, "journal_error"))
        printf("\n%s\n", json_text_at(result, "journal_error"));
    else if (json_is_null(change))
        puts(json_array_size(users) == 1 ? "\nNo run in the history has changed this."
                                         : "\nNo run in the history has changed this pair. For "
                                           "changes to a counter, explain its id alone.");
    else
        print_last_change(change, json_object_get(result, "targets"));
}

ExitStatus command_explain(Invocation *invocation, GError **error)
{
    if (!command_parse(invocation, NULL, 1, 2, error))
        return EXIT_USAGE;
    g_autoptr(Config) config = config_load(invocation->config_path, error);
    g_autoptr(json_t) result =
        config ? explain_perform(config, invocation->argv[1],
                                 invocation->argc > 2 ? invocation->argv[2] : NULL, error)
               : NULL;
    if (!result)
        return EXIT_FAILED;
    if (invocation->json)
        command_print_json(result);
    else
        print_explanation(result);
    const char *name;
    json_t *target;
    json_object_foreach (json_object_get(result, "targets"), name, target)
        if (json_text_at(target, "error"))
            return EXIT_FAILED;
    return EXIT_OK;
}
