#include "init/init.h"

#include "init/offer.h"
#include "target/vet.h"

/* Within the connection's own timeout, so that a slow table costs only itself. */
enum { STATEMENT_SECONDS = 10 };

static Config *draft_parse(const Draft *draft, GError **error)
{
    g_autofree char *text = draft_text(draft);
    g_autoptr(Config) config = config_parse(text, strlen(text), "init", error);
    return config && config_read_secrets(config, error) ? g_steal_pointer(&config) : NULL;
}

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
        db_query(study->db,
                 "SELECT TABLE_NAME FROM information_schema.TABLES WHERE "
                 "TABLE_SCHEMA = DATABASE() AND TABLE_TYPE <> 'VIEW' ORDER BY 1",
                 error);
    for (size_t i = 0; tables && i < tables->count; i++) {
        g_autoptr(GError) cause = NULL;
        Sample *sample = sample_take(study->db, rows_text(tables, i, 0), &cause);
        if (sample)
            g_ptr_array_add(study->samples, sample);
        else if (!study_pass_over(study, rows_text(tables, i, 0), &cause, error))
            return false;
    }
    return tables != NULL;
}

static bool study_gather(Study *study, const Server *redis, GError **error)
{
    if (!take_samples(study, error))
        return false;
    relations_find(study);
    return (!redis || families_find(study, redis, error)) && relations_load(study, error) &&
           rosters_load(study, error) && (!redis || families_load(study, redis, error));
}

static void ask_for_follow(Draft *draft, const Study *study)
{
    DraftSection *part = draft_add(draft, SECTION_FOLLOW, NULL);
    part_doubt(
        part,
        "Which table holds the follows? None of the %u that could be read has pairs of users "
        "that look like follows.",
        study->samples->len);
    part_set(part, "table", "...");
    part_set(part, "from", "...");
    part_set(part, "to", "...");
}

/* A section is offered only if a repair would accept it. */
static bool vet_sections(Draft *draft, Db *db, GError **error)
{
    g_autoptr(Config) config = draft_parse(draft, error);
    g_autoptr(Schema) schema = config ? schema_open(config, db, NULL, error) : NULL;
    for (size_t i = 0, next = 0; schema && i < draft->parts->len; i++) {
        DraftSection *part = draft->parts->pdata[i];
        if (!part->sure || part->kind < SECTION_TABLE)
            continue;
        g_autoptr(GError) cause = NULL;
        if (vet_target(schema, config->targets->pdata[next++], db, true, &(Target *){0}, &cause))
            continue;
        if (error_is(cause, ERROR_CONNECTION))
            return fail_with(error, &cause);
        part_doubt(part, "A repair would stop at this section. Can you settle it? %s.",
                   cause->message);
    }
    return schema != NULL;
}

/* A table's vetoes count only while it is a target; without them, blocked pairs would be added. */
static void hold_back_for_vetoes(const Draft *draft)
{
    for (size_t i = 0; i < draft->parts->len; i++) {
        const DraftSection *table = draft->parts->pdata[i];
        for (size_t j = 0; table->vetoes && !table->sure && j < draft->parts->len; j++) {
            DraftSection *part = draft->parts->pdata[j];
            if (part->sure && part->holds_friends)
                part_doubt(part,
                           "Rows of %s may forbid some friendships. Can you switch that on first, "
                           "or name those rows in an [exclude] section?",
                           table->title);
        }
    }
}

bool init_describe(Draft *draft, bool *found, GError **error)
{
    const DraftSection *last = draft->parts->pdata[draft->parts->len - 1];
    g_autoptr(Config) config = draft_parse(draft, error);
    if (config && !config->mysql.database)
        return fail(error, ERROR_CONFIG, "init needs --database; see mutuald init --help");
    g_autoptr(Db) db = config ? db_connect(&config->mysql, NULL, error) : NULL;
    g_autoptr(Study) study = study_new(db, draft);
    if (!db || !limit_statements(db, &config->mysql, error) ||
        !study_gather(study, last->kind == SECTION_REDIS ? &config->redis : NULL, error))
        return false;

    Guess guess;
    g_autoptr(GHashTable) described = g_hash_table_new(NULL, NULL);
    Offer offer = {.study = study, .draft = draft, .described = described};
    *found = guess_follow(study, &guess, &offer.rival);
    if (!*found) {
        ask_for_follow(draft, study);
        return true;
    }
    if (!rosters_choose_users(study, guess.follow, &offer.users_are_evident, error))
        return false;
    bool explains = guess_refine(study, &guess, true) > 0;
    g_autoptr(Model) model = model_new(study, &guess);
    offer.model = model;
    offer_all(&offer);
    if (!explains)
        draft_remark(
            draft, "Nothing was found to agree with the follows.%s",
            last->kind == SECTION_REDIS ? "" : " To look in Redis too, see mutuald init --help.");
    bool ok = vet_sections(draft, db, error);
    hold_back_for_vetoes(draft);
    return ok;
}
