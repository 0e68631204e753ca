/* The walks here mirror bpf/lib/walk.h. */
#include "policy/eval/judge.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>

#include "base/mem.h"
#include "base/mountinfo.h"
#include "base/paths.h"
#include "logic/egress.h"
#include "policy/address.h"
#include "policy/compile/tree.h"

#define LINKS_MAX 40

struct judge {
    struct image image; /* its parts are borrowed */
    bool audit;
    bool scanned;
    struct mounts mounts;
    struct table labels;
    struct pk_match match;
    struct pk_set lifted;
};

struct judge *judge_new(const struct image *image, bool audit)
{
    struct judge *judge = xcalloc(1, sizeof(*judge));

    judge->image = *image;
    judge->audit = audit;
    return judge;
}

void judge_free(struct judge *judge)
{
    mounts_free(&judge->mounts);
    table_free_values(&judge->labels);
    free(judge);
}

static uint64_t inode_key(dev_t device, ino_t inode)
{
    return pk_mix(device, inode);
}

static void add_all(struct pk_set *to, const struct pk_set *from)
{
    for (__u32 i = 0; from && i < from->count; i++)
        pk_set_add(to, from->keys[i]);
}

static int keep_label(const struct scan_find *find, void *context)
{
    struct judge *judge = context;
    uint64_t key = inode_key(find->device, find->inode);

    if (!table_get(&judge->labels, key))
        table_put(&judge->labels, key, xcalloc(1, sizeof(struct pk_set)));
    add_all(table_get(&judge->labels, key), &find->label);
    return 0;
}

int judge_scan(struct judge *judge, const struct user *user, const char *const search[3],
               struct scan_report *report, struct error *error)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    struct scan_request request = {&judge->image, user,  root, {search[0], search[1], search[2]},
                                   keep_label,    judge, NULL, NULL};

    if (root < 0)
        return error_errno(error, errno, "cannot open /");
    mounts_free(&judge->mounts);
    mounts_read(&judge->mounts);
    judge->scanned = true;
    return policy_scan(&request, report, error);
}

static char *real_path(const char *path, bool follow_last, int *links_left)
{
    const char *name = strrchr(path, '/');
    AUTO_FREE char *above = xmemdup(path, (size_t)(name - path));
    AUTO_FREE char *folder = *above ? realpath(above, NULL) : xstrdup("");
    AUTO_FREE char *joined = NULL;
    char target[PATH_MAX];
    ssize_t size;

    if (!folder)
        folder = real_path(above, true, links_left);
    joined = xasprintf("%s%s", folder, name);
    size = follow_last && *links_left ? readlink(joined, target, sizeof(target)) : -1;
    if (size <= 0)
        return path_plain(joined);
    --*links_left;
    free(joined);
    joined = xasprintf("%s/%.*s", *target == '/' ? "" : folder, (int)size, target);
    return real_path(joined, true, links_left);
}

char *judge_real_path(const char *path, bool follow_last)
{
    int links_left = LINKS_MAX;

    return real_path(path, follow_last, &links_left);
}

static bool look_at(const struct judge *judge, const char *path, struct statx *out)
{
    return judge->scanned && statx(AT_FDCWD, *path ? path : "/", AT_SYMLINK_NOFOLLOW,
                                   STATX_TYPE | STATX_INO | STATX_MNT_ID, out) == 0;
}

static const struct pk_set *label_of(const struct judge *judge, const struct statx *about)
{
    dev_t device = makedev(about->stx_dev_major, about->stx_dev_minor);

    return table_get(&judge->labels, inode_key(device, about->stx_ino));
}

/* Every procfs is /proc and every sysfs is /sys. */
static void name_kernel_root(struct judge *judge, const struct mount *mount)
{
    bool proc = strcmp(mount->type, "proc") == 0;

    if (proc || strcmp(mount->type, "sysfs") == 0) {
        pk_match_add(&judge->match, pk_root_key(PK_ROOT_PATH));
        match_name(&judge->match, text_of(proc ? "proc" : "sys"));
    }
}

