#include "base/io.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/mem.h"

union fd_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * MESSAGE_FDS_MAX)];
};

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

        if (n < 0)
            return -errno;
        done += (size_t)n;
    }
    return 0;
}

int read_fd(int fd, size_t limit, struct buf *out)
{
    const size_t chunk = 16384;

    for (size_t total = 0; total <= limit;) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, buf_reserve(out, chunk), chunk));

        if (n <= 0)
            return n < 0 ? -errno : 0;
        out->size += (size_t)n;
        total += (size_t)n;
    }
    return -EFBIG;
}

int read_file(int dir, const char *path, size_t limit, struct buf *out)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? -errno : read_fd(fd, limit, out);
}

int write_text(int dir, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? -errno : write_all(fd, text, strlen(text));
}

static int replace(int dir, const char *path, mode_t mode, const void *data, size_t size,
                   bool flush)
{
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    AUTO_CLOSE int fd =
        openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, mode);
    int r;

    if (fd < 0)
        return -errno;
    r = write_all(fd, data, size);
    if (r == 0 && ((flush && fsync(fd) < 0) || renameat(dir, draft, dir, path) < 0))
        r = -errno;
    if (r < 0)
        unlinkat(dir, draft, 0);
    return r;
}

int replace_file(int dir, const char *path, mode_t mode, const void *data, size_t size)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int folder = openat(dir, dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int r = folder < 0 ? -errno : replace(dir, path, mode, data, size, true);

    /* The rename has already taken effect. If this fails, a power cut may undo it. */
    if (r == 0)
        fsync(folder);
    return r;
}

int replace_file_unflushed(int dir, const char *path, mode_t mode, const void *data, size_t size)
{
    return replace(dir, path, mode, data, size, false);
}

int make_folders(const char *path, mode_t mode)
{
    AUTO_FREE char *copy = xasprintf("%s/", path);

    for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(copy, mode) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return 0;
}

ssize_t send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t count)
{
    union fd_space space = {0};
    struct iovec part = {(void *)data, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    ssize_t n;

    if (count > MESSAGE_FDS_MAX)
        return -EINVAL;
    if (count) {
        message.msg_control = &space;
        message.msg_controllen = CMSG_SPACE(sizeof(int) * count);
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        space.header.cmsg_len = CMSG_LEN(sizeof(int) * count);
        memcpy(space.bytes + CMSG_LEN(0), fds, sizeof(int) * count);
    }
    n = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    return n < 0 ? -errno : n;
}

ssize_t receive_with_fds(int socket, void *data, size_t size, int *fds, size_t *count)
{
    union fd_space space = {0};
    struct iovec part = {data, size};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof(space)};
    ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

    *count = 0;
    if (n < 0)
        return -errno;
    if (CMSG_FIRSTHDR(&message) && space.header.cmsg_level == SOL_SOCKET &&
        space.header.cmsg_type == SCM_RIGHTS) {
        *count = (space.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, space.bytes + CMSG_LEN(0), sizeof(int) * *count);
    }
    return n;
}
