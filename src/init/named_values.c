#include "init/named_values.h"

enum { MOST_COLUMNS = 8, MOST_NAMES = 64, SMALL_TABLE = 200000 };

static bool may_be_the_owner(const Study *study, const Sample *sample, const Column *column)
{
    const Table *table = sample->table;
    return sample_place(sample, column->name) >= 0 && column_may_hold_ids(column) &&
           (column->type == COLUMN_INTEGER) == (study->kind == ID_INTEGER) &&
           !column->auto_increment && !column_is_unique(table, column) &&
           (table_index(table, column, NULL) || table->estimated_rows <= SMALL_TABLE);
}

/* They stand in this order: the owner, then a name that many rows share, and next to it the value.
 */
static bool find_columns(const Study *study, NamedValues *named)
{
    const Sample *sample = named->sample;
    const GPtrArray *columns = sample->table->columns;
    for (size_t i = 0; i + 1 < columns->len && columns->len <= MOST_COLUMNS; i++) {
        const Column *column = named->label = columns->pdata[i];
        named->value = columns->pdata[i + 1];
        int place = sample_place(sample, column->name);
        if (!named->owner && may_be_the_owner(study, sample, column))
            named->owner = column;
        else if (named->owner && column->type == COLUMN_TEXT && place >= 0 &&
                 sample_profile(sample, (unsigned)place)->distinct * 4 < sample->rows->count &&
                 named->value->type <= COLUMN_TEXT && !named->value->generated)
            return true;
    }
    return false;
}

/* A roster has read these numbers already. */
static bool is_known(const Study *study, const NamedValues *named, const char *name)
{
    for (size_t i = 0; i < study->tallies->len; i++) {
        const SampleCounts *tally = study->tallies->pdata[i];
        const Roster *roster = tally->roster;
        if (!roster || sample_column(roster->sample, tally->place) != named->value ||
            sample_column(roster->sample, roster->key) != named->owner)
            continue;
        if (!roster->filter ||
            g_strcmp0(
                sample_condition(roster->sample, (unsigned)__builtin_ctzll(roster->filter))->value,
                name) == 0)
            return true;
    }
    return false;
}

static bool load_table(Study *study, const NamedValues *named, GError **error)
{
    const char *value = named->value->quoted;
    g_autofree char *in_panel =
        people_condition(named->owner, (Person **)study->panel->pdata, study->panel->len);
    g_autoptr(Rows) rows =
        db_queryf(study->db, error,
                  "SELECT %s, %s, %s FROM %s WHERE %s AND LENGTH(%s) < 10 AND %s REGEXP '^[0-9]+$' "
                  "LIMIT %u",
                  named->owner->quoted, named->label->quoted, value, named->sample->table->quoted,
                  in_panel, value, value, MOST_NAMES * study->panel->len);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t row = 0; rows && row < rows->count; row++) {
        const Person *person = study_person(study, column_value(named->owner, rows, row, 0), false);
        const char *name = rows_text(rows, row, 1);
        if (!person || person->place == NOT_IN_PANEL || !name || !value_is_code(name))
            continue;
        if (!g_hash_table_contains(by_name, name) && g_hash_table_size(by_name) < MOST_NAMES)
            g_hash_table_insert(by_name, (char *)name,
                                is_known(study, named, name) ? NULL : tally_add(study, name));
        SampleCounts *tally = g_hash_table_lookup(by_name, name);
        if (!tally)
            continue;
        tally->named = *named;
        /* Several rows of one name are a list, and no count. */
        tally->values[person->place] =
            tally->present[person->place] ? -1 : g_ascii_strtoll(rows_text(rows, row, 2), NULL, 10);
        tally->present[person->place] = true;
    }
    return rows != NULL;
}

bool named_values_load(Study *study, GError **error)
{
    for (size_t i = 0; study->panel->len > 0 && i < study->samples->len; i++) {
        NamedValues named = {.sample = study->samples->pdata[i]};
        g_autoptr(GError) cause = NULL;
        if (find_columns(study, &named) && !load_table(study, &named, &cause) &&
            !study_pass_over(study, named.sample->table->name, &cause, error))
            return false;
    }
    return true;
}
