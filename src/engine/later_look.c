#include "engine/later_look.h"

#include "base/text.h"
#include "base/thread.h"
#include "engine/change.h"
#include "engine/pace.h"
#include "store/state/profile.h"
#include "store/state/retries.h"

enum { LATER_SECONDS = 300, MOST_RECENT = 50000 };

int64_t later_look_time(Host *host)
{
    /* Rounded up, so that one run looks at many batches. */
    int64_t step = host->endless ? LATER_SECONDS : 10;
    return host->schema->config->settle == CONFIG_AUTO
               ? (host->ops->wall(host) + LATER_SECONDS + step - 1) / step * step
               : 0;
}

typedef struct {
    Host *host;
    EntryVisit visit;
    void *data;
} DueVisitor;

static void visit_due(const JournalBatch *batch, void *data)
{
    const DueVisitor *visitor = data;
    const Target *target = host_find_target(visitor->host, batch->target);
    JournalBatch rest = *batch;
    Pair pair;
    for (Change change; target && change_next(&rest, &change);)
        if (change_may_stand(&change) && change_unpack_pair(change.pair, target, &pair))
            visitor->visit(target, pair, visitor->data);
}

bool later_look_visit(Host *host, int64_t time, EntryVisit visit, void *data, GError **error)
{
    g_autoptr(GArray) batches = later_look_list(host->state, time, error);
    for (size_t i = 0; batches && i < batches->len; i++)
        if (!journal_visit_batch(host->state, g_array_index(batches, int64_t, i), visit_due,
                                 &(DueVisitor){host, visit, data}, error))
            return false;
    return batches != NULL;
}

struct RecentWrites {
    pthread_mutex_t mutex;
    PairMap *times; /* by write_key */
    size_t count;
    int64_t newest, written; /* the last batch that was read; the time of the one being read */
};

RecentWrites *recent_writes_new(void)
{
    RecentWrites *recent = g_new0(RecentWrites, 1);
    pthread_mutex_init(&recent->mutex, NULL);
    recent->times = pair_map_new(0);
    return recent;
}

void recent_writes_free(RecentWrites *recent)
{
    pair_map_free(recent->times);
    g_free(recent);
}

/* A hash, since the journal's ids need not be numbered for this. */
static Pair write_key(const char *target, Bytes pair, uint32_t version, Way way)
{
    uint64_t hash = bytes_hash(pair) + bytes_hash(bytes_of(target)) * 3 + way;
    return (Pair){(User)(hash >> 32) ^ version, (User)hash};
}

static void visit_recent(const JournalBatch *batch, void *data)
{
    RecentWrites *recent = data;
    JournalBatch rest = *batch;
    for (Change change; change_next(&rest, &change); recent->count++)
        if (change_may_stand(&change))
            *pair_map_at(recent->times, write_key(batch->target, change.pair, change.version,
                                                  change.want < change.have ? REMOVAL : ADDITION)) =
                (uint32_t)recent->written;
}

static bool recent_writes_read(RecentWrites *recent, State *state, GError **error)
{
    g_autoptr(GArray) batches = later_look_list(state, INT64_MAX, error);
    int64_t known = recent->newest;
    for (size_t i = 0; batches && i < batches->len && recent->count < MOST_RECENT; i++) {
        int64_t id = g_array_index(batches, int64_t, i);
        recent->newest = MAX(recent->newest, id);
        if (id > known && !(later_look_written(state, id, &recent->written, error) &&
                            journal_visit_batch(state, id, visit_recent, recent, error)))
            return false;
    }
    return batches != NULL;
}

bool recent_writes_learn(RecentWrites *recent, Host *host, const Batch *corrections, GError **error)
{
    WITH_LOCK(&recent->mutex);
    if (!recent_writes_read(recent, host->state, error))
        return false;
    g_autoptr(GString) pair = g_string_new(NULL);
    int64_t now = host->ops->wall(host), lags[CONFIG_MAX_TARGETS] = {};
    for (size_t i = 0; recent->count > 0 && i < corrections->count; i++) {
        const Entry *entry = corrections->entries[i];
        change_pack_entry(g_string_truncate(pair, 0), entry);
        uint32_t written = pair_map_get(
            recent->times, write_key(entry->target->name, bytes_in(pair), entry->version,
                                     entry->want < entry->have ? ADDITION : REMOVAL));
        /* It landed at some time since, so the lag may be all of that. */
        int64_t *lag = &lags[entry->target->index];
        if (written)
            *lag = CLAMP(PACE_USUAL_WAIT + (int32_t)((uint32_t)now - written),
                         MAX(*lag, PACE_USUAL_WAIT), PACE_LONGEST_WAIT);
    }
    for (size_t i = 0; i < host_targets(host); i++) {
        const char *name = host_target(host, i)->name;
        if (!lags[i])
            continue;
        if (!profile_learn_lag(host->state, name, now, lags[i], error))
            return false;
        notes_add(host->schema->notes, name, NULL,
                  "a late write of the application landed on ours; that has been corrected, and "
                  "for a week repairs of this target wait at least %s",
                  text_duration((double)lags[i]).text);
    }
    return true;
}
