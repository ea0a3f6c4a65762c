#include "run/compare.h"

enum { MOST_SUSPECTS = 16384 };
enum { HELD = FACTS, REPEATED = FACTS * 2, FACT_BITS = FACTS - 1 };

/* What it costs to look up a pair, and to read a whole row, in entries read from an index. */
enum { COST_OF_LOOKUP = 12, COST_OF_ROW = 4, MOST_ROWS_OF_CROWDED = 5000 };

static void evidence_add_wrong(Evidence *evidence, Pair entry)
{
    if (evidence->wrong < EVIDENCE_SAMPLES)
        evidence->samples[evidence->wrong] = entry;
    evidence->wrong++;
}

void evidence_add(Evidence *sum, const Evidence *part)
{
    uint64_t sampled = MIN(part->wrong, EVIDENCE_SAMPLES);
    for (size_t i = 0; i < sampled; i++)
        evidence_add_wrong(sum, part->samples[i]);
    sum->wrong += part->wrong - sampled;
    sum->right += part->right;
    sum->checked += part->checked;
    sum->strangers += part->strangers;
    sum->owners += part->owners;
    sum->absent_owners += part->absent_owners;
    sum->with_us += part->with_us;
    sum->with_opposite += part->with_opposite;
    sum->one_way += part->one_way;
}

void comparison_init(Comparison *comparison, Ids *ids, uint32_t users, double now)
{
    *comparison = (Comparison){.marks = g_new0(uint8_t, users + 1),
                               .ids = ids,
                               .now = now,
                               .suspects = g_array_new(FALSE, FALSE, sizeof(Suspect)),
                               .reviews = pairs_new(),
                               .mutual = g_array_new(FALSE, FALSE, sizeof(User)),
                               .wrong = g_array_new(FALSE, FALSE, sizeof(User))};
}

void comparison_clear(Comparison *comparison)
{
    g_free(comparison->marks);
    g_array_unref(comparison->suspects);
    g_array_unref(comparison->reviews);
    g_array_unref(comparison->mutual);
    g_array_unref(comparison->wrong);
}

void comparison_mark(Comparison *comparison, Neighbours users, Fact fact)
{
    for (size_t i = 0; i < users.count; i++)
        comparison->marks[users.users[i]] |= (uint8_t)fact;
}

void comparison_unmark(Comparison *comparison, Neighbours users)
{
    uint8_t *marks = comparison->marks;
    for (size_t i = 0; i < users.count; i++)
        marks[users.users[i]] = 0;
}

void comparison_begin(Comparison *comparison, User owner, Neighbours following,
                      Neighbours followers)
{
    uint8_t *marks = comparison->marks;
    size_t repeats = 0, follower_count = 0, mutual_count = 0;
    for (size_t i = 0; i < following.count; i++) {
        uint8_t mark = marks[following.users[i]];
        repeats += mark != 0;
        marks[following.users[i]] = mark ? FOLLOWS | REPEATED : FOLLOWS;
    }
    g_array_set_size(comparison->mutual, (guint)MIN(following.count, followers.count) + 1);
    User *mutual = (User *)(void *)comparison->mutual->data;
    for (size_t i = 0; i < followers.count; i++) {
        User user = followers.users[i];
        uint8_t mark = marks[user];
        marks[user] = mark | FOLLOWED;
        follower_count += !(mark & FOLLOWED);
        mutual[mutual_count] = user;
        mutual_count += (mark & MUTUAL) == FOLLOWS;
    }
    comparison->mutual->len = (guint)mutual_count;
    comparison->self_follows += marks[owner] & FOLLOWS;
    comparison->repeats[0] += repeats;
    comparison->repeats[1] += followers.count - follower_count;
    marks[owner] |= ONESELF;
    comparison->owner = owner;
    comparison->following = following;
    comparison->followers = followers;
    comparison->following_count = following.count - repeats;
    comparison->follower_count = follower_count;
}

void comparison_begin_counts(Comparison *comparison, User owner, size_t following, size_t followers)
{
    comparison->owner = owner;
    comparison->following_count = following;
    comparison->follower_count = followers;
}

void comparison_end(Comparison *comparison)
{
    comparison_unmark(comparison, comparison->following);
    comparison_unmark(comparison, comparison->followers);
    comparison->marks[comparison->owner] = 0;
}

