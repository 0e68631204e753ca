#include "ingest/user_names.h"

#include <pwd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/table.h"
#include "base/worker.h"

#define USERS_MAX 4096
#define WORKERS_MAX 16
#define NAME_BYTES_MAX 64
#define RETRY (10 * NS_PER_SECOND)

struct user_name {
    struct user_names *names;
    struct worker *worker;
    uint64_t retry_at; /* if the worker failed, when to start another */
    size_t size;
    char name[NAME_BYTES_MAX];
};

struct user_names {
    struct table by_uid;
    size_t workers;
};

static int find_name(struct unpacker *request, const int *fds, size_t fd_count, struct error *error)
{
    const struct passwd *entry = getpwuid((uid_t)unpack_number(request, UINT32_MAX));
    const char *name = entry ? entry->pw_name : "";
    AUTO_BUF struct buf answer = {0};

    (void)fds, (void)fd_count, (void)error;
    pack_bytes(&answer, name, strnlen(name, NAME_BYTES_MAX));
    return worker_send(&answer, -1);
}

WORKER_JOB(name_job, .name = "looks up a user's name", .deadline_ms = 5000, .run = find_name,
           .allowed = CONFINE_READS | CONFINE_SOCKETS | CONFINE_THREADS);

static int take_name(void *context, struct unpacker *message, int fd, struct error *error)
{
    struct user_name *user = context;
    struct text name = unpack_bytes(message);

    (void)fd, (void)error;
    if (!unpack_done(message) || name.size > sizeof(user->name))
        return -EPROTO;
    user->size = name.size;
    memcpy(user->name, name.data ?: "", name.size);
    return 0;
}

static void end_lookup(void *context, int result, const struct error *error)
{
    struct user_name *user = context;

    (void)error;
    user->worker = NULL;
    user->names->workers--;
    if (result < 0 && !user->size)
        user->retry_at = clock_ns(CLOCK_MONOTONIC_COARSE) + RETRY;
}

static void start_lookup(struct user_name *user, uint32_t uid)
{
    AUTO_BUF struct buf request = {0};

    pack_number(&request, uid);
    user->retry_at = 0;
    user->names->workers++;
    user->worker = worker_start(&(struct worker_call){.job = &name_job,
                                                      .request = &request,
                                                      .receive = take_name,
                                                      .done = end_lookup,
                                                      .context = user});
}

bool user_names_get(struct user_names *names, uint32_t uid, struct text *name)
{
    struct user_name *user = table_get(&names->by_uid, uid);

    /* In a user namespace, a member can take on thousands of uids. */
    if (!user && (names->by_uid.count >= USERS_MAX || names->workers >= WORKERS_MAX)) {
        *name = (struct text){0};
        return names->by_uid.count >= USERS_MAX;
    }
    if (!user) {
        user = xcalloc(1, sizeof(*user));
        user->names = names;
        table_put(&names->by_uid, uid, user);
        start_lookup(user, uid);
    } else if (user->retry_at && user->retry_at <= clock_ns(CLOCK_MONOTONIC_COARSE)) {
        start_lookup(user, uid);
    }
    *name = (struct text){user->name, user->size};
    return user->size || !user->worker;
}

struct user_names *user_names_new(void)
{
    return xcalloc(1, sizeof(struct user_names));
}

void user_names_free(struct user_names *names)
{
    struct table_entry *entry;

    for (size_t at = 0; (entry = table_next(&names->by_uid, &at));) {
        const struct user_name *user = entry->value;

        if (user->worker)
            worker_cancel(user->worker);
    }
    table_free_values(&names->by_uid);
    free(names);
}
