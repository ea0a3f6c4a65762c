/* Converging without end, on clues that say where to look.
 *
 * A clue's suspects are observed at once, and most are right and forgotten. The rest wait out
 * `settle` here and are observed again. Only if one is still wrong is the lease taken, for as long
 * as the writes take. An hour's writes are one run in the history, which is closed between them. */
#pragma once

#include "run/lease.h"

typedef enum {
    CLUE_PAIR,
    CLUE_COUNTER, /* a user's counters */
    CLUE_USER,    /* all of a user's pairs */
} ClueKind;

typedef struct {
    uint32_t origin; /* by suspect_clock */
    uint32_t length;
    char packed[]; /* the ClueKind; then for each id, where it was Seen and its bytes */
} Clue;

/* Both are called on any thread. */
typedef struct {
    void (*healed)(double seconds, void *data);
    void (*missed)(const char *why, void *data); /* only a full run can make up for it */
    void *data;
} HealHooks;

typedef struct Heal Heal;

/* Connects to nothing yet. */
Heal *heal_new(Config *config, Lease *lease, HealHooks hooks);

/* Drops the connections, and the suspects that wait. Call it before heal_free. */
void heal_close(Heal *heal);
void heal_free(Heal *heal);

/* Takes in `clues`, oldest first, and does what is due. After a failure only heal_close is of use.
 * ERROR_TOO_BIG if more would wait than [watch] queue allows. */
bool heal_step(Heal *heal, const GPtrArray *clues, GError **error);

/* Whether the failure was the guard's refusal. */
bool heal_was_guarded(const Heal *heal);

/* Has the next step read the schema again. */
void heal_rebind(Heal *heal);

/* Seconds until a step has work without clues, and the least to rest before any step. */
double heal_delay(const Heal *heal);
double heal_rest(const Heal *heal);

size_t heal_waiting(const Heal *heal);

/* Whether all that came of clues from `origin` or earlier is finished, or queued for a retry. */
bool heal_is_past(const Heal *heal, uint32_t origin);

/* These are for any thread. See control_cancel and control_abort. */
void heal_cancel(Heal *heal);
void heal_abort(Heal *heal);

/* Why writes that are due must wait, or NULL. */
char *heal_obstacle(Heal *heal);