static Neighbours candidates_of(const Comparison *comparison, Holds holds)
{
    if (holds != HOLDS_FRIENDS)
        return holds == HOLDS_FOLLOWING ? comparison->following : comparison->followers;
    return (Neighbours){(User *)(void *)comparison->mutual->data, comparison->mutual->len};
}

/* With `have` and `want` alike, only a look can tell whether it differs. */
static void suspect_add(Comparison *comparison, const Target *target, User member, bool absent,
                        int64_t have, int64_t want)
{
    Suspect suspect =
        suspect_new(target->index, (Pair){comparison->owner, member}, comparison->now);
    suspect.state = have == want ? SUSPECT_NEW : SUSPECT_DIFFERS;
    suspect.unconfirmed = have == want;
    suspect.absent = absent;
    suspect.may_create = absent && target->keyed;
    suspect.have = (int32_t)have;
    suspect.want = (int32_t)want;
    g_array_append_val(comparison->suspects, suspect);
    comparison->owner_suspects++;
    if (comparison->suspects->len >= MOST_SUSPECTS)
        comparison->full(comparison->suspects, comparison->data);
}

static void compare_count(Comparison *comparison, const Target *target, const Expectation *expected,
                          Neighbours values, Evidence *evidence)
{
    Holds holds = target->section->holds;
    int64_t counts[] = {[HOLDS_FOLLOWING] = (int64_t)comparison->following_count,
                        [HOLDS_FOLLOWERS] = (int64_t)comparison->follower_count};
    int64_t least = counts[holds], most = least;
    for (size_t i = 0; holds == HOLDS_FRIENDS && i < comparison->mutual->len; i++) {
        unsigned facts = comparison->marks[g_array_index(comparison->mutual, User, i)] & FACT_BITS;
        least += expected[facts].least;
        most += expected[facts].most;
    }
    evidence->checked += values.count;
    bool absent = values.count == 0 && least > 0 &&
                  !(target_relation(target)->by_rows &&
                    id_is_nobody(ids_get(comparison->ids, comparison->owner)));
    evidence->owners += values.count > 0 || absent;
    evidence->absent_owners += absent;
    if (absent && target->mode == MODE_MIRROR)
        suspect_add(comparison, target, NO_USER, true, 0, least);
    for (size_t i = 0; i < values.count; i++) {
        int64_t have = values.users[i] == NO_USER ? -1 : (int64_t)values.users[i];
        int64_t opposite = counts[holds == HOLDS_FOLLOWING ? HOLDS_FOLLOWERS : HOLDS_FOLLOWING];
        if (holds != HOLDS_FRIENDS && opposite != least && have > 0) {
            evidence->one_way++;
            evidence->with_us += have == least;
            evidence->with_opposite += have == opposite;
        }
        if (have < least || have > most) {
            if (have > 0)
                evidence_add_wrong(evidence, (Pair){comparison->owner, values.users[i]});
            suspect_add(comparison, target, NO_USER, false, have, CLAMP(have, least, most));
            return;
        }
        evidence->right += have > 0;
    }
}

static int user_compare(const void *a, const void *b)
{
    return (*(const User *)a > *(const User *)b) - (*(const User *)a < *(const User *)b);
}

/* Marks what the target holds, and lists in `wrong` each row too many. */
static void held_mark(Comparison *comparison, const Target *target, const Expectation *expected,
                      Neighbours held, User least_member, Evidence *evidence)
{
    uint8_t *marks = comparison->marks;
    bool repeats_count = !target->remote && !target->meaning.annotates,
         may_repeat = target->mode == MODE_PARTIAL;
    uint64_t by_direction[MUTUAL + 1] = {};
    g_array_set_size(comparison->wrong, 0);
    for (size_t i = 0; i < held.count; i++) {
        User member = held.users[i];
        if (member == NO_USER || member < least_member)
            continue;
        uint8_t mark = marks[member];
        if ((mark & HELD) && !repeats_count)
            continue;
        marks[member] = mark | HELD;
        by_direction[mark & MUTUAL]++;
        if ((((mark & HELD) && !may_repeat) || !expected[mark & FACT_BITS].most) &&
            !target_spares(target, (Pair){comparison->owner, member}))
            g_array_append_val(comparison->wrong, member);
    }
    for (size_t i = 0; i <= MUTUAL; i++) {
        evidence->checked += by_direction[i];
        evidence->right += by_direction[i];
    }
    evidence->right -= comparison->wrong->len;
    for (size_t i = 0; i < comparison->wrong->len; i++)
        evidence_add_wrong(evidence,
                           (Pair){comparison->owner, g_array_index(comparison->wrong, User, i)});
    Holds holds = target->section->holds;
    if (holds == HOLDS_FRIENDS)
        return;
    bool following = holds == HOLDS_FOLLOWING;
    evidence->with_us += by_direction[following ? FOLLOWS : FOLLOWED];
    evidence->with_opposite += by_direction[following ? FOLLOWED : FOLLOWS];
    if (target->mode == MODE_MIRROR)
        evidence->one_way +=
            (following ? comparison->follower_count : comparison->following_count) -
            comparison->mutual->len;
}