/* A folder of a filesystem, through whichever mount shows it. */
static bool look_within(const struct judge *judge, const struct mount *filesystem, const char *path,
                        struct statx *out)
{
    for (size_t i = 0; i < judge->mounts.count; i++) {
        const struct mount *mount = &judge->mounts.items[i];
        const char *rest = path_below(path, mount->root);
        AUTO_FREE char *visible = NULL;

        if (mount->device != filesystem->device || !rest)
            continue;
        visible = xasprintf("%s%s", mount->point, rest);
        if (look_at(judge, visible, out) && out->stx_mnt_id == mount->id)
            return true;
    }
    return false;
}

/*
 * Matches a visible path, or with `filesystem` a path within that one, adding the label of each
 * folder. Gives the mount of the last part that exists, or null.
 */
static const struct mount *walk(struct judge *judge, const struct mount *filesystem,
                                const char *path)
{
    const struct mount *mount = NULL;

    pk_match_start(&judge->match, filesystem ? pk_anywhere_key() : pk_root_key(PK_ROOT_PATH));
    if (filesystem)
        name_kernel_root(judge, filesystem);
    for (size_t done = 0;;) {
        AUTO_FREE char *prefix = xmemdup(path, done);
        struct statx about;

        if (filesystem ? look_within(judge, filesystem, prefix, &about)
                       : look_at(judge, prefix, &about)) {
            const struct mount *entered = mounts_find(&judge->mounts, about.stx_mnt_id);

            if (!filesystem && entered && entered != mount && strcmp(entered->root, "/") == 0)
                name_kernel_root(judge, entered);
            mount = entered;
            if (S_ISDIR(about.stx_mode))
                add_all(&judge->match.nodes, label_of(judge, &about));
        }
        if (!path[done] || !path[done + 1])
            return mount;
        struct text name = {path + done + 1, strcspn(path + done + 1, "/")};

        match_name(&judge->match, name);
        done += 1 + name.size;
    }
}

static void collect(struct judge *judge)
{
    const struct pk_set *nodes = &judge->match.nodes;

    pk_match_collect(&judge->match);
    for (__u32 i = 0; i < nodes->count; i++) {
        const struct tree_node *node = tree_find(judge->image.tree, nodes->keys[i]);

        for (size_t k = 0; node && k < node->guard_count; k++) {
            if (pk_match_excepts(&judge->match, node->guards[k].guard.rule))
                pk_set_add(&judge->lifted, node->guards[k].key);
        }
    }
}

/* Gathers the guards of both of a file's paths, and leaves the nodes of both. */
static void match_names(struct judge *judge, const char *path)
{
    const struct mount *mount = walk(judge, NULL, path);
    const char *rest = mount ? path_below(path, mount->point) : NULL;
    bool partial = rest && strcmp(mount->root, "/") != 0;

    collect(judge);
    if (rest && (partial || pk_match_flags(&judge->match) & PK_NODE_EXCEPTS)) {
        AUTO_FREE char *within = xasprintf("%s%s", partial ? mount->root : "", rest);
        struct pk_set visible = judge->match.nodes;

        walk(judge, mount, within);
        collect(judge);
        add_all(&judge->match.nodes, &visible);
    }
}

static void begin(struct judge *judge)
{
    pk_match_open(&judge->match, judge->image.cells);
    pk_set_clear(&judge->lifted);
}

static struct judgement decide(struct judge *judge, struct pk_question question)
{
    struct judgement out = {.guards = judge->match.guards, .lifted = judge->lifted};

    question.audit = judge->audit;
    pk_decide(&judge->match, &question, &out.verdict);
    return out;
}

struct pk_subject judge_subject(struct judge *judge, const char *program, enum pk_role role)
{
    struct pk_subject subject = {.role = (__u8)role};
    AUTO_FREE char *real = NULL;
    struct pk_set *nodes = &judge->match.nodes;
    struct statx about;
    size_t count = 0;

