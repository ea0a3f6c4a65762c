/* How the application makes and retires a target's rows, as far as the rows show it. */
#include <math.h>

#include "init/hint.h"
#include "init/offer.h"
#include "store/mysql/sql.h"

enum {
    SNOWFLAKE_WORKERS = 1024,
    TIME_SLACK_SECONDS = 2,
    MOST_DRIFT = 20 /* one pair in so many */
};

typedef struct {
    const Offer *offer;
    DraftSection *part;
    const LinkTable *relation;
    const Sample *sample;
    const unsigned *ends;
    const Fit *fit;
    GPtrArray *live, *dead; /* of Link: rows that are right; rows that are not live */
} Life;

static const char *value_of(const Link *link, unsigned place)
{
    return rows_text(link->rows, link->row, place);
}

static ValueProfile profile_among(const Life *life, const GPtrArray *links, unsigned place)
{
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    for (size_t i = 0; i < links->len; i++)
        g_ptr_array_add(values, (char *)value_of(links->pdata[i], place));
    return profile_of(sample_column(life->sample, place), values);
}

static bool most_of(size_t count, size_t all)
{
    return count > 0 && count * 10 >= all * 9;
}

const char *now_for(const ValueProfile *profile)
{
    if (column_is_time(profile->column))
        return "NOW()";
    unsigned scale = profile_time_scale(profile);
    return scale == 1 ? "UNIX_TIMESTAMP()" : scale ? "ROUND(UNIX_TIMESTAMP(NOW(3)) * 1000)" : NULL;
}

/* The end of the pair that the column repeats, or -1. */
static int repeated_end(const Life *life, unsigned place)
{
    for (int end = 0; end < 2; end++) {
        size_t same = 0;
        for (size_t i = 0; i < life->live->len; i++)
            same += g_strcmp0(value_of(life->live->pdata[i], place),
                              value_of(life->live->pdata[i], life->ends[end])) == 0;
        if (most_of(same, life->live->len))
            return end;
    }
    return -1;
}

static size_t count_copies(const Life *life, unsigned place, unsigned end, unsigned from)
{
    size_t copies = 0;
    for (size_t i = 0; i < life->live->len; i++) {
        const Link *link = life->live->pdata[i];
        const Person *user = study_person_at(life->offer->study, life->sample, link->rows,
                                             link->row, life->ends[end], false);
        copies += user && user->listed && value_of(link, place) &&
                  g_strcmp0(value_of(link, place), rows_text(user->rows, user->row, from)) == 0;
    }
    return copies;
}

/* A subquery for a column that mostly copies one of the users table, such as a nickname. */
static char *copied_value(const Life *life, unsigned place, const ValueProfile *profile)
{
    const Roster *users = life->offer->study->users;
    for (unsigned i = 0; users && profile->distinct > 2 && i < 2 * users->sample->profiles->len;
         i++) {
        unsigned end = !(i % 2), from = i / 2;
        const Column *source = sample_column(users->sample, from);
        size_t copies = source->type == COLUMN_TEXT ? count_copies(life, place, end, from) : 0;
        if (copies * 2 <= life->live->len)
            continue;
        part_say(life->part, "In %.1f%% of rows, `%s` is the %s's `%s`.",
                 percent(copies, life->live->len), profile->column->name, end ? "member" : "owner",
                 source->name);
        g_autofree char *table = sql_name(users->sample->table->name);
        return g_strdup_printf("COALESCE((SELECT %s FROM %s WHERE %s = %s), '')", source->quoted,
                               table, sample_column(users->sample, users->key)->quoted,
                               end ? "{member}" : "{owner}");
    }
    return NULL;
}

/* How many rows have the value that their follow has at `from`, less those that have it by being
 * the commonest; 0 unless nearly all do. Two times that one request wrote may differ a little. */
