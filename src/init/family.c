/* Families of Redis keys: finding them among the keys, and reading the panel's members. */
#include "base/text.h"
#include "init/hint.h"
#include "init/study.h"

enum {
    KEYS_A_STEP = 1000,
    MOST_STEPS = 300, /* in each database */
    DEFAULT_DATABASES = 16,
    LONGEST_KEY = 200,
    MOST_PATTERNS = 50000,
    COMMON_PATTERN = 2,
    MOST_NUMBERS_A_KEY = 5, /* more are a hash */
    PATTERNS_TO_TRY = 300,
    MOST_FAMILIES = 32,
    OWNERS_A_FAMILY = 24,
    PAIRS_A_FAMILY = 400, /* whose values are read */
    FORMATS = FORMAT_JACKSON + 1,
};

void family_free(Family *family)
{
    g_free(family->pattern);
    g_ptr_array_unref(family->owners);
    g_ptr_array_unref(family->markers);
    links_clear(&family->members);
    g_free(family->present);
    g_free(family->value);
    g_free(family);
}

/* The keys of one database, by pattern. */
typedef struct {
    Study *study;
    unsigned db;
    GHashTable *families[2]; /* with plain keys, and with Java's */
} Census;

/* Whether a configuration can hold it. */
static bool is_spellable(const GString *pattern)
{
    g_autofree char *printable = text_printable(pattern->str, pattern->len);
    return bytes_equal(bytes_in(pattern), bytes_of(printable)) &&
           strstr(printable, "{id}") == g_strrstr(printable, "{id}");
}

/* Tokens in keys make a pattern each, which must not crowd out the families. */
static gboolean forget_if_rare(void *pattern, void *data, void *unused)
{
    (void)pattern;
    (void)unused;
    Family *family = data;
    bool rare = family->seen < COMMON_PATTERN;
    if (rare)
        family_free(family);
    return rare;
}

/* Where an id may stand in a key. */
typedef struct {
    size_t start, end;
} Span;

/* The family of the keys that differ from this one only at `spans`, one or two. NULL if it is not
 * kept. */
static Family *census_add(const Census *census, Format format, Bytes key, const Span *spans,
                          size_t count)
{
    GHashTable *families = census->families[format == FORMAT_JDK];
    g_autoptr(GString) pattern = g_string_new_len(key.data, (gssize)key.length);
    for (size_t i = count; i-- > 0;)
        g_string_insert(g_string_erase(pattern, (gssize)spans[i].start,
                                       (gssize)(spans[i].end - spans[i].start)),
                        (gssize)spans[i].start,
                        i            ? "{member}"
                        : count == 2 ? "{owner}"
                                     : "{id}");
    Family *family = g_hash_table_lookup(families, pattern->str);
    if (!family) {
        if (g_hash_table_size(families) >= MOST_PATTERNS || !is_spellable(pattern))
            return NULL;
        family = g_new(Family, 1);
        *family = (Family){.pattern = g_strdup(pattern->str),
                           .db = census->db,
                           .key_format = format,
                           .type = count == 2 ? FAMILY_PAIRS : FAMILY_SET,
                           .owners = g_ptr_array_new_with_free_func(bytes_free_string),
                           .markers = g_ptr_array_new_with_free_func(g_free)};
        g_hash_table_insert(families, family->pattern, family);
    }
    size_t most = count == 2 ? PAIRS_A_FAMILY : OWNERS_A_FAMILY;
    for (size_t i = 0; family->seen < most && i < count; i++)
        g_ptr_array_add(family->owners, g_string_new_len(key.data + spans[i].start,
                                                         (gssize)(spans[i].end - spans[i].start)));
    family->seen++;
    return family;
}

/* As the 7 of a:7, and unlike that of v7:a. */
static bool stands_alone(Bytes key, Span span)
{
    return span.start == 0 || !g_ascii_isalnum(key.data[span.start - 1]);
}

static void census_add_all(const Census *census, Format format, Bytes key, const GArray *spans)
{
    const Span *all = (Span *)(void *)spans->data, *last = all + spans->len - 1;
    bool pair = spans->len >= 2 && last[-1].end < last->start && stands_alone(key, last[-1]) &&
                stands_alone(key, *last);
    if (pair)
        census_add(census, format, key, last - 1, 2);
    for (size_t i = 0; i < spans->len; i++) {
        Family *family = census_add(census, format, key, &all[i], 1);
        if (family)
            family->names_another = pair;
    }
}

