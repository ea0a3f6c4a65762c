#include "graph/ids.h"

#include "base/huge.h"
#include "base/thread.h"

/* An id's marks are its Seen bits, its sign, and above those its space. */
enum { MARK_NEGATIVE = 128, SPACE_SHIFT = 8, PREFETCH_RUN = 64, SPARSE_CAPACITY = 1 << 17 };

typedef struct {
    User canonical, next;
} Spellings;

/* A spelling, after its length as two bytes. */
typedef const char *StoredText;

typedef union {
    uint64_t value;
    StoredText text;
} IdRecord;

/* What all spaces share. */
typedef struct {
    pthread_mutex_t mutex;
    uint32_t count, capacity;
    IdRecord *entries;
    uint16_t *marks;
    uint32_t *slots; /* open addressing: 0, or a number plus one, with bits of its hash above */
    unsigned shift;  /* from a hash to a slot */
    GStringChunk *texts;
    size_t text_bytes;
    Spellings *families; /* NULL unless a space is collated */
    bool any_collated, any_joined;
    GPtrArray *spaces;
} Numbering;

struct Ids {
    Numbering *all;
    IdKind kind;
    unsigned space;
    bool unlisted;
    GArray *unjoined; /* NULL unless collated, like the rest */
    Ids *weights;
    GArray *first_of_weight;
};

static inline uint64_t id_hash(const Ids *ids, const Id *id)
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
    hash = hash * odd + ids->space;
    return (hash ^ hash >> 32) * odd;
}

static Ids *space_of(const Ids *ids, User user)
{
    return ids->all->spaces->pdata[ids->all->marks[user] >> SPACE_SHIFT];
}

static inline Bytes entry_text(const Ids *ids, User user)
{
    uint16_t length;
    StoredText stored = ids->all->entries[user].text;
    memcpy(&length, stored, sizeof length);
    return (Bytes){stored + sizeof length, length};
}

static Id entry_id(const Ids *ids, User user)
{
    bool negative = ids->all->marks[user] & MARK_NEGATIVE;
    if (space_of(ids, user)->kind == ID_INTEGER)
        return (Id){.value = ids->all->entries[user].value, .negative = negative};
    return (Id){.text = entry_text(ids, user), .negative = negative};
}

static inline uint16_t fixed_marks(const Ids *ids, const Id *id)
{
    return (uint16_t)(ids->space << SPACE_SHIFT | (id->negative ? MARK_NEGATIVE : 0));
}

static inline bool entry_matches(const Ids *ids, User user, const Id *id)
{
    return (ids->all->marks[user] & ~(MARK_NEGATIVE - 1)) == fixed_marks(ids, id) &&
           (ids->kind == ID_INTEGER ? ids->all->entries[user].value == id->value
                                    : bytes_equal(entry_text(ids, user), id->text));
}

static uint32_t slot_mask(const Ids *ids)
{
    return ids->all->capacity * 2 - 1;
}

/* The first slot from `at` on that is empty or has the hash's bits: nearly always the right one. */
static inline size_t slot_probe(const Ids *ids, uint64_t hash, size_t at)
{
    uint32_t mask = slot_mask(ids);
    for (uint32_t slot; (slot = ids->all->slots[at]) && ((slot ^ (uint32_t)hash) & ~mask);)
        at = (at + 1) & mask;
    return at;
}

static inline uint32_t *slot_find(const Ids *ids, const Id *id, uint64_t hash, size_t at)
{
    uint32_t mask = slot_mask(ids);
    for (at = slot_probe(ids, hash, at);
         ids->all->slots[at] && !entry_matches(ids, (ids->all->slots[at] & mask) - 1, id);)
        at = slot_probe(ids, hash, (at + 1) & mask);
    return &ids->all->slots[at];
}

static uint32_t slot_of(const Ids *ids, uint64_t hash, User user)
{
    return ((uint32_t)hash & ~slot_mask(ids)) | (user + 1);
}

static void ids_reserve(Ids *ids, uint32_t capacity)
{
    if (capacity > NO_USER)
        g_error("more than 2^30 users");
    ids->all->capacity = capacity;
    g_free(ids->all->slots);
    ids->all->entries = g_renew(IdRecord, ids->all->entries, capacity);
    ids->all->marks = g_renew(uint16_t, ids->all->marks, capacity);
    if (ids->all->families)
        ids->all->families = g_renew(Spellings, ids->all->families, capacity);
    ids->all->slots = g_new0(uint32_t, (size_t)capacity * 2);
    pages_prefer_huge(ids->all->slots, (size_t)capacity * 2 * sizeof *ids->all->slots);
    ids->all->shift = 64 - g_bit_storage(capacity);
    for (User user = 0; user < ids->all->count; user++) {
        Id id = entry_id(ids, user);
        uint64_t hash = id_hash(space_of(ids, user), &id);
        *slot_find(space_of(ids, user), &id, hash, hash >> ids->all->shift) =
            slot_of(ids, hash, user);
    }
}

