#include "session/members.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "base/mem.h"

enum {
    PIDFDS_MAX = 512,
};

struct listing {
    member_test *test;
    const void *context;
    struct pk_member *items;
    size_t count;
};

static void collect(const struct pk_member *member, void *context)
{
    struct listing *listing = context;

    if (!member->exited && listing->test(member, listing->context))
        *ARRAY_PUSH(listing->items, listing->count) = *member;
}

size_t members_list(struct sensor *sensor, member_test *test, const void *context,
                    struct pk_member **out)
{
    struct listing listing = {test, context, NULL, 0};

    sensor_members(sensor, collect, &listing);
    *out = listing.items;
    return listing.count;
}

bool member_is_in(const struct pk_member *member, const void *ids)
{
    return table_get(ids, member->session) != NULL;
}

/* A pid that is a member's both before and after its pidfd is opened was not reused by another. */
static void kill_batch(struct sensor *sensor, member_test *test, const void *context,
                       const struct pk_member *batch, size_t count)
{
    AUTO_FREE struct pk_member *still = NULL;
    struct table opened = {0};
    int fds[PIDFDS_MAX];
    size_t still_count;

    for (size_t i = 0; i < count; i++) {
        fds[i] = table_get(&opened, batch[i].pid) ? -1 : pidfd_open((pid_t)batch[i].pid, 0);
        if (fds[i] >= 0)
            table_put(&opened, batch[i].pid, &fds[i]);
    }
    still_count = members_list(sensor, test, context, &still);
    for (size_t i = 0; i < still_count; i++) {
        const int *fd = table_remove(&opened, still[i].pid);

        if (fd)
            pidfd_send_signal(*fd, SIGKILL, NULL, 0);
    }
    for (size_t i = 0; i < count; i++)
        close_fd(&fds[i]);
    table_free(&opened);
}

void members_kill(struct sensor *sensor, member_test *test, const void *context)
{
    AUTO_FREE struct pk_member *members = NULL;
    size_t count = members_list(sensor, test, context, &members);

    for (size_t done = 0; done < count; done += PIDFDS_MAX)
        kill_batch(sensor, test, context, members + done, MIN_OF(count - done, PIDFDS_MAX));
}
