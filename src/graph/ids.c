#include "graph/ids.h"

#include "base/huge.h"
#include "base/thread.h"

enum { MARK_NEGATIVE = 128, PREFETCH_RUN = 64, SPARSE_CAPACITY = 1 << 17 };

typedef struct {
    User canonical, next;
} Spellings;

/* A spelling, after its length as two bytes. */
typedef const char *StoredText;

typedef union {
    uint64_t value;
    StoredText text;
} IdRecord;

struct Ids {
    pthread_mutex_t mutex;
    IdKind kind;
    uint32_t count, capacity;
    IdRecord *entries;
    uint8_t *marks;
    uint32_t *slots; /* open addressing: 0, or a number plus one, with bits of its hash above */
    unsigned shift;  /* from a hash to a slot */
    GStringChunk *texts;
    size_t text_bytes;

    GArray *unjoined; /* NULL unless collated, like the rest */
    Spellings *families;
    Ids *weights;
    GArray *first_of_weight;
    bool any_joined;
};

static inline uint64_t id_hash(const Id *id)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t hash = id->value;
    if (id->text.data) {
        hash = id->text.length;
        size_t at = 0;
        for (uint64_t word; at + 8 <= id->text.length; at += 8) {
            memcpy(&word, id->text.data + at, 8);
            hash = (hash ^ word) * odd;
            hash ^= hash >> 32;
        }
        for (; at < id->text.length; at++)
            hash = hash * 257 + (unsigned char)id->text.data[at];
    }
    hash *= odd;
    return (hash ^ hash >> 32) * odd;
}

static Id entry_id(const Ids *ids, User user)
{
    IdRecord entry = ids->entries[user];
    if (ids->kind == ID_INTEGER)
        return (Id){.value = entry.value, .negative = ids->marks[user] & MARK_NEGATIVE};
    uint16_t length;
    memcpy(&length, entry.text, sizeof length);
    return (Id){.text = {entry.text + sizeof length, length}};
}

static inline bool entry_matches(const Ids *ids, User user, const Id *id)
{
    if (ids->kind != ID_INTEGER)
        return bytes_equal(entry_id(ids, user).text, id->text);
    return ids->entries[user].value == id->value &&
           !(ids->marks[user] & MARK_NEGATIVE) == !id->negative;
}

static uint32_t slot_mask(const Ids *ids)
{
    return ids->capacity * 2 - 1;
}

/* The first slot from `at` on that is empty or has the hash's bits: nearly always the right one. */
static inline size_t slot_probe(const Ids *ids, uint64_t hash, size_t at)
{
    uint32_t mask = slot_mask(ids);
    for (uint32_t slot; (slot = ids->slots[at]) && ((slot ^ (uint32_t)hash) & ~mask);)
        at = (at + 1) & mask;
    return at;
}

static inline uint32_t *slot_find(const Ids *ids, const Id *id, uint64_t hash, size_t at)
{
    uint32_t mask = slot_mask(ids);
    for (at = slot_probe(ids, hash, at);
         ids->slots[at] && !entry_matches(ids, (ids->slots[at] & mask) - 1, id);)
        at = slot_probe(ids, hash, (at + 1) & mask);
    return &ids->slots[at];
}

static uint32_t slot_of(const Ids *ids, uint64_t hash, User user)
{
    return ((uint32_t)hash & ~slot_mask(ids)) | (user + 1);
}

static void ids_reserve(Ids *ids, uint32_t capacity)
{
    if (capacity > NO_USER)
        g_error("more than 2^30 users");
    ids->capacity = capacity;
    g_free(ids->slots);
    ids->entries = g_renew(IdRecord, ids->entries, capacity);
    ids->marks = g_renew(uint8_t, ids->marks, capacity);
    if (ids->unjoined)
        ids->families = g_renew(Spellings, ids->families, capacity);
    ids->slots = g_new0(uint32_t, (size_t)capacity * 2);
    pages_prefer_huge(ids->slots, (size_t)capacity * 2 * sizeof *ids->slots);
    ids->shift = 64 - g_bit_storage(capacity);
    for (User user = 0; user < ids->count; user++) {
        Id id = entry_id(ids, user);
        uint64_t hash = id_hash(&id);
        *slot_find(ids, &id, hash, hash >> ids->shift) = slot_of(ids, hash, user);
    }
}

