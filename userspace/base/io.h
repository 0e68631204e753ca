/* Whole reads and writes, and messages that carry descriptors. All return a negative errno. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/buf.h"

#define MESSAGE_FDS_MAX 8

int write_all(int fd, const void *data, size_t size);
/* These append up to the end of the file, or return -EFBIG past `limit` bytes. */
int read_fd(int fd, size_t limit, struct buf *out);
int read_file(int dir, const char *path, size_t limit, struct buf *out);
/* Writes to a file that exists, as in /proc or a cgroup. */
int write_text(int dir, const char *path, const char *text);
/* Replaces `path` by rename, so that a crash or a power cut leaves the old contents or the new. */
int replace_file(int dir, const char *path, mode_t mode, const void *data, size_t size);
/* Like replace_file(), but does not wait for the disk, so a power cut may lose the file. */
int replace_file_unflushed(int dir, const char *path, mode_t mode, const void *data, size_t size);
/* As mkdir -p. */
int make_folders(const char *path, mode_t mode);

ssize_t send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t count);
/* `fds` has room for MESSAGE_FDS_MAX, and the caller closes the `*count` that arrive. */
ssize_t receive_with_fds(int socket, void *data, size_t size, int *fds, size_t *count);
