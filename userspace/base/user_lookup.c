#include "base/user_lookup.h"

#include <limits.h>

#include "base/mem.h"
#include "base/worker.h"

#define DEADLINE_MS 30000
/* The calls that change ids read -1 as "leave it as it is". */
#define ID_MAX (UINT32_MAX - 1)

struct user_lookup {
    struct worker *worker;
    user_lookup_done *done;
    void *context;
    struct user user; /* its name is null until the worker has answered */
};

static int run(struct unpacker *request, const int *fds, size_t fd_count, struct error *error)
{
    uid_t uid = (uid_t)unpack_number(request, ID_MAX);
    gid_t gid = (gid_t)unpack_number(request, ID_MAX);
    CLEANUP(user_free) struct user user = {0};
    AUTO_BUF struct buf answer = {0};

    (void)fds, (void)fd_count;
    if (!unpack_done(request))
        return error_set(error, EINVAL, "-1 is not the id of a user or a group");
    user_by_uid(uid, gid, &user);
    pack_number(&answer, user.gid);
    pack_number(&answer, user.group_count);
    for (size_t i = 0; i < user.group_count; i++)
        pack_number(&answer, user.groups[i]);
    pack_string(&answer, user.name);
    pack_string(&answer, user.home);
    pack_string(&answer, user.shell);
    return worker_send(&answer, -1);
}

WORKER_JOB(lookup_job, "looks up a user's account", CONFINE_READS | CONFINE_SOCKETS, DEADLINE_MS,
           run);

static int receive(void *context, struct unpacker *message, int fd, struct error *error)
{
    struct user *user = &((struct user_lookup *)context)->user;

    (void)fd, (void)error;
    if (user->name)
        return -EPROTO;
    user->gid = (gid_t)unpack_number(message, ID_MAX);
    user->group_count = unpack_count(message, NGROUPS_MAX);
    user->groups = xcalloc(user->group_count, sizeof(gid_t));
    for (size_t i = 0; i < user->group_count; i++)
        user->groups[i] = (gid_t)unpack_number(message, ID_MAX);
    user->name = unpack_optional(message, PATH_MAX - 1);
    user->home = unpack_optional(message, PATH_MAX - 1);
    user->shell = unpack_optional(message, PATH_MAX - 1);
    return user->name ? 0 : -EPROTO;
}

static void finish(void *context, int result, const struct error *error)
{
    AUTO_FREE struct user_lookup *lookup = context;
    struct error silence;

    if (result == 0 && !lookup->user.name) {
        result = error_set(&silence, EPROTO, "a worker ended without sending the user's account");
        error = &silence;
    }
    if (result < 0)
        user_free(&lookup->user);
    lookup->done(lookup->context, result, lookup->user, error);
}

struct user_lookup *user_lookup_start(uid_t uid, gid_t gid, user_lookup_done *done, void *context)
{
    struct user_lookup *lookup = xcalloc(1, sizeof(*lookup));
    AUTO_BUF struct buf request = {0};

    *lookup = (struct user_lookup){.done = done, .context = context, .user.uid = uid};
    pack_number(&request, uid);
    pack_number(&request, gid);
    /* It runs as that user, so a look-up that hangs holds up no other user's. */
    lookup->worker =
        worker_start(&(struct worker_call){.job = &lookup_job,
                                           .user = &(struct user){.uid = uid, .gid = gid},
                                           .request = &request,
                                           .receive = receive,
                                           .done = finish,
                                           .context = lookup});
    return lookup;
}

void user_lookup_cancel(struct user_lookup *lookup)
{
    worker_cancel(lookup->worker);
    user_free(&lookup->user);
    free(lookup);
}

void user_lookup_wait(struct user_lookup *lookup)
{
    worker_wait(lookup->worker);
}
