/* The walks here mirror bpf/lib/walk.h. */
#include "policy/eval/evaluator.h"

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

struct evaluator {
    struct compiled_policy compiled; /* its parts are borrowed */
    bool audit;
    bool scanned;
    struct mounts mounts;
    struct table labels;
    struct pk_match match;
    struct pk_set lifted;
};

struct evaluator *evaluator_new(const struct compiled_policy *compiled, bool audit)
{
    struct evaluator *evaluator = xcalloc(1, sizeof(*evaluator));

    evaluator->compiled = *compiled;
    evaluator->audit = audit;
    return evaluator;
}

void evaluator_free(struct evaluator *evaluator)
{
    mounts_free(&evaluator->mounts);
    table_free_values(&evaluator->labels);
    free(evaluator);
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
    struct evaluator *evaluator = context;
    uint64_t key = inode_key(find->device, find->inode);

    if (!table_get(&evaluator->labels, key))
        table_put(&evaluator->labels, key, xcalloc(1, sizeof(struct pk_set)));
    add_all(table_get(&evaluator->labels, key), &find->label);
    return 0;
}

int evaluator_scan(struct evaluator *evaluator, const struct user *user,
                   const char *const search[3], struct scan_report *report, struct error *error)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    struct scan_request request = {.tables = &evaluator->compiled,
                                   .root = root,
                                   .search = {search[0], search[1], search[2]},
                                   .found = keep_label,
                                   .context = evaluator};
    CLEANUP(rights_restore) struct rights rights = {0};
    int r;

    if (root < 0)
        return error_errno(error, errno, "cannot open /");
    mounts_free(&evaluator->mounts);
    mounts_read(&evaluator->mounts);
    evaluator->scanned = true;
    if ((r = rights_borrow(user, &rights)) < 0)
        return error_errno(error, r, "cannot take the user's rights");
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

char *evaluator_real_path(const char *path, bool follow_last)
{
    int links_left = LINKS_MAX;

    return real_path(path, follow_last, &links_left);
}

static bool look_at(const struct evaluator *evaluator, const char *path, struct statx *out)
{
    return evaluator->scanned && statx(AT_FDCWD, *path ? path : "/", AT_SYMLINK_NOFOLLOW,
                                       STATX_TYPE | STATX_INO | STATX_MNT_ID, out) == 0;
}

static const struct pk_set *label_of(const struct evaluator *evaluator, const struct statx *about)
{
    dev_t device = makedev(about->stx_dev_major, about->stx_dev_minor);

    return table_get(&evaluator->labels, inode_key(device, about->stx_ino));
}

/* Wherever it is mounted, a procfs matches as /proc and a sysfs as /sys. */
static void name_kernel_root(struct evaluator *evaluator, const struct mount *mount)
{
    bool proc = strcmp(mount->type, "proc") == 0;

    if (proc || strcmp(mount->type, "sysfs") == 0) {
        pk_match_add(&evaluator->match, pk_root_key(PK_ROOT_PATH));
        match_name(&evaluator->match, text_of(proc ? "proc" : "sys"));
    }
}

/* Finds a path within a filesystem through whichever mount shows it. */
static bool look_within(const struct evaluator *evaluator, const struct mount *filesystem,
                        const char *path, struct statx *out)
{
    for (size_t i = 0; i < evaluator->mounts.count; i++) {
        const struct mount *mount = &evaluator->mounts.items[i];
        const char *rest = path_below(path, mount->root);
        AUTO_FREE char *visible = NULL;

        if (mount->device != filesystem->device || !rest)
            continue;
        visible = xasprintf("%s%s", mount->point, rest);
        if (look_at(evaluator, visible, out) && out->stx_mnt_id == mount->id)
            return true;
    }
    return false;
}

/*
 * Matches a visible path, or with `filesystem` a path within that one, adding the label of each
 * folder. Returns the mount of the last part that exists, or null.
 */
static const struct mount *walk(struct evaluator *evaluator, const struct mount *filesystem,
                                const char *path)
{
    const struct mount *mount = NULL;

    pk_match_start(&evaluator->match, filesystem ? pk_anywhere_key() : pk_root_key(PK_ROOT_PATH));
    if (filesystem)
        name_kernel_root(evaluator, filesystem);
    for (size_t done = 0;;) {
        AUTO_FREE char *prefix = xmemdup(path, done);
        struct statx about;

        if (filesystem ? look_within(evaluator, filesystem, prefix, &about)
                       : look_at(evaluator, prefix, &about)) {
            const struct mount *entered = mounts_find(&evaluator->mounts, about.stx_mnt_id);

            if (!filesystem && entered && entered != mount && strcmp(entered->root, "/") == 0)
                name_kernel_root(evaluator, entered);
            mount = entered;
            if (S_ISDIR(about.stx_mode))
                add_all(&evaluator->match.nodes, label_of(evaluator, &about));
        }
        if (!path[done] || !path[done + 1])
            return mount;
        struct text name = {path + done + 1, strcspn(path + done + 1, "/")};

        match_name(&evaluator->match, name);
        done += 1 + name.size;
    }
}

static void collect(struct evaluator *evaluator)
{
    const struct pk_set *nodes = &evaluator->match.nodes;

    pk_match_collect(&evaluator->match);
    for (__u32 i = 0; i < nodes->count; i++) {
        const struct tree_node *node = tree_find(evaluator->compiled.tree, nodes->keys[i]);

        for (size_t k = 0; node && k < node->guard_count; k++) {
            if (pk_match_excepts(&evaluator->match, node->guards[k].guard.rule))
                pk_set_add(&evaluator->lifted, node->guards[k].key);
        }
    }
}

