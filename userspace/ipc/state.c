#include "ipc/state.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/io.h"
#include "base/mem.h"

enum {
    FOLDER_MODE = 0711, /* anyone may reach the socket */
    CONNECT_SECONDS = 60,
};

static int refuse_foreign_links(const char *path, struct error *error)
{
    AUTO_FREE char *copy = xasprintf("%s/", path);
    struct stat info;

    for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (lstat(copy, &info) == 0 && S_ISLNK(info.st_mode) && info.st_uid != 0)
            return error_set(error, EPERM,
                             "the way to the state folder has a symbolic link that is not root's: "
                             "%s",
                             copy);
        *slash = '/';
    }
    return 0;
}

static bool is_empty(const char *path)
{
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    int entries = 0;

    while (folder && entries <= 2 && readdir(folder))
        entries++;
    return folder && entries <= 2;
}

static int check_folder(int fd, const char *path, struct error *error)
{
    struct stat info;

    if (fstat(fd, &info) < 0)
        return error_errno(error, errno, "cannot examine the state folder %s", path);
    if (info.st_uid != 0)
        return error_set(error, EPERM, "the state folder %s belongs to uid %u, and must be root's",
                         path, info.st_uid);
    if (info.st_mode & (S_IWGRP | S_IWOTH))
        return error_set(error, EPERM,
                         "the state folder %s has mode %04o; only root may be able to write to it",
                         path, info.st_mode & ALLPERMS);
    /*
     * mktemp -d leaves a folder closed to others, so open an empty one. One in use keeps its mode.
     */
    if (!(info.st_mode & S_IXOTH) && is_empty(path))
        fchmod(fd, (info.st_mode & ALLPERMS) | FOLDER_MODE);
    return 0;
}

int state_open(const char *path, struct state *out, struct error *error)
{
    AUTO_FREE char *real = NULL;
    AUTO_CLOSE int fd = -1;
    mode_t mask;
    int r = refuse_foreign_links(path, error);

    if (r < 0)
        return r;
    mask = umask(0);
    r = make_folders(path, FOLDER_MODE);
    umask(mask);
    if (r < 0)
        return error_errno(error, r, "cannot make the state folder %s", path);
    real = realpath(path, NULL);
    if (!real || (fd = open(real, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return error_errno(error, errno, "cannot open the state folder %s", path);
    r = check_folder(fd, real, error);
    if (r == 0)
        *out = (struct state){take_ptr(real), take_fd(&fd)};
    return r;
}

void state_close(struct state *state)
{
    if (state->path)
        close(state->fd);
    free(take_ptr(state->path));
}

int state_lock(const struct state *state, struct error *error)
{
    AUTO_CLOSE int fd =
        openat(state->fd, STATE_LOCK, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return take_fd(&fd);
    if (errno == EWOULDBLOCK)
        return error_set(error, EWOULDBLOCK, "another picket process holds %s/lock", state->path);
    return error_errno(error, errno, "cannot lock %s/lock", state->path);
}

/* An address holds 107 bytes, so a longer path goes through the folder's descriptor. */
static struct sockaddr_un address_in(const char *path, int folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const size_t room = sizeof(address.sun_path);

    if ((size_t)snprintf(address.sun_path, room, "%s/" CONTROL_SOCKET, path) >= room)
        snprintf(address.sun_path, room, "/proc/self/fd/%d/" CONTROL_SOCKET, folder);
    return address;
}

int state_listen(const struct state *state, struct error *error)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = address_in(state->path, state->fd);

    unlinkat(state->fd, CONTROL_SOCKET, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        fchmodat(state->fd, CONTROL_SOCKET, 0666, 0) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(error, errno, "cannot listen on %s/" CONTROL_SOCKET, state->path);
    return take_fd(&fd);
}

/* In a user namespace, such as a sandbox makes, the host's root has another number or none. */
static bool sees_true_uids(void)
{
    AUTO_BUF struct buf map = {0};

    return read_file(AT_FDCWD, "/proc/self/uid_map", 4096, &map) == 0 &&
           strstr(buf_string(&map), " 4294967295");
}

int state_connect(const char *path, int socket, struct error *error)
{
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = address_in(path, folder);
    const struct timeval patience = {.tv_sec = CONNECT_SECONDS};
    struct ucred server;
    socklen_t size = sizeof(server);

    if (folder < 0 ||
        setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        TEMP_FAILURE_RETRY(connect(socket, (struct sockaddr *)&address, sizeof(address))) < 0) {
        if (errno == ENOENT || errno == ECONNREFUSED)
            return error_set(error, ECONNREFUSED, "no collector is running on %s", path);
        return error_errno(error, errno, "cannot connect to %s/" CONTROL_SOCKET, path);
    }
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &server, &size) < 0)
        return error_errno(error, errno, "cannot tell who serves %s/" CONTROL_SOCKET, path);
    if (server.uid != 0 && sees_true_uids())
        return error_set(error, EPERM, "%s/" CONTROL_SOCKET " is served by uid %u, not by root",
                         path, server.uid);
    return 0;
}
