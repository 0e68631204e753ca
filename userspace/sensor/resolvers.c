#include "sensor/resolvers.h"

#include <fcntl.h>

#include "base/rooted.h"
#include "base/same_file.h"
#include "policy/compile/dns.h"
#include "sensor/core.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define FIRST_ORDINARY_UID 1000

void resolvers_read(const uint64_t seed[2], int root, struct resolvers *out)
{
    AUTO_CLOSE int file = rooted_find(root, RESOLV_CONF);
    struct pk_session found = {0};

    dns_find_resolvers(seed, root, &found);
    memcpy(out->addresses, found.resolvers, sizeof(out->addresses));
    memcpy(out->search, found.search, sizeof(out->search));
    out->count = found.resolver_count;
    /* The host may have no such file until its network is up. */
    out->are_hosts =
        file < 0 ? leads_to_file(AT_FDCWD, "/", root) : leads_to_file(AT_FDCWD, RESOLV_CONF, file);
}

static bool has_item(const void *items, size_t count, const void *item, size_t size)
{
    for (size_t i = 0; i < count; i++) {
        if (memcmp((const char *)items + i * size, item, size) == 0)
            return true;
    }
    return false;
}

/*
 * Adds the fresh items to `known`, and returns its new count. A program may never read resolv.conf
 * again, so old items stay until their room is needed. No item moves, as the kernel is reading
 * them.
 */
static size_t merge(void *known, size_t count, const void *fresh, size_t fresh_count, size_t size,
                    size_t room)
{
    for (size_t i = 0; i < fresh_count; i++) {
        const char *item = (const char *)fresh + i * size;
        size_t place = 0;

        if (has_item(known, count, item, size))
            continue;
        if (count < room)
            place = count++;
        else
            while (place < room - 1 &&
                   has_item(fresh, fresh_count, (char *)known + place * size, size))
                place++;
        memcpy((char *)known + place * size, item, size);
    }
    return count;
}

static size_t count_domains(const __u64 keys[PK_DNS_SEARCH_MAX])
{
    size_t count = 0;

    while (count < PK_DNS_SEARCH_MAX && keys[count])
        count++;
    return count;
}

void resolvers_add(struct pk_session *session, const struct resolvers *resolvers)
{
    size_t count = merge(session->resolvers, session->resolver_count, resolvers->addresses,
                         resolvers->count, sizeof(session->resolvers[0]), PK_RESOLVERS_MAX);

    merge(session->search, count_domains(session->search), resolvers->search,
          count_domains(resolvers->search), sizeof(session->search[0]), PK_DNS_SEARCH_MAX);
    __atomic_store_n(&session->resolver_count, (uint8_t)count, __ATOMIC_SEQ_CST);
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* Root need not own the file: a system account, such as systemd-resolved's, is trusted too. */
static bool may_have_written(const struct pk_session *session, const struct stat *file)
{
    return !session->uid || __atomic_load_n(&session->had_root, __ATOMIC_SEQ_CST) ||
           file->st_uid == session->uid || file->st_uid >= FIRST_ORDINARY_UID ||
           file->st_mode & (S_IWGRP | S_IWOTH);
}

void resolvers_follow(struct sensor *sensor)
{
    static struct stat last_read;
    struct resolvers host;
    struct stat file, after;
    AUTO_CLOSE int root = -1;

    /* An empty file is usually one that is being written. */
    if (stat(RESOLV_CONF, &file) < 0 || !file.st_size || is_unchanged(&file, &last_read))
        return;
    if ((root = open("/", O_PATH | O_CLOEXEC)) < 0)
        return;
    resolvers_read(sensor->info.seed, root, &host);
    if (stat(RESOLV_CONF, &after) < 0 || !is_unchanged(&file, &after))
        return;
    last_read = file;
    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++) {
        struct pk_session *session = &sensor->sessions[slot];

        if (!session->id)
            continue;
        const struct pk_session *outermost = &sensor->sessions[session->root_slot];

        if (outermost->follows_host && !may_have_written(outermost, &file))
            resolvers_add(session, &host);
    }
}
