/* Scope-bound ownership. A function hands a resource on with take_ptr() or take_fd(). */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointer)
#define AUTO_CLOSE CLEANUP(close_fd)
#define AUTO_FCLOSE CLEANUP(fclose_p)
#define AUTO_CLOSEDIR CLEANUP(closedir_p)

/* Defines FUNCTION_p(), for CLEANUP(), which calls FUNCTION on a pointer that is not null. */
#define DEFINE_CLEANUP(type, function)                                                             \
    static inline void function##_p(__typeof__(type) *pointer)                                     \
    {                                                                                              \
        if (*pointer)                                                                              \
            (void)function(*pointer);                                                              \
    }

#define take_ptr(pointer)                                                                          \
    ({                                                                                             \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* Keeps errno, so that an error path can still report it. */
static inline void close_fd(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)
