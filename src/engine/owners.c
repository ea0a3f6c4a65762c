#include "engine/owners.h"

#include <math.h>

#include "base/thread.h"

/* The bits of an owner's byte. Above them is how often it was gathered. */
enum { SEEN = 1, REQUESTED = 2, PART_LEFT = 4, GATHERED = 8, MOST_GATHERINGS = 3 };

struct Owners {
    pthread_mutex_t mutex;
    GByteArray *marks[CONFIG_MAX_TARGETS];
    GQueue requests;
};

Owners *owners_new(void)
{
    Owners *owners = g_new0(Owners, 1);
    pthread_mutex_init(&owners->mutex, NULL);
    return owners;
}

void owners_free(Owners *owners)
{
    for (size_t i = 0; i < CONFIG_MAX_TARGETS; i++)
        g_clear_pointer(&owners->marks[i], g_byte_array_unref);
    g_queue_clear_full(&owners->requests, g_free);
    g_free(owners);
}

static uint8_t *mark_of(Owners *owners, const Entry *entry)
{
    return user_mark(&owners->marks[entry->target->index], entry->pair.owner);
}

void owners_mark_seen(Owners *owners, const Entry *entry)
{
    WITH_LOCK(&owners->mutex);
    *mark_of(owners, entry) |= SEEN;
}

bool owners_was_seen(Owners *owners, const Entry *entry)
{
    WITH_LOCK(&owners->mutex);
    return *mark_of(owners, entry) & SEEN;
}

void owners_mark_part_left(Owners *owners, const Entry *entry)
{
    WITH_LOCK(&owners->mutex);
    *mark_of(owners, entry) |= PART_LEFT;
}

bool owners_part_was_left(Owners *owners, const Entry *entry)
{
    WITH_LOCK(&owners->mutex);
    return *mark_of(owners, entry) & PART_LEFT;
}

void owners_mark_healed(Owners *owners, const Entry *entry)
{
    WITH_LOCK(&owners->mutex);
    *mark_of(owners, entry) &= SEEN | REQUESTED;
}

bool owners_request(Owners *owners, const Entry *entry, double origin)
{
    WITH_LOCK(&owners->mutex);
    uint8_t *mark = mark_of(owners, entry);
    if (*mark / GATHERED >= MOST_GATHERINGS)
        return false;
    OwnerRequest request = {entry->target->index, entry->pair.owner, origin};
    if (!(*mark & REQUESTED))
        g_queue_push_tail(&owners->requests, g_memdup2(&request, sizeof request));
    *mark |= REQUESTED;
    return true;
}

bool owners_next(Owners *owners, OwnerRequest *request)
{
    WITH_LOCK(&owners->mutex);
    if (owners->requests.head)
        *request = *(OwnerRequest *)owners->requests.head->data;
    return owners->requests.head != NULL;
}

void owners_gathered(Owners *owners, const OwnerRequest *request)
{
    WITH_LOCK(&owners->mutex);
    uint8_t *mark = user_mark(&owners->marks[request->target], request->owner);
    *mark = (uint8_t)((*mark & ~(SEEN | REQUESTED | PART_LEFT)) + GATHERED);
    g_free(g_queue_pop_head(&owners->requests));
}

double owners_oldest(Owners *owners)
{
    WITH_LOCK(&owners->mutex);
    double oldest = INFINITY;
    for (const GList *link = owners->requests.head; link; link = link->next)
        oldest = fmin(oldest, ((const OwnerRequest *)link->data)->origin);
    return oldest;
}
