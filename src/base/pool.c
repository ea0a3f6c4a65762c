#include "base/pool.h"

#include "base/thread.h"

typedef struct {
    GList link;
    Task task;
    void *data;
    GDestroyNotify release;
} QueuedTask;

struct Pool {
    pthread_mutex_t mutex;
    pthread_cond_t submitted, advanced;
    GQueue jobs;
    pthread_t *threads;
    unsigned size, busy;
    bool *taken; /* by worker number */
    bool stopping;
    GError *error;
};

static void *pool_work(void *data)
{
    Pool *pool = data;
    WITH_LOCK(&pool->mutex);
    while (!pool->stopping) {
        QueuedTask *job = (QueuedTask *)g_queue_pop_head_link(&pool->jobs);
        if (!job) {
            pthread_cond_wait(&pool->submitted, &pool->mutex);
            continue;
        }
        bool wanted = !pool->error;
        unsigned worker = 0;
        while (pool->taken[worker])
            worker++;
        pool->taken[worker] = true;
        pool->busy++;
        pthread_mutex_unlock(&pool->mutex);
        g_autoptr(GError) error = NULL;
        if (wanted)
            job->task(job->data, worker, &error);
        if (job->release)
            job->release(job->data);
        g_free(job);
        pthread_mutex_lock(&pool->mutex);
        pool->taken[worker] = false;
        pool->busy--;
        if (!pool->error)
            pool->error = g_steal_pointer(&error);
        pthread_cond_broadcast(&pool->advanced);
    }
    return NULL;
}

Pool *pool_new(unsigned workers)
{
    Pool *pool = g_new0(Pool, 1);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->submitted, NULL);
    pthread_cond_init(&pool->advanced, NULL);
    pool->size = workers;
    pool->taken = g_new0(bool, workers);
    pool->threads = g_new(pthread_t, workers);
    for (unsigned i = 0; i < workers; i++)
        pool->threads[i] = thread_start(pool_work, pool);
    return pool;
}

void pool_free(Pool *pool)
{
    pool_wait(pool, NULL);
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->submitted);
    pthread_mutex_unlock(&pool->mutex);
    for (unsigned i = 0; i < pool->size; i++)
        pthread_join(pool->threads[i], NULL);
    g_free(pool->threads);
    g_free(pool->taken);
    g_free(pool);
}

unsigned pool_size(const Pool *pool)
{
    return pool->size;
}

void pool_submit(Pool *pool, Task task, void *data, GDestroyNotify release)
{
    QueuedTask *job = g_new(QueuedTask, 1);
    *job = (QueuedTask){.task = task, .data = data, .release = release};
    WITH_LOCK(&pool->mutex);
    g_queue_push_tail_link(&pool->jobs, &job->link);
    pthread_cond_signal(&pool->submitted);
}

bool pool_has_idle_worker(Pool *pool)
{
    WITH_LOCK(&pool->mutex);
    return pool->busy + pool->jobs.length < pool->size;
}

void pool_wait_for_room(Pool *pool, unsigned limit)
{
    WITH_LOCK(&pool->mutex);
    while (pool->busy + pool->jobs.length >= limit)
        pthread_cond_wait(&pool->advanced, &pool->mutex);
}

bool pool_wait(Pool *pool, GError **error)
{
    WITH_LOCK(&pool->mutex);
    while (pool->busy > 0 || pool->jobs.length > 0)
        pthread_cond_wait(&pool->advanced, &pool->mutex);
    return !pool->error || fail_with(error, &pool->error);
}
