#include "sensor/resolvers.h"

#include <fcntl.h>

#include "base/rooted.h"
#include "policy/compile/dns.h"
#include "sensor/state.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define FIRST_ORDINARY_UID 1000

static bool is_open_on(int fd, const char *path)
{
    struct stat open, named;

    return fd >= 0 && fstat(fd, &open) == 0 && stat(path, &named) == 0 &&
           open.st_dev == named.st_dev && open.st_ino == named.st_ino;
}

bool resolvers_are_hosts(int root)
{
    AUTO_CLOSE int file = rooted_find(root, RESOLV_CONF);

    /* The host may have no such file until its network is up. */
    return file < 0 ? is_open_on(root, "/") : is_open_on(file, RESOLV_CONF);
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* A system account, such as systemd-resolved's, may own the file. */
static bool may_have_written(const struct pk_session *session, const struct stat *file)
{
    return !session->uid || __atomic_load_n(&session->had_root, __ATOMIC_SEQ_CST) ||
           file->st_uid == session->uid || file->st_uid >= FIRST_ORDINARY_UID ||
           file->st_mode & (S_IWGRP | S_IWOTH);
}

struct list {
    void *items;
    size_t count;
};

static bool has_item(struct list list, const void *item, size_t size)
{
    for (size_t i = 0; i < list.count; i++) {
        if (memcmp((char *)list.items + i * size, item, size) == 0)
            return true;
    }
    return false;
}

/*
 * Adds the fresh items, and gives the new count. A program may never read resolv.conf again, so old
 * items stay until their room is needed. None moves, since the kernel is reading them.
 */
static size_t merge(struct list known, struct list fresh, size_t size, size_t room)
{
    for (size_t i = 0; i < fresh.count; i++) {
        const char *item = (char *)fresh.items + i * size;
        size_t place = 0;

        if (has_item(known, item, size))
            continue;
        if (known.count < room)
            place = known.count++;
        else
            while (place < room - 1 && has_item(fresh, (char *)known.items + place * size, size))
                place++;
        memcpy((char *)known.items + place * size, item, size);
    }
    return known.count;
}

static struct list resolvers_of(struct pk_session *session)
{
    return (struct list){session->resolvers, session->resolver_count};
}

static struct list search_domains_of(struct pk_session *session)
{
    struct list list = {session->search, 0};

    while (list.count < PK_DNS_SEARCH_MAX && session->search[list.count])
        list.count++;
    return list;
}

static void update(struct pk_session *session, struct pk_session *host)
{
    size_t count = merge(resolvers_of(session), resolvers_of(host), sizeof(host->resolvers[0]),
                         PK_RESOLVERS_MAX);

    merge(search_domains_of(session), search_domains_of(host), sizeof(host->search[0]),
          PK_DNS_SEARCH_MAX);
    __atomic_store_n(&session->resolver_count, (uint8_t)count, __ATOMIC_SEQ_CST);
}

void resolvers_follow(struct sensor *sensor)
{
    struct pk_session host = {0};
    struct stat file, after;
    AUTO_CLOSE int root = -1;

    /* An empty file is usually one that is being written. */
    if (stat(RESOLV_CONF, &file) < 0 || !file.st_size || is_unchanged(&file, &sensor->resolv_conf))
        return;
    root = open("/", O_PATH | O_CLOEXEC);
    dns_find_resolvers(sensor->info.seed, root, &host);
    if (root < 0 || stat(RESOLV_CONF, &after) < 0 || !is_unchanged(&file, &after))
        return;
    sensor->resolv_conf = file;
    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++) {
        struct pk_session *session = &sensor->sessions[slot];

        if (!session->id)
            continue;
        const struct pk_session *outermost = &sensor->sessions[session->root_slot];

        if (outermost->follows_host && !may_have_written(outermost, &file))
            update(session, &host);
    }
}
