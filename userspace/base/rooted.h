/* Opens files below a root folder whose contents are untrusted, such as a container's. */
#pragma once

#include <linux/openat2.h>
#include <stdint.h>

#include "base/buf.h"

/* openat2(2) with O_CLOEXEC. `resolve` takes RESOLVE_ flags. Returns a descriptor or -errno. */
int open_resolved(int dir, const char *path, int flags, uint64_t resolve);

/*
 * Appends the contents of a regular file. Symbolic links resolve inside the root, and it never
 * blocks on a FIFO, device, lease or kernel file. Returns -EFBIG past `limit`, and -EINVAL if the
 * file is empty or not regular.
 */
int rooted_read(int root, const char *path, size_t limit, struct buf *out);
/* Returns an O_PATH descriptor. Symbolic links resolve inside the root. */
int rooted_find(int root, const char *path);
/* Like rooted_find(), but uses only the kernel's dentry cache, so it waits for no server. */
int rooted_find_cached(int root, const char *path);
