#include "daemon/sessions/members.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "base/mem.h"
#include "daemon/core/collector.h"
#include "sensor/engine/sessions.h"

enum {
    PIDFDS_MAX = 512,
};

struct listing {
    member_test *test;
    const void *context;
    struct pk_member *items;
    size_t count;
};

static void add_member(const struct pk_member *member, void *context)
{
    struct listing *listing = context;

    if (!member->exited && listing->test(member, listing->context))
        *ARRAY_PUSH(listing->items, listing->count) = *member;
}

int members_list(member_test *test, const void *context, struct pk_member **out,
                 struct error *error)
{
    struct listing listing = {test, context, NULL, 0};
    int r = sensor_members(collector.sensor, add_member, &listing);

    *out = listing.items;
    return r < 0 ? error_errno(error, r, "cannot list the members of sessions")
                 : (int)listing.count;
}

bool member_is_in(const struct pk_member *member, const void *ids)
{
    return table_get(ids, member->session) != NULL;
}

/* If a pid is a member's both before and after its pidfd is opened, it was not reused. */
static int kill_batch(member_test *test, const void *context, const struct pk_member *batch,
                      int count, struct error *error)
{
    AUTO_FREE struct pk_member *still = NULL;
    struct table opened = {0};
    int fds[PIDFDS_MAX];
    int still_count, failure = 0;

    for (int i = 0; i < count; i++) {
        bool is_new = !table_get(&opened, batch[i].pid);

        fds[i] = is_new ? pidfd_open((pid_t)batch[i].pid, 0) : -1;
        if (fds[i] >= 0)
            table_put(&opened, batch[i].pid, &fds[i]);
        else if (is_new && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
            failure = error_errno(error, errno, "cannot kill process %u", batch[i].pid);
    }
    still_count = members_list(test, context, &still, error);
    for (int i = 0; i < still_count; i++) {
        const int *fd = table_remove(&opened, still[i].pid);

        if (fd && pidfd_send_signal(*fd, SIGKILL, NULL, 0) < 0 && errno != ESRCH)
            failure = error_errno(error, errno, "cannot kill process %u", still[i].pid);
    }
    for (int i = 0; i < count; i++)
        close_fd(&fds[i]);
    table_free(&opened);
    return still_count < 0 ? still_count : failure;
}

int members_kill(member_test *test, const void *context, struct error *error)
{
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(test, context, &members, error);
    int failure = MIN_OF(count, 0);

    for (int done = 0; done < count; done += PIDFDS_MAX) {
        int size = MIN_OF(count - done, PIDFDS_MAX);

        failure = kill_batch(test, context, members + done, size, error) ?: failure;
    }
    return failure;
}
