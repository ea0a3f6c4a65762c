/* Tables with a row a user: the users themselves, and wherever their counts are kept. */
#include "init/hint.h"
#include "init/study.h"

enum {
    LEAST_SHARE = 10,
    KEYS_A_TABLE = 3,
    ROWS_A_USER = 8,
    SMALL_TABLE = 200000,
    IDS_A_STATEMENT = 1000,
    IDS_TO_TRY = 200
};

void roster_free(Roster *roster)
{
    g_free(roster->row_of);
    g_free(roster);
}

SampleCounts *tally_add(Study *study, const char *name)
{
    SampleCounts *tally = g_new(SampleCounts, 1);
    *tally = (SampleCounts){.name = g_strdup(name),
                            .present = g_new0(bool, study->panel->len),
                            .values = g_new0(int64_t, study->panel->len)};
    g_ptr_array_add(study->tallies, tally);
    return tally;
}

void tally_free(SampleCounts *tally)
{
    g_free(tally->name);
    g_free(tally->present);
    g_free(tally->values);
    g_free(tally);
}

static bool is_quick_to_search(const Table *table, const Column *column)
{
    return table_index(table, column, NULL) || table->estimated_rows <= SMALL_TABLE;
}

static bool may_be_a_key(const Study *study, const Sample *sample, unsigned place)
{
    const ValueProfile *profile = sample_profile(sample, place);
    const Column *column = profile->column;
    bool distinct = column->type == COLUMN_BINARY ? column_is_unique(sample->table, column)
                                                  : profile->distinct == sample->rows->count;
    distinct |=
        sample->conditions->len > 0 && profile->distinct * ROWS_A_USER >= sample->rows->count;
    return column_may_hold_ids(column) && distinct && sample->rows->count > 0 &&
           (column->type == COLUMN_INTEGER) == (study->kind == ID_INTEGER) &&
           is_quick_to_search(sample->table, column);
}

static Rows *roster_read(const Roster *roster, Db *db, Person *const *people, size_t count,
                         GError **error)
{
    g_autofree char *condition =
        people_condition(sample_column(roster->sample, roster->key), people, count);
    return db_queryf(db, error, "%s WHERE %s LIMIT %zu", roster->sample->select, condition,
                     ROWS_A_USER * count + 1);
}

static void roster_add_tallies(Study *study, const Roster *roster)
{
    const Sample *sample = roster->sample;
    for (unsigned place = 0; place < sample->profiles->len; place++) {
        const Column *column = sample_column(sample, place);
        if (column->type > COLUMN_TEXT || place == roster->key ||
            (sample_conditions_on(sample, place) & roster->filter) ||
            column_is_unique(sample->table, column) || sample_profile(sample, place)->distinct < 2)
            continue;
        SampleCounts *tally = tally_add(study, column->name);
        tally->roster = roster;
        tally->place = place;
        size_t numbers = 0;
        for (size_t i = 0; i < study->panel->len; i++) {
            tally->present[i] = roster->row_of[i] >= 0;
            numbers +=
                tally->present[i] && sample_number(sample, roster->rows, (size_t)roster->row_of[i],
                                                   place, &tally->values[i]);
        }
        if (numbers == 0)
            g_ptr_array_remove(study->tallies, tally);
    }
}

/* Adds `shape` if its filter leaves each user one row at most. */
static bool roster_add(Study *study, Roster shape)
{
    Roster *roster = g_memdup2(&shape, sizeof shape);
    roster->row_of = g_new(int, study->panel->len);
    memset(roster->row_of, -1, study->panel->len * sizeof(int));
    size_t found = 0, repeats = 0;
    for (size_t row = 0; row < shape.rows->count; row++) {
        const Person *person =
            study_person_at(study, shape.sample, shape.rows, row, shape.key, false);
        if (!person || person->place == NOT_IN_PANEL ||
            (sample_conditions_met(shape.sample, shape.rows, row) & shape.filter) != shape.filter)
            continue;
        found++;
        repeats += roster->row_of[person->place] >= 0;
        roster->row_of[person->place] = (int)row;
    }
    /* Users and their counts are there for most of the panel that is not some other id. */
    if (found * LEAST_SHARE < study->panel->len || repeats > 0) {
        roster_free(roster);
        return false;
    }
    g_ptr_array_add(study->rosters, roster);
    roster_add_tallies(study, roster);
    return true;
}

static bool roster_load(Study *study, const Sample *sample, unsigned key, GError **error)
{
    Roster shape = {.sample = sample, .key = key};
    Rows *rows =
        roster_read(&shape, study->db, (Person **)study->panel->pdata, study->panel->len, error);
    if (!rows)
        return false;
    g_ptr_array_add(study->results, rows);
    shape.rows = rows;
    if (rows->count > ROWS_A_USER * study->panel->len || roster_add(study, shape))
        return true;
    for (unsigned i = 0; i < sample->conditions->len; i++) {
        shape.filter = (Filter)1 << i;
        if (!sample_condition(sample, i)->differs)
            roster_add(study, shape);
    }
    return true;
}

bool rosters_load(Study *study, GError **error)
{
    for (size_t i = 0; study->panel->len > 0 && i < study->samples->len; i++) {
        const Sample *sample = study->samples->pdata[i];
        g_autoptr(GError) cause = NULL;
        for (unsigned place = 0, keys = 0;
             place < sample->profiles->len && keys < KEYS_A_TABLE && !cause; place++) {
            if (may_be_a_key(study, sample, place)) {
                keys++;
                roster_load(study, sample, place, &cause);
            }
        }
        if (cause && !study_pass_over(study, sample->table->name, &cause, error))
            return false;
    }
    return true;
}

