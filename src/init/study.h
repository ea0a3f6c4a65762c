/* What init knows of a database. It picks a panel of a few hundred users, and reads all that each
 * candidate table and family of keys holds about them, so that any guess can be tried in memory. */
#pragma once

#include "graph/pairs.h"
#include "init/draft.h"
#include "init/sample.h"
#include "store/redis/redis.h"
#include "target/redis/format.h"
#include "truth/collation.h"

/* Users with more rows or members than this are left out of comparisons. */
enum { MOST_LINKS = 1000 };

enum { MOST_LINK_TABLES = 24, NOT_IN_PANEL = -1 };

/* A relation has this much promise only with an index on the pair, or a telling name. */
constexpr double EVIDENT_PROMISE = 5.0;

/* Any value that may be a user's id. */
typedef struct {
    Bytes spelling;
    User number;
    int place;      /* in the panel */
    bool from_keys; /* in the panel only for having a key */
    bool in_tables; /* some candidate table names it */
    bool listed;    /* the users table has it */
    Filter met;     /* by that row */
    const Rows *rows;
    size_t row;
} Person;

/* A row or a member that ties one of the panel to someone. */
typedef struct {
    unsigned place;
    const Person *other;
    uint32_t slot; /* the same for the same two, in every table */
    Filter met;
    const Rows *rows;
    size_t row;
    double score;
} Link;

typedef struct {
    GArray *links; /* by slot */
    bool *skipped; /* for each of the panel: its links are not all known */
} Links;

/* Two columns of one table that may both hold users. */
typedef struct {
    const Sample *sample;
    unsigned ends[2];
    double promise;
    bool of_things; /* one end is seen to hold something other than users */
    Links by_end[2];
    Links by_either;
    bool only_returned; /* by_end[1] has just the reverses of by_end[0]: the rest needs a scan */
} LinkTable;

/* A table with at most one row a user. */
typedef struct {
    const Sample *sample;
    unsigned key;
    Filter filter; /* where it has a row for each kind of count */
    const Rows *rows;
    int *row_of; /* for each of the panel; -1 if none */
} Roster;

/* FAMILY_PAIRS has a key for each pair, of any type. */
typedef enum {
    FAMILY_SET,
    FAMILY_ZSET,
    FAMILY_STRING,
    FAMILY_HASH,
    FAMILY_LIST,
    FAMILY_PAIRS
} FamilyType;

/* Redis keys that differ only in an id, or in two. */
typedef struct {
    char *pattern;
    unsigned db;
    Format key_format, member_format;
    FamilyType type;
    bool names_another; /* its pattern has a number that may be a second id */
    size_t seen;
    GPtrArray *owners; /* of GString: a few of those seen; for pairs, each before its member */
    Links members;     /* skipped where there is no key */
    bool *present;
    size_t keys, expiring, strangers;
    int64_t longest_life; /* in milliseconds */
    GPtrArray *markers;
    char *value;     /* of pairs: what every sampled key holds, if a configuration can spell it */
    size_t marks;    /* of pairs: the sampled keys that are strings */
    bool varies;     /* of pairs: the keys hold different values */
    bool has_text;   /* some string or field is no number */
    bool has_secret; /* some text reads like a session */
} Family;

/* A table with a row for each user and name, such as wp_usermeta. */
typedef struct {
    const Sample *sample;
    const Column *owner, *label, *value;
} NamedValues;

/* Numbers that may be counts: a column of a roster, the rows of one name among named values, or
 * else a family's strings or one of its fields. */
typedef struct {
    char *name;
    const Roster *roster;
    unsigned place;
    NamedValues named;
    const Family *family;
    Format format;   /* of the family's values */
    bool embedded;   /* it is only a part of each string */
    bool *present;   /* these two for each of the panel */
    int64_t *values; /* NULL, and text that is no number, are 0 */
} SampleCounts;

