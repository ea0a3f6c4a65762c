/* A configuration being written. Explanations begin with #, and settings that are switched off with
 * a semicolon. */
#pragma once

#include <jansson.h>

#include "config/config.h"

typedef struct {
    SectionKind kind;
    char *name, *title;
    GString *comments;
    GPtrArray *lines, *questions;
    bool sure; /* if not, the whole section is switched off */
    bool holds_friends;
    bool vetoes; /* some of its rows keep pairs out of every friends target */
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
void draft_remark(Draft *draft, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Sets an option of the part's section, such that it reads back the same. */
void part_set(DraftSection *part, const char *option, const char *value);

/* The same, switched off. */
void part_suggest(DraftSection *part, const char *option, const char *value);

/* Evidence; a question; and a question that switches the section off. */
void part_say(DraftSection *part, const char *format, ...) G_GNUC_PRINTF(2, 3);
void part_ask(DraftSection *part, const char *format, ...) G_GNUC_PRINTF(2, 3);
void part_doubt(DraftSection *part, const char *format, ...) G_GNUC_PRINTF(2, 3);

char *draft_text(const Draft *draft);

/* {configuration, sections: [{section, enabled, questions}]} */
json_t *draft_to_json(const Draft *draft);

/* Rounded down, so that 100 means all. */
double percent(size_t part, size_t whole);
