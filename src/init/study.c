#include "init/study.h"

#include "truth/pair_table.h"

Study *study_new(Db *db, Draft *draft)
{
    Study *study = g_new(Study, 1);
    *study = (Study){
        .db = db,
        .draft = draft,
        .people = g_ptr_array_new_with_free_func(g_free),
        .panel = g_ptr_array_new(),
        .slots = pair_map_new(0),
        .samples = g_ptr_array_new_with_free_func((GDestroyNotify)sample_free),
        .relations = g_ptr_array_new_with_free_func((GDestroyNotify)relation_free),
        .rosters = g_ptr_array_new_with_free_func((GDestroyNotify)roster_free),
        .tallies = g_ptr_array_new_with_free_func((GDestroyNotify)tally_free),
        .families = g_ptr_array_new_with_free_func((GDestroyNotify)family_free),
        .other_families = g_ptr_array_new_with_free_func((GDestroyNotify)family_free),
        .results = g_ptr_array_new_with_free_func((GDestroyNotify)rows_free),
    };
    return study;
}

void study_free(Study *study)
{
    GPtrArray *lists[] = {study->panel,    study->relations,      study->rosters, study->tallies,
                          study->families, study->other_families, study->results, study->samples};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_unref(lists[i]);
    g_ptr_array_unref(study->people);
    g_clear_pointer(&study->ids, ids_free);
    g_clear_pointer(&study->collation, collation_free);
    g_clear_error(&study->failure);
    pair_map_free(study->slots);
    g_free(study);
}

bool study_choose_ids(Study *study, const Column *column, GError **error)
{
    study->kind = column ? column_id_kind(column) : ID_INTEGER;
    if (column && !collation_open(column, study->db, &study->collation, error))
        return false;
    study->ids = ids_new(study->collation ? ID_TEXT : ID_BINARY, study->collation != NULL);
    return true;
}

bool study_check(Study *study, GError **error)
{
    return !study->failure || fail_with(error, &study->failure);
}

static User study_number(Study *study, Bytes spelling, bool add)
{
    Id id;
    if (!id_from_bytes(ids_kind(study->ids), spelling, &id))
        return NO_USER;
    return add ? ids_number_one(study->ids, id, SEEN_IN_TABLE) : ids_find(study->ids, id);
}

void study_foresee(Study *study, const Sample *sample, const Rows *rows, unsigned place)
{
    for (size_t row = 0; study->collation && row < rows->count; row++)
        study_number(study, column_value(sample_column(sample, place), rows, row, place), true);
}

Person *study_person(Study *study, Bytes id, bool add)
{
    User user = study_number(study, id, add);
    if (user == NO_USER || study->failure ||
        (study->collation &&
         !collation_join(study->collation, study->ids, study->db, &study->failure)))
        return NULL;
    user = ids_canonical(study->ids, user);
    g_ptr_array_set_size(study->people, (int)MAX(study->people->len, user + 1));
    if (add && !study->people->pdata[user])
        study->people->pdata[user] = g_memdup2(&(Person){.spelling = ids_get(study->ids, user).text,
                                                         .number = user,
                                                         .place = NOT_IN_PANEL},
                                               sizeof(Person));
    return study->people->pdata[user];
}

Person *study_person_at(Study *study, const Sample *sample, const Rows *rows, size_t row,
                        unsigned place, bool add)
{
    /* It may be a new spelling of someone who is known. */
    Bytes id = column_value(sample_column(sample, place), rows, row, place);
    study_number(study, id, study->collation != NULL);
    return study_person(study, id, add);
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
    Bytes text = person->spelling;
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