static size_t count_follow_copies(const Life *life, unsigned place, const ValueProfile *profile,
                                  unsigned from)
{
    g_autofree const Link **follows = follows_by_slot(life->offer->model, life->fit->holds, from);
    size_t same = 0, same_and_unusual = 0;
    bool times = now_for(profile) != NULL;
    for (size_t i = 0; i < life->live->len; i++) {
        const Link *link = life->live->pdata[i], *follow = follows[link->slot];
        const char *value = value_of(link, place);
        double number = link_number(link, place);
        if (!follow || (times && value ? fabs(number - link_number(follow, from)) >
                                             TIME_SLACK_SECONDS * time_scale(number)
                                       : g_strcmp0(value, value_of(follow, from)) != 0))
            continue;
        same++;
        same_and_unusual += g_strcmp0(value, profile->commonest) != 0;
    }
    return most_of(same, life->live->len) &&
                   most_of(same_and_unusual, life->live->len - profile->commonest_count)
               ? same
               : 0;
}

/* The column of the follow row that the one at `place` copies, or NULL. A friendship has two such
 * rows, so there only a time can be copied: the later one. */
static const Column *copied_from_follow(const Life *life, unsigned place)
{
    const LinkTable *follow = life->offer->model->guess.follow;
    ValueProfile profile = profile_among(life, life->live, place);
    const Column *column = profile.column, *best = NULL;
    if (profile.distinct < 2 || column->self_updating || column->auto_increment ||
        column->generated || place == life->ends[0] || place == life->ends[1] ||
        (sample_conditions_on(life->sample, place) & life->fit->filter) ||
        (life->fit->holds == HOLDS_FRIENDS && !now_for(&profile)))
        return NULL;
    size_t most = 0;
    for (unsigned from = 0; from < follow->sample->profiles->len; from++) {
        const Column *source = sample_column(follow->sample, from);
        bool alike = column_is_time(column) ? column_is_time(source) : source->type == column->type;
        size_t copies = alike && from != follow->ends[0] && from != follow->ends[1] &&
                                !strpbrk(source->name, "{}'")
                            ? count_follow_copies(life, place, &profile, from)
                            : 0;
        best = copies > most ? source : best;
        most = MAX(most, copies);
    }
    return best;
}

/* Snowflakes are far larger than any sequence gets. Ours take a worker number that no row has. */
static bool offer_snowflake(const Life *life, unsigned place)
{
    bool used[SNOWFLAKE_WORKERS] = {};
    size_t large = 0;
    for (size_t i = 0; i < life->live->len; i++) {
        const Link *link = life->live->pdata[i];
        int64_t id;
        if (!sample_number(life->sample, link->rows, link->row, place, &id))
            continue;
        large += id >> 50 > 0;
        used[id >> 12 & (SNOWFLAKE_WORKERS - 1)] = true;
    }
    if (!most_of(large, life->live->len))
        return false;
    unsigned worker = SNOWFLAKE_WORKERS - 1;
    while (worker > 0 && used[worker])
        worker--;
    g_autofree char *number = g_strdup_printf("%u", worker);
    part_set(life->part, "snowflake", sample_column(life->sample, place)->name);
    part_set(life->part, "snowflake_worker", number);
    part_ask(life->part, "The row ids are snowflakes. Is worker %u free? %s", worker,
             used[worker] ? "The sample has every number." : "No sampled id has it.");
    return true;
}

static const char *unique_value(const ValueProfile *profile)
{
    size_t length = profile->commonest ? strlen(profile->commonest) : 0;
    if (profile->column->type == COLUMN_BINARY)
        return profile->column->length == 16 ? "UNHEX(REPLACE(UUID(), '-', ''))" : NULL;
    if (profile->column->type != COLUMN_TEXT)
        return NULL;
    return length == 36 ? "UUID()" : length == 32 ? "REPLACE(UUID(), '-', '')" : NULL;
}

bool is_default(const Column *column, const char *literal)
{
    g_autofree char *bit = g_strdup_printf("b'%s'", literal);
    return g_strcmp0(literal, column->default_sql) == 0 || g_strcmp0(bit, column->default_sql) == 0;
}

