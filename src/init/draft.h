/* A configuration being written. Explanations begin with #, and settings that are switched off with
 * a semicolon. */
#pragma once

#include <jansson.h>

#include "config/config.h"

typedef struct {
    SectionKind kind;
    char *name, *title;
    GString *comments;
    GArray *settings;
    GPtrArray *questions;
    bool sure;   /* if not, the whole section is switched off */
    bool vetoes; /* some of its rows keep pairs out of every friends target */

    /* For the proof of a target. */
    bool tried;         /* it is part of what draft_parse gives, whether it is sure or not */
    bool changed;       /* since it was last compared */
    double share_wrong; /* before any filter that had to be made up for it */
    uint64_t absent;    /* owners with no counter, before that too */
    char *effect;       /* what a repair would do */
} DraftSection;

typedef struct {
    GPtrArray *parts;
    GString *remarks; /* about what is not offered */
} Draft;

Draft *draft_new(void);
void draft_free(Draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Draft, draft_free)

/* `name` (NULL if the kind takes none) is made short, plain and unique. */
DraftSection *draft_add(Draft *draft, SectionKind kind, const char *name);

/* The first of `names` (NULL-ended) that no section has, or else the last. */
const char *draft_free_name(const Draft *draft, const char *const *names);

void draft_remark(Draft *draft, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Continues the last remark with SQL, each line after "#> ". */
void draft_remark_sql(Draft *draft, const char *sql);

/* Sets an option of the part's section, such that it reads back the same. It replaces an earlier
 * value. */
void part_set(DraftSection *part, const char *option, const char *value);

/* NULL unless it was set. */
const char *part_value(const DraftSection *part, const char *option);

/* As part_set, switched off. */
void part_suggest(DraftSection *part, const char *option, const char *value);

/* Evidence; a question; and a question that switches the section off. */
void part_say(DraftSection *part, const char *format, ...) G_GNUC_PRINTF(2, 3);
void part_ask(DraftSection *part, const char *format, ...) G_GNUC_PRINTF(2, 3);
void part_doubt(DraftSection *part, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The configuration, with the targets that are being tried. */
Config *draft_parse(const Draft *draft, GError **error);

/* {configuration, sections: [{section, enabled, questions, repair}]} */
json_t *draft_to_json(const Draft *draft);

/* Adds to a list like `a`, `b`, unless it is there. */
void names_add(GString *names, const char *name);

/* Rounded down, so that 100 means all. */
double percent(size_t part, size_t whole);
