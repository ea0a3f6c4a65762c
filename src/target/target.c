#include "target/target.h"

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
                       .schema = schema,
                       .index = schema->targets->len,
                       .layout = g_string_new(NULL)};
    if (!kind->open(target, db, error)) {
        target_free(target);
        return NULL;
    }
    g_ptr_array_add(schema->targets, target);
    return target;
}

void target_free(Target *target)
{
    target->kind->close(target);
    pair_table_free(target->source);
    g_string_free(target->layout, TRUE);
    g_free(target);
}

Bytes batch_keep(const Batch *batch, Bytes bytes)
{
    if (bytes.length == 0)
        return (Bytes){"", 0};
    return (Bytes){g_string_chunk_insert_len(batch->storage, bytes.data, (gssize)bytes.length),
                   bytes.length};
}