Ids *ids_new(IdKind kind, bool collated)
{
    Ids *ids = g_new0(Ids, 1);
    pthread_mutex_init(&ids->mutex, NULL);
    ids->kind = kind;
    ids->texts = g_string_chunk_new(1 << 16);
    if (collated) {
        ids->unjoined = g_array_new(FALSE, FALSE, sizeof(User));
        ids->first_of_weight = g_array_new(FALSE, FALSE, sizeof(User));
        ids->weights = ids_new(ID_BINARY, false);
    }
    ids_reserve(ids, 4 * PREFETCH_RUN);
    return ids;
}

void ids_free(Ids *ids)
{
    if (ids->unjoined) {
        g_array_unref(ids->unjoined);
        g_array_unref(ids->first_of_weight);
        ids_free(ids->weights);
    }
    g_string_chunk_free(ids->texts);
    g_free(ids->families);
    g_free(ids->entries);
    g_free(ids->marks);
    g_free(ids->slots);
    g_free(ids);
}

IdKind ids_kind(const Ids *ids)
{
    return ids->kind;
}

uint32_t ids_count(Ids *ids)
{
    WITH_LOCK(&ids->mutex);
    return ids->count;
}

size_t ids_memory(Ids *ids)
{
    WITH_LOCK(&ids->mutex);
    size_t each = sizeof(IdRecord) + 1 + (ids->unjoined ? sizeof(Spellings) + sizeof(User) : 0);
    return ids->count * each + ids->capacity * 2 * sizeof *ids->slots + ids->text_bytes +
           (ids->weights ? ids_memory(ids->weights) : 0);
}

static User entry_add(Ids *ids, const Id *id)
{
    User user = ids->count++;
    ids->marks[user] = id->negative ? MARK_NEGATIVE : 0;
    if (ids->families)
        ids->families[user] = (Spellings){user, NO_USER};
    if (ids->kind == ID_INTEGER) {
        ids->entries[user].value = id->value;
        return user;
    }
    uint16_t length = (uint16_t)id->text.length;
    char stored[sizeof length + ID_MAX_LENGTH];
    g_assert(id->text.data && id->text.length <= ID_MAX_LENGTH);
    memcpy(stored, &length, sizeof length);
    memcpy(stored + sizeof length, id->text.data, length);
    ids->entries[user].text =
        g_string_chunk_insert_len(ids->texts, stored, (gssize)sizeof length + length);
    ids->text_bytes += sizeof length + length + 1;
    return user;
}

static void ids_number_run(Ids *ids, const Id *batch, size_t count, unsigned seen, User *users)
{
    /* Collisions cost mispredicted branches, so a table that still fits the cache is kept sparse.
     */
    if (ids->count + count > (ids->capacity < SPARSE_CAPACITY ? ids->capacity / 2 : ids->capacity))
        ids_reserve(ids, ids->capacity * 2);
    uint64_t hashes[PREFETCH_RUN];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = id_hash(&batch[i]);
        __builtin_prefetch(&ids->slots[hashes[i] >> ids->shift]);
    }
    size_t places[PREFETCH_RUN];
    uint32_t mask = slot_mask(ids);
    for (size_t i = 0; i < count; i++) {
        places[i] = slot_probe(ids, hashes[i], hashes[i] >> ids->shift);
        users[i] = ids->slots[places[i]] & mask;
        __builtin_prefetch(&ids->entries[users[i] - (users[i] > 0)]);
        __builtin_prefetch(&ids->marks[users[i]]);
    }
    for (size_t i = 0; ids->kind != ID_INTEGER && i < count; i++)
        if (users[i])
            __builtin_prefetch(ids->entries[users[i] - 1].text);
    for (size_t i = 0; i < count; i++) {
        uint32_t *slot = slot_find(ids, &batch[i], hashes[i], places[i]);
        if (!*slot)
            *slot = slot_of(ids, hashes[i], entry_add(ids, &batch[i]));
        User user = users[i] = (*slot & mask) - 1;
        if ((ids->marks[user] & seen) == seen)
            continue;
        if (ids->unjoined && !ids->marks[user])
            g_array_append_val(ids->unjoined, user);
        ids->marks[user] |= (uint8_t)seen;
    }
}

