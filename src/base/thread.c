#include "base/thread.h"

#include <signal.h>

pthread_t thread_start(void *(*body)(void *), void *data)
{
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
