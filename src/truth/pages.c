/* Reads a whole table in pages of an index, so that no statement holds a snapshot for long.
 *
 * A full page may end in the middle of a key, so the rows of its last key are taken back and open
 * the next page. A key that fills a page alone is paged by the index's next column. When a worker
 * is idle, a range gives away its upper half. Readings that want the same index of one table, such
 * as several counters of the users, share its pages. */
#include "store/mysql/sql.h"
#include "truth/lookup.h"
#include "truth/reading.h"

enum { PAGE_ROWS = 65536, KEY_LEVELS = 2, MOST_SHARERS = (DB_MAX_FIELDS - 2 - KEY_LEVELS) / 2 };

/* What one reading wants of each row. */
typedef struct {
    Reading *reading;
    const PairTable *source;
    const Column *value;
    unsigned value_place, state_place;
} Sharer;

typedef struct {
    const ReadContext *context;
    const PairTable *source; /* the first sharer's */
    const Index *index;
    Sharer sharers[MOST_SHARERS];
    unsigned sharer_count;
    const Column *keys[KEY_LEVELS];
    unsigned key_places[KEY_LEVELS], levels;
    char *select;
} PagePlan;

/* A value of a key column. */
typedef struct {
    bool set;
    Id id;
    char text[DB_MAX_FIELD_LENGTH];
} Bound;

typedef struct {
    PagePlan *plan;
    char *within; /* a condition on the levels above */
    unsigned level;
    Bound low, high;
    bool above_low; /* low itself is done */
    bool capped;    /* high is a limit, not merely the greatest key seen */
} Range;

typedef struct {
    uint64_t live, nulls, strangers;
} Counts;

/* What a page holds for one sharer. */
typedef struct {
    const Sharer *sharer;
    EdgeWriter *edges, *vetoes;
    Counts counts, marked;
    Bound owner;
} Share;

typedef struct {
    const Range *range;
    Share shares[MOST_SHARERS], *end;
    GString *scratch[2];
    uint64_t rows;
    Bound key;
    size_t keys;
    bool committed;
} Page;

static void page_init(Page *page, const Range *range)
{
    *page = (Page){.range = range, .scratch = {g_string_new(NULL), g_string_new(NULL)}};
    page->end = page->shares + range->plan->sharer_count;
    for (unsigned i = 0; i < range->plan->sharer_count; i++) {
        Share *share = &page->shares[i];
        const Sharer *sharer = share->sharer = &range->plan->sharers[i];
        const PairTable *source = sharer->source;
        Ids *owners = source->owners->ids, *members = source->members->ids;
        share->edges = edge_writer_new(sharer->reading->edges, owners, members, source->owner_seen,
                                       source->member_seen);
        share->vetoes =
            edge_writer_new(sharer->reading->vetoes, owners, members, SEEN_IN_TABLE, SEEN_IN_TABLE);
    }
}