/* NULL if the column can be left to its default, or if nothing shows what it should be. */
static char *insert_value(const Life *life, unsigned place)
{
    ValueProfile profile = profile_among(life, life->live, place);
    const Column *column = profile.column;
    bool required = !column->default_sql;
    bool left_null = g_strcmp0(column->default_sql, "NULL") == 0 &&
                     most_of(life->live->len - profile.nulls, life->live->len);
    g_autofree char *usual = column_literal(column, profile.commonest);
    if (sample_conditions_on(life->sample, place) & life->fit->filter) {
        if (column_is_time(column) && profile.commonest)
            return g_strdup("NOW()");
        return is_default(column, usual) ? NULL : g_steal_pointer(&usual);
    }
    const Column *source = copied_from_follow(life, place);
    if (source) {
        part_say(life->part, "`%s` copies the follow's `%s`.", column->name, source->name);
        return g_strdup_printf("{row.%s}", source->name);
    }
    if (column_is_unique(life->sample->table, column))
        return required ? g_strdup(unique_value(&profile)) : NULL;
    int end = repeated_end(life, place);
    if (end >= 0)
        return g_strdup(end ? "{member}" : "{owner}");
    /* A time is never taken from other rows, however many share it. */
    if (now_for(&profile))
        return required || left_null || g_strcmp0(column->default_sql, "0") == 0
                   ? g_strdup(now_for(&profile))
                   : NULL;
    char *copy = column->type == COLUMN_TEXT ? copied_value(life, place, &profile) : NULL;
    bool is_code = sample_conditions_on(life->sample, place) || column->type == COLUMN_INTEGER ||
                   !column_may_hold_ids(column);
    /* A default that hardly any row has may well mean "not live". */
    bool unusual_default =
        is_code && most_of(profile.commonest_count, life->live->len) && !is_default(column, usual);
    if (copy || (!required && !unusual_default))
        return copy;
    if (column->type == COLUMN_TEXT && !is_code) {
        part_say(life->part, "`%s` needs a value and copies nothing, so new rows leave it empty.",
                 column->name);
        return g_strdup("''");
    }
    if (column->type == COLUMN_BINARY || profile.commonest_count * 4 < life->live->len ||
        strpbrk(usual, "\r\n"))
        return NULL;
    if (!most_of(profile.commonest_count, life->live->len))
        part_ask(life->part, "What should `%s` be in a new row? Its commonest value is used.",
                 column->name);
    return g_steal_pointer(&usual);
}

void assignments_add(GString *assignments, const Column *column, const char *value)
{
    sql_separate(assignments, 0, ", ");
    g_string_append_printf(assignments, "%s = %s", column->quoted, value);
}

/* Whether the column says something that the follows and the users do not. */
static bool is_its_own(const Life *life, const Column *column)
{
    int place = sample_place(life->sample, column->name);
    bool named = hint_in(column->name, HINT_OWN_STATE);
    if (place < 0)
        return named;
    ValueProfile profile = profile_among(life, life->live, (unsigned)place);
    if (column->auto_increment || column->generated || column->self_updating ||
        column_is_unique(life->sample->table, column) ||
        (sample_conditions_on(life->sample, (unsigned)place) & life->fit->filter) ||
        repeated_end(life, (unsigned)place) >= 0)
        return false;
    /* Friends often give each other notes and groups, and nothing else has just the mutual follows.
     */
    if (named || life->fit->holds == HOLDS_FRIENDS)
        return named;
    if (copied_from_follow(life, (unsigned)place))
        return false;
    bool is_usual_time =
        now_for(&profile) && (profile.nulls == 0 || hint_in(column->name, HINT_BOOKKEEPING));
    return profile.distinct > 1 && !is_usual_time && !hint_in(column->name, HINT_FREE_TEXT) &&
           !hint_in(column->name, HINT_BOOKKEEPING);
}

/* Whether the filter picks one kind of row, where a status would tell the live from the ended. */
static bool picks_a_kind(const Life *life, unsigned place)
{
    const ValueProfile *profile = sample_profile(life->sample, place);
    const Column *column = profile->column;
    return (sample_conditions_on(life->sample, place) & life->fit->filter) &&
           profile->distinct > 1 && !column_looks_like_status(column) &&
           !hint_in(column->name, HINT_SWITCH) && !column_is_time(column) &&
           (column->length > 1 || profile->distinct > 2 || hint_in(column->name, HINT_KIND));
}

/* An inbox has a row for each follow too. A row that a repair added there would be a new message.
 */
