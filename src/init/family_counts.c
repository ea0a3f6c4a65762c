/* The values of Redis strings and hashes: numbers that may be counts, and the marks of pairs. */
#include "base/text.h"
#include "init/hint.h"
#include "init/study.h"
#include "target/redis/cache.h"

enum { MOST_FIELDS = 32, LONGEST_PACKED = 64, PACKED_BYTES = 4 };

void family_queue_values(Redis *redis, FamilyType type, Bytes key, bool whole)
{
    const Bytes string[] = {bytes_of("GETRANGE"), key, bytes_of("0"),
                            bytes_of(whole ? "4095" : "0")};
    const Bytes hash[] = {bytes_of("HRANDFIELD"), key, bytes_of("32"), bytes_of("WITHVALUES")};
    redis_queue(redis, type == FAMILY_HASH ? hash : string, 4, 1,
                type == FAMILY_HASH ? (RedisReply){REPLY_MEMBERS, 2 * MOST_FIELDS}
                                    : (RedisReply){REPLY_TEXT, 0});
}

/* The answers about one family: for each key, its value and then its PTTL. */
typedef struct {
    Study *study;
    Family *family;
    GHashTable *by_name; /* of SampleCounts */
    GRegex *labelled;    /* a name and a number, in JSON or as PHP serializes them */
    GString *last;       /* the field whose value comes next; for pairs, the value before */
    size_t values;
} Counting;

/* NULL if a configuration cannot spell it. */
static char *spelling_of(Bytes bytes)
{
    g_autofree char *text = text_printable(bytes.data, bytes.length);
    return *text && bytes_equal(bytes_of(text), bytes) ? g_steal_pointer(&text) : NULL;
}

/* A field is written in the way of its key. */
static char *field_name(const Family *family, Bytes field)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    KeyFormat format = {.pattern = "{id}", .format = family->key_format, .kind = ID_TEXT};
    Id name;
    return key_decode(&format, field, scratch, &name) ? spelling_of(name.text) : NULL;
}

/* NULL if it is not kept. The first number of each name counts. */
static SampleCounts *count_add(Counting *counting, const char *name, bool embedded, size_t place,
                               int64_t number)
{
    SampleCounts *tally = g_hash_table_lookup(counting->by_name, name);
    if (!tally && g_hash_table_size(counting->by_name) < MOST_FIELDS) {
        tally = tally_add(counting->study, name);
        tally->family = counting->family;
        tally->embedded = embedded;
        g_hash_table_insert(counting->by_name, g_strdup(name), tally);
    }
    if (tally && !tally->present[place]) {
        tally->present[place] = true;
        tally->values[place] = number;
    }
    return tally;
}

static void take_packed(Counting *counting, size_t place, Bytes page)
{
    for (size_t at = 0; at < page.length; at += PACKED_BYTES) {
        uint32_t word;
        memcpy(&word, page.data + at, sizeof word);
        g_autofree char *name = g_strdup_printf("byte %zu", at);
        /* A count is small, which tells the order of its bytes. */
        count_add(counting, name, true, place, MIN(word, GUINT32_SWAP_LE_BE(word)));
    }
}

static void take_page(Counting *counting, size_t place, Bytes page)
{
    if (page.length <= LONGEST_PACKED && page.length % PACKED_BYTES == 0 &&
        memchr(page.data, 0, page.length)) {
        take_packed(counting, place, page);
        return;
    }
    g_autofree char *text = text_printable(page.data, page.length);
    counting->family->has_secret |= hint_in(text, HINT_SECRET);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(counting->labelled, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1);
        g_autofree char *digits = g_match_info_fetch(match, 2);
        count_add(counting, name, true, place, g_ascii_strtoll(digits, NULL, 10));
    }
}

static void take_count(Counting *counting, size_t place, Bytes value)
{
    Family *family = counting->family;
    bool hash = family->type == FAMILY_HASH;
    g_autofree char *name =
        hash ? field_name(family, bytes_in(counting->last)) : g_strdup(family->pattern);
    MemberFormat format;
    int64_t number;
    if (!count_decode(value, &number, &format)) {
        family->has_text = true;
        if (!hash)
            take_page(counting, place, value);
        return;
    }
    SampleCounts *tally = name ? count_add(counting, name, false, place, number) : NULL;
    /* fastjson marks only some numbers. */
    if (tally && format.format != FORMAT_PLAIN)
        tally->format = format.format;
}

static void take_value(const RedisValue *value, void *data)
{
    Counting *counting = data;
    Family *family = counting->family;
    bool hash = family->type == FAMILY_HASH;
    if (value->type == REDIS_INTEGER && !hash) { /* a hash's keys are counted with its members */
        family->keys += value->integer != LIFETIME_NO_KEY;
        family_note_lifetime(family, value->integer);
    } else if (value->type != REDIS_TEXT) {
        return;
    } else if (hash && value->position % 2 == 0) {
        bytes_append(g_string_truncate(counting->last, 0), value->text);
    } else if (value->text.length > 0 && family->type == FAMILY_PAIRS) {
        family->varies |=
            counting->values++ > 0 && !bytes_equal(value->text, bytes_in(counting->last));
        bytes_append(g_string_truncate(counting->last, 0), value->text);
    } else if (value->text.length > 0) { /* an absent string reads as an empty one */
        take_count(counting, value->command / 2, value->text);
    }
}

static Bytes pair_key(const Family *family, IdKind kind, size_t pair, GString *key)
{
    Id ends[2] = {};
    for (size_t end = 0; end < 2; end++)
        id_from_bytes(kind, bytes_in(family->owners->pdata[2 * pair + end]), &ends[end]);
    key_encode_pair(&(KeyFormat){family->pattern, family->key_format, kind, true, kind}, ends[0],
                    ends[1], g_string_truncate(key, 0));
    return bytes_in(key);
}

bool family_load_values(Study *study, Family *family, Redis *redis, GError **error)
{
    bool pairs = family->type == FAMILY_PAIRS;
    g_autoptr(GString) key = g_string_new(NULL);
    for (size_t i = 0; i < (pairs ? family->owners->len / 2 : study->panel->len); i++) {
        if (pairs)
            pair_key(family, study->kind, i, key);
        else
            family_key(family, study->kind, ((const Person *)study->panel->pdata[i])->spelling,
                       key);
        family_queue_values(redis, family->type, bytes_in(key), true);
        redis_queue_lifetime(redis, bytes_in(key));
    }
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GRegex) labelled = g_regex_new(
        "\\b([A-Za-z_]\\w*+)[\"\\\\]*(?:;i:|;s:\\d+:|\\s*[:=]\\s*)[\"\\\\]*(\\d+)(?![\\d:.])",
        G_REGEX_RAW, 0, NULL);
    g_autoptr(GString) last = g_string_new(NULL);
    Counting counting = {study, family, by_name, labelled, last, 0};
    g_autoptr(GError) cause = NULL;
    if (!redis_flush(redis, REDIS_ANY_KEYS, take_value, &counting, &cause))
        /* Keys of pairs were not tried before, so they may be closed to us. */
        return (pairs && (strstr(cause->message, "NOPERM") || error_is(cause, ERROR_REFUSED))) ||
               fail_with(error, &cause);
    if (pairs && !family->varies)
        family->value = spelling_of(bytes_in(last));
    family->marks = counting.values;
    return true;
}