static Ids *space_new(Numbering *all, IdKind kind, bool collated)
{
    Ids *ids = g_new(Ids, 1);
    *ids = (Ids){.all = all, .kind = kind, .space = all->spaces->len};
    g_assert(ids->space <= UINT16_MAX >> SPACE_SHIFT);
    g_ptr_array_add(all->spaces, ids);
    if (!collated)
        return ids;
    all->any_collated = true;
    ids->unjoined = g_array_new(FALSE, FALSE, sizeof(User));
    ids->first_of_weight = g_array_new(FALSE, FALSE, sizeof(User));
    ids->weights = ids_new(ID_BINARY, false);
    if (!all->families) {
        all->families = g_new(Spellings, all->capacity + 1);
        for (User user = 0; user < all->count; user++)
            all->families[user] = (Spellings){user, NO_USER};
    }
    return ids;
}

static void space_free(void *data)
{
    Ids *ids = data;
    if (ids->unjoined) {
        g_array_unref(ids->unjoined);
        g_array_unref(ids->first_of_weight);
        ids_free(ids->weights);
    }
    g_free(ids);
}

Ids *ids_new(IdKind kind, bool collated)
{
    Numbering *all = g_new0(Numbering, 1);
    pthread_mutex_init(&all->mutex, NULL);
    all->texts = g_string_chunk_new(1 << 16);
    all->spaces = g_ptr_array_new_with_free_func(space_free);
    Ids *ids = space_new(all, kind, collated);
    ids_reserve(ids, 4 * PREFETCH_RUN);
    return ids;
}

void ids_free(Ids *ids)
{
    Numbering *all = ids->all;
    g_ptr_array_unref(all->spaces);
    g_string_chunk_free(all->texts);
    g_free(all->families);
    g_free(all->entries);
    g_free(all->marks);
    g_free(all->slots);
    g_free(all);
}

Ids *ids_add_space(Ids *ids, IdKind kind, bool collated)
{
    return space_new(ids->all, kind, collated);
}

void ids_set_unlisted(Ids *ids, bool unlisted)
{
    ids->unlisted = unlisted;
}

Ids *ids_new_like(const Ids *ids)
{
    Ids *copy = NULL;
    for (unsigned space = 0; !copy || space < ids->all->spaces->len; space++) {
        const Ids *each = ids_in_space(ids, space);
        copy = copy ? ids_add_space(copy, each->kind, each->weights)
                    : ids_new(each->kind, each->weights);
        copy->unlisted = each->unlisted;
    }
    return ids_in_space(copy, ids->space);
}

unsigned ids_space(const Ids *ids)
{
    return ids->space;
}

Ids *ids_in_space(const Ids *ids, unsigned space)
{
    return ids->all->spaces->pdata[space];
}

Ids *ids_of(Ids *ids, User user)
{
    WITH_LOCK(&ids->all->mutex);
    return space_of(ids, user);
}

IdKind ids_kind(const Ids *ids)
{
    return ids->kind;
}

uint32_t ids_count(Ids *ids)
{
    WITH_LOCK(&ids->all->mutex);
    return ids->all->count;
}

size_t ids_memory(Ids *ids)
{
    WITH_LOCK(&ids->all->mutex);
    const Numbering *all = ids->all;
    size_t each = sizeof(IdRecord) + sizeof *all->marks +
                  (all->families ? sizeof(Spellings) + sizeof(User) : 0);
    size_t bytes = all->count * each + all->capacity * 2 * sizeof *all->slots + all->text_bytes;
    for (unsigned space = 0; space < all->spaces->len; space++)
        bytes +=
            ids_in_space(ids, space)->weights ? ids_memory(ids_in_space(ids, space)->weights) : 0;
    return bytes;
}

static User entry_add(Ids *ids, const Id *id)
{
    User user = ids->all->count++;
    ids->all->marks[user] = fixed_marks(ids, id);
    if (ids->all->families)
        ids->all->families[user] = (Spellings){user, NO_USER};
    if (ids->kind == ID_INTEGER) {
        ids->all->entries[user].value = id->value;
        return user;
    }
    uint16_t length = (uint16_t)id->text.length;
    char stored[sizeof length + ID_MAX_LENGTH];
    g_assert(id->text.data && id->text.length <= ID_MAX_LENGTH);
    memcpy(stored, &length, sizeof length);
    memcpy(stored + sizeof length, id->text.data, length);
    ids->all->entries[user].text =
        g_string_chunk_insert_len(ids->all->texts, stored, (gssize)sizeof length + length);
    ids->all->text_bytes += sizeof length + length + 1;
    return user;
}