static bool is_boundary(IdKind kind, Bytes key, size_t at)
{
    if (at == 0 || at == key.length)
        return true;
    if (kind == ID_INTEGER)
        return g_ascii_isdigit(key.data[at - 1]) != g_ascii_isdigit(key.data[at]);
    return g_ascii_ispunct(key.data[at - 1]) || g_ascii_ispunct(key.data[at]);
}

/* Any number may be the id; any other text only if a table has it. */
static void census_take(const Census *census, Bytes key)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    Id text;
    Format format = FORMAT_PLAIN;
    if (key_decode(&(KeyFormat){.pattern = "{id}", .format = FORMAT_JDK, .kind = ID_TEXT}, key,
                   scratch, &text)) {
        format = FORMAT_JDK;
        key = text.text;
    }
    IdKind kind = census->study->kind;
    size_t boundaries = 0;
    for (size_t at = 0; kind == ID_INTEGER && at < key.length; at++)
        boundaries += is_boundary(kind, key, at);
    if (boundaries > 2 * MOST_NUMBERS_A_KEY + 1)
        return;
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(Span));
    for (size_t start = 0; start < key.length && key.length <= LONGEST_KEY; start++) {
        for (size_t end = start + 1; end <= key.length && is_boundary(kind, key, start); end++) {
            Bytes part = {key.data + start, end - start};
            if (!is_boundary(kind, key, end))
                continue;
            if (kind == ID_INTEGER ? id_from_bytes(kind, part, &(Id){})
                                   : study_person(census->study, part, false) != NULL)
                g_array_append_vals(spans, &(Span){start, end}, 1);
            if (kind == ID_INTEGER)
                break;
        }
    }
    if (spans->len > 0)
        census_add_all(census, format, key, spans);
}

Bytes family_key(const Family *family, IdKind kind, Bytes owner, GString *key)
{
    /* What is no id of this kind goes in as text, and names no key. */
    Id id;
    if (!id_from_bytes(kind, owner, &id))
        id = (Id){.text = owner};
    key_encode(&(KeyFormat){.pattern = family->pattern, .format = family->key_format, .kind = kind},
               id, g_string_truncate(key, 0));
    return bytes_in(key);
}

static void queue_read(Redis *redis, FamilyType type, Bytes key, unsigned count)
{
    bool sorted = type == FAMILY_ZSET, ordered = sorted || type == FAMILY_LIST;
    g_autofree char *number = g_strdup_printf("%u", count - ordered);
    const Bytes any[] = {bytes_of(type == FAMILY_SET ? "SRANDMEMBER" : "HRANDFIELD"), key,
                         bytes_of(number)};
    const Bytes first[] = {bytes_of(sorted ? "ZRANGE" : "LRANGE"), key, bytes_of("0"),
                           bytes_of(number), bytes_of("WITHSCORES")};
    redis_queue(redis, ordered ? first : any, G_N_ELEMENTS(any) + ordered + sorted, 1,
                (RedisReply){sorted ? REPLY_SCORED : REPLY_MEMBERS, count});
}

static void count_answer(const RedisValue *value, void *data)
{
    FamilyType type = (FamilyType)(value->command % FAMILY_PAIRS);
    /* An absent string reads as an empty one. */
    ((size_t *)data)[type] += value->type == REDIS_TEXT && value->position == 0 &&
                              (type != FAMILY_STRING || value->text.length > 0);
}

