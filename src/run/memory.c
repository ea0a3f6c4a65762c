#include "run/memory.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"

enum {
    MEGABYTE = 1 << 20,
    PROGRAM_BYTES =
        13 * MEGABYTE, /* the libraries, the journal's cache and the allocator's slack */
    WORKER_BYTES = 2 * MEGABYTE,
    MOST_DEFAULT_WORKERS = 8,
};

static uint64_t limit_in_file(const char *path)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL) || !g_ascii_isdigit(*text))
        return UINT64_MAX;
    return g_ascii_strtoull(text, NULL, 10);
}

/* The host's memory, or the least limit of our control group and those above it. */
static uint64_t memory_at_hand(void)
{
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    g_autofree char *groups = NULL;
    if (!g_file_get_contents("/proc/self/cgroup", &groups, NULL, NULL))
        return bytes;
    g_auto(GStrv) lines = g_strsplit(groups, "\n", -1);
    for (char **line = lines; *line; line++) {
        bool unified = g_str_has_prefix(*line, "0::");
        char *group = unified || strstr(*line, ":memory:") ? strchr(*line, '/') : NULL;
        for (char *end = group ? group + strlen(group) : NULL; end; end = strrchr(group, '/')) {
            *end = '\0';
            g_autofree char *path =
                g_strconcat("/sys/fs/cgroup", unified ? "" : "/memory", group,
                            unified ? "/memory.max" : "/memory.limit_in_bytes", NULL);
            uint64_t limit = limit_in_file(path);
            bytes = MIN(bytes, limit);
        }
    }
    return bytes;
}

unsigned memory_plan(const Config *config, uint64_t *data)
{
    /* The database has first claim on a database host. */
    uint64_t limit = config->memory_limit;
    if (!limit) {
        limit = memory_at_hand() / 8;
        limit = MAX(limit, 64 * MEGABYTE);
    }
    uint64_t workers = config->workers;
    if (!workers)
        /* A worker waits for a server about half of the time. */
        workers = MIN(g_get_num_processors() * 2, MOST_DEFAULT_WORKERS);
    workers = MIN(workers, (limit - PROGRAM_BYTES) / 5 / WORKER_BYTES);
    *data = limit - PROGRAM_BYTES - workers * WORKER_BYTES;
    return (unsigned)workers;
}

bool memory_check_ids(Ids *ids, uint64_t more, uint64_t memory, GError **error)
{
    uint64_t needed = ids_memory(ids) + more;
    return needed <= memory ||
           fail(error, ERROR_FAILED,
                "%s ids or more do not fit; raise memory_limit in [repair] to %" PRIu64
                "M at least",
                text_count(ids_count(ids)).text, needed * 2 / MEGABYTE + 40);
}
