#include "base/socket_canceller.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/thread.h"

struct SocketCanceller {
    pthread_mutex_t mutex;
    GSList *handles;
    bool cancelled;
};

SocketCanceller *canceller_new(void)
{
    SocketCanceller *canceller = g_new0(SocketCanceller, 1);
    pthread_mutex_init(&canceller->mutex, NULL);
    return canceller;
}

void canceller_free(SocketCanceller *canceller)
{
    g_free(canceller);
}

int canceller_add(SocketCanceller *canceller, int socket)
{
    if (!canceller)
        return -1;
    WITH_LOCK(&canceller->mutex);
    if (canceller->cancelled)
        shutdown(socket, SHUT_RDWR);
    /* A copy, since client libraries close a failed socket and its number is soon reused. */
    int handle = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (handle >= 0)
        canceller->handles = g_slist_prepend(canceller->handles, GINT_TO_POINTER(handle));
    return handle;
}

void canceller_remove(SocketCanceller *canceller, int handle)
{
    if (!canceller || handle < 0)
        return;
    WITH_LOCK(&canceller->mutex);
    canceller->handles = g_slist_remove(canceller->handles, GINT_TO_POINTER(handle));
    close(handle);
}

void canceller_cancel(SocketCanceller *canceller)
{
    WITH_LOCK(&canceller->mutex);
    canceller->cancelled = true;
    for (GSList *each = canceller->handles; each; each = each->next)
        shutdown(GPOINTER_TO_INT(each->data), SHUT_RDWR);
}

bool canceller_is_cancelled(SocketCanceller *canceller)
{
    if (!canceller)
        return false;
    WITH_LOCK(&canceller->mutex);
    return canceller->cancelled;
}