/* Keeps the family if most of its keys are of one type that can hold users or counts. */
static bool family_try(Study *study, Family *family, Redis *redis, GError **error)
{
    g_autoptr(GString) key = g_string_new(NULL);
    size_t answers[FAMILY_PAIRS] = {};
    for (size_t i = 0; family->type != FAMILY_PAIRS && i < FAMILY_PAIRS * family->owners->len;
         i++) {
        FamilyType type = (FamilyType)(i % FAMILY_PAIRS);
        family_key(family, study->kind, bytes_in(family->owners->pdata[i / FAMILY_PAIRS]), key);
        if (type != FAMILY_STRING)
            queue_read(redis, type, bytes_in(key), 1);
        else
            family_queue_values(redis, type, bytes_in(key), false);
    }
    bool answered = redis_flush(redis, REDIS_ANY_KEYS, count_answer, answers, error),
         kept = family->type == FAMILY_PAIRS;
    for (FamilyType type = 0; answered && !kept && type < FAMILY_PAIRS; type++) {
        family->type = type;
        kept = answers[type] * 2 > family->owners->len &&
               (type <= FAMILY_ZSET || !family->names_another);
    }
    if (kept)
        g_ptr_array_add(family->type <= FAMILY_ZSET ? study->families : study->other_families,
                        family);
    else
        family_free(family);
    return answered;
}

static int family_compare(const void *a, const void *b)
{
    const Family *first = *(Family *const *)a, *second = *(Family *const *)b;
    if (first->seen != second->seen)
        return first->seen < second->seen ? 1 : -1;
    return strcmp(first->pattern, second->pattern);
}

static bool census_walk(const Census *census, Redis *redis, GError **error)
{
    g_autoptr(RedisWalk) walk = redis_walk_new(bytes_of("*"));
    for (unsigned step = 0; step < MOST_STEPS && !redis_walk_is_done(walk); step++) {
        g_autoptr(GString) keys = g_string_new(NULL);
        if (!redis_walk_step(walk, redis, KEYS_A_STEP, keys, error))
            return false;
        for (Bytes rest = bytes_in(keys); rest.length > 0;)
            census_take(census, unpack_bytes(&rest));
        for (size_t i = 0; i < G_N_ELEMENTS(census->families); i++)
            if (g_hash_table_size(census->families[i]) > MOST_PATTERNS / 2)
                g_hash_table_foreach_remove(census->families[i], forget_if_rare, NULL);
    }
    return true;
}

static bool families_find_in(Study *study, const Server *server, unsigned db, GError **error)
{
    g_autoptr(Redis) redis = redis_new(server, db, NULL);
    g_autoptr(GHashTable) plain = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) java = g_hash_table_new(g_str_hash, g_str_equal);
    Census census = {study, db, {plain, java}};
    bool ok = census_walk(&census, redis, error);
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(census.families); i++) {
        GHashTableIter each;
        void *family;
        g_hash_table_iter_init(&each, census.families[i]);
        while (g_hash_table_iter_next(&each, NULL, &family))
            g_ptr_array_add(found, family);
    }
    g_ptr_array_sort(found, family_compare);
    unsigned denied = 0;
    for (size_t i = 0; i < found->len; i++) {
        Family *family = found->pdata[i];
        g_autoptr(GError) cause = NULL;
        if (!ok || i >= PATTERNS_TO_TRY || family->seen <= 1)
            family_free(family);
        else if (family_try(study, family, redis, &cause))
            continue;
        else if (strstr(cause->message, "NOPERM")) /* they may be another application's */
            denied++;
        else
            ok = fail_with(error, &cause);
    }
    if (denied > 0)
        draft_remark(study->draft,
                     "Not examined: keys in Redis database %u that the user's ACL does not let it "
                     "read (patterns: %u).",
                     db, denied);
    return ok;
}

static int number_compare(const void *a, const void *b)
{
    unsigned first = *(const unsigned *)a, second = *(const unsigned *)b;
    return (first > second) - (first < second);
}

/* The first is always 0. Without the right to ask, they are those that Redis has by default. */
static bool databases_list(const Server *server, GArray *numbers, GError **error)
{
    g_autoptr(Redis) redis = redis_new(server, 0, NULL);
    g_autoptr(GError) cause = NULL;
    if (!redis_list_databases(redis, numbers, &cause) && !redis_is_denial(cause))
        return fail_with(error, &cause);
    for (unsigned db = 0; cause && db < DEFAULT_DATABASES; db++)
        g_array_append_val(numbers, db);
    g_array_sort(numbers, number_compare);
    if (numbers->len == 0 || g_array_index(numbers, unsigned, 0) != 0)
        g_array_prepend_vals(numbers, &(unsigned){}, 1);
    return true;
}

