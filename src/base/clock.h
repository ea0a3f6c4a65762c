#pragma once

#include <pthread.h>
#include <stdint.h>

/* Seconds on a clock that never steps. */
double clock_monotonic(void);

/* Seconds since 1970. */
int64_t clock_wall(void);

/* Waits for at most `seconds` on a condition made by clock_condition_init. */
void clock_condition_init(pthread_cond_t *condition);
void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double seconds);