/* Gathers the guards and nodes of a file's visible path, and of its path within its filesystem. */
static void match_names(struct evaluator *evaluator, const char *path)
{
    const struct mount *mount = walk(evaluator, NULL, path);
    const char *rest = mount ? path_below(path, mount->point) : NULL;
    bool partial = rest && strcmp(mount->root, "/") != 0;

    collect(evaluator);
    if (rest && (partial || pk_match_flags(&evaluator->match) & PK_NODE_EXCEPTS)) {
        AUTO_FREE char *within = xasprintf("%s%s", partial ? mount->root : "", rest);
        struct pk_set visible = evaluator->match.nodes;

        walk(evaluator, mount, within);
        collect(evaluator);
        add_all(&evaluator->match.nodes, &visible);
    }
}

static void begin(struct evaluator *evaluator)
{
    pk_match_open(&evaluator->match, evaluator->compiled.cells);
    pk_set_clear(&evaluator->lifted);
}

static struct eval_result decide(struct evaluator *evaluator, struct pk_question question)
{
    struct eval_result out = {.guards = evaluator->match.guards, .lifted = evaluator->lifted};

    question.audit = evaluator->audit;
    pk_decide(&evaluator->match, &question, &out.verdict);
    return out;
}

struct pk_subject evaluator_subject(struct evaluator *evaluator, const char *program,
                                    enum pk_role role)
{
    struct pk_subject subject = {.role = (__u8)role};
    AUTO_FREE char *real = NULL;
    struct pk_set *nodes = &evaluator->match.nodes;
    struct statx about;
    size_t count = 0;

    if (!program)
        return subject;
    real = evaluator->scanned ? evaluator_real_path(program, true) : path_plain(program);
    begin(evaluator);
    match_names(evaluator, real);
    if (look_at(evaluator, real, &about))
        add_all(nodes, label_of(evaluator, &about));
    for (__u32 i = 0; i < nodes->count && count < PK_PROGRAMS_MAX; i++) {
        const struct tree_node *node = tree_find(evaluator->compiled.tree, nodes->keys[i]);

        if (node && node->flags & PK_NODE_PROGRAM)
            subject.programs[count++] = node->key;
    }
    return subject;
}

static bool matches_rule(const struct evaluator *evaluator, uint64_t rule)
{
    for (__u32 i = 0; i < evaluator->match.guards.count; i++) {
        if (pk_find(evaluator->match.policy, evaluator->match.guards.keys[i])->guard.rule == rule)
            return true;
    }
    return false;
}

/* Adds a label's guards. Returns whether any belongs to a rule that the paths did not match. */
static bool apply_label(struct evaluator *evaluator, const struct pk_set *label)
{
    bool has_new_rule = false;

    for (__u32 i = 0; label && i < label->count; i++) {
        const struct pk_guard *guard = &pk_find(evaluator->match.policy, label->keys[i])->guard;

        if (guard->access) {
            has_new_rule |= !matches_rule(evaluator, guard->rule);
            pk_set_add(&evaluator->match.guards, label->keys[i]);
        }
    }
    return has_new_rule;
}

struct eval_result evaluator_check_path(struct evaluator *evaluator, struct pk_question question,
                                        const char *path)
{
    AUTO_FREE char *real = NULL;
    struct statx about = {0};
    struct eval_result out;
    bool by_label = false;

    begin(evaluator);
    if (*path == '@') {
        pk_match_start(&evaluator->match, pk_root_key(PK_ROOT_ABSTRACT));
        match_name(&evaluator->match, text_of(path + 1));
        collect(evaluator);
        return decide(evaluator, question);
    }
    real = evaluator->scanned ? evaluator_real_path(path, question.access != PK_ACCESS_DELETE)
                              : path_plain(path);
    if (!look_at(evaluator, real, &about))
        about.stx_mode = 0;
    /* Running a file is also a way to read it. */
    if (question.access & PK_ACCESS_EXEC)
        question.access |= PK_ACCESS_READ;
    if (S_ISCHR(about.stx_mode) || (S_ISDIR(about.stx_mode) && question.access & PK_ACCESS_READ))
        return decide(evaluator, question);
    if (S_ISBLK(about.stx_mode))
        return evaluator_check_operation(evaluator, question.subject, PK_OP_RAW_DISK);
    match_names(evaluator, real);
    if (about.stx_mode && !S_ISDIR(about.stx_mode))
        by_label = apply_label(evaluator, label_of(evaluator, &about));
    out = decide(evaluator, question);
    out.by_label = by_label;
    return out;
}

static void match_operation(struct evaluator *evaluator, enum pk_operation operation)
{
    pk_match_start(&evaluator->match, pk_key(PK_KEY_OPERATION, operation, 0));
    pk_match_collect(&evaluator->match);
}

struct eval_result evaluator_check_address(struct evaluator *evaluator, struct pk_subject subject,
                                           const union pk_address *address, uint16_t port,
                                           unsigned known)
{
    struct pk_question question = {.subject = subject,
                                   .access = PK_ACCESS_CONNECT | PK_ACCESS_PERFORM};
    union pk_address reached = address_reached(address);

    begin(evaluator);
    evaluator->match.address = reached;
    evaluator->match.port = port;
    pk_match_address(&evaluator->match);
    collect(evaluator);
    if (pk_is_egress(&reached, port, known & ADDRESS_RESOLVER) &&
        pk_egress_is_unlisted(&evaluator->match) && !(known & ADDRESS_NAMED))
        match_operation(evaluator, PK_OP_EGRESS);
    return decide(evaluator, question);
}

struct eval_result evaluator_check_operation(struct evaluator *evaluator, struct pk_subject subject,
                                             enum pk_operation operation)
{
    begin(evaluator);
    match_operation(evaluator, operation);
    return decide(evaluator, (struct pk_question){.subject = subject, .access = PK_ACCESS_PERFORM});
}
