/* Numbers ids densely, in order of first sight, so that graphs are arrays. Thread-safe.
 *
 * Each spelling has its own number. Spellings that a collation takes for one user (`Ann`, `ann`)
 * are joined under the first of them, the canonical one.
 *
 * Each entity has a space of its own, in which its ids are numbered. Spaces share one sequence of
 * numbers, so user 7 and post 7 never have the same, and a number can be looked up through any. */
#pragma once

#include "graph/id.h"

typedef uint32_t User;

constexpr User NO_USER = 0x7fffffff;

/* Where a spelling was seen; the lowest bit has the best claim to be canonical. */
typedef enum {
    SEEN_IN_USERS = 1,
    SEEN_FOLLOWING = 2,
    SEEN_FOLLOWED = 4,
    SEEN_IN_TABLE = 8,
    SEEN_TYPED = 16,
    SEEN_STORED = SEEN_IN_USERS | SEEN_FOLLOWING | SEEN_FOLLOWED | SEEN_IN_TABLE,
} Seen;

typedef struct Ids Ids;

/* With `collated`, spellings that were seen somewhere wait for ids_join. */
Ids *ids_new(IdKind kind, bool collated);
/* Frees all its spaces. */
void ids_free(Ids *ids);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ids, ids_free)

/* Another space. Add them before other threads use any; there may be up to 256. */
Ids *ids_add_space(Ids *ids, IdKind kind, bool collated);
/* Says that no table lists the users of this space, so ids_canonical_map keeps them all. */
void ids_set_unlisted(Ids *ids, bool unlisted);
/* The same spaces, with no ids in them. */
Ids *ids_new_like(const Ids *ids);
unsigned ids_space(const Ids *ids);
Ids *ids_in_space(const Ids *ids, unsigned space);
/* The space in which `user` was numbered. */
Ids *ids_of(Ids *ids, User user);

IdKind ids_kind(const Ids *ids);
/* These two are of all spaces. */
uint32_t ids_count(Ids *ids);
size_t ids_memory(Ids *ids);

/* Numbers `count` ids, adding those that are new. Batches of a few hundred are several times
 * quicker than single calls, since their cache misses overlap. */
void ids_number(Ids *ids, const Id *batch, size_t count, unsigned seen, User *users);
User ids_number_one(Ids *ids, Id id, unsigned seen);

/* NO_USER if it has no number yet. */
User ids_find(Ids *ids, Id id);

/* Text stays valid as long as `ids`. */
Id ids_get(Ids *ids, User user);
char *ids_display(Ids *ids, User user);
unsigned ids_seen(Ids *ids, User user);

/* Whether a key that names this spelling is recognisably a user's. With text ids, friend:{id} also
 * matches friend:requests:7, so there some table must have it. */
bool ids_is_known(Ids *ids, User spelling);

/* The spellings that wait for ids_join, best claim first; each is handed out once. */
GArray *ids_take_unjoined(Ids *ids);

/* Joins a spelling to the earlier ones that have the same collation weight. */
void ids_join(Ids *ids, User spelling, Bytes weight);

User ids_canonical(Ids *ids, User spelling);

/* Walks a user's spellings from the canonical one; NO_USER ends the walk. */
User ids_next_spelling(Ids *ids, User spelling);

/* The spelling of the canonical `user` to write: [users]'s, even if that was seen later. */
User ids_best_spelling(Ids *ids, User user);

/* An array from each number to its canonical one, or to NO_USER if no spelling of that user has one
 * of the `required` marks (0: none needed). NULL if that would change nothing. */
User *ids_canonical_map(Ids *ids, unsigned required);