/* A cache of counts or of pages may have keys for few of the panel. */
static bool brings_owners(const Family *family)
{
    return family->type == FAMILY_PAIRS || family->type <= FAMILY_ZSET ||
           hint_in(family->pattern, HINT_FANS) || hint_in(family->pattern, HINT_FOLLOW) ||
           (hint_in(family->pattern, HINT_CACHE) && !hint_in(family->pattern, HINT_SESSION));
}

/* Keeps the largest. The rest are read for whoever is in the panel anyway. */
static void families_enlist(Study *study, GPtrArray *families)
{
    g_ptr_array_sort(families, family_compare);
    g_ptr_array_set_size(families, (int)MIN(families->len, MOST_FAMILIES));
    for (size_t i = 0; i < families->len; i++) {
        const Family *family = families->pdata[i];
        unsigned step = family->type == FAMILY_PAIRS ? 2 : 1;
        size_t ids = brings_owners(family) ? MIN(family->owners->len, step * OWNERS_A_FAMILY) : 0;
        for (size_t j = 0; j < ids; j += step) {
            Person *owner = study_person(study, bytes_in(family->owners->pdata[j]), true);
            if (owner)
                owner->from_keys |= owner->place == NOT_IN_PANEL;
            study_enlist(study, owner);
        }
    }
}

bool families_find(Study *study, const Server *server, GError **error)
{
    g_autoptr(GArray) databases = g_array_new(FALSE, FALSE, sizeof(unsigned));
    if (!databases_list(server, databases, error))
        return false;
    for (size_t i = 0; i < databases->len; i++) {
        unsigned db = g_array_index(databases, unsigned, i);
        g_autoptr(GError) cause = NULL;
        if (families_find_in(study, server, db, &cause))
            continue;
        if (db == 0 && !error_is(cause, ERROR_REFUSED))
            return fail_with(error, &cause);
        draft_remark(study->draft, "Not examined: Redis database %u and above. %s.", db,
                     cause->message);
        break;
    }
    families_enlist(study, study->families);
    families_enlist(study, study->other_families);
    return study_check(study, error);
}

typedef struct {
    unsigned place;
    Bytes bytes;
    double score;
} Member;

/* The answers about one family: for each of the panel, its members and then its key's PTTL. */
typedef struct {
    Family *family;
    GArray *members;
    GStringChunk *storage;
} Answers;

void family_note_lifetime(Family *family, int64_t milliseconds)
{
    family->expiring += milliseconds >= 0;
    family->longest_life = MAX(family->longest_life, milliseconds);
}

static void take_answer(const RedisValue *value, void *data)
{
    const Answers *answers = data;
    Family *family = answers->family;
    unsigned place = (unsigned)(value->command / 2);
    bool sorted = family->type == FAMILY_ZSET;
    if (value->type == REDIS_INTEGER)
        family_note_lifetime(family, value->integer);
    if (value->type != REDIS_TEXT)
        return;
    Bytes text = {
        g_string_chunk_insert_len(answers->storage, value->text.data, (gssize)value->text.length),
        value->text.length};
    family->keys += !family->present[place];
    family->present[place] = true;
    family->members.skipped[place] = value->position >> sorted >= MOST_LINKS;
    if (sorted && value->position % 2)
        g_array_index(answers->members, Member, answers->members->len - 1).score =
            g_ascii_strtod(text.data, NULL);
    else
        g_array_append_vals(answers->members, &(Member){place, text, 0}, 1);
}

/* fastjson writes large numbers as plain does, so a few marked ones give it away. */
static MemberFormat format_of(IdKind kind, const GArray *members)
{
    size_t counts[FORMATS][JAVA_CLASSES] = {{}};
    MemberFormat best = {.kind = kind}, seen;
    for (size_t i = 0; i < members->len; i++)
        if (member_recognise(kind, g_array_index(members, Member, i).bytes, &seen) &&
            ++counts[seen.format][seen.java_class] > counts[best.format][best.java_class])
            best = seen;
    if (best.format == FORMAT_PLAIN && counts[FORMAT_FASTJSON][0] * 20 > members->len)
        best.format = FORMAT_FASTJSON;
    return best;
}

