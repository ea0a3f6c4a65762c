#pragma once

#include <pthread.h>
#include <stdint.h>

/* Seconds on a clock that never steps. */
double clock_monotonic(void);

/* Seconds since 1970. */
int64_t clock_wall(void);

/* Waits for at most `seconds`, whatever the wall clock does. */
void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double seconds);