void ids_number(Ids *ids, const Id *batch, size_t count, unsigned seen, User *users)
{
    WITH_LOCK(&ids->mutex);
    for (size_t at = 0; at < count; at += PREFETCH_RUN)
        ids_number_run(ids, batch + at, MIN(count - at, PREFETCH_RUN), seen, users + at);
}

User ids_number_one(Ids *ids, Id id, unsigned seen)
{
    User user;
    ids_number(ids, &id, 1, seen, &user);
    return user;
}

User ids_find(Ids *ids, Id id)
{
    WITH_LOCK(&ids->mutex);
    uint64_t hash = id_hash(&id);
    uint32_t slot = *slot_find(ids, &id, hash, hash >> ids->shift);
    return slot ? (slot & slot_mask(ids)) - 1 : NO_USER;
}

Id ids_get(Ids *ids, User user)
{
    WITH_LOCK(&ids->mutex);
    return entry_id(ids, user);
}

char *ids_display(Ids *ids, User user)
{
    return id_display(ids->kind, ids_get(ids, user));
}

unsigned ids_seen(Ids *ids, User user)
{
    WITH_LOCK(&ids->mutex);
    return ids->marks[user] & (MARK_NEGATIVE - 1);
}

bool ids_is_known(Ids *ids, User spelling)
{
    return ids->kind == ID_INTEGER || (ids_seen(ids, spelling) & SEEN_STORED);
}

GArray *ids_take_unjoined(Ids *ids)
{
    GArray *ordered = g_array_new(FALSE, FALSE, sizeof(User));
    WITH_LOCK(&ids->mutex);
    if (!ids->unjoined)
        return ordered;
    for (unsigned claim = 1; claim <= SEEN_TYPED; claim *= 2) {
        for (size_t i = 0; i < ids->unjoined->len; i++) {
            User user = g_array_index(ids->unjoined, User, i);
            if ((ids->marks[user] & (claim * 2 - 1)) == claim)
                g_array_append_val(ordered, user);
        }
    }
    g_free(g_array_steal(ids->unjoined, NULL));
    return ordered;
}

void ids_join(Ids *ids, User spelling, Bytes weight)
{
    /* Weights run to many times an id's length, so long ones are kept as digests. */
    guint8 digest[20];
    if (weight.length >= sizeof digest) {
        g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
        g_checksum_update(checksum, (const guchar *)weight.data, (gssize)weight.length);
        gsize size = sizeof digest;
        g_checksum_get_digest(checksum, digest, &size);
        weight = (Bytes){(const char *)digest, size};
    }
    WITH_LOCK(&ids->mutex);
    User class = ids_number_one(ids->weights, (Id){.text = weight}, 0);
    if (class == ids->first_of_weight->len) {
        g_array_append_val(ids->first_of_weight, spelling);
        return;
    }
    User first = g_array_index(ids->first_of_weight, User, class);
    ids->families[spelling] = (Spellings){first, ids->families[first].next};
    ids->families[first].next = spelling;
    ids->any_joined = true;
}

User ids_canonical(Ids *ids, User spelling)
{
    if (!ids->weights || spelling == NO_USER)
        return spelling;
    WITH_LOCK(&ids->mutex);
    return ids->families[spelling].canonical;
}

User ids_next_spelling(Ids *ids, User spelling)
{
    if (!ids->weights)
        return NO_USER;
    WITH_LOCK(&ids->mutex);
    return ids->families[spelling].next;
}

User *ids_canonical_map(Ids *ids, unsigned required)
{
    WITH_LOCK(&ids->mutex);
    if (!required && !ids->any_joined)
        return NULL;
    User *map = g_new(User, ids->count + 1);
    for (User user = 0; user < ids->count; user++) {
        User canonical = ids->families ? ids->families[user].canonical : user;
        unsigned seen = ids->marks[canonical];
        for (User each = canonical; ids->families && each != NO_USER;
             each = ids->families[each].next)
            seen |= ids->marks[each];
        map[user] = !required || (seen & required) ? canonical : NO_USER;
    }
    return map;
}

User ids_best_spelling(Ids *ids, User user)
{
    User best = user;
    for (User each = user; (each = ids_next_spelling(ids, each)) != NO_USER;)
        if (ids_seen(ids, each) & SEEN_IN_USERS & ~ids_seen(ids, best))
            best = each;
    return best;
}