static void page_clear(Page *page)
{
    for (Share *share = page->shares; share < page->end; share++) {
        edge_writer_free(share->edges);
        edge_writer_free(share->vetoes);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(page->scratch); i++)
        g_string_free(page->scratch[i], TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Page, page_clear)

static inline bool bound_equals(const Bound *bound, const Field *field)
{
    return bound->set && (field->text.data ? bytes_equal(bound->id.text, field->text)
                                           : bound->id.value == field->value);
}

static inline void bound_set(Bound *bound, Id id)
{
    bound->set = true;
    bound->id = id;
    if (id.text.data)
        bound->id.text.data = memmove(bound->text, id.text.data, id.text.length);
}

static void bound_take(Bound *bound, const Field *field)
{
    bound_set(bound, (Id){field->text, field->text.data ? 0 : field->value, field->negative});
}

static void append_comparison(GString *sql, const Column *key, const char *operator, Id id)
{
    g_string_append_printf(sql, "%s%s %s ", sql->len ? " AND " : "", key->quoted, operator);
    if (key->type == COLUMN_INTEGER)
        id_append(sql, id);
    else if (key->type == COLUMN_BINARY)
        sql_append_binary(sql, id.text);
    else
        sql_append_text(sql, id.text);
}

static const Column *range_key(const Range *range)
{
    return range->level < range->plan->levels ? range->plan->keys[range->level] : NULL;
}

static GString *range_condition(const Range *range)
{
    GString *sql = g_string_new(range->within);
    const Column *key = range_key(range);
    if (!key)
        return sql;
    if (range->low.set)
        append_comparison(sql, key, range->above_low ? ">" : ">=", range->low.id);
    else if (key->nullable)
        g_string_append_printf(sql, "%s%s IS NOT NULL", sql->len ? " AND " : "", key->quoted);
    if (range->capped)
        append_comparison(sql, key, "<=", range->high.id);
    return sql;
}

static void range_free(void *data)
{
    Range *range = data;

    g_free(range->within);
    g_free(range);
}

static bool range_read(void *data, unsigned index, GError **error);

static void range_submit(Range *range)
{
    pool_submit(range->plan->context->pool, range_read, range, range_free);
}

static Range *range_new(PagePlan *plan, const char *within, unsigned level)
{
    Range *range = g_new0(Range, 1);
    range->plan = plan;
    range->within = g_strdup(within);
    range->level = level;
    return range;
}

/* Submits all rows that satisfy `within`. NULL keys compare with nothing, so they go apart. */
static void level_submit(PagePlan *plan, const char *within, unsigned level)
{
    range_submit(range_new(plan, within, level));
    if (level < plan->levels && plan->keys[level]->nullable) {
        g_autofree char *nulls = g_strdup_printf("%s%s%s IS NULL", within, *within ? " AND " : "",
                                                 plan->keys[level]->quoted);
        level_submit(plan, nulls, level + 1);
    }
}

static Range *range_above(const Range *range, const Bound *low, bool above_low)
{
    Range *rest = range_new(range->plan, range->within, range->level);
    bound_set(&rest->low, low->id);
    rest->above_low = above_low;
    if (range->high.set)
        bound_set(&rest->high, range->high.id);
    rest->capped = range->capped;
    return rest;
}

static bool page_commit(Page *page, GError **error)
{
    page->committed = true;
    for (Share *share = page->shares; share < page->end; share++) {
        Reading *reading = share->sharer->reading;
        reading->rows += share->counts.live;
        reading->nulls += share->counts.nulls;
        reading->strangers += share->counts.strangers;
        share->counts = (Counts){};
        share->owner.set = false;
        if (!edge_writer_commit(share->edges, error) || !edge_writer_commit(share->vetoes, error))
            return false;
    }
    const PagePlan *plan = page->range->plan;
    return plan->context->check(plan->context->run, page->rows * plan->sharer_count, error);
}

static uint32_t field_to_value(const Field *field)
{
    Id number = {};
    if (!field->null && !field_to_id(ID_INTEGER, field, NULL, &number))
        return NO_USER;
    return number.negative ? NO_USER : (uint32_t)MIN(number.value, NO_USER);
}

static bool share_add(Share *share, const Field *row, GString *scratch[2], GError **error)
{
    const Sharer *sharer = share->sharer;
    const PairTable *source = sharer->source;
    uint64_t state = source->state ? row[sharer->state_place].value : ROW_LIVE;
    Id ends[2], *owner = &ends[0], *member = &ends[1];
    bool whole;
    if (!pair_table_read_ends(source, row, (unsigned)state, scratch, ends, &whole, error))
        return false;
    if (!whole) {
        bool null = row[0].null || (source->member && row[1].null);
        *(null ? &share->counts.nulls : &share->counts.strangers) += state & ROW_LIVE;
        return true;
    }
    if (state & ROW_VETO) {
        edge_writer_owner(share->vetoes, owner);
        edge_writer_member(share->vetoes, member);
    }
    if (!(state & ROW_LIVE)) {
        /* With text ids, only a known user's keys are ours to clean. */
        if (source->owners->kind != ID_INTEGER)
            ids_number_one(source->owners->ids, *owner, SEEN_IN_TABLE);
        if (source->member && source->members != source->owners &&
            source->members->kind != ID_INTEGER)
            ids_number_one(source->members->ids, *member, SEEN_IN_TABLE);
        return true;
    }
    share->counts.live++;
    if (row[0].null || !bound_equals(&share->owner, &row[0])) {
        bound_take(&share->owner, &row[0]);
        share->owner.set = !row[0].null;
        edge_writer_owner(share->edges, owner);
    }
    if (source->member)
        edge_writer_member(share->edges, member);
    else if (sharer->value)
        edge_writer_value(share->edges, field_to_value(&row[sharer->value_place]));
    return true;
}

static bool page_visit(const Field *row, void *data, GError **error)
{
    Page *page = data;
    const PagePlan *plan = page->range->plan;
    if (page->range->level < plan->levels) {
        const Field *key = &row[plan->key_places[page->range->level]];
        if (!bound_equals(&page->key, key)) {
            bound_take(&page->key, key);
            page->keys++;
            for (Share *share = page->shares; share < page->end; share++) {
                share->marked = share->counts;
                edge_writer_mark(share->edges);
                edge_writer_mark(share->vetoes);
            }
        }
    } else if (page->rows == PAGE_ROWS) {
        /* With no key left to page by, the stream is as long as it is. */
        if (!page_commit(page, error))
            return false;
        page->rows = 0;
    }
    page->rows++;
    for (Share *share = page->shares; share < page->end; share++)
        if (!share_add(share, row, page->scratch, error))
            return false;
    return true;
}

/* Some value between two keys. It need not be good: the server has the last word on order. */
static bool bound_between(const Column *key, Id low, Id high, Bound *middle)
{
    if (!low.text.data) {
        uint64_t value = low.value + (high.value - low.value) / 2;
        bound_set(middle, (Id){.value = value, .negative = low.negative && (int64_t)value < 0});
        return true;
    }
    size_t same = 0;
    while (same < MIN(low.text.length, high.text.length) &&
           low.text.data[same] == high.text.data[same])
        same++;
    if (key->type == COLUMN_INTEGER || same == low.text.length || same == high.text.length ||
        same + 2 > sizeof middle->text)
        return false;
    bound_set(middle, (Id){.text = {low.text.data, same}});
    middle->id.text.length += 2;
    unsigned char from = (unsigned char)low.text.data[same];
    unsigned char to = (unsigned char)high.text.data[same];
    if (key->type == COLUMN_BINARY) {
        memcpy(middle->text + same, (unsigned char[]){(unsigned char)((from + to) / 2), 255}, 2);
        return true;
    }
    static const char order[] = "0123456789abcdefghijklmnopqrstuvwxyz";
    if (!g_ascii_isalnum(from) || !g_ascii_isalnum(to))
        return false;
    const char *first = strchr(order, g_ascii_tolower((char)from));
    middle->text[same] = first[(strchr(order, g_ascii_tolower((char)to)) - first) / 2];
    middle->text[same + 1] = 'z';
    return true;
}

static bool bound_visit(const Field *row, void *data, GError **error)
{
    (void)error;
    bound_take(data, row);
    return true;
}

static bool range_greatest(const Range *range, Db *db, const char *condition, Bound *greatest,
                           GError **error)
{
    const char *key = range_key(range)->quoted;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s FROM ", key);
    lookup_append_table(sql, range->plan->source, range->plan->index);
    g_string_append_printf(sql, " WHERE %s ORDER BY %s DESC LIMIT 1", condition, key);
    return db_stream(db, sql->str, bound_visit, greatest, error);
}

static bool range_share(Range *range, Db *db, GError **error)
{
    if (!range->low.set || !pool_has_idle_worker(range->plan->context->pool))
        return true;
    const Column *key = range_key(range);
    g_autoptr(GString) condition = range_condition(range);
    if (!range->high.set && !range_greatest(range, db, condition->str, &range->high, error))
        return false;
    Bound middle, cut = {};
    if (!range->high.set || !bound_between(key, range->low.id, range->high.id, &middle))
        return true;
    append_comparison(condition, key, "<=", middle.id);
    append_comparison(condition, key, "<", range->high.id);
    if (!range_greatest(range, db, condition->str, &cut, error))
        return false;
    if (cut.set) {
        range_submit(range_above(range, &cut, true));
        bound_set(&range->high, cut.id);
        range->capped = true;
    }
    return true;
}

static bool page_read(Page *page, Db *db, GError **error)
{
    const Range *range = page->range;
    g_autoptr(GString) condition = range_condition(range);
    g_autoptr(GString) sql = g_string_new(range->plan->select);
    if (condition->len)
        g_string_append_printf(sql, " WHERE %s", condition->str);
    if (range_key(range))
        g_string_append_printf(sql, " ORDER BY %s LIMIT %d", range_key(range)->quoted, PAGE_ROWS);
    return pair_table_begin_read(range->plan->source, db, false, error) &&
           db_stream(db, sql->str, page_visit, page, error);
}

static bool page_finish(Page *page, GError **error)
{
    const Range *range = page->range;
    if (!range_key(range) || page->rows < PAGE_ROWS)
        return page_commit(page, error);
    /* Several spellings of one key look like several keys, but bring the page no further. */
    bool one_key = page->keys == 1 || (range->low.set && !range->above_low &&
                                       id_compare(range->low.id, page->key.id) == 0);
    range_submit(range_above(range, &page->key, one_key));
    if (one_key) {
        g_autoptr(GString) within = g_string_new(range->within);
        append_comparison(within, range_key(range), "=", page->key.id);
        level_submit(range->plan, within->str, range->level + 1);
        return true;
    }
    for (Share *share = page->shares; share < page->end; share++) {
        edge_writer_rewind(share->edges);
        edge_writer_rewind(share->vetoes);
        share->counts = share->marked;
    }
    return page_commit(page, error);
}

static bool range_read(void *data, unsigned index, GError **error)
{
    Range *range = data;
    const ReadContext *context = range->plan->context;
    Connections *connections = &context->workers[index];
    for (Backoff backoff = {};;) {
        if (!context->wait(context->run, 0, 0, error))
            return false;
        g_auto(Page) page;
        page_init(&page, range);
        g_autoptr(GError) cause = NULL;
        Db *db = connections_db(connections, &cause);
        if (db && range_share(range, db, &cause) && page_read(&page, db, &cause))
            return page_finish(&page, error);
        if (page.committed ? fail_with(error, &cause)
                           : read_may_retry(context, &cause, &backoff, MYSQL_PATIENCE, error))
            continue;
        g_prefix_error(error, "reading `%s`: ", range->plan->source->table->name);
        return false;
    }
}

/* How many of the index's leading columns can be paged by. ENUMs sort unlike they compare. */
static unsigned index_levels(const Index *index)
{
    unsigned levels = 0;
    for (; index && levels < MIN(index->columns->len - index->by_prefix, KEY_LEVELS); levels++) {
        const Column *column = index->columns->pdata[levels];
        if (column->type > COLUMN_BINARY || g_str_equal(column->data_type, "enum") ||
            g_str_equal(column->data_type, "set"))
            break;
    }
    return levels;
}

/* An index that holds all we read is best; failing that, the one that holds the rows themselves. */
static const Index *choose_index(const PairTable *source, const Column *value)
{
    const Index *choices[] = {source->owner_index, source->member_index, source->table->identity,
                              source->owner_index, source->member_index};
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++)
        if (index_levels(choices[i]) > 0 &&
            (i >= 2 || (!value && pair_table_is_covered(source, choices[i]))))
            return choices[i];
    return NULL;
}

