#include "base/spool.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/huge.h"
#include "base/thread.h"

enum { MOST_SLAB_BYTES = 16 << 20 };

typedef struct {
    void *data; /* NULL if on disk */
    off_t offset;
    size_t size;
} Block;

struct Spool {
    pthread_mutex_t mutex;
    Allowance *allowance;
    GArray *blocks;
    GSList *slabs; /* the memory that blocks are cut from */
    char *free;
    size_t room, slab_bytes;
    int file;
    off_t file_size;
};

static const char *overflow_directory(void)
{
    /* Not /tmp, which is often memory itself. */
    const char *directory = g_getenv("TMPDIR");
    return directory ? directory : "/var/tmp";
}

static bool fail_overflow(GError **error, int cause)
{
    return fail(error, ERROR_FAILED,
                "cannot use a temporary file in %s: %s; free some space, or set TMPDIR",
                overflow_directory(), g_strerror(cause));
}

Spool *spool_new(Allowance *allowance)
{
    Spool *spool = g_new0(Spool, 1);
    pthread_mutex_init(&spool->mutex, NULL);
    spool->allowance = allowance;
    spool->blocks = g_array_new(FALSE, FALSE, sizeof(Block));
    spool->file = -1;
    return spool;
}

static void slabs_release(Spool *spool)
{
    if (spool->allowance)
        spool->allowance->bytes += (int64_t)spool->slab_bytes;
    g_slist_free_full(g_steal_pointer(&spool->slabs), g_free);
    spool->slab_bytes = spool->room = 0;
}

void spool_free(Spool *spool)
{
    slabs_release(spool);
    g_array_unref(spool->blocks);
    if (spool->file >= 0)
        close(spool->file);
    g_free(spool);
}

static bool block_write(Spool *spool, Block *block, const void *data, GError **error)
{
    if (spool->file < 0) {
        g_autofree char *path = g_build_filename(overflow_directory(), "mutuald-XXXXXX", NULL);
        spool->file = mkostemp(path, O_CLOEXEC);
        if (spool->file < 0 || unlink(path) != 0)
            return fail_overflow(error, errno);
    }
    ssize_t written = pwrite(spool->file, data, block->size, spool->file_size);
    if (written != (ssize_t)block->size)
        return fail_overflow(error, written < 0 ? errno : ENOSPC);
    block->offset = spool->file_size;
    spool->file_size += written;
    return true;
}

static bool allowance_take(Allowance *allowance, int64_t bytes)
{
    if (!allowance || atomic_fetch_sub(&allowance->bytes, bytes) >= bytes)
        return true;
    allowance->bytes += bytes;
    return false;
}

/* NULL once the allowance is used up. */
static void *slab_cut(Spool *spool, size_t size)
{
    size = (size + 7) / 8 * 8;
    if (size > spool->room) {
        size_t slab = MAX(size, MIN(spool->slab_bytes / 2, MOST_SLAB_BYTES));
        if (!allowance_take(spool->allowance, (int64_t)slab))
            return NULL;
        spool->free = g_malloc(slab);
        pages_prefer_huge(spool->free, slab);
        spool->slabs = g_slist_prepend(spool->slabs, spool->free);
        spool->slab_bytes += spool->room = slab;
    }
    spool->room -= size;
    spool->free += size;
    return spool->free - size;
}

bool spool_append(Spool *spool, const void *data, size_t size, GError **error)
{
    if (size == 0)
        return true;
    WITH_LOCK(&spool->mutex);
    Block block = {.data = slab_cut(spool, size), .size = size};
    if (block.data)
        memcpy(block.data, data, size);
    else if (!block_write(spool, &block, data, error))
        return false;
    g_array_append_val(spool->blocks, block);
    return true;
}

bool spool_evict(Spool *spool, GError **error)
{
    WITH_LOCK(&spool->mutex);
    for (size_t i = 0; i < spool->blocks->len; i++) {
        Block *block = &g_array_index(spool->blocks, Block, i);
        if (block->data && !block_write(spool, block, block->data, error))
            return false;
        block->data = NULL;
    }
    slabs_release(spool);
    return true;
}

size_t spool_blocks(const Spool *spool)
{
    return spool->blocks->len;
}

const void *spool_read(const Spool *spool, size_t index, GByteArray *scratch, size_t *size,
                       GError **error)
{
    const Block *block = &g_array_index(spool->blocks, Block, index);
    *size = block->size;
    if (block->data)
        return block->data;
    g_byte_array_set_size(scratch, (guint)block->size);
    ssize_t got = pread(spool->file, scratch->data, block->size, block->offset);
    if (got == (ssize_t)block->size)
        return scratch->data;
    fail_overflow(error, got < 0 ? errno : EIO);
    return NULL;
}
