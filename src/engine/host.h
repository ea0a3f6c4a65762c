/* All that the engine has of the world: the clock, chance, the truth, the targets and the journal.
 * A run fills it with real servers, and the simulator with its own. */
#pragma once

#include "store/state/state.h"
#include "target/target.h"

typedef struct Host Host;

/* Any of these may be called on any worker. */
typedef struct {
    double (*now)(Host *host);    /* seconds that never step */
    int64_t (*wall)(Host *host);  /* seconds since 1970 */
    double (*chance)(Host *host); /* from 0 to 1 */

    /* Connects, unless that is done. */
    bool (*connect)(Connections *connections, GError **error);

    /* Waits out any pause or throttle, and connects. `writes` may follow. */
    bool (*begin)(Host *host, Connections *connections, size_t writes, GError **error);

    /* Bracket work that may write. During a turn, no other run writes. */
    bool (*begin_turn)(Host *host, Connections *connections, GError **error);
    bool (*end_turn)(Host *host, GError **error);

    /* Whether the right to write still stands. */
    bool (*verify_turn)(Host *host, Connections *connections, GError **error);

    /* As batch_read_truth, and the functions of these names in truth/overview.h. */
    bool (*read_truth)(Connections *connections, const Batch *batch, GError **error);
    bool (*check_not_empty)(Connections *connections, const Relation *relation, GError **error);
    bool (*count_live)(Connections *connections, const Relation *relation, RelationPart part,
                       uint64_t enough, uint64_t *count, GError **error);
    bool (*quiet_seconds)(Connections *connections, const Relation *relation, double *seconds,
                          GError **error);
    /* Adds some of the follows that were made or withdrawn since the last call. */
    bool (*later_follows)(Host *host, Connections *connections, const Relation *relation,
                          GArray *follows, GError **error);
    /* Adds the reverse of each of `follows` that is returned. */
    bool (*returned_follows)(Connections *connections, const Relation *relation,
                             const GArray *follows, GArray *returned, GError **error);
    /* Adds, once each, all that `owner` may have to have in a target; with a `limit`, all that it
     * has to gain or lose. */
    bool (*owner_pairs)(Connections *connections, Target *target, User owner, GArray *pairs,
                        GError **error);

    /* Deletes packed keys from a Redis database. */
    bool (*delete_keys)(Connections *connections, unsigned db, Bytes keys, GError **error);

    /* A difference is drift; a write has ended one, `seconds` after it became suspect; or one is
     * left for another time. */
    void (*confirmed)(Host *host, const Entry *entry);
    void (*healed)(Host *host, const Target *target, Pair pair, double seconds);
    void (*left)(Host *host, const Target *target, Pair pair, bool busy);
} HostOps;

/* One target's part in a run. */
typedef struct {
    _Atomic uint64_t checked, missing, extra, fixed, left, busy, strangers;
    _Atomic bool failed; /* it is out of the run, for the reason in `error` */
    GError *error;
    Backoff trouble; /* all 0 while its server answers */
} Tally;

struct Host {
    const HostOps *ops;
    bool writes, force;
    bool full;         /* every user was compared, so `truth_sizes` and each `checked` are sizes */
    bool read_replica; /* the tables were compared there, and not on the primary */
    bool unattended;   /* no person started it */
    bool rolling;      /* its additions count against the day's, and not only this run's */
    bool endless;      /* it is told of every logged change, and waits where a run would give up */

    Schema *schema;
    State *state; /* NULL if nothing is recorded */
    int64_t run;  /* in the journal; set by the time that a turn has begun */
    uint64_t truth_sizes[MOST_RELATIONS][PARTS];

    pthread_mutex_t mutex; /* for errors and troubles */
    Tally tallies[CONFIG_MAX_TARGETS];
    Backoff trouble; /* the database's */
    _Atomic bool wrote;
    _Atomic double invalidates_from; /* not before, after Redis has failed at that */
};

static inline size_t host_targets(const Host *host)
{
    return host->schema->targets->len;
}

static inline Target *host_target(const Host *host, size_t index)
{
    return host->schema->targets->pdata[index];
}

/* Only a full run can tell, and not from a replica, which may have lost rows of its own. */
static inline bool host_found_empty(const Host *host, size_t index)
{
    return host->full && host->tallies[index].checked == 0 &&
           (host_target(host, index)->remote || !host->read_replica);
}

Target *host_find_target(const Host *host, const char *name);

/* Takes the target out of the run, and `*cause` with it. */
void host_fail_target(Host *host, const Target *target, GError **cause);

void host_revive_target(Host *host, const Target *target);

/* Why the target is out of the run, or NULL. */
char *host_describe_failure(Host *host, const Target *target);
bool host_any_failed(const Host *host);

/* Deals with an error from a target's operation. One from a server of its own is absorbed: the
 * target fails at once or, if the trouble may pass, when it has lasted. Others move to `error`. */
bool host_absorb(Host *host, const Connections *connections, const Target *target, GError **cause,
                 GError **error);

/* Absorbs an error from the database for a few seconds, if it may pass. */
bool host_bear(Host *host, GError **cause, GError **error);

/* The server of `target`, or else the database, has answered. */
void host_answered(Host *host, const Target *target);

/* When that server may be tried again; 0 unless it is in trouble. */
double host_retry_at(Host *host, const Target *target);
