#include "run/audit.h"

#include "base/clock.h"
#include "base/thread.h"
#include "changes/faults.h"
#include "changes/place.h"
#include "changes/tables.h"
#include "engine/change.h"
#include "store/state/retries.h"

/* The place, and the `time`, at which the last full run began that left the tables right. */
#define STATE_BASELINE "watch_baseline"

enum { MOST_DIFFERENCES = 100000 };

/* For reading the log, on top of the time that the scan took. */
constexpr double READING_SECONDS = 10.0;

/* The bits of each user's byte. */
enum { PAIR_CHANGED = 1, USER_CHANGED = 2 };

typedef struct {
    Pair pair;
    uint32_t target, amount;
} Difference;

struct Audit {
    json_t *start; /* the log's end before the load, with the `time` */
    double began, scan_seconds;
    int64_t baseline_time;
    bool judges;
    BinlogPosition watch_finished, scan_end;
    uint64_t missed[CONFIG_MAX_TARGETS];

    pthread_mutex_t mutex;
    GArray *differences;
};

static bool is_audited(const Target *target)
{
    return !target->remote && !target->accumulates;
}

static bool has_watched_since(const json_t *watch, const json_t *baseline, const json_t *now)
{
    BinlogPosition since, right;
    return place_shares(watch, now, "server") && place_shares(watch, now, "config") &&
           place_shares(baseline, now, "server") && place_shares(baseline, now, "config") &&
           place_position(json_object_get(watch, "since"), &since) &&
           place_position(baseline, &right) && binlog_compare(&since, &right) <= 0 &&
           json_integer_at(baseline, "time") <= json_integer_at(now, "time");
}

/* A watch that cannot find the log says so itself. */
Audit *audit_begin(Host *host, Connections *connections)
{
    const Config *config = host->schema->config;
    Db *db = config->watch && host->state ? connections_db(connections, NULL) : NULL;
    json_t *start = db ? place_of_end(db, config, NULL) : NULL;
    if (!start)
        return NULL;
    json_object_set_new(start, "time", json_integer(clock_wall()));
    Audit *audit = g_new(Audit, 1);
    *audit = (Audit){.start = start,
                     .began = clock_monotonic(),
                     .differences = g_array_new(FALSE, FALSE, sizeof(Difference))};
    pthread_mutex_init(&audit->mutex, NULL);
    g_autoptr(json_t) watch = NULL;
    g_autoptr(json_t) baseline = NULL;
    audit->judges = place_load(host->state, STATE_WATCH_PLACE, &watch, NULL) &&
                    place_load(host->state, STATE_BASELINE, &baseline, NULL) &&
                    has_watched_since(watch, baseline, start) &&
                    place_position(watch, &audit->watch_finished);
    audit->baseline_time = json_integer_at(baseline, "time");
    return audit;
}

void audit_free(Audit *audit)
{
    json_decref(audit->start);
    g_array_unref(audit->differences);
    g_free(audit);
}

void audit_end_scan(Audit *audit, Connections *connections)
{
    if (!audit || !audit->judges)
        return;
    Db *db = connections_db(connections, NULL);
    audit->judges = db && binlog_find_end(db, &audit->scan_end, NULL);
    audit->scan_seconds = clock_monotonic() - audit->began;
}

void audit_note_drift(Audit *audit, const Entry *entry)
{
    if (!audit || !audit->judges || !is_audited(entry->target))
        return;
    Difference difference = {entry->pair, entry->target->index,
                             (uint32_t)change_amount(entry->target, entry->have, entry->want)};
    WITH_LOCK(&audit->mutex);
    if (audit->differences->len < MOST_DIFFERENCES)
        g_array_append_val(audit->differences, difference);
}

/* The users of whom the watch knows, or will. */
typedef struct {
    const Host *host;
    Ids *ids;
    GByteArray *marks;
    bool anyone; /* it has a gap, or is too far behind to tell */
} Known;

static void know_key(Bytes packed, int32_t, void *data)
{
    Known *known = data;
    KeyKind kind = (KeyKind)unpack_number(&packed);
    unpack_number(&packed);
    while (kind != KEY_COUNTER && packed.length > 0) {
        KeyEnd end;
        if (key_take_end(&packed, known->ids, &end))
            *user_mark(&known->marks, ids_number_one(end.space, end.id, end.seen)) |=
                kind == KEY_USER ? USER_CHANGED : PAIR_CHANGED;
    }
}

static void know_retry(const char *name, Bytes packed, void *data)
{
    Known *known = data;
    const Target *target = host_find_target(known->host, name);
    Pair pair;
    if (!target || !change_unpack_pair(packed, target, &pair) || pair.member == NO_USER)
        return;
    *user_mark(&known->marks, pair.owner) |= PAIR_CHANGED;
    *user_mark(&known->marks, pair.member) |= PAIR_CHANGED;
}

