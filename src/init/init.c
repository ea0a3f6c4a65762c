#include "init/init.h"

#include "init/named_values.h"
#include "init/offer.h"
#include "init/proof.h"
#include "init/propose.h"
#include "init/reference.h"
#include "init/shards.h"

/* Within the connection's own timeout, so that a slow table costs only itself. */
enum { STATEMENT_SECONDS = 10 };

static bool limit_statements(Db *db, const Server *server, GError **error)
{
    unsigned milliseconds = (unsigned)(MIN(STATEMENT_SECONDS, server->timeout / 2) * 1000);
    g_autofree char *sql = g_strdup_printf(db_is_mariadb(db) ? "SET max_statement_time = %u / 1000"
                                                             : "SET max_execution_time = %u",
                                           milliseconds);
    return db_execute(db, sql, NULL, error);
}

static bool take_samples(Study *study, GError **error)
{
    g_autoptr(Rows) tables =
        db_query_catalog(study->db, error,
                         "SELECT TABLE_NAME FROM information_schema.TABLES WHERE "
                         "TABLE_SCHEMA = DATABASE() AND TABLE_TYPE <> 'VIEW' ORDER BY 1");
    for (size_t i = 0; tables && i < tables->count; i++) {
        g_autoptr(GError) cause = NULL;
        Sample *sample = sample_take(study->db, rows_text(tables, i, 0), &cause);
        if (sample)
            g_ptr_array_add(study->samples, sample);
        else if (!study_pass_over(study, rows_text(tables, i, 0), &cause, error))
            return false;
    }
    strip_shared_prefix(study);
    return tables != NULL;
}

static bool study_gather(Study *study, const Server *redis, GError **error)
{
    return relations_find(study, error) && (!redis || families_find(study, redis, error)) &&
           relations_load(study, error) && rosters_load(study, error) &&
           named_values_load(study, error) && (!redis || families_load(study, redis, error));
}

static void ask_for_follow(Draft *draft, const Study *study, const char *shards)
{
    DraftSection *part = draft_add(draft, SECTION_FOLLOW, NULL);
    if (shards)
        part_doubt(part,
                   "The follows seem to be split among the shards %s. Can you join them through "
                   "Spider, as shown below?",
                   shards);
    else
        part_doubt(
            part,
            "Which table holds the follows? None of the %u that could be read has pairs of users "
            "that look like follows.",
            study->samples->len);
    part_set(part, "table", "...");
    part_set(part, "from", "...");
    part_set(part, "to", "...");
}

static bool describe_follows(Study *study, const char *shards, bool with_redis, bool *found,
                             GError **error)
{
    Draft *draft = study->draft;
    Guess guess;
    g_autoptr(GHashTable) described = g_hash_table_new(NULL, NULL);
    Offer offer = {.study = study, .draft = draft, .described = described};
    /* Beside shards of follows, a whole table is more likely a copy of them. */
    *found = !shards && guess_follow(study, &guess, &offer.rival);
    if (!*found) {
        ask_for_follow(draft, study, shards);
        return true;
    }
    if (!rosters_choose_users(study, guess.follow, &offer.users_are_evident, error))
        return false;
    bool explains = guess_refine(study, &guess, true) > 0;
    g_autoptr(Model) model = model_new(study, &guess);
    offer.model = model;
    offer_all(&offer);
    const DraftSection *offered = draft->parts->pdata[draft->parts->len - 1];
    if (!explains && offered->kind < SECTION_TABLE)
        draft_remark(draft, "Nothing was found that is derived from `%s`.%s",
                     guess.follow->sample->table->name,
                     with_redis ? "" : " To look in Redis too, see mutuald init --help.");
    return true;
}

bool init_describe(Draft *draft, bool *found, GError **error)
{
    const DraftSection *last = draft->parts->pdata[draft->parts->len - 1];
    g_autoptr(Config) config = draft_parse(draft, error);
    if (config && !config->mysql.database)
        return fail(error, ERROR_CONFIG, "init needs --database; see mutuald init --help");
    g_autoptr(Db) db = config ? db_connect(&config->mysql, NULL, error) : NULL;
    g_autoptr(Study) study = study_new(db, draft);
    if (!db || !limit_statements(db, &config->mysql, error) || !take_samples(study, error))
        return false;
    g_autofree char *shards = shards_set_aside(study);
    const Server *redis = last->kind == SECTION_REDIS ? &config->redis : NULL;
    if (!study_gather(study, redis, error))
        return false;

    g_autoptr(CountMatches) matches = count_matches_find(study, redis, error);
    if (!matches)
        return false;
    for (size_t i = 0; i < study->relations->len; i++) {
        LinkTable *relation = study->relations->pdata[i];
        relation->of_things = count_matches_show_things(matches, relation);
    }
    if (!describe_follows(study, shards, redis != NULL, found, error))
        return false;
    propose_relations(study, matches);
    if (!study_check(study, error) || !proof_perform(study, error))
        return false;
    *found |= propose_keep_needed(draft);
    return true;
}
