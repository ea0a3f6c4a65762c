#include "suggest/names.h"

#include <jansson.h>

typedef struct {
    Id id;
    User spelling;
} Named;

static bool text_is_integer(Bytes text)
{
    size_t first = text.length > 0 && text.data[0] == '-', at = first;
    while (at < text.length && g_ascii_isdigit(text.data[at]))
        at++;
    return at == text.length && at > first;
}

static Id text_magnitude(Bytes text)
{
    while (text.length > 0 && (*text.data == '-' || *text.data == '0'))
        text = (Bytes){text.data + 1, text.length - 1};
    return (Id){.text = text};
}

static int named_compare(const void *a, const void *b)
{
    return id_compare(((const Named *)a)->id, ((const Named *)b)->id);
}

/* For integers held as text, which may be of any length. "07" comes just before "7". */
static int named_compare_digits(const void *a, const void *b)
{
    Bytes first = ((const Named *)a)->id.text, second = ((const Named *)b)->id.text;
    int sign = *first.data == '-' ? -1 : 1;
    if ((*first.data == '-') != (*second.data == '-'))
        return sign;
    Id x = text_magnitude(first), y = text_magnitude(second);
    if (x.text.length != y.text.length)
        return x.text.length > y.text.length ? sign : -sign;
    int order = id_compare(x, y);
    if (order)
        return order > 0 ? sign : -sign;
    return named_compare(a, b);
}

static int json_append(const char *text, size_t length, void *out)
{
    bytes_append(out, (Bytes){text, length});
    return 0;
}

void names_spell(GString *out, IdKind kind, Id id, bool json)
{
    if (json && kind == ID_TEXT) {
        json_t *string = json_stringn(id.text.data, id.text.length);
        json_dump_callback(string, json_append, out, JSON_ENCODE_ANY);
        json_decref(string);
        return;
    }
    g_autofree char *shown = id_display(kind, id);
    const char *quote = json ? "\"" : "";
    g_string_append(g_string_append(g_string_append(out, quote), shown), quote);
}

/* The canonical spellings that some follow names, in order. */
static GArray *named_collect(Ids *ids, const User *canonical)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(Named));
    User spellings = ids_count(ids);
    bool *taken = g_new0(bool, spellings);
    bool digits = ids_kind(ids) == ID_TEXT;
    for (User each = 0; each < spellings; each++) {
        User user = canonical ? canonical[each] : each;
        if (user == NO_USER || taken[user] ||
            !(ids_seen(ids, each) & (SEEN_FOLLOWING | SEEN_FOLLOWED)))
            continue;
        taken[user] = true;
        Named named = {ids_get(ids, user), user};
        digits = digits && text_is_integer(named.id.text);
        g_array_append_val(all, named);
    }
    g_free(taken);
    g_array_sort(all, digits ? named_compare_digits : named_compare);
    return all;
}

User *names_build(Names *names, const Follows *follows, bool json)
{
    g_autofree User *canonical = ids_canonical_map(follows->ids, follows->required);
    g_autoptr(GArray) all = named_collect(follows->ids, canonical);
    User spellings = ids_count(follows->ids);
    User *places = g_new(User, spellings + 1);
    for (User each = 0; each < spellings; each++)
        places[each] = NO_USER;

    *names = (Names){all->len, g_string_new(NULL), g_new0(size_t, all->len + 1)};
    for (User place = 0; place < names->count; place++) {
        const Named *named = &g_array_index(all, Named, place);
        places[named->spelling] = place;
        names_spell(names->text, ids_kind(follows->ids), named->id, json);
        names->offsets[place + 1] = names->text->len;
    }
    g_string_append_len(names->text, (char[NAME_SLACK]){}, NAME_SLACK);

    for (User each = 0; canonical && each < spellings; each++)
        if (canonical[each] != NO_USER)
            places[each] = places[canonical[each]];
    return places;
}

void names_clear(Names *names)
{
    bytes_free_string(names->text);
    g_free(names->offsets);
}
