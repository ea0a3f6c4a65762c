#include "target/kinds.h"

#include "config/sections.h"

#include "truth/spellings.h"
#include "truth/truth.h"

static void target_free(void *data)
{
    Target *target = data;
    target->kind->close(target);
    pair_table_free(target->source);
    g_string_free(target->layout, TRUE);
    g_strfreev(target->invalidates);
    g_free(target);
}

static const TargetKind *kind_of(const Section *section)
{
    if (section->kind == SECTION_COUNTER)
        return section->key ? &REDIS_COUNTER_TARGET : &COUNTER_TARGET;
    if (section->kind == SECTION_CACHE)
        return section->type == CACHE_KEY ? &PAIR_KEYS_TARGET : &SETS_TARGET;
    return section->kind == SECTION_FLAG ? &FLAG_TARGET : &TABLE_TARGET;
}

Target *target_open(Schema *schema, const Section *section, Db *db, GError **error)
{
    const Server *redis = &schema->config->redis;
    if ((section->key || section->invalidate) && !server_is_named(redis)) {
        fail(error, ERROR_CONFIG, "%s needs a [redis] section with socket, host or sentinels",
             section->title);
        return NULL;
    }
    const Relation *relation =
        schema_relation(schema, config_relation(schema->config, section), section, db, error);
    if (!relation)
        return NULL;
    bool unsure = section->kind == SECTION_COUNTER && section->count == COUNT_AUTO &&
                  relation->section->kind != SECTION_FOLLOW;
    const TargetKind *kind = kind_of(section);
    Target *target = g_malloc0(kind->size);
    *target = (Target){.kind = kind,
                       .section = section,
                       .name = section->name,
                       .meaning = {.relation = relation, .holds = section->holds, .unsure = unsure},
                       .invalidates = section_invalidates(section),
                       .schema = schema,
                       .index = schema->targets->len,
                       .layout = g_string_new(NULL)};
    if (!kind->open(target, db, error)) {
        target_free(target);
        return NULL;
    }
    g_ptr_array_set_free_func(schema->targets, target_free);
    g_ptr_array_add(schema->targets, target);
    if (target->source && target->source->vetoes)
        g_ptr_array_add(schema->vetoes, target->source);
    return target;
}

Schema *schema_open_with_targets(Config *config, Db *db, SocketCanceller *canceller, GError **error)
{
    g_autoptr(Schema) schema =
        schema_open(config, config_uses_follow(config), db, canceller, error);
    for (size_t i = 0; schema && i < config->targets->len; i++)
        if (!target_open(schema, config->targets->pdata[i], db, error))
            return NULL;
    /* Only now, since one target's vetoes are part of another's truth. */
    for (size_t i = 0; schema && i < schema->targets->len; i++) {
        Target *target = schema->targets->pdata[i];
        const PairTable *source = target->source;
        bool counts = target->shape == SHAPE_COUNT;
        target->scans =
            truth_needs_scans(schema, target->meaning, counts) || (source && !source->pair_index);
        target->slow = target->scans || counts || target->limit || spellings_take_scans(source) ||
                       truth_hides_spellings(schema, target->meaning);
        target->sharded =
            relation_is_sharded(target_relation(target)) || (source && source->table->sharded);
        target->estimated_size = source && !source->state ? source->table->estimated_rows : 0;
    }
    return g_steal_pointer(&schema);
}

GPtrArray *schema_tables(const Schema *schema)
{
    GPtrArray *tables = schema_truth_tables(schema);
    for (size_t i = 0; i < tables->len; i++)
        tables->pdata[i] = ((PairTable *)tables->pdata[i])->table;
    for (size_t i = 0; i < schema->targets->len; i++) {
        const Target *target = schema->targets->pdata[i];
        if (target->source)
            g_ptr_array_add(tables, target->source->table);
    }
    return tables;
}