typedef struct {
    Db *db;
    Draft *draft;
    IdKind kind;
    Ids *ids; /* of text or bytes whatever the kind, since tables have ids of every kind */
    Collation *collation;
    GError *failure;   /* to ask which spellings are one */
    GPtrArray *people; /* by canonical number */
    GPtrArray *panel;
    PairMap *slots;
    uint32_t slot_count;
    GPtrArray *samples, *relations, *rosters, *tallies;
    GPtrArray *families, *other_families; /* of sets; and of what no [cache] can hold */
    GPtrArray *results;                   /* of Rows that links and people point into */
    const Roster *users;
} Study;

/* study.c */

Study *study_new(Db *db, Draft *draft);
void study_free(Study *study);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Study, study_free)

/* Takes the kind of the ids and their collation from `column` (optional). Call it before
 * study_person. */
bool study_choose_ids(Study *study, const Column *column, GError **error);

/* Fails if study_person could not ask the server about some id. */
bool study_check(Study *study, GError **error);

/* Makes study_person quick for the ids at one place of `rows`, by asking about them together. */
void study_foresee(Study *study, const Sample *sample, const Rows *rows, unsigned place);

/* The one at a place of `rows`, which is any result of the sample's `select`. */
Person *study_person_at(Study *study, const Sample *sample, const Rows *rows, size_t row,
                        unsigned place, bool add);

/* NULL for NULL, and without `add` for someone not met yet. */
Person *study_person(Study *study, Bytes id, bool add);
void study_enlist(Study *study, Person *person);
void study_link(Study *study, Links *links, const Person *owner, Link link);

/* Call once the panel is complete. */
Links links_new(const Study *study);
void links_sort(Links *links);
void links_clear(Links *links);
size_t links_count(const Links *links, Filter filter);

static inline bool link_passes(const Link *link, Filter filter)
{
    return (link->met & filter) == filter;
}

static inline const Link *links_at(const Links *links, size_t i)
{
    return &g_array_index(links->links, Link, i);
}

/* Appends the person's id for a comparison with `column`; NULL if it does not fit. */
void person_append(GString *sql, const Column *column, const Person *person);

/* "`column` IN (...)", for an array of Person. */
char *people_condition(const Column *column, Person *const *people, size_t count);

/* Turns a failure that concerns one table into a remark. False if the server is lost. */
bool study_pass_over(Study *study, const char *table, GError **cause, GError **error);

/* relation.c */

/* Finds the most promising relations among the samples, and enlists users from each. */
bool relations_find(Study *study, GError **error);
bool relations_load(Study *study, GError **error);
void relation_free(LinkTable *relation);

static inline const Column *relation_column(const LinkTable *relation, unsigned end)
{
    return sample_column(relation->sample, relation->ends[end]);
}

/* roster.c */

bool rosters_load(Study *study, GError **error);
void roster_free(Roster *roster);
SampleCounts *tally_add(Study *study, const char *name);
void tally_free(SampleCounts *tally);

/* Sets `study->users` to the roster that best lists the users of `follow`, if any does, and reads
 * its row for everyone whom the panel is tied to. `*evident` says whether it is more than a guess.
 */
bool rosters_choose_users(Study *study, const LinkTable *follow, bool *evident, GError **error);

/* family.c */

/* Walks some of every database's keys, and enlists owners from each family of sets. */
bool families_find(Study *study, const Server *server, GError **error);
bool families_load(Study *study, const Server *server, GError **error);
void family_free(Family *family);
Bytes family_key(const Family *family, IdKind kind, Bytes owner, GString *key);

/* Takes the answer to a PTTL. */
void family_note_lifetime(Family *family, int64_t milliseconds);

/* family_counts.c */

/* Asks for some of a hash, or for a string's first byte; with `whole`, for its first few thousand.
 */
void family_queue_values(Redis *redis, FamilyType type, Bytes key, bool whole);

/* Adds the numbers in the panel's keys to the study's tallies; for pairs, reads the keys seen. */
bool family_load_values(Study *study, Family *family, Redis *redis, GError **error);
