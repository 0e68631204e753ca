/* Work with a deadline, and user names. */
#include "ingest/lookups.h"

#include <pthread.h>
#include <pwd.h>
#include <signal.h>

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

void lookup_charge(struct lookups *lookups, uint64_t began)
{
    lookups->paid_until =
        MAX_OF(lookups->paid_until, began) + (clock_ns(CLOCK_MONOTONIC) - began) * SHARE;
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
    if (lookups->paid_until > began + CREDIT || !start_errand(errand, &thread)) {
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
    lookup_charge(lookups, began);
    return done;
}

struct user_name {
    uint32_t uid;
    uint64_t retry; /* when to ask again after no answer in time, or 0 */
    size_t size;
    char name[64];
};

static void find_user(void *job)
{
    struct user_name *user = job;
    struct passwd entry, *found = NULL;
    char strings[4096];

    if (getpwuid_r(user->uid, &entry, strings, sizeof(strings), &found) == 0 && found) {
        user->size = strnlen(found->pw_name, sizeof(user->name));
        memcpy(user->name, found->pw_name, user->size);
    }
}

struct text lookup_user(struct lookups *lookups, uint32_t uid)
{
    struct user_name *user = table_get(&lookups->users, uid), *job;

    if (user && (!user->retry || user->retry > clock_ns(CLOCK_MONOTONIC_COARSE)))
        return (struct text){user->name, user->size};
    if (!user && lookups->users.count >= USERS_MAX)
        return (struct text){0};
    if (!user) {
        user = xcalloc(1, sizeof(*user));
        table_put(&lookups->users, uid, user);
    }
    job = xcalloc(1, sizeof(*job));
    job->uid = uid;
    if (lookup_run(lookups, find_user, free, job)) {
        *user = *job;
        free(job);
    } else {
        user->retry = clock_ns(CLOCK_MONOTONIC) + 10 * NS_PER_SECOND;
    }
    return (struct text){user->name, user->size};
}

void lookups_free(struct lookups *lookups)
{
    table_free_values(&lookups->users);
    table_free_values(&lookups->build_ids);
    table_free_values(&lookups->sightings);
}
