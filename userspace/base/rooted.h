/* Files below a root folder that a stranger has filled, as a container's image does. */
#pragma once

#include <linux/openat2.h>
#include <stdint.h>

#include "base/buf.h"

/* openat2(2) with O_CLOEXEC. `resolve` takes RESOLVE_ flags. Returns a descriptor or -errno. */
int open_resolved(int dir, const char *path, int flags, uint64_t resolve);

/*
 * Appends a regular file. Links stay inside the root, and it waits on no FIFO, device, lease or
 * file of the kernel's. Gives -EFBIG past `limit`, and -EINVAL for what is no such file.
 */
int rooted_read(int root, const char *path, size_t limit, struct buf *out);
/* An O_PATH descriptor. */
int rooted_find(int root, const char *path);
/* The same, if the whole way there is in the kernel's cache: no server is asked. */
int rooted_find_cached(int root, const char *path);