/* What `keep` would say for this member; NULL if it cannot say it. */
static char *marker_text(Bytes member, bool readable, Bytes id)
{
    g_autoptr(GString) scratch = g_string_new(NULL);
    MemberFormat format;
    Id text = {.text = readable ? id : member};
    if (!readable && member_recognise(ID_TEXT, member, &format))
        member_decode(&format, member, scratch, &text);
    g_autofree char *printable = text_printable(text.text.data, text.text.length);
    bool spellable = *printable && strlen(printable) == text.text.length && !strchr(printable, ',');
    return spellable ? g_steal_pointer(&printable) : NULL;
}

/* A marker is no user, and stands in many keys, or is one of the numbers that stand for nobody. */
static bool is_marker(const Family *family, const char *text, size_t count)
{
    return g_str_equal(text, "-1") || g_str_equal(text, "0") ||
           (count >= 3 && count * 10 >= family->keys);
}

static void family_interpret(Study *study, Family *family, const GArray *members)
{
    MemberFormat format = format_of(study->kind, members);
    family->member_format = format.format;
    g_autoptr(GHashTable) unknown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) scratch = g_string_new(NULL);
    g_autoptr(GString) spelling = g_string_new(NULL);
    /* The first pass counts the members that no table knows; the second links all but markers. */
    for (size_t i = 0; i < 2 * members->len; i++) {
        const Member *member = &g_array_index(members, Member, i % members->len);
        Id id;
        bool readable = member_decode(&format, member->bytes, scratch, &id);
        if (readable)
            id_append(g_string_truncate(spelling, 0), id);
        const Person *other = readable ? study_person(study, bytes_in(spelling), true) : NULL;
        g_autofree char *text = other && other->in_tables
                                    ? NULL
                                    : marker_text(member->bytes, readable, bytes_in(spelling));
        size_t count = text ? GPOINTER_TO_SIZE(g_hash_table_lookup(unknown, text)) : 0;
        if (i < members->len) {
            if (text)
                g_hash_table_insert(unknown, g_steal_pointer(&text), GSIZE_TO_POINTER(count + 1));
        } else if (text && is_marker(family, text, count)) {
            if (!g_ptr_array_find_with_equal_func(family->markers, text, g_str_equal, NULL))
                g_ptr_array_add(family->markers, g_steal_pointer(&text));
        } else {
            family->strangers += !readable;
            study_link(study, &family->members, study->panel->pdata[member->place],
                       (Link){.other = other, .score = member->score});
        }
    }
    links_sort(&family->members);
}

static bool family_load(Study *study, Family *family, const Server *server, GError **error)
{
    g_autoptr(Redis) redis = redis_new(server, family->db, NULL);
    g_autoptr(GString) key = g_string_new(NULL);
    family->members = links_new(study);
    for (size_t i = 0; family->type == FAMILY_PAIRS && i < family->owners->len; i += 2)
        study_link(
            study, &family->members, study_person(study, bytes_in(family->owners->pdata[i]), false),
            (Link){.other = study_person(study, bytes_in(family->owners->pdata[i + 1]), true)});
    if (family->type > FAMILY_ZSET && family->type != FAMILY_LIST &&
        !family_load_values(study, family, redis, error))
        return false;
    if (family->type == FAMILY_STRING || family->type == FAMILY_PAIRS)
        return true;
    family->present = g_new0(bool, study->panel->len);
    for (size_t i = 0; i < study->panel->len; i++) {
        const Person *owner = study->panel->pdata[i];
        family->members.skipped[i] = true;
        queue_read(redis, family->type, family_key(family, study->kind, owner->spelling, key),
                   MOST_LINKS + 1);
        redis_queue_lifetime(redis, bytes_in(key));
    }
    g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(Member));
    g_autoptr(GStringChunk) storage = g_string_chunk_new(8192);
    if (!redis_flush(redis, REDIS_ANY_KEYS, take_answer, &(Answers){family, members, storage},
                     error))
        return false;
    family_interpret(study, family, members);
    return true;
}

bool families_load(Study *study, const Server *server, GError **error)
{
    const GPtrArray *lists[] = {study->families, study->other_families};
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++)
        for (size_t i = 0; i < lists[list]->len; i++)
            if (!family_load(study, lists[list]->pdata[i], server, error))
                return false;
    return true;
}
