#include "config/sections.h"

static const Section *find_named(const GPtrArray *sections, const Section *unnamed,
                                 const char *name)
{
    for (size_t i = 0; i < sections->len; i++)
        if (g_str_equal(((const Section *)sections->pdata[i])->name, name))
            return sections->pdata[i];
    for (size_t i = 0; i < sections->len; i++)
        if (g_ascii_strcasecmp(((const Section *)sections->pdata[i])->name, name) == 0)
            return sections->pdata[i];
    return unnamed && g_ascii_strcasecmp(section_name(unnamed), name) == 0 ? unnamed : NULL;
}

const Section *config_relation(const Config *config, const Section *target)
{
    return target->of ? find_named(config->relations, config->follow, target->of) : config->follow;
}

const Section *config_entity(const Config *config, const Section *relation, bool to)
{
    if (relation->kind == SECTION_FOLLOW)
        return config->users;
    const char *name = to ? relation->to_in : relation->from_in;
    return name ? find_named(config->entities, config->users, name) : NULL;
}

static bool is_used(const Config *config, const Section *relation)
{
    for (size_t i = 0; i < config->targets->len; i++)
        if (config_relation(config, config->targets->pdata[i]) == relation)
            return true;
    return false;
}

bool config_uses_follow(const Config *config)
{
    return config->relations->len == 0 || is_used(config, config->follow);
}

static void add_with_entities(GPtrArray *sections, const Config *config, const Section *relation)
{
    const Section *all[] = {relation, config_entity(config, relation, false),
                            config_entity(config, relation, true)};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        if (all[i] && !g_ptr_array_find(sections, all[i], NULL))
            g_ptr_array_add(sections, (Section *)all[i]);
}

GPtrArray *config_truth_sections(const Config *config)
{
    GPtrArray *sections = g_ptr_array_new();
    if (config_uses_follow(config)) {
        add_with_entities(sections, config, config->follow);
        g_ptr_array_extend(sections, config->excludes, NULL, NULL);
    }
    for (size_t i = 0; i < config->relations->len; i++)
        if (is_used(config, config->relations->pdata[i]))
            add_with_entities(sections, config, config->relations->pdata[i]);
    return sections;
}

GStrv section_invalidates(const Section *target)
{
    g_auto(GStrv) parts = g_strsplit(target->invalidate ? target->invalidate : "", ",", -1);
    g_autoptr(GStrvBuilder) patterns = g_strv_builder_new();
    for (char **part = parts; *part; part++)
        if (*g_strstrip(*part))
            g_strv_builder_add(patterns, *part);
    return g_strv_builder_end(patterns);
}
