/* Work with a deadline, and user names. */
#include "ingest/lookups.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/mem.h"

#define DEADLINE NS_PER_SECOND
#define THREADS_MAX 8
/* Look-ups get a quarter of the collector's time, and may save up two seconds of that. */
#define SHARE 4
#define CREDIT (SHARE * 2 * NS_PER_SECOND)
#define USERS_MAX 4096

struct errand {
    void (*work)(void *), (*drop)(void *);
    void *job;
    bool done, abandoned;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
static unsigned threads;

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    bool abandoned;

    errand->work(errand->job);
    pthread_mutex_lock(&lock);
    errand->done = true;
    abandoned = errand->abandoned;
    threads--;
    pthread_cond_broadcast(&finished);
    pthread_mutex_unlock(&lock);
    if (abandoned) {
        errand->drop(errand->job);
        free(errand);
    }
    return NULL;
}

/* The thread takes no signals: the collector reads them from a descriptor. */
static bool start_errand(struct errand *errand, pthread_t *thread)
{
    sigset_t all, saved;
    int failed;

    if (threads >= THREADS_MAX)
        return false;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    failed = pthread_create(thread, NULL, run_errand, errand);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    threads += !failed;
    return !failed;
}

bool lookup_run(struct lookups *lookups, void (*work)(void *), void (*drop)(void *), void *job)
{
    uint64_t began = clock_ns(CLOCK_MONOTONIC), end = began + DEADLINE;
    struct timespec deadline = {(time_t)(end / NS_PER_SECOND), (long)(end % NS_PER_SECOND)};
    struct errand *errand =
        xmemdup(&(struct errand){.work = work, .drop = drop, .job = job}, sizeof(*errand));
    pthread_t thread;
    bool done;

    pthread_mutex_lock(&lock);
    if (!start_errand(errand, &thread)) {
        pthread_mutex_unlock(&lock);
        free(errand);
        drop(job);
        return false;
    }
    while (!errand->done &&
           pthread_cond_clockwait(&finished, &lock, CLOCK_MONOTONIC, &deadline) == 0)
        ;
    done = errand->done;
    errand->abandoned = !done;
    pthread_mutex_unlock(&lock);
    pthread_detach(thread);
    if (done)
        free(errand);
    (void)lookups;
    return done;
}
