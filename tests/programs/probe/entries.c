/* Ways into the kernel other than a plain system call. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe.h"

struct ring {
    int fd;
    struct io_uring_params layout;
    char *queues;
    struct io_uring_sqe *requests;
};

static void *map_ring(int fd, off_t offset)
{
    void *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);

    if (memory == MAP_FAILED)
        fail(errno);
    return memory;
}

static struct ring ring_open(unsigned flags)
{
    struct ring ring = {.layout.flags = flags};

    ring.fd = must(syscall(SYS_io_uring_setup, 1, &ring.layout));
    ring.queues = map_ring(ring.fd, IORING_OFF_SQ_RING);
    ring.requests = map_ring(ring.fd, IORING_OFF_SQES);
    return ring;
}

static int ring_call(struct ring *ring, struct io_uring_sqe request)
{
    unsigned *submitted = (unsigned *)(ring->queues + ring->layout.sq_off.tail);
    unsigned *completed = (unsigned *)(ring->queues + ring->layout.cq_off.tail);
    unsigned *seen = (unsigned *)(ring->queues + ring->layout.cq_off.head);
    struct io_uring_cqe *results = (void *)(ring->queues + ring->layout.cq_off.cqes);

    ring->requests[0] = request;
    __atomic_add_fetch(submitted, 1, __ATOMIC_RELEASE);
    while (__atomic_load_n(completed, __ATOMIC_ACQUIRE) == *seen)
        must(syscall(SYS_io_uring_enter, ring->fd, 1, 1,
                     IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAKEUP, NULL, 0));
    int result = results[(*seen)++ % ring->layout.cq_entries].res;
    if (result < 0)
        fail(-result);
    return result;
}

int uring_call(const char *how, struct io_uring_sqe request)
{
    struct ring ring = ring_open(strcmp(how, "sqpoll") == 0 ? IORING_SETUP_SQPOLL : 0);

    if (strcmp(how, "worker") == 0)
        request.flags |= IOSQE_ASYNC;
    return ring_call(&ring, request);
}

void uring_read_direct(const char *path)
{
    struct ring ring = ring_open(0);
    int empty = -1;
    char bytes[512];

    must(syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_FILES, &empty, 1));
    ring_call(&ring, (struct io_uring_sqe){.opcode = IORING_OP_OPENAT,
                                           .fd = AT_FDCWD,
                                           .addr = (uintptr_t)path,
                                           .file_index = 1});
    int size = ring_call(&ring, (struct io_uring_sqe){.opcode = IORING_OP_READ,
                                                      .flags = IOSQE_FIXED_FILE,
                                                      .addr = (uintptr_t)bytes,
                                                      .len = sizeof(bytes)});
    must(write(STDOUT_FILENO, bytes, size));
}

#ifdef __x86_64__
long call32(long call, long a, long b, long c)
{
    int result;

    __asm__ volatile("int $0x80"
                     : "=a"(result)
                     : "a"(call), "b"(a), "c"(b), "d"(c)
                     : "memory", "r8", "r9", "r10", "r11");
    if (result < 0)
        fail(-result);
    return result;
}
#else
long call32(long call, long a, long b, long c)
{
    (void)call, (void)a, (void)b, (void)c;
    fail(ENOSYS);
}
#endif

long low_copy(const void *data, size_t size)
{
    static uintptr_t next = 0x70000000;
    void *low = mmap((void *)next, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANON | MAP_FIXED_NOREPLACE, -1, 0);

    if (low == MAP_FAILED)
        fail(errno);
    next += 0x100000;
    return (long)memcpy(low, data, size);
}
