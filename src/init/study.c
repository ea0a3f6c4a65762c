#include "init/study.h"

#include "truth/pair_table.h"

static void person_free(void *data)
{
    Person *person = data;
    g_string_free(person->spelling, TRUE);
    g_free(person);
}

Study *study_new(Db *db, Draft *draft)
{
    Study *study = g_new(Study, 1);
    *study = (Study){
        .db = db,
        .draft = draft,
        .people = g_hash_table_new_full((GHashFunc)g_string_hash, (GEqualFunc)g_string_equal,
                                        bytes_free_string, person_free),
        .panel = g_ptr_array_new(),
        .slots = pair_map_new(0),
        .samples = g_ptr_array_new_with_free_func((GDestroyNotify)sample_free),
        .relations = g_ptr_array_new_with_free_func((GDestroyNotify)relation_free),
        .rosters = g_ptr_array_new_with_free_func((GDestroyNotify)roster_free),
        .tallies = g_ptr_array_new_with_free_func((GDestroyNotify)tally_free),
        .families = g_ptr_array_new_with_free_func((GDestroyNotify)family_free),
        .results = g_ptr_array_new_with_free_func((GDestroyNotify)rows_free),
    };
    return study;
}

void study_free(Study *study)
{
    GPtrArray *lists[] = {study->panel,    study->relations, study->rosters, study->tallies,
                          study->families, study->results,   study->samples};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_unref(lists[i]);
    g_hash_table_unref(study->people);
    pair_map_free(study->slots);
    g_free(study);
}

/* Near enough to the server's collation for a sample. */
static GString *spelling_fold(const Study *study, Bytes id)
{
    while (study->pads && id.length > 0 && id.data[id.length - 1] == ' ')
        id.length--;
    g_autofree char *letters = study->case_blind && g_utf8_validate_len(id.data, id.length, NULL)
                                   ? g_utf8_normalize(id.data, (gssize)id.length, G_NORMALIZE_NFD)
                                   : NULL;
    if (!letters)
        return g_string_new_len(id.data, (gssize)id.length);
    GString *key = g_string_new(NULL);
    for (const char *at = letters; *at; at = g_utf8_next_char(at))
        if (!g_unichar_ismark(g_utf8_get_char(at)))
            g_string_append_unichar(key, g_unichar_tolower(g_utf8_get_char(at)));
    return key;
}

Person *study_person(Study *study, Bytes id, bool add)
{
    if (!id.data)
        return NULL;
    g_autoptr(GString) key = spelling_fold(study, id);
    Person *person = g_hash_table_lookup(study->people, key);
    if (person || !add)
        return person;
    study->id_lengths[id.length & UINT8_MAX] = true;
    person = g_new(Person, 1);
    *person = (Person){.spelling = g_string_new_len(id.data, (gssize)id.length),
                       .number = g_hash_table_size(study->people),
                       .place = NOT_IN_PANEL};
    g_hash_table_insert(study->people, g_steal_pointer(&key), person);
    return person;
}

void study_enlist(Study *study, Person *person)
{
    if (!person || person->place != NOT_IN_PANEL)
        return;
    person->place = (int)study->panel->len;
    g_ptr_array_add(study->panel, person);
}

void study_link(Study *study, Links *links, const Person *owner, Link link)
{
    if (!owner || !link.other || owner->place == NOT_IN_PANEL)
        return;
    uint32_t *slot = pair_map_at(study->slots, (Pair){owner->number, link.other->number});
    if (!*slot)
        *slot = ++study->slot_count;
    link.place = (unsigned)owner->place;
    link.slot = *slot;
    g_array_append_val(links->links, link);
}

Links links_new(const Study *study)
{
    return (Links){g_array_new(FALSE, FALSE, sizeof(Link)), g_new0(bool, study->panel->len + 1)};
}

static int link_compare(const void *a, const void *b)
{
    uint32_t first = ((const Link *)a)->slot, second = ((const Link *)b)->slot;
    return (first > second) - (first < second);
}

void links_sort(Links *links)
{
    g_array_sort(links->links, link_compare);
}

void links_clear(Links *links)
{
    g_clear_pointer(&links->links, g_array_unref);
    g_clear_pointer(&links->skipped, g_free);
}

size_t links_count(const Links *links, Filter filter)
{
    size_t count = 0;
    for (size_t i = 0; i < links->links->len; i++)
        count += link_passes(links_at(links, i), filter);
    return count;
}

void person_append(GString *sql, const Column *column, const Person *person)
{
    Bytes text = bytes_in(person->spelling);
    bool readable =
        column->type != COLUMN_TEXT || g_utf8_validate_len(text.data, text.length, NULL);
    if (!readable || !column_append_comparand(sql, column, (Id){.text = text}))
        g_string_append(sql, "NULL");
}

char *people_condition(const Column *column, Person *const *people, size_t count)
{
    GString *sql = g_string_new(column->quoted);
    g_string_append(sql, count ? " IN (" : " IN (NULL");
    for (size_t i = 0; i < count; i++) {
        g_string_append(sql, i ? "," : "");
        person_append(sql, column, people[i]);
    }
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

bool study_pass_over(Study *study, const char *table, GError **cause, GError **error)
{
    if (db_is_broken(study->db))
        return fail_with(error, cause);
    draft_remark(study->draft, "Not examined: `%s`. %s.", table, (*cause)->message);
    g_clear_error(cause);
    return true;
}
