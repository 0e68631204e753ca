#include "journal/reserve.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/mem.h"

enum {
    RESERVE_MAX = 1 << 20,
    /* With less than this to spare, the disk would be full again at once. */
    RECOVERY_BYTES = 64 << 10,
    STAT_BLOCK_SIZE = 512,
};

/*
 * If the filesystem cannot preallocate, there is no reserve, and only a failed write shows that the
 * disk is full.
 */
static int allocate(struct store *store, uint64_t size)
{
    uint64_t from = MAX_OF(store->reserved_end, store->end.offset);
    uint64_t to = store->end.offset + size + store->reserve_bytes;

    if (store->fd < 0 || to <= from)
        return 0;
    if (fallocate(store->fd, FALLOC_FL_KEEP_SIZE, (off_t)from, (off_t)(to - from)) < 0)
        return errno == ENOSPC || errno == EDQUOT ? -errno : 0;
    store->reserved_end = to;
    return 0;
}

void reserve_extend(struct store *store, uint64_t size)
{
    if (!store->no_room)
        store->no_room = allocate(store, size);
}

void reserve_check(struct store *store)
{
    struct statvfs disk;
    bool sized = fstatvfs(store->folder, &disk) == 0 && disk.f_blocks;

    store->reserve_bytes = MIN_OF(store->max_bytes / 4, (uint64_t)RESERVE_MAX);
    if (sized)
        store->reserve_bytes = MIN_OF(store->reserve_bytes, disk.f_blocks * disk.f_frsize / 16);
    store->no_room =
        sized && !disk.f_bfree ? -ENOSPC : allocate(store, store->no_room ? RECOVERY_BYTES : 0);
}

bool reserve_is_spent(const struct store *store, uint64_t size)
{
    return store->no_room && store->reserved_end > store->end.offset &&
           size > store->reserved_end - store->end.offset;
}

void reserve_resume(struct store *store)
{
    struct stat status;

    if (fstat(store->fd, &status) == 0)
        store->reserved_end = (uint64_t)status.st_blocks * STAT_BLOCK_SIZE;
    reserve_check(store);
}

void reserve_release(struct store *store)
{
    struct stat status;

    /* Truncating changes the modification time, which is the segment's age, so it is restored. */
    if (store->reserved_end && fstat(store->fd, &status) == 0 &&
        ftruncate(store->fd, status.st_size) == 0)
        futimens(store->fd, (struct timespec[]){status.st_atim, status.st_mtim});
    store->reserved_end = 0;
}
