/* Each section against its table: what would stop a repair, and what would slow it down. */
#include "base/text.h"
#include "doctor/parts.h"
#include "store/mysql/sql.h"
#include "target/vet.h"

typedef struct {
    Findings *findings;
    Db *db;
    Schema *schema;     /* NULL if the follow table cannot be bound */
    GPtrArray *unbound; /* the sections of relations that cannot be */
} Round;

/* Two parts of this many characters fit the engine's longest key, in any character set. */
static unsigned longest_part(const Table *table)
{
    return table->row_locks ? 384 : 120;
}

static void append_index_part(GString *sql, const Table *table, const Column *column)
{
    g_string_append(sql, column->quoted);
    if (column->length > longest_part(table))
        g_string_append_printf(sql, "(%u)", longest_part(table));
}

static void advise_index(const Round *round, const PairTable *source, const Column *first,
                         const Column *second, const char *effect)
{
    g_autoptr(GString) parts = g_string_new(NULL);
    append_index_part(parts, source->table, first);
    if (second)
        append_index_part(g_string_append(parts, ", "), source->table, second);
    g_autofree char *fix =
        g_strdup_printf("ALTER TABLE %s ADD INDEX (%s);", source->table->quoted, parts->str);
    findings_add(round->findings, LEVEL_WARNING, source->section->title, fix,
                 "`%s` has no index on (%s), so %s", source->table->name, parts->str, effect);
}

static void advise_indexes(const Round *round, const PairTable *source)
{
    const Index *index = source->pair_index;
    const Column *owner = source->owner, *member = source->member;
    if (!index)
        advise_index(round, source, owner, member, "each lookup reads the whole table");
    else if (member && !index->by_prefix && owner->length <= longest_part(source->table) &&
             !column_is_unique(source->table, owner) && !column_is_unique(source->table, member) &&
             !table_index(source->table, owner, member) &&
             !table_index(source->table, member, owner))
        advise_index(round, source, owner, member,
                     "a lookup of one pair reads all of its owner's rows");
    if (source->section->kind != SECTION_FOLLOW && source->section->kind != SECTION_RELATION)
        return;
    const char *effect = "a run for one id scans the whole table";
    if (!source->member_index)
        advise_index(round, source, member, owner, effect);
    else if (!source->owner_index && table_index(source->table, member, owner))
        advise_index(round, source, owner, member, effect);
}

static void advise_engine(const Round *round, const PairTable *source)
{
    const Table *table = source->table;
    if (table->sharded && source->section->kind == SECTION_TABLE)
        findings_add(round->findings, LEVEL_WARNING, source->section->title, NULL,
                     "`%s` is a Spider table, so mutuald cannot see the foreign keys and triggers "
                     "of its shards; make sure that deleting a row there changes no other table",
                     table->name);
    if (table->locks_to_number &&
        (source->section->kind == SECTION_TABLE || source->section->insert))
        findings_add(round->findings, LEVEL_WARNING, source->section->title, NULL,
                     "Spider locks every shard to number a new row of `%s`, so rows are added only "
                     "while the server is idle; add auto_increment_mode \"1\" or \"3\" to the "
                     "table's comment",
                     table->name);
    if (table->row_locks)
        return;
    g_autofree char *fix = g_strdup_printf("ALTER TABLE %s ENGINE = InnoDB;", table->quoted);
    findings_add(round->findings, LEVEL_WARNING, source->section->title, table->engine ? fix : NULL,
                 "`%s` is %s%s, so mutuald cannot rely on row locks, and may hold up the "
                 "application's writes",
                 table->name, table->engine ? "stored by " : "a view",
                 table->engine ? table->engine : "");
}