static void ids_number_run(Ids *ids, const Id *batch, size_t count, unsigned seen, User *users)
{
    /* Collisions cost mispredicted branches, so a table that still fits the cache is kept sparse.
     */
    if (ids->all->count + count >
        (ids->all->capacity < SPARSE_CAPACITY ? ids->all->capacity / 2 : ids->all->capacity))
        ids_reserve(ids, ids->all->capacity * 2);
    uint64_t hashes[PREFETCH_RUN];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = id_hash(ids, &batch[i]);
        __builtin_prefetch(&ids->all->slots[hashes[i] >> ids->all->shift]);
    }
    size_t places[PREFETCH_RUN];
    uint32_t mask = slot_mask(ids);
    for (size_t i = 0; i < count; i++) {
        places[i] = slot_probe(ids, hashes[i], hashes[i] >> ids->all->shift);
        users[i] = ids->all->slots[places[i]] & mask;
        __builtin_prefetch(&ids->all->entries[users[i] - (users[i] > 0)]);
        __builtin_prefetch(&ids->all->marks[users[i]]);
    }
    for (size_t i = 0; ids->kind != ID_INTEGER && i < count; i++)
        if (users[i])
            __builtin_prefetch(ids->all->entries[users[i] - 1].text);
    for (size_t i = 0; i < count; i++) {
        if (!users[i] || !entry_matches(ids, users[i] - 1, &batch[i])) {
            uint32_t *slot = slot_find(ids, &batch[i], hashes[i], places[i]);
            if (!*slot)
                *slot = slot_of(ids, hashes[i], entry_add(ids, &batch[i]));
            users[i] = *slot & mask;
        }
        User user = --users[i];
        if ((ids->all->marks[user] & seen) == seen)
            continue;
        if (ids->unjoined && !(uint8_t)ids->all->marks[user])
            g_array_append_val(ids->unjoined, user);
        ids->all->marks[user] |= (uint16_t)seen;
    }
}

void ids_number(Ids *ids, const Id *batch, size_t count, unsigned seen, User *users)
{
    WITH_LOCK(&ids->all->mutex);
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
    WITH_LOCK(&ids->all->mutex);
    uint64_t hash = id_hash(ids, &id);
    uint32_t slot = *slot_find(ids, &id, hash, hash >> ids->all->shift);
    return slot ? (slot & slot_mask(ids)) - 1 : NO_USER;
}

Id ids_get(Ids *ids, User user)
{
    WITH_LOCK(&ids->all->mutex);
    return entry_id(ids, user);
}

char *ids_display(Ids *ids, User user)
{
    return id_display(ids_of(ids, user)->kind, ids_get(ids, user));
}

unsigned ids_seen(Ids *ids, User user)
{
    WITH_LOCK(&ids->all->mutex);
    return ids->all->marks[user] & (MARK_NEGATIVE - 1);
}

bool ids_is_known(Ids *ids, User spelling)
{
    return ids_of(ids, spelling)->kind == ID_INTEGER || (ids_seen(ids, spelling) & SEEN_STORED);
}

GArray *ids_take_unjoined(Ids *ids)
{
    GArray *ordered = g_array_new(FALSE, FALSE, sizeof(User));
    WITH_LOCK(&ids->all->mutex);
    if (!ids->unjoined)
        return ordered;
    for (unsigned claim = 1; claim <= SEEN_TYPED; claim *= 2) {
        for (size_t i = 0; i < ids->unjoined->len; i++) {
            User user = g_array_index(ids->unjoined, User, i);
            if ((ids->all->marks[user] & (claim * 2 - 1)) == claim)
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
    WITH_LOCK(&ids->all->mutex);
    User class = ids_number_one(ids->weights, (Id){.text = weight}, 0);
    if (class == ids->first_of_weight->len) {
        g_array_append_val(ids->first_of_weight, spelling);
        return;
    }
    User first = g_array_index(ids->first_of_weight, User, class);
    ids->all->families[spelling] = (Spellings){first, ids->all->families[first].next};
    ids->all->families[first].next = spelling;
    ids->all->any_joined = true;
}

User ids_canonical(Ids *ids, User spelling)
{
    if (!ids->all->any_collated || spelling == NO_USER)
        return spelling;
    WITH_LOCK(&ids->all->mutex);
    return ids->all->families[spelling].canonical;
}

User ids_next_spelling(Ids *ids, User spelling)
{
    if (!ids->all->any_collated)
        return NO_USER;
    WITH_LOCK(&ids->all->mutex);
    return ids->all->families[spelling].next;
}

User *ids_canonical_map(Ids *ids, unsigned required)
{
    WITH_LOCK(&ids->all->mutex);
    if (!required && !ids->all->any_joined)
        return NULL;
    User *map = g_new(User, ids->all->count + 1);
    for (User user = 0; user < ids->all->count; user++) {
        User canonical = ids->all->families ? ids->all->families[user].canonical : user;
        unsigned seen = ids->all->marks[canonical];
        for (User each = canonical; ids->all->families && each != NO_USER;
             each = ids->all->families[each].next)
            seen |= ids->all->marks[each];
        map[user] =
            !required || (seen & required) || space_of(ids, user)->unlisted ? canonical : NO_USER;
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
