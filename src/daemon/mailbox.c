#include "daemon/mailbox.h"

#include "base/thread.h"

struct Mailbox {
    struct ev_loop *loop;
    ev_async bell;
    pthread_mutex_t mutex;
    GQueue letters;
    unsigned errands;
};

typedef struct {
    Callback step;
    void *data;
} Letter;

typedef struct {
    Mailbox *mailbox;
    Callback work, done;
    void *data;
} Errand;

static Letter *take_letter(Mailbox *mailbox)
{
    WITH_LOCK(&mailbox->mutex);
    return g_queue_pop_head(&mailbox->letters);
}

static void on_bell(struct ev_loop *, ev_async *bell, int)
{
    for (Letter *letter; (letter = take_letter(bell->data)); g_free(letter))
        letter->step(letter->data);
}

Mailbox *mailbox_new(struct ev_loop *loop)
{
    Mailbox *mailbox = g_new0(Mailbox, 1);
    mailbox->loop = loop;
    pthread_mutex_init(&mailbox->mutex, NULL);
    ev_async_init(&mailbox->bell, on_bell);
    mailbox->bell.data = mailbox;
    ev_async_start(loop, &mailbox->bell);
    return mailbox;
}

void mailbox_free(Mailbox *mailbox)
{
    ev_async_stop(mailbox->loop, &mailbox->bell);
    g_free(mailbox);
}

void mailbox_post(Mailbox *mailbox, Callback step, void *data)
{
    WITH_LOCK(&mailbox->mutex);
    g_queue_push_tail(&mailbox->letters, g_memdup2(&(Letter){step, data}, sizeof(Letter)));
    ev_async_send(mailbox->loop, &mailbox->bell);
}

static void end_errand(void *data)
{
    g_autofree Errand *errand = data;
    errand->mailbox->errands--;
    errand->done(errand->data);
}

static bool do_errand(void *data, unsigned, GError **)
{
    Errand *errand = data;
    if (errand->work)
        errand->work(errand->data);
    mailbox_post(errand->mailbox, end_errand, errand);
    return true;
}

void mailbox_errand(Mailbox *mailbox, Pool *pool, Callback work, Callback done, void *data)
{
    mailbox->errands++;
    pool_submit(pool, do_errand, g_memdup2(&(Errand){mailbox, work, done, data}, sizeof(Errand)),
                NULL);
}

bool mailbox_is_idle(const Mailbox *mailbox)
{
    return mailbox->errands == 0;
}