/* The share of the follow table's sampled users that the roster lists. */
static double share_listed(const Study *study, const Roster *roster, const LinkTable *follow)
{
    bool *follows = g_new0(bool, study->panel->len);
    size_t all = 0, listed = 0;
    for (size_t i = 0; i < follow->by_either.links->len; i++) {
        unsigned place = links_at(&follow->by_either, i)->place;
        all += !follows[place];
        listed += !follows[place] && roster->row_of[place] >= 0;
        follows[place] = true;
    }
    g_free(follows);
    return (double)listed / (double)MAX(all, 1);
}

/* The share of the roster's sampled rows that follow someone. Small ids are rows of every table;
 * this tells the users from the posts. */
static double share_following(Study *study, const Roster *roster, const LinkTable *follow)
{
    const Rows *rows = roster->sample->rows;
    const Column *from = relation_column(follow, 0);
    g_autoptr(GPtrArray) people = g_ptr_array_new();
    for (size_t row = 0; row < rows->count; row += rows->count / IDS_TO_TRY + 1) {
        Person *person = study_person_at(study, roster->sample, rows, row, roster->key, true);
        if (person)
            g_ptr_array_add(people, person);
    }
    g_autofree char *condition = people_condition(from, (Person **)people->pdata, people->len);
    g_autoptr(Rows) count = is_quick_to_search(follow->sample->table, from)
                                ? db_queryf(study->db, NULL, "SELECT DISTINCT %s FROM %s WHERE %s",
                                            from->quoted, follow->sample->table->quoted, condition)
                                : NULL;
    return count ? (double)count->count / MAX(people->len, 1) : 0;
}

static bool is_referenced(const Roster *roster, const LinkTable *follow)
{
    const GPtrArray *parents = follow->sample->table->parents;
    for (size_t i = 0; parents && i < parents->len; i++) {
        const Reference *parent = parents->pdata[i];
        if (g_str_equal(parent->quoted, roster->sample->table->quoted) &&
            g_str_equal(parent->column, relation_column(follow, 0)->name) &&
            g_str_equal(parent->other_column, sample_column(roster->sample, roster->key)->name))
            return true;
    }
    return false;
}

/* The row ids of a table of pairs are no users, however well small numbers match. */
static bool holds_pairs(const Study *study, const Sample *sample)
{
    for (size_t i = 0; i < study->relations->len; i++) {
        const LinkTable *relation = study->relations->pdata[i];
        if (relation->sample == sample && relation->promise >= EVIDENT_PROMISE)
            return true;
    }
    return false;
}

static bool has_text(const Sample *sample)
{
    for (unsigned place = 0; place < sample->profiles->len; place++)
        if (sample_column(sample, place)->type == COLUMN_TEXT)
            return true;
    return false;
}

static bool users_load(Study *study, const LinkTable *follow, GError **error)
{
    const Roster *users = study->users;
    g_autoptr(GPtrArray) people = g_ptr_array_copy(study->panel, NULL, NULL);
    g_autoptr(GHashTable) added = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < follow->by_either.links->len; i++) {
        Person *other = (Person *)links_at(&follow->by_either, i)->other;
        if (other->place == NOT_IN_PANEL && g_hash_table_add(added, other))
            g_ptr_array_add(people, other);
    }
    for (size_t first = 0; first < people->len; first += IDS_A_STATEMENT) {
        Rows *rows = roster_read(users, study->db, (Person **)people->pdata + first,
                                 MIN(IDS_A_STATEMENT, people->len - first), error);
        if (!rows)
            return false;
        g_ptr_array_add(study->results, rows);
        for (size_t row = 0; row < rows->count; row++) {
            Person *person = study_person_at(study, users->sample, rows, row, users->key, true);
            if (!person)
                continue;
            person->listed = true;
            person->met = sample_conditions_met(users->sample, rows, row);
            person->rows = rows;
            person->row = row;
        }
    }
    return true;
}

bool rosters_choose_users(Study *study, const LinkTable *follow, bool *evident, GError **error)
{
    if (!table_read_references(follow->sample->table, study->db, error))
        return false;
    double best = 0;
    for (size_t i = 0; i < study->rosters->len; i++) {
        const Roster *roster = study->rosters->pdata[i];
        double listed = share_listed(study, roster, follow);
        bool referenced = is_referenced(roster, follow);
        if (roster->sample == follow->sample || roster->filter || listed < 0.8 ||
            (!referenced && holds_pairs(study, roster->sample)))
            continue;
        bool named = hint_in(roster->sample->table->name, HINT_USER);
        double following = share_following(study, roster, follow);
        double merit = 4 * referenced + 2 * listed + following + 0.5 * named +
                       0.3 * has_text(roster->sample) + 0.001 / (roster->key + 1);
        if (merit > best && (referenced || named || following >= 0.3 || has_text(roster->sample))) {
            best = merit;
            study->users = roster;
            /* Only small ids can be in another table by chance. */
            int64_t id;
            bool small = study->kind == ID_INTEGER &&
                         sample_number(roster->sample, roster->rows, 0, roster->key, &id) &&
                         id >> 32 == 0;
            *evident = referenced || following >= 0.9 || (following > 0 && (named || !small));
        }
    }
    return !study->users || users_load(study, follow, error);
}
