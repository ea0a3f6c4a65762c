#include "base/thread.h"

#include <signal.h>

pthread_t thread_start(void *(*body)(void *), void *data)
{
    /* GLib makes its errors' lock on first use, in a way that ThreadSanitizer cannot follow. */
    g_error_free(g_error_new_literal(G_THREAD_ERROR, 0, ""));
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, body, data);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (failure)
        g_error("cannot start a thread: %s", g_strerror(failure));
    return thread;
}
