/* Tables that may tie users to users: finding them, and reading the panel's rows. */
#include <math.h>

#include "base/text.h"
#include "init/hint.h"
#include "init/study.h"
#include "store/mysql/sql.h"

enum {
    MOST_A_TABLE = 3,
    FEW_ROWS = 16, /* too few to show a range */
    MOST_ID_COLUMNS = 12,
    PANEL_FROM_TABLES = 240,
    PANEL_A_RELATION = 12,
    PANEL_A_CONDITION = 4,
    PANEL_FOR_CONDITIONS = 48,
    USERS_A_STATEMENT = 40,
    PAIRS_A_STATEMENT = 200,
    LONGEST_SCAN = 3000000, /* rows */
};

void relation_free(LinkTable *relation)
{
    links_clear(&relation->by_end[0]);
    links_clear(&relation->by_end[1]);
    links_clear(&relation->by_either);
    g_free(relation);
}

/* How much two columns' values have in common, from 0 to 1. In a big table few users come up twice
 * in a sample, so for numbers it is enough that they lie in one range. */
static double overlap_of(const Sample *sample, const unsigned *ends)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
    double least[] = {INFINITY, INFINITY}, most[] = {-INFINITY, -INFINITY};
    size_t shared = 0, lengths[2] = {};
    for (unsigned end = 0; end < 2; end++) {
        for (size_t row = 0; row < sample->rows->count; row++) {
            Bytes value = rows_bytes(sample->rows, row, ends[end]);
            if (!value.data)
                continue;
            least[end] = MIN(least[end], g_ascii_strtod(value.data, NULL));
            most[end] = MAX(most[end], g_ascii_strtod(value.data, NULL));
            lengths[end] += value.length;
            if (end == 0)
                g_hash_table_add(firsts, (char *)value.data);
            else
                shared += g_hash_table_contains(firsts, value.data) != 0;
        }
    }
    bool alike = sample_column(sample, ends[0])->type == COLUMN_INTEGER
                     ? MAX(least[0], least[1]) <= MIN(most[0], most[1])
                     : MAX(lengths[0], lengths[1]) * 4 <= MIN(lengths[0], lengths[1]) * 5;
    return MAX((double)shared / (double)sample->rows->count,
               alike || sample->rows->count < FEW_ROWS ? 0.1 : 0);
}

/* Pairs of users are mostly different, except in a feed, and seldom of a user with themselves. */
static bool pairs_vary(const Sample *sample, const unsigned *ends)
{
    g_autoptr(GHashTable) pairs = g_hash_table_new_full(
        (GHashFunc)g_string_hash, (GEqualFunc)g_string_equal, bytes_free_string, NULL);
    for (size_t row = 0; row < sample->rows->count; row++) {
        Bytes first = rows_bytes(sample->rows, row, ends[0]);
        Bytes second = rows_bytes(sample->rows, row, ends[1]);
        if (bytes_equal(first, second))
            continue;
        GString *pair = g_string_new(NULL);
        pack_bytes(pair, first);
        pack_bytes(pair, second);
        g_hash_table_add(pairs, pair);
    }
    size_t rows_a_pair = hint_in(sample->table->name, HINT_FEED) ? MOST_LINKS : 3;
    return g_hash_table_size(pairs) * rows_a_pair > sample->rows->count;
}

/* 0 if the two cannot be a pair of users. */
static double promise_of(const Sample *sample, const unsigned *ends)
{
    const Table *table = sample->table;
    const Column *first = sample_column(sample, ends[0]), *second = sample_column(sample, ends[1]);
    const Index *pair = table_index(table, first, second);
    double overlap = first->type == second->type ? overlap_of(sample, ends) : 0;
    if (overlap == 0 || !pairs_vary(sample, ends))
        return 0;
    static const Hint telling[] = {HINT_FOLLOW, HINT_FANS, HINT_FRIEND, HINT_BLOCK, HINT_REQUEST};
    bool named = false;
    for (size_t i = 0; i < G_N_ELEMENTS(telling); i++)
        named |= hint_in(table->name, telling[i]);
    return 2 * overlap + (pair ? 2 + pair->unique : 0) + 2 * named +
           0.5 * (table_index(table, first, NULL) != NULL) +
           0.5 * (table_index(table, second, NULL) != NULL) +
           0.5 * g_str_equal(first->full_type, second->full_type) + 2.0 / table->columns->len -
           0.001 * (ends[0] + ends[1]) + 1;
}

static int relation_compare(const void *a, const void *b)
{
    double first = (*(LinkTable *const *)a)->promise, second = (*(LinkTable *const *)b)->promise;
    return (first < second) - (first > second);
}

static void keep_best(GPtrArray *relations, unsigned most)
{
    g_ptr_array_sort(relations, relation_compare);
    g_ptr_array_set_size(relations, (int)MIN(relations->len, most));
}

