#include "init/key_sample.h"

/* Reads it afresh, in place of what the study had. */
static Family *read_copy(Study *study, const Family *seen, const Server *server, GError **error)
{
    Family *family = g_new(Family, 1);
    *family = (Family){.pattern = g_strdup(seen->pattern),
                       .db = seen->db,
                       .key_format = seen->key_format,
                       .type = seen->type,
                       .owners = g_ptr_array_ref(seen->owners),
                       .markers = g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_set_size(study->families, 0);
    g_ptr_array_add(study->families, family);
    return families_load(study, server, error) ? family : NULL;
}

/* A member of many sets passes for a marker unless a table is known to have it. */
static void trust_members(const Study *study)
{
    for (size_t i = 0; i < study->people->len; i++) {
        Person *person = study->people->pdata[i];
        if (person)
            person->in_tables = !bytes_equal(person->spelling, bytes_of("0")) &&
                                !bytes_equal(person->spelling, bytes_of("-1"));
    }
}

static void add_sizes(Study *study, const Family *family)
{
    SampleCounts *sizes = tally_add(study, family->pattern);
    sizes->family = family;
    for (size_t i = 0; i < study->panel->len; i++)
        sizes->present[i] = !family->members.skipped[i];
    for (size_t i = 0; i < family->members.links->len; i++)
        sizes->values[links_at(&family->members, i)->place]++;
}

KeySample *key_sample_take(const Study *study, const Family *family, const Server *server,
                           GError **error)
{
    g_autoptr(Study) own = study_new(study->db, study->draft);
    if (!study_choose_ids(own, NULL, error))
        return NULL;
    own->kind = study->kind;
    for (size_t i = 0; i < family->owners->len; i++)
        study_enlist(own, study_person(own, bytes_in(family->owners->pdata[i]), true));
    const Family *copy = read_copy(own, family, server, error);
    if (copy && family_has_sets(copy) && copy->markers->len > 0) {
        trust_members(own);
        copy = read_copy(own, family, server, error);
    }
    if (!copy)
        return NULL;
    if (family_has_sets(copy))
        add_sizes(own, copy);
    return g_memdup2(&(KeySample){g_steal_pointer(&own), copy}, sizeof(KeySample));
}

void key_sample_free(KeySample *sample)
{
    study_free(sample->study);
    g_free(sample);
}
