#include "base/notes.h"

#include "base/text.h"
#include "base/thread.h"

enum { MOST_OF_A_KIND = 5, MOST_KINDS = 200 };

struct Notes {
    pthread_mutex_t mutex;
    GPtrArray *texts;
    GHashTable *kinds; /* to how many were kept */
    uint64_t left_out;
};

Notes *notes_new(void)
{
    Notes *notes = g_new0(Notes, 1);
    pthread_mutex_init(&notes->mutex, NULL);
    notes->texts = g_ptr_array_new_with_free_func(g_free);
    notes->kinds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return notes;
}

void notes_free(Notes *notes)
{
    g_ptr_array_unref(notes->texts);
    g_hash_table_unref(notes->kinds);
    g_free(notes);
}

static char *kind_of(const char *subject, const char *format, const char *reason)
{
    GString *kind = g_string_append(g_string_new(subject), format);
    for (gboolean quoted = FALSE; reason && *reason; reason++) {
        quoted ^= *reason == '\'';
        if (!quoted && g_ascii_isalpha(*reason))
            g_string_append_c(kind, *reason);
    }
    return g_string_free(kind, FALSE);
}

void notes_add(Notes *notes, const char *subject, const char *reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *note = subject ? g_strjoin(": ", subject, text, reason, NULL)
                                    : g_strjoin(": ", text, reason, NULL);
    g_autofree char *kind = kind_of(subject, format, reason);
    WITH_LOCK(&notes->mutex);
    if (g_ptr_array_find_with_equal_func(notes->texts, note, g_str_equal, NULL))
        return;
    unsigned kept = GPOINTER_TO_UINT(g_hash_table_lookup(notes->kinds, kind));
    if (kept == MOST_OF_A_KIND || (!kept && g_hash_table_size(notes->kinds) == MOST_KINDS)) {
        notes->left_out++;
        return;
    }
    g_hash_table_insert(notes->kinds, g_steal_pointer(&kind), GUINT_TO_POINTER(kept + 1));
    g_ptr_array_add(notes->texts, g_steal_pointer(&note));
}

GStrv notes_list(Notes *notes)
{
    WITH_LOCK(&notes->mutex);
    GStrv list = g_new0(char *, notes->texts->len + 2);
    for (size_t i = 0; i < notes->texts->len; i++)
        list[i] = g_strdup(notes->texts->pdata[i]);
    if (notes->left_out)
        list[notes->texts->len] = g_strdup_printf("and %s more like these, which are not shown",
                                                  text_count(notes->left_out).text);
    return list;
}
