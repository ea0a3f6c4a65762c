/* Families of Redis strings and hashes, as far as they hold numbers that may be counts. */
#include "base/text.h"
#include "init/study.h"

enum { MOST_FIELDS = 32 };

void family_queue_values(Redis *redis, FamilyType type, Bytes key)
{
    const Bytes string[] = {bytes_of("GETRANGE"), key, bytes_of("0"), bytes_of("20")};
    const Bytes hash[] = {bytes_of("HRANDFIELD"), key, bytes_of("32"), bytes_of("WITHVALUES")};
    redis_queue(redis, type == FAMILY_HASH ? hash : string, 4, 1,
                type == FAMILY_HASH ? (RedisReply){REPLY_MEMBERS, 2 * MOST_FIELDS}
                                    : (RedisReply){REPLY_TEXT, 0});
}

typedef struct {
    Study *study;
    const Family *family;
    GHashTable *by_field; /* of SampleCounts */
    GString *field;       /* whose value comes next */
} Counting;

static void take_value(const RedisValue *value, void *data)
{
    Counting *counting = data;
    bool hash = counting->family->type == FAMILY_HASH;
    Id number;
    if (value->type == REDIS_TEXT && hash && value->position % 2 == 0)
        bytes_append(g_string_truncate(counting->field, 0), value->text);
    else if (value->type == REDIS_TEXT && id_from_bytes(ID_INTEGER, value->text, &number)) {
        g_autofree char *field = text_printable(counting->field->str, counting->field->len);
        SampleCounts *tally = g_hash_table_lookup(counting->by_field, field);
        if (!tally && g_hash_table_size(counting->by_field) >= MOST_FIELDS)
            return;
        if (!tally) {
            tally = tally_add(counting->study, hash ? field : counting->family->pattern);
            tally->family = counting->family;
            g_hash_table_insert(counting->by_field, g_steal_pointer(&field), tally);
        }
        tally->present[value->command] = true;
        tally->values[value->command] = (int64_t)number.value;
    }
}

bool family_load_counts(Study *study, const Family *family, Redis *redis, GError **error)
{
    g_autoptr(GString) key = g_string_new(NULL);
    for (size_t i = 0; i < study->panel->len; i++)
        family_queue_values(redis, family->type,
                            family_key(family, study->kind,
                                       ((const Person *)study->panel->pdata[i])->spelling, key));
    g_autoptr(GHashTable) by_field = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) field = g_string_new(NULL);
    return redis_flush(redis, REDIS_ANY_KEYS, take_value,
                       &(Counting){study, family, by_field, field}, error);
}