    if (!program)
        return subject;
    real = judge->scanned ? judge_real_path(program, true) : path_plain(program);
    begin(judge);
    match_names(judge, real);
    if (look_at(judge, real, &about))
        add_all(nodes, label_of(judge, &about));
    for (__u32 i = 0; i < nodes->count && count < PK_PROGRAMS_MAX; i++) {
        const struct tree_node *node = tree_find(judge->image.tree, nodes->keys[i]);

        if (node && node->flags & PK_NODE_PROGRAM)
            subject.programs[count++] = node->key;
    }
    return subject;
}

static bool matches_rule(const struct judge *judge, uint64_t rule)
{
    for (__u32 i = 0; i < judge->match.guards.count; i++) {
        if (pk_find(judge->match.image, judge->match.guards.keys[i])->guard.rule == rule)
            return true;
    }
    return false;
}

/* Adds a label's guards, and gives whether one is of a rule that the names did not match. */
static bool apply_label(struct judge *judge, const struct pk_set *label)
{
    bool news = false;

    for (__u32 i = 0; label && i < label->count; i++) {
        const struct pk_guard *guard = &pk_find(judge->match.image, label->keys[i])->guard;

        if (guard->access) {
            news |= !matches_rule(judge, guard->rule);
            pk_set_add(&judge->match.guards, label->keys[i]);
        }
    }
    return news;
}

struct judgement judge_path(struct judge *judge, struct pk_question question, const char *path)
{
    AUTO_FREE char *real = NULL;
    struct statx about = {0};
    struct judgement out;
    bool by_label = false;

    begin(judge);
    if (*path == '@') {
        pk_match_start(&judge->match, pk_root_key(PK_ROOT_ABSTRACT));
        match_name(&judge->match, text_of(path + 1));
        collect(judge);
        return decide(judge, question);
    }
    real = judge->scanned ? judge_real_path(path, question.access != PK_ACCESS_DELETE)
                          : path_plain(path);
    if (!look_at(judge, real, &about))
        about.stx_mode = 0;
    /* Running a file is also a way to read it. */
    if (question.access & PK_ACCESS_EXEC)
        question.access |= PK_ACCESS_READ;
    if (S_ISCHR(about.stx_mode) || (S_ISDIR(about.stx_mode) && question.access & PK_ACCESS_READ))
        return decide(judge, question);
    if (S_ISBLK(about.stx_mode))
        return judge_operation(judge, question.subject, PK_OP_RAW_DISK);
    match_names(judge, real);
    if (about.stx_mode && !S_ISDIR(about.stx_mode))
        by_label = apply_label(judge, label_of(judge, &about));
    out = decide(judge, question);
    out.by_label = by_label;
    return out;
}

static void match_operation(struct judge *judge, enum pk_operation operation)
{
    pk_match_start(&judge->match, pk_key(PK_KEY_OPERATION, operation, 0));
    pk_match_collect(&judge->match);
}

struct judgement judge_address(struct judge *judge, struct pk_subject subject,
                               const union pk_address *address, uint16_t port, unsigned known)
{
    struct pk_question question = {.subject = subject,
                                   .access = PK_ACCESS_CONNECT | PK_ACCESS_PERFORM};
    union pk_address reached = address_reached(address);

    begin(judge);
    judge->match.address = reached;
    judge->match.port = port;
    pk_match_address(&judge->match);
    collect(judge);
    if (pk_is_egress(&reached, port, known & ADDRESS_RESOLVER) &&
        pk_egress_is_unlisted(&judge->match) && !(known & ADDRESS_NAMED))
        match_operation(judge, PK_OP_EGRESS);
    return decide(judge, question);
}

struct judgement judge_operation(struct judge *judge, struct pk_subject subject,
                                 enum pk_operation operation)
{
    begin(judge);
    match_operation(judge, operation);
    return decide(judge, (struct pk_question){.subject = subject, .access = PK_ACCESS_PERFORM});
}