static void relations_of(const Sample *sample, GPtrArray *all)
{
    unsigned places[MOST_ID_COLUMNS], count = 0;
    for (unsigned place = 0; place < sample->profiles->len && count < MOST_ID_COLUMNS; place++)
        if (sample_may_hold_an_end(sample, place))
            places[count++] = place;
    GPtrArray *own = g_ptr_array_new_with_free_func((GDestroyNotify)relation_free);
    for (unsigned i = 0; i < count * count; i++) {
        if (i / count >= i % count)
            continue;
        const Table *table = sample->table;
        const Column *first = sample_column(sample, places[i / count]);
        const Column *second = sample_column(sample, places[i % count]);
        /* The end that leads an index comes first. */
        bool swap = !table_index(table, first, second) &&
                    (table_index(table, second, first) ||
                     (!table_index(table, first, NULL) && table_index(table, second, NULL)));
        LinkTable relation = {.sample = sample};
        relation.ends[swap] = places[i / count];
        relation.ends[!swap] = places[i % count];
        relation.promise = promise_of(sample, relation.ends);
        if (relation.promise > 0)
            g_ptr_array_add(own, g_memdup2(&relation, sizeof relation));
    }
    keep_best(own, MOST_A_TABLE);
    /* A unique key says which two are the pair; a third id is its author or the like. But in a feed
     * the author is the one who is followed. */
    const LinkTable *best = own->len > 1 ? own->pdata[0] : NULL;
    const Index *key =
        best ? table_index(sample->table, relation_column(best, 0), relation_column(best, 1))
             : NULL;
    if (key && key->unique && key->columns->len == 2 && !hint_in(sample->table->name, HINT_FEED))
        keep_best(own, 1);
    /* Each table's best pair goes before any table's second best. */
    for (unsigned i = 1; i < own->len; i++)
        ((LinkTable *)own->pdata[i])->promise /= 10;
    g_ptr_array_extend_and_steal(all, own);
}

static Person *relation_person(Study *study, const LinkTable *relation, const Rows *rows,
                               size_t row, unsigned end)
{
    Person *person = study_person_at(study, relation->sample, rows, row, relation->ends[end], true);
    if (person)
        person->in_tables = true;
    return person;
}

static void relation_foresee(Study *study, const LinkTable *relation, const Rows *rows)
{
    for (unsigned end = 0; end < 2; end++)
        study_foresee(study, relation->sample, rows, relation->ends[end]);
}

/* Users from all over the sample, and a few for each condition, so that rare states are seen. */
static void relation_enlist(Study *study, const LinkTable *relation, unsigned wanted)
{
    enum { STRIDE = 7919 }; /* a prime above any sample's size, to visit each row once */
    const Sample *sample = relation->sample;
    unsigned seen[MAX_CONDITIONS][2] = {{}}, last = study->panel->len + wanted;
    relation_foresee(study, relation, sample->rows);
    for (size_t i = 0; i < sample->rows->count; i++) {
        size_t row = i * STRIDE % sample->rows->count;
        Filter met = sample_conditions_met(sample, sample->rows, row);
        bool rare = false;
        for (unsigned each = 0; each < sample->conditions->len; each++)
            rare |= seen[each][met >> each & 1]++ < PANEL_A_CONDITION;
        Person *ends[] = {relation_person(study, relation, sample->rows, row, 0),
                          relation_person(study, relation, sample->rows, row, 1)};
        if (study->panel->len < last + (rare ? PANEL_FOR_CONDITIONS : 0))
            study_enlist(study, ends[!rare && i % 4 == 3]);
    }
}

bool relations_find(Study *study, GError **error)
{
    GPtrArray *relations = study->relations;
    for (size_t i = 0; i < study->samples->len; i++)
        relations_of(study->samples->pdata[i], relations);
    keep_best(relations, MOST_LINK_TABLES);
    if (!study_choose_ids(study, relations->len ? relation_column(relations->pdata[0], 0) : NULL,
                          error))
        return false;
    for (size_t i = 0; i < relations->len; i++)
        relation_enlist(study, relations->pdata[i],
                        MAX(PANEL_A_RELATION, PANEL_FROM_TABLES / (2 * (unsigned)i + 2)));
    return study_check(study, error);
}

static bool relation_read(Study *study, LinkTable *relation, unsigned end, const char *sql,
                          GError **error)
{
    Rows *rows = db_query(study->db, sql, error);
    if (!rows)
        return false;
    g_ptr_array_add(study->results, rows);
    relation_foresee(study, relation, rows);
    for (size_t row = 0; row < rows->count; row++)
        study_link(study, &relation->by_end[end], relation_person(study, relation, rows, row, end),
                   (Link){.other = relation_person(study, relation, rows, row, !end),
                          .met = sample_conditions_met(relation->sample, rows, row),
                          .rows = rows,
                          .row = row});
    return true;
}