static bool know_log(const Audit *audit, const Schema *schema, Known *known, GError **error)
{
    if (binlog_compare(&audit->watch_finished, &audit->scan_end) >= 0)
        return true;
    g_autoptr(Tables) tables = tables_open(schema->config, schema->canceller, error);
    g_autoptr(Binlog) binlog = tables ? binlog_open(&schema->config->mysql, schema->canceller, 0,
                                                    &audit->watch_finished, error)
                                      : NULL;
    g_autoptr(GString) why = g_string_new(NULL);
    double deadline = clock_monotonic() + audit->scan_seconds + READING_SECONDS;
    while (binlog && !known->anyone && !binlog_has_reached(binlog, &audit->scan_end)) {
        BinlogEvent event;
        unsigned effect;
        if (!binlog_next(binlog, &event, error) ||
            !tables_interpret(tables, binlog, &event, know_key, known, &effect, why, error))
            return false;
        known->anyone = effect & EFFECT_GAP || clock_monotonic() > deadline;
    }
    return binlog != NULL;
}

static bool know_all(const Audit *audit, Host *host, Connections *connections, Known *known,
                     GError **error)
{
    g_autoptr(json_t) gap = NULL;
    if (!place_load(host->state, STATE_WATCH_GAP, &gap, error))
        return false;
    int64_t gap_time = json_integer_at(gap, "time");
    known->anyone = gap && (!gap_time || gap_time >= audit->baseline_time);
    if (known->anyone)
        return true;
    if (!retry_visit_due(host->state, INT64_MAX, know_retry, known, error) ||
        !know_log(audit, host->schema, known, error) ||
        !connections_join_spellings(connections, error))
        return false;
    for (User user = 0; known->marks && user < known->marks->len; user++) {
        uint8_t mark = known->marks->data[user];
        if (mark)
            *user_mark(&known->marks, ids_canonical(known->ids, user)) |= mark;
    }
    return true;
}

static bool is_known(Known *known, Pair pair)
{
    uint8_t owner = *user_mark(&known->marks, pair.owner);
    uint8_t member = *user_mark(&known->marks, pair.member);
    return known->anyone || (owner | member) & USER_CHANGED || owner & member & PAIR_CHANGED;
}

/* Sets a bit for each target that can drift without a row in the log. */
static bool find_unlogged(const Schema *schema, Db *db, uint64_t *unlogged, GError **error)
{
    g_autoptr(GPtrArray) sources = faults_sources(schema);
    for (size_t i = 0; i < sources->len; i++) {
        const PairTable *source = sources->pdata[i];
        g_autoptr(GArray) faults = faults_new();
        if (!faults_of_source(db, source, faults, error))
            return false;
        uint64_t affected = UINT64_MAX;
        for (size_t j = 0; j < schema->targets->len; j++)
            if (((const Target *)schema->targets->pdata[j])->source == source && !source->vetoes)
                affected = UINT64_C(1) << j;
        *unlogged |= faults->len > 0 ? affected : 0;
    }
    return true;
}

static bool count_missed(Audit *audit, Host *host, Connections *connections, Pair *examples,
                         GError **error)
{
    uint64_t unlogged = 0;
    Db *db = connections_db(connections, error);
    if (!db || !find_unlogged(host->schema, db, &unlogged, error))
        return false;
    Known known = {.host = host, .ids = host->schema->ids};
    bool ok = unlogged == UINT64_MAX || know_all(audit, host, connections, &known, error);
    for (size_t i = 0; ok && i < audit->differences->len; i++) {
        const Difference *each = &g_array_index(audit->differences, Difference, i);
        if (unlogged >> each->target & 1 || is_known(&known, each->pair))
            continue;
        audit->missed[each->target] += each->amount;
        examples[each->target] = each->pair;
    }
    g_clear_pointer(&known.marks, g_byte_array_unref);
    return ok;
}

void audit_judge(Audit *audit, Host *host, Connections *connections)
{
    if (!audit || audit->differences->len == 0)
        return;
    Notes *notes = host->schema->notes;
    Pair examples[CONFIG_MAX_TARGETS] = {};
    g_autoptr(GError) error = NULL;
    if (!count_missed(audit, host, connections, examples, &error))
        notes_add(notes, NULL, error->message, "cannot tell whether the watch saw this drift");
    for (size_t i = 0; i < host_targets(host); i++) {
        if (!audit->missed[i])
            continue;
        const Target *target = host_target(host, i);
        g_autofree char *example = target_describe_pair(target, examples[i]);
        notes_add(notes, target->name, NULL,
                  "the watch missed %s that it should have seen, such as %s; look for sessions "
                  "with sql_log_bin = 0, and run mutuald doctor",
                  text_count(audit->missed[i]).text, example);
    }
}

uint64_t audit_missed(const Audit *audit, size_t target)
{
    return audit ? audit->missed[target] : 0;
}

bool audit_remember(const Audit *audit, Host *host, GError **error)
{
    for (size_t i = 0; audit && i < host_targets(host); i++) {
        const Tally *tally = &host->tallies[i];
        if (is_audited(host_target(host, i)) &&
            (tally->failed || tally->left > 0 || tally->missing + tally->extra > tally->fixed))
            return true;
    }
    return !audit || place_store(host->state, STATE_BASELINE, audit->start, error);
}
