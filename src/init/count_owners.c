/* Picks the owners whose counts are compared. */
#include <math.h>

#include "init/count_parts.h"
#include "init/hint.h"

enum {
    OWNERS_A_TABLE = 256,
    OWNERS_A_COUNTER = 32, /* beyond those, so that a counter that is mostly 0 is seen */
};

void owner_table_free(void *data)
{
    OwnerTable *owners = data;
    g_array_unref(owners->counters);
    g_array_unref(owners->picked);
    g_hash_table_unref(owners->number);
    g_clear_pointer(&owners->keys, key_sample_free);
    g_free(owners);
}

int64_t sample_count(const Sample *sample, size_t row, unsigned place)
{
    int64_t value;
    return sample_number(sample, sample->rows, row, place, &value) ? value : 0;
}

static bool may_be_a_counter(const Sample *sample, unsigned place)
{
    const ValueProfile *profile = sample_profile(sample, place);
    const Column *column = profile->column;
    if (column->type > COLUMN_TEXT || column->generated || profile->distinct < 2 ||
        column_is_unique(sample->table, column) || hint_in(column->name, HINT_ID))
        return false;
    size_t counts = 0;
    for (size_t row = 0; row < sample->rows->count; row++) {
        int64_t value = sample_count(sample, row, place);
        counts += value > 0 && value <= MOST_LINKS;
    }
    return counts >= LEAST_COUNTS;
}

Bytes owners_id(const OwnerTable *owners, size_t row)
{
    return owners->keys ? ((const Person *)owners->keys->study->panel->pdata[row])->spelling
                        : column_value(owners_key(owners), owners->sample->rows, row, owners->key);
}

int64_t owners_count(const OwnerTable *owners, size_t row, unsigned counter)
{
    if (!owners->keys)
        return sample_count(owners->sample, row, counter);
    const SampleCounts *tally = owners->keys->study->tallies->pdata[counter];
    return tally->present[row] ? tally->values[row] : COUNT_UNKNOWN;
}

/* Owners with great counts would take long to count. */
static void owners_pick(OwnerTable *owners, size_t row)
{
    Bytes key = owners_id(owners, row);
    if (!key.data)
        return;
    for (size_t i = 0; i < owners->counters->len; i++) {
        CountMatch each = {.owners = owners,
                           .counter = g_array_index(owners->counters, unsigned, i)};
        if (owners_count(owners, row, each.counter) > MOST_LINKS &&
            hint_in(count_match_name(&each), HINT_COUNTED))
            return;
    }
    g_autoptr(GString) text = g_string_new_len(key.data, (gssize)key.length);
    if (g_hash_table_contains(owners->number, text))
        return;
    g_array_append_val(owners->picked, row);
    g_hash_table_insert(owners->number, g_steal_pointer(&text),
                        GSIZE_TO_POINTER((size_t)owners->picked->len));
}

static OwnerTable *owner_table_new(const Sample *sample, KeySample *keys, unsigned key)
{
    OwnerTable *owners = g_new(OwnerTable, 1);
    *owners =
        (OwnerTable){sample,
                     keys,
                     key,
                     g_array_new(FALSE, FALSE, sizeof(unsigned)),
                     g_array_new(FALSE, FALSE, sizeof(size_t)),
                     g_hash_table_new_full((GHashFunc)g_string_hash, (GEqualFunc)g_string_equal,
                                           bytes_free_string, NULL),
                     INFINITY,
                     -INFINITY};
    return owners;
}

OwnerTable *owners_in_redis(KeySample *keys)
{
    OwnerTable *owners = owner_table_new(NULL, keys, 0);
    for (unsigned i = 0; i < keys->study->tallies->len; i++)
        if (!((const SampleCounts *)keys->study->tallies->pdata[i])->embedded)
            g_array_append_val(owners->counters, i);
    for (size_t i = 0; i < keys->study->panel->len; i++)
        owners_pick(owners, i);
    return owners;
}

OwnerTable *owners_in_table(const Sample *sample, unsigned key)
{
    OwnerTable *owners = owner_table_new(sample, NULL, key);
    for (unsigned place = 0; place < sample->profiles->len; place++)
        if (may_be_a_counter(sample, place))
            g_array_append_val(owners->counters, place);
    size_t step = sample->rows->count / OWNERS_A_TABLE + 1;
    for (size_t row = 0; row < sample->rows->count; row++) {
        if (row % step == 0)
            owners_pick(owners, row);
        owners->least = MIN(owners->least, (double)sample_count(sample, row, key));
        owners->most = MAX(owners->most, (double)sample_count(sample, row, key));
    }
    for (size_t i = 0; i < owners->counters->len; i++) {
        size_t seen = 0;
        for (size_t row = 0; row < sample->rows->count && seen < OWNERS_A_COUNTER; row++) {
            if (sample_count(sample, row, g_array_index(owners->counters, unsigned, i)) > 0) {
                seen++;
                owners_pick(owners, row);
            }
        }
    }
    return owners;
}

bool owners_list_an_entity(const OwnerTable *owners)
{
    return !owners->keys && is_own_key(owners->sample, owners_key(owners));
}
