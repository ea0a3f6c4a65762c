#include "target/kinds.h"

#include "truth/spellings.h"
#include "truth/truth.h"

static void target_free(void *data)
{
    Target *target = data;
    target->kind->close(target);
    pair_table_free(target->source);
    g_string_free(target->layout, TRUE);
    g_free(target);
}

Target *target_open(Schema *schema, const Section *section, Db *db, GError **error)
{
    static const TargetKind *const kinds[SECTION_KINDS] = {
        [SECTION_TABLE] = &TABLE_TARGET,
        [SECTION_CACHE] = &CACHE_TARGET,
        [SECTION_FLAG] = &FLAG_TARGET,
        [SECTION_COUNTER] = &COUNTER_TARGET,
    };
    const TargetKind *kind = kinds[section->kind];
    Target *target = g_malloc0(kind->size);
    *target = (Target){.kind = kind,
                       .section = section,
                       .name = section->name,
                       .meaning = {.holds = section->holds},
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
    g_autoptr(Schema) schema = schema_open(config, db, canceller, error);
    for (size_t i = 0; schema && i < config->targets->len; i++)
        if (!target_open(schema, config->targets->pdata[i], db, error))
            return NULL;
    /* Only now, since one target's vetoes are part of another's truth. */
    for (size_t i = 0; schema && i < schema->targets->len; i++) {
        Target *target = schema->targets->pdata[i];
        const PairTable *source = target->source;
        bool counts = target->shape == SHAPE_COUNT;
        target->scans = truth_needs_scans(schema, target->meaning.holds, counts) ||
                        (source && !source->pair_index);
        target->slow = target->scans || counts || spellings_take_scans(schema, source);
        target->estimated_size = source && !source->state ? source->table->estimated_rows : 0;
    }
    return g_steal_pointer(&schema);
}