static void doubt_what_is_no_copy(const Life *life)
{
    const Table *table = life->sample->table;
    if (life->relation == life->offer->model->guess.follow)
        return;
    for (size_t i = 0; life->part->sure && i < table->columns->len; i++) {
        const Column *column = table->columns->pdata[i];
        int place = sample_place(life->sample, column->name);
        if (place >= 0 && picks_a_kind(life, (unsigned)place))
            part_doubt(life->part,
                       "It has other kinds of row too, told apart by `%s`. Is it a copy of the "
                       "follows, or a record of events such as an inbox?",
                       column->name);
        else if (is_its_own(life, column))
            part_doubt(life->part,
                       "Its rows have something of their own in `%s`, which a repair could not "
                       "know. Is it a copy of the follows, or a record of events such as an inbox?",
                       column->name);
    }
    if (life->part->sure && hint_in(table->name, HINT_EVENTS))
        part_doubt(life->part,
                   "Is it a copy of the follows? Its name is that of a record of events.");
}

static void offer_insert(const Life *life)
{
    const Table *table = life->sample->table;
    g_autoptr(GString) insert = g_string_new(NULL);
    bool has_snowflake = false;
    for (size_t i = 0; i < table->columns->len; i++) {
        const Column *column = table->columns->pdata[i];
        int place = sample_place(life->sample, column->name);
        if (column->auto_increment || column->generated || place == (int)life->ends[0] ||
            place == (int)life->ends[1])
            continue;
        if (!has_snowflake && column->type == COLUMN_INTEGER && !column->default_sql &&
            place >= 0 && column_is_unique(table, column) &&
            offer_snowflake(life, (unsigned)place)) {
            has_snowflake = true;
            continue;
        }
        bool long_text = column->type == COLUMN_TEXT && !column->default_sql;
        g_autofree char *value =
            place >= 0 ? insert_value(life, (unsigned)place) : g_strdup(long_text ? "''" : NULL);
        if (!value && !column->default_sql)
            part_doubt(life->part, "What should `%s` be in a new row? Put it in `insert`.",
                       column->name);
        if (value || !column->default_sql)
            assignments_add(insert, column, value ? value : "...");
    }
    if (insert->len)
        part_set(life->part, "insert", insert->str);
}

/* The rows that only the column at `place` keeps from being live. */
static GPtrArray *ended_by(const Life *life, unsigned place)
{
    Filter others = life->fit->filter & ~sample_conditions_on(life->sample, place);
    GPtrArray *ended = g_ptr_array_new();
    for (size_t i = 0; i < life->dead->len; i++)
        if (link_passes(life->dead->pdata[i], others))
            g_ptr_array_add(ended, life->dead->pdata[i]);
    return ended;
}

static bool is_zero_or_one(const char *value)
{
    return g_strcmp0(value, "0") == 0 || g_strcmp0(value, "1") == 0;
}

/* What the application sets the column to when it retires a row; NULL if that is not known. */
static char *retired_value(const Life *life, const ValueProfile *live, const ValueProfile *ended)
{
    const Index *key = life->sample->table->identity;
    if (ended->distinct == 0 && is_zero_or_one(live->commonest))
        return g_strdup(*live->commonest == '0' ? "1" : "0");
    if (ended->distinct > 0 && !ended->commonest)
        return g_strdup("NULL");
    if (now_for(ended))
        return g_strdup(now_for(ended));
    /* Its own id lets a row retire beside a unique key on the pair and this column. */
    if (ended->distinct > 2 && ended->commonest_count <= 2 && key && key->columns->len == 1 &&
        live->column->type == COLUMN_INTEGER)
        return g_strdup(((const Column *)key->columns->pdata[0])->quoted);
    return ended->distinct ? column_literal(live->column, ended->commonest) : NULL;
}

/* To revive a blocked or pending row would be harm, so a state counts as retired only if its name
 * says so, or if it is a plain switch whose rows mostly belong to friendships that have ended. */