/* One on DELETE that has not been allowed is refused, and so reported already. */
static void advise_triggers(const Round *round, const PairTable *source)
{
    const Section *section = source->section;
    Table *table = source->table;
    g_autoptr(GError) error = NULL;
    if (!table_read_references(table, round->db, &error)) {
        findings_take(round->findings, section->title, &error);
        return;
    }
    for (size_t i = 0; i < table->triggers->len; i++) {
        const Trigger *trigger = table->triggers->pdata[i];
        bool has_rows = section->kind == SECTION_TABLE;
        bool adds = has_rows ? section->mode == MODE_MIRROR : section->insert != NULL;
        bool fires = (strstr(trigger->event, "INSERT") && adds) ||
                     (strstr(trigger->event, "DELETE") && has_rows && section->cascade) ||
                     (strstr(trigger->event, "UPDATE") && (!has_rows || section->remove));
        g_autofree char *name = sql_name(trigger->name);
        g_autofree char *database = sql_name(table->database);
        if (fires)
            findings_add(round->findings, LEVEL_WARNING, section->title, NULL,
                         "a repair's %s fires the trigger %s, whose effects undo does not reverse; "
                         "read it with SHOW CREATE TRIGGER %s.%s",
                         trigger->event, name, database, name);
    }
}

static void advise_collation(const Round *round, const PairTable *source, const Column *column)
{
    const Entity *entity = pair_table_entity(source, column);
    if (pair_table_hides_spellings(source, column))
        findings_add(round->findings, LEVEL_WARNING, source->section->title, NULL,
                     "`%s` of `%s` has another collation than `%s` of `%s`, so the watch "
                     "and a run for one id must scan it; give it %s",
                     column->name, source->table->name, entity->model->name,
                     entity->model_table->table->name, entity->model->collation);
}

static void report_source(const Round *round, const PairTable *source, bool sound)
{
    if (sound)
        findings_add(round->findings, LEVEL_OK, source->section->title, NULL, "`%s`, about %s rows",
                     source->table->name, text_count(source->table->estimated_rows).text);
    if (source->section->kind == SECTION_FLAG)
        return;
    advise_engine(round, source);
    advise_collation(round, source, source->owner);
    advise_collation(round, source, source->member);
    if (source->table->engine)
        advise_indexes(round, source);
}

/* Without the follow table nothing can be bound, but names can still be looked up. */
static void examine_names(const Round *round, const Section *section)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Table) table = section->table ? table_read(round->db, section->table, &error) : NULL;
    const char *names[] = {section->owner, section->member, section->column};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (table && names[i])
            table_column(table, names[i], &error);
        if (error)
            findings_take(round->findings, section->title, &error);
    }
}

static void examine_source(void *item, void *data)
{
    const Section *section = item;
    const Round *round = data;
    g_autoptr(GError) error = NULL;
    Entity *users = round->schema ? round->schema->follow->from : NULL;
    bool lists = section->kind == SECTION_USERS;
    PairTable *source = !users   ? NULL
                        : !lists ? pair_table_open(users, users, section, round->db, &error)
                        : schema_list_entity(users, section, round->db, &error) ? users->rows
                                                                                : NULL;
    if (source)
        report_source(round, source, true);
    else if (error)
        findings_take(round->findings, section->title, &error);
    else
        examine_names(round, section);
    if (!lists)
        pair_table_free(source);
}

/* With the entities that it is the first to bind. */
static void examine_relation(void *item, void *data)
{
    const Section *section = item;
    const Round *round = data;
    Schema *schema = round->schema;
    g_autoptr(GPtrArray) used = schema ? config_truth_sections(schema->config) : NULL;
    if (!schema) {
        examine_names(round, section);
        return;
    }
    if (!g_ptr_array_find(used, section, NULL)) {
        findings_add(round->findings, LEVEL_WARNING, section->title, NULL,
                     "no target derives from it; give one `of = %s`", section->name);
        return;
    }
    g_autoptr(GPtrArray) known = schema_truth_tables(schema);
    g_autoptr(GError) error = NULL;
    const Relation *relation = schema_relation(schema, section, NULL, round->db, &error);
    if (!relation) {
        findings_take(round->findings, section->title, &error);
        g_ptr_array_add(round->unbound, item);
    }
    for (RelationPart part = 0; relation && part < PARTS; part++)
        if (relation_table(relation, part) &&
            !g_ptr_array_find(known, relation_table(relation, part), NULL))
            report_source(round, relation_table(relation, part), true);
}

