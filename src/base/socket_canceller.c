#include "base/socket_canceller.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/thread.h"

struct Breaker {
    pthread_mutex_t mutex;
    GSList *handles;
    bool tripped;
};

Breaker *breaker_new(void)
{
    Breaker *breaker = g_new0(Breaker, 1);
    pthread_mutex_init(&breaker->mutex, NULL);
    return breaker;
}

void breaker_free(Breaker *breaker)
{
    g_free(breaker);
}

int breaker_add(Breaker *breaker, int socket)
{
    if (!breaker)
        return -1;
    WITH_LOCK(&breaker->mutex);
    if (breaker->tripped)
        shutdown(socket, SHUT_RDWR);
    /* A copy, since client libraries close a failed socket and its number is soon reused. */
    int handle = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (handle >= 0)
        breaker->handles = g_slist_prepend(breaker->handles, GINT_TO_POINTER(handle));
    return handle;
}

void breaker_remove(Breaker *breaker, int handle)
{
    if (!breaker || handle < 0)
        return;
    WITH_LOCK(&breaker->mutex);
    breaker->handles = g_slist_remove(breaker->handles, GINT_TO_POINTER(handle));
    close(handle);
}

void breaker_trip(Breaker *breaker)
{
    WITH_LOCK(&breaker->mutex);
    breaker->tripped = true;
    for (GSList *each = breaker->handles; each; each = each->next)
        shutdown(GPOINTER_TO_INT(each->data), SHUT_RDWR);
}

bool breaker_is_tripped(Breaker *breaker)
{
    if (!breaker)
        return false;
    WITH_LOCK(&breaker->mutex);
    return breaker->tripped;
}
