/* The probe makes system calls for the table of denials. main.c describes its language. */
#pragma once

#include <errno.h>
#include <linux/io_uring.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>

/* What the probe writes and sends, and what the tests look for. */
#define MARK "planted\n"
#define MARK_SIZE (sizeof(MARK) - 1)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Defines a step that is a single call. */
#define CALL(name, call)                                                                           \
    static void name(char **words)                                                                 \
    {                                                                                              \
        (void)words;                                                                               \
        must(call);                                                                                \
    }

struct step {
    const char *name;
    int arguments; /* at least */
    void (*run)(char **words);
};

/* Each ends with a null name. */
extern const struct step file_steps[], mount_steps[], socket_steps[], packet_steps[],
    process_steps[], kernel_steps[], tree_steps[];

/* Ends the line with an errno. Each line runs in a process of its own, so nothing is freed. */
_Noreturn void fail(int error);

static inline int must(long result)
{
    if (result < 0)
        fail(errno);
    return (int)result;
}

/* Ends the line with another process's wait status, unless that is 0. */
void adopt_status(int status);
/* Runs the rest of the line, and exits. */
_Noreturn void go_on(void);
long number(const char *word);
/* Prints the first bytes that `fd` gives. */
void show(int fd);
void write_file(const char *path, const char *text);

/* Runs one request on a new ring: "inline", on a "worker" thread, or by the "sqpoll" thread. */
int uring_call(const char *how, struct io_uring_sqe request);
/* Opens into the ring's own file table, so that the process never has a descriptor, and reads. */
void uring_read_direct(const char *path);

/* A 32-bit system call. Its pointers must come from low_copy(). */
long call32(long call, long a, long b, long c);
long low_copy(const void *data, size_t size);

struct peer {
    union {
        struct sockaddr any;
        struct sockaddr_storage storage;
    };
    socklen_t size;
};

/* From "1.2.3.4:80", "[::1]:80", "@abstract" or a path. */
struct peer parse_peer(const char *word);
