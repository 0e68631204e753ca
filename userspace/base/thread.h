#pragma once

#include <pthread.h>
#include <signal.h>

/* Starts a thread that takes no signal, so that SIGPIPE and SIGXFSZ become errors of its writes. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    int r;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    r = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -r;
}

static inline void unlock_mutex(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

static inline pthread_mutex_t *lock_mutex(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

/* Holds `mutex` until the end of the scope. */
#define HOLD(mutex)                                                                                \
    __attribute__((cleanup(unlock_mutex), unused)) __auto_type held_ = lock_mutex(mutex)