static bool is_same(const Column *a, const Column *b)
{
    return g_strcmp0(a ? a->name : NULL, b ? b->name : NULL) == 0;
}

static bool plan_suits(const PagePlan *plan, const PairTable *source, const Index *index)
{
    return plan->sharer_count < MOST_SHARERS &&
           g_str_equal(plan->source->table->quoted, source->table->quoted) &&
           g_strcmp0(plan->index ? plan->index->name : NULL, index ? index->name : NULL) == 0 &&
           is_same(plan->source->owner, source->owner) &&
           is_same(plan->source->member, source->member);
}

void reading_plan_table(Reading *reading, const PairTable *source, const Column *value)
{
    GPtrArray *plans = reading->context->plans;
    const Index *index = choose_index(source, value);
    PagePlan *plan = NULL;
    for (size_t i = 0; !plan && i < plans->len; i++)
        plan = plan_suits(plans->pdata[i], source, index) ? plans->pdata[i] : NULL;
    if (!plan) {
        plan = g_new(PagePlan, 1);
        *plan = (PagePlan){.context = reading->context, .source = source, .index = index};
        g_ptr_array_add(plans, plan);
        g_ptr_array_add(reading->owned, plan);
    }
    plan->sharers[plan->sharer_count++] =
        (Sharer){.reading = reading, .source = source, .value = value};
}