static bool is_retirement(const Life *life, const GPtrArray *rows, const ValueProfile *live,
                          const ValueProfile *ended)
{
    const Column *column = live->column;
    if (hint_in(column->name, HINT_BLOCK) || hint_in(column->comment, HINT_BLOCK) ||
        hint_in(ended->commonest, HINT_BLOCK))
        return false;
    if (hint_in(column->name, HINT_SWITCH) || hint_in(ended->commonest, HINT_SWITCH))
        return true;
    size_t wanted = 0;
    for (size_t i = 0; i < rows->len; i++)
        wanted += model_has(life->offer->model, rows->pdata[i], life->fit->holds);
    bool is_switch = !live->commonest || (ended->distinct == 1 && is_zero_or_one(live->commonest) &&
                                          is_zero_or_one(ended->commonest));
    return is_switch && wanted * 2 < rows->len &&
           life->relation != life->offer->model->guess.follow;
}

/* More pairs are wanted but retired than drift explains: something else retires them. */
static bool retires_wanted_pairs(const Life *life)
{
    const Links *links = &life->relation->by_end[0];
    size_t with_a_row = fit_links(life->offer->model, links, life->fit->holds, 0).right;
    size_t live = fit_links(life->offer->model, links, life->fit->holds, life->fit->filter).right;
    return life->relation != life->offer->model->guess.follow &&
           (with_a_row - live) * MOST_DRIFT > with_a_row;
}

static void offer_retirement(const Life *life)
{
    g_autoptr(GString) remove = g_string_new(NULL);
    g_autoptr(GString) revive = g_string_new(NULL);
    bool sure = false;
    for (unsigned place = 0; !sure && place < life->sample->profiles->len; place++) {
        if (!(sample_conditions_on(life->sample, place) & life->fit->filter))
            continue;
        g_autoptr(GPtrArray) rows = ended_by(life, place);
        ValueProfile live = profile_among(life, life->live, place);
        ValueProfile ended = profile_among(life, rows, place);
        g_autofree char *retired = retired_value(life, &live, &ended);
        sure = retired && is_retirement(life, rows, &live, &ended);
        if (!sure &&
            (!retired || remove->len || life->relation == life->offer->model->guess.follow))
            continue;
        g_autofree char *usual = column_literal(live.column, live.commonest);
        assignments_add(g_string_truncate(remove, 0), live.column, retired);
        assignments_add(g_string_truncate(revive, 0), live.column,
                        column_is_time(live.column) && live.commonest ? "NOW()" : usual);
    }
    if (!remove->len)
        return;
    for (unsigned place = 0; place < life->sample->profiles->len; place++) {
        const Column *source = copied_from_follow(life, place);
        g_autofree char *copy = source ? g_strdup_printf("{row.%s}", source->name) : NULL;
        if (copy)
            assignments_add(revive, sample_column(life->sample, place), copy);
    }
    bool puzzling = retires_wanted_pairs(life);
    sure &= !puzzling;
    /* Only among friends does a row that is not live keep its pair from being added. */
    if (puzzling)
        (life->fit->holds == HOLDS_FRIENDS ? part_ask : part_doubt)(
            life->part,
            "Many rows have %s although the follows say that they should be live. Does something "
            "other than an unfollow retire them? If so, `revive` would undo it.",
            remove->str);
    else if (!sure)
        part_ask(life->part,
                 "Does %s mean that a row was removed, rather than blocked or pending? Until "
                 "`remove` says so, such rows are left alone and wrong rows are deleted.",
                 remove->str);
    (sure ? part_set : part_suggest)(life->part, "remove", remove->str);
    (sure ? part_set : part_suggest)(life->part, "revive", revive->str);
}

void offer_row_life(const Offer *offer, DraftSection *part, const LinkTable *relation,
                    const unsigned *ends, const Fit *fit)
{
    g_autoptr(GPtrArray) live = g_ptr_array_new();
    g_autoptr(GPtrArray) dead = g_ptr_array_new();
    const Links *links = &relation->by_end[0];
    for (size_t i = 0; i < links->links->len; i++) {
        const Link *link = links_at(links, i);
        if (!model_covers(offer->model, links, link->place))
            continue;
        if (!link_passes(link, fit->filter))
            g_ptr_array_add(dead, (Link *)link);
        else if (model_has(offer->model, link, fit->holds))
            g_ptr_array_add(live, (Link *)link);
    }
    Life life = {offer, part, relation, relation->sample, ends, fit, live, dead};
    doubt_what_is_no_copy(&life);
    offer_insert(&life);
    offer_retirement(&life);
}
