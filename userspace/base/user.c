#include "base/user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/mem.h"

static void fill_names(const struct passwd *entry, struct user *out)
{
    *out = (struct user){.uid = entry->pw_uid,
                         .gid = entry->pw_gid,
                         .name = xstrdup(entry->pw_name),
                         .home = xstrdup(entry->pw_dir),
                         .shell = xstrdup(entry->pw_shell)};
}

static void fill(const struct passwd *entry, struct user *out)
{
    int count = 32;

    fill_names(entry, out);
    do
        out->groups = xreallocarray(out->groups, (size_t)count, sizeof(gid_t));
    while (getgrouplist(out->name, out->gid, out->groups, &count) < 0);
    out->group_count = (size_t)count;
}

void user_by_uid(uid_t uid, gid_t gid, struct user *out)
{
    const struct passwd *entry = getpwuid(uid);

    if (entry) {
        fill(entry, out);
        return;
    }
    *out = (struct user){.uid = uid,
                         .gid = gid,
                         .groups = xmemdup(&gid, sizeof(gid)),
                         .group_count = 1,
                         .name = xasprintf("%u", uid)};
}

void user_self(struct user *out)
{
    const struct passwd *entry = getpwuid(getuid());

    if (entry)
        fill_names(entry, out);
    else
        user_by_uid(getuid(), getgid(), out);
}

int user_by_name(const char *name, struct user *out, struct error *error)
{
    const struct passwd *entry = getpwnam(name);
    unsigned long uid;
    char *end;

    if (entry) {
        fill(entry, out);
        return 0;
    }
    uid = strtoul(name, &end, 10);
    if (*name < '0' || *name > '9' || *end || uid >= (uid_t)-1)
        return error_set(error, ENOENT, "there is no user '%s'", name);
    user_by_uid((uid_t)uid, (gid_t)uid, out);
    return 0;
}

void user_free(struct user *user)
{
    free(user->groups);
    free(user->name);
    free(user->home);
    free(user->shell);
    *user = (struct user){0};
}

/* The C library's setgroups() changes every thread. */
static int set_thread_groups(size_t count, const gid_t *groups)
{
    return syscall(SYS_setgroups, count, groups) < 0 ? -errno : 0;
}

int rights_borrow(const struct user *user, struct rights *saved)
{
    int count;
    int r;

    *saved = (struct rights){0};
    if (!user || geteuid() != 0 || user->uid == 0)
        return 0;
    count = getgroups(0, NULL);
    if (count < 0)
        return -errno;
    saved->groups = xcalloc((size_t)count, sizeof(gid_t));
    saved->group_count = getgroups(count, saved->groups);
    saved->borrowed = 1;
    r = set_thread_groups(user->group_count, user->groups);
    setfsgid(user->gid);
    setfsuid(user->uid);
    /* setfsuid() reports no failure, but a second call returns the id in force. */
    if (r == 0 && (uid_t)setfsuid((uid_t)-1) != user->uid)
        r = -EPERM;
    if (r < 0)
        rights_restore(saved);
    return r;
}

void rights_restore(struct rights *saved)
{
    if (saved->borrowed) {
        setfsuid(geteuid());
        setfsgid(getegid());
        set_thread_groups((size_t)saved->group_count, saved->groups);
    }
    free(saved->groups);
    *saved = (struct rights){0};
}