static bool read_by_index(Study *study, LinkTable *relation, unsigned end, GError **error)
{
    const Column *column = relation_column(relation, end);
    g_autoptr(GString) sql = g_string_new(NULL);
    for (size_t i = 0; i < study->panel->len; i++) {
        sql_separate(sql, 0, " UNION ALL ");
        g_string_append_printf(sql, "(%s WHERE %s = ", relation->sample->select, column->quoted);
        person_append(sql, column, study->panel->pdata[i]);
        g_string_append_printf(sql, " LIMIT %d)", MOST_LINKS + 1);
        if ((i + 1) % USERS_A_STATEMENT && i + 1 < study->panel->len)
            continue;
        if (!relation_read(study, relation, end, sql->str, error))
            return false;
        g_string_truncate(sql, 0);
    }
    Links *links = &relation->by_end[end];
    unsigned *counts = g_new0(unsigned, study->panel->len + 1);
    for (size_t i = 0; i < links->links->len; i++)
        links->skipped[links_at(links, i)->place] =
            ++counts[links_at(links, i)->place] > MOST_LINKS;
    g_free(counts);
    return true;
}

static bool read_by_scan(Study *study, LinkTable *relation, unsigned end, GError **error)
{
    const Column *column = relation_column(relation, end);
    g_autofree char *in_panel =
        people_condition(column, (Person **)study->panel->pdata, study->panel->len);
    g_autoptr(Rows) crowded =
        db_queryf(study->db, error, "SELECT %s FROM %s WHERE %s GROUP BY 1 HAVING COUNT(*) > %d",
                  column->quoted, relation->sample->table->quoted, in_panel, MOST_LINKS);
    if (!crowded)
        return false;
    g_autoptr(GPtrArray) rest = g_ptr_array_copy(study->panel, NULL, NULL);
    for (size_t row = 0; row < crowded->count; row++) {
        Person *person = study_person(study, column_value(column, crowded, row, 0), false);
        if (person && g_ptr_array_remove(rest, person))
            relation->by_end[end].skipped[person->place] = true;
    }
    g_autofree char *condition = people_condition(column, (Person **)rest->pdata, rest->len);
    g_autofree char *sql = g_strconcat(relation->sample->select, " WHERE ", condition, NULL);
    return relation_read(study, relation, end, sql, error);
}

static bool read_returned(Study *study, LinkTable *relation, GError **error)
{
    const Links *out = &relation->by_end[0];
    g_autoptr(GString) pairs = g_string_new(NULL);
    relation->only_returned = true;
    for (size_t i = 0; i < out->links->len; i++) {
        const Link *link = links_at(out, i);
        const Person *ends[] = {link->other, study->panel->pdata[link->place]};
        for (unsigned end = 0; end < 2 && !out->skipped[link->place]; end++) {
            sql_separate(pairs, 0, end ? " AND " : " OR ");
            g_string_append_printf(pairs, "%s = ", relation_column(relation, end)->quoted);
            person_append(pairs, relation_column(relation, end), ends[end]);
        }
        if (!pairs->len || ((i + 1) % PAIRS_A_STATEMENT && i + 1 < out->links->len))
            continue;
        g_autofree char *sql = g_strconcat(relation->sample->select, " WHERE ", pairs->str, NULL);
        if (!relation_read(study, relation, 1, sql, error))
            return false;
        g_string_truncate(pairs, 0);
    }
    return true;
}

static bool relation_load_end(Study *study, LinkTable *relation, unsigned end, GError **error)
{
    const Table *table = relation->sample->table;
    if (table_index(table, relation_column(relation, end), NULL))
        return read_by_index(study, relation, end, error);
    if (table->estimated_rows <= LONGEST_SCAN)
        return read_by_scan(study, relation, end, error);
    if (end == 1 && table_index(table, relation_column(relation, 0), relation_column(relation, 1)))
        return read_returned(study, relation, error);
    return fail(error, ERROR_CONFIG, "It has about %s rows, and no index on (%s, %s)",
                text_count(table->estimated_rows).text, relation_column(relation, 0)->quoted,
                relation_column(relation, 1)->quoted);
}

static bool relation_load(Study *study, LinkTable *relation, GError **error)
{
    Links *either = &relation->by_either;
    *either = links_new(study);
    for (unsigned end = 0; end < 2; end++) {
        Links *links = &relation->by_end[end];
        *links = links_new(study);
        if (!relation_load_end(study, relation, end, error))
            return false;
        links_sort(links);
        g_array_append_vals(either->links, links->links->data, links->links->len);
        for (size_t i = 0; i < study->panel->len; i++)
            either->skipped[i] |= links->skipped[i];
    }
    links_sort(either);
    return true;
}

bool relations_load(Study *study, GError **error)
{
    for (unsigned i = 0; i < study->relations->len;) {
        LinkTable *relation = study->relations->pdata[i];
        g_autoptr(GError) cause = NULL;
        if (relation_load(study, relation, &cause)) {
            i++;
            continue;
        }
        if (!study_pass_over(study, relation->sample->table->name, &cause, error))
            return false;
        g_ptr_array_remove_index(study->relations, i);
    }
    return true;
}
