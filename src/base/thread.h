#pragma once

#include <glib.h>
#include <pthread.h>

/* Starts a thread that takes no signals: they belong to the main thread. */
pthread_t thread_start(void *(*body)(void *), void *data);

static inline void thread_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` until the end of the enclosing block. */
#define WITH_LOCK(mutex)                                                                           \
    __attribute__((cleanup(thread_unlock), unused)) pthread_mutex_t *held_lock = (mutex);          \
    pthread_mutex_lock(held_lock)