static void examine_target(const Round *round, const Section *section, bool redis_works)
{
    g_autoptr(GError) error = NULL;
    Target *target;
    bool sound = vet_target(round->schema, section, round->db, redis_works, &target, &error);
    if (!sound)
        findings_take(round->findings, section->title, &error);
    if (!target)
        return;
    if (target->source) {
        report_source(round, target->source, sound);
        advise_triggers(round, target->source);
    } else if (sound && redis_works && target->found_empty) {
        findings_add(round->findings, LEVEL_WARNING, section->title, NULL,
                     "no key matches %s in database %u, so %s; if the "
                     "application has such keys, check `key` and `db`",
                     section->key, section->db,
                     target->mode == MODE_MIRROR ? "a repair would create them all"
                                                 : "a check has nothing to look at");
    } else if (sound && redis_works) {
        findings_add(round->findings, LEVEL_OK, section->title, NULL,
                     "the sampled keys fit this section");
    }
    if (sound && !vet_undo(target, round->db, &error))
        findings_add(round->findings, LEVEL_WARNING, section->title, NULL,
                     "undo would be refused: %s", error->message);
    if (sound && target->expires && section->mode == MODE_MIRROR && section->ttl == 0)
        findings_add(round->findings, LEVEL_WARNING, section->title, NULL,
                     "most keys expire, but a repair would create them for ever; set `mode = "
                     "lazy`, or `ttl`");
}

/* Binds the follow table alone, so that a fault in one section does not hide the next. */
static Schema *open_follow(const Round *round, Config *alone, Section *follow)
{
    g_autoptr(GError) error = NULL;
    Schema *schema = schema_open(alone, true, round->db, NULL, &error);
    bool sound = schema != NULL;
    if (!schema) {
        findings_take(round->findings, follow->title, &error);
        follow->where = (char *)"TRUE";
        schema = schema_open(alone, true, round->db, NULL, NULL);
    }
    if (schema)
        report_source(round, schema->follow->rows, sound);
    return schema;
}

void doctor_tables(Findings *findings, Config *config, Db *db, bool redis_works)
{
    Section follow = *config->follow;
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    Config *alone = g_atomic_rc_box_dup(sizeof *config, config);
    alone->follow = &follow;
    alone->users = NULL;
    alone->excludes = none;

    g_autoptr(GPtrArray) unbound = g_ptr_array_new();
    Round round = {findings, db, NULL, unbound};
    if (config_uses_follow(config)) {
        round.schema = open_follow(&round, alone, &follow);
        if (config->users)
            examine_source(config->users, &round);
        g_ptr_array_foreach(config->excludes, examine_source, &round);
    } else {
        round.schema = schema_open(alone, false, db, NULL, NULL);
    }
    if (round.schema && (!round.schema->follow || round.schema->follow->from->rows))
        alone->users = config->users;
    g_ptr_array_foreach(config->relations, examine_relation, &round);
    for (size_t i = 0; i < config->targets->len; i++) {
        const Section *target = config->targets->pdata[i];
        if (round.schema && !g_ptr_array_find(unbound, config_relation(config, target), NULL))
            examine_target(&round, target, redis_works);
        else
            examine_names(&round, target);
    }
    if (config->targets->len == 0)
        findings_add(findings, LEVEL_WARNING, follow.title, NULL,
                     "no target derives from it; add a [table], [cache], [flag] or [counter]");
    schema_close(round.schema);
    /* The copy owns nothing that it points to. */
    g_atomic_rc_box_release(alone);
}