/* Returns its place. */
static unsigned select_once(GPtrArray *selected, const char *sql)
{
    unsigned place = selected->len;
    if (sql && !g_ptr_array_find_with_equal_func(selected, sql, g_str_equal, &place))
        g_ptr_array_add(selected, (char *)sql);
    return place;
}

static void plan_submit(PagePlan *plan)
{
    const PairTable *source = plan->source;
    g_autoptr(GPtrArray) selected = g_ptr_array_new();
    g_ptr_array_add(selected, source->owner->quoted);
    if (source->member)
        g_ptr_array_add(selected, source->member->quoted);
    for (Sharer *sharer = plan->sharers; sharer < plan->sharers + plan->sharer_count; sharer++) {
        sharer->value_place = select_once(selected, sharer->value ? sharer->value->quoted : NULL);
        sharer->state_place = select_once(selected, sharer->source->state);
    }
    plan->levels = index_levels(plan->index);
    for (unsigned level = 0; level < plan->levels; level++) {
        plan->keys[level] = plan->index->columns->pdata[level];
        plan->key_places[level] = select_once(selected, plan->keys[level]->quoted);
    }
    GString *select = g_string_new("SELECT");
    for (size_t i = 0; i < selected->len; i++)
        g_string_append_printf(select, "%s %s", i ? "," : "", (char *)selected->pdata[i]);
    g_string_append(select, " FROM ");
    lookup_append_table(select, source, plan->index);
    plan->select = g_string_free(select, FALSE);
    g_ptr_array_add(plan->sharers[0].reading->owned, plan->select);
    level_submit(plan, "", 0);
}

void reading_start_tables(const ReadContext *context)
{
    for (size_t i = 0; i < context->plans->len; i++)
        plan_submit(context->plans->pdata[i]);
    g_ptr_array_set_size(context->plans, 0);
}