static void suspect_wrong(Comparison *comparison, const Target *target, const Expectation *expected)
{
    GArray *wrong = comparison->wrong;
    if (wrong->len > 1)
        g_array_sort(wrong, user_compare);
    for (size_t first = 0, end; first < wrong->len; first = end) {
        User member = g_array_index(wrong, User, first);
        for (end = first; end < wrong->len && g_array_index(wrong, User, end) == member;)
            end++;
        int64_t want = expected[comparison->marks[member] & FACT_BITS].most;
        /* Seen from both of its ends, a row about oneself is listed twice. */
        size_t listings = target->shape == SHAPE_UNORDERED && member == comparison->owner ? 2 : 1;
        suspect_add(comparison, target, member, false, want + (int64_t)((end - first) / listings),
                    want);
    }
}

static void compare_pairs(Comparison *comparison, const Target *target, const Expectation *expected,
                          Neighbours held, Evidence *evidence)
{
    uint8_t *marks = comparison->marks;
    User least_member = target->shape == SHAPE_UNORDERED ? comparison->owner : 0;
    comparison->owner_suspects = 0;
    held_mark(comparison, target, expected, held, least_member, evidence);

    bool absent = target->keyed && held.count == 0;
    Neighbours candidates = candidates_of(comparison, target->section->holds);
    if (absent && target->mode != MODE_MIRROR)
        candidates.count = 0;
    /* Only their scores can tell which of them it should hold. */
    bool above_limit = target->limit && candidates.count > target->limit;
    if (above_limit) {
        pairs_add(comparison->reviews, (Pair){comparison->owner, target->index});
        g_array_set_size(comparison->wrong, 0);
    }
    if (above_limit || target->mode == MODE_PARTIAL)
        candidates.count = 0;
    for (size_t i = 0; i < candidates.count; i++) {
        User member = candidates.users[i];
        uint8_t mark = marks[member];
        /* Of a follow that is stored twice, one row may have its flag and the other not. */
        bool unsure = target->meaning.annotates && (mark & REPEATED);
        if (((mark & HELD) && !unsure) || member < least_member ||
            !expected[mark & FACT_BITS].least)
            continue;
        suspect_add(comparison, target, member, absent, (mark & HELD) != 0, 1);
        marks[member] = mark | HELD;
    }
    bool any_missing = comparison->owner_suspects > 0;
    evidence->owners += held.count > 0 || any_missing;
    evidence->absent_owners += absent && any_missing;
    suspect_wrong(comparison, target, expected);

    size_t rows = comparison->following.count + comparison->followers.count +
                  held.count * (target->source ? COST_OF_ROW : 0);
    bool crowded =
        rows <= MOST_ROWS_OF_CROWDED && comparison->owner_suspects * COST_OF_LOOKUP >= rows;
    GArray *suspects = comparison->suspects;
    for (size_t i = 1; crowded && i <= MIN(comparison->owner_suspects, suspects->len); i++)
        g_array_index(suspects, Suspect, suspects->len - i).crowded = true;
    for (size_t i = 0; any_missing && i < candidates.count; i++)
        marks[candidates.users[i]] &= (uint8_t)~HELD;
    for (size_t i = 0; i < held.count; i++)
        if (held.users[i] != NO_USER)
            marks[held.users[i]] &= (uint8_t)~HELD;
}

void compare_target(Comparison *comparison, const Target *target, const Expectation *expected,
                    Neighbours held, Evidence *evidence)
{
    bool follows = comparison->following_count + comparison->follower_count > 0;
    if (!follows && target->remote && held.count > 0 &&
        !ids_is_known(comparison->ids, comparison->owner))
        evidence->strangers++;
    else
        (target->shape == SHAPE_COUNT ? compare_count : compare_pairs)(comparison, target, expected,
                                                                       held, evidence);
}
