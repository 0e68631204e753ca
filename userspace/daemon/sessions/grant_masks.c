#include "daemon/sessions/grant_masks.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/strings.h"
#include "daemon/sessions/grant_path.h"
#include "daemon/sessions/grants.h"
#include "daemon/sessions/members.h"
#include "launcher/masks.h"
#include "policy/eval/evaluator.h"

static bool is_granted_rule(const struct grants *grants, uint64_t rule)
{
    return grants_have_key(grants, pk_grant_key(PK_GRANT_RULE, rule, 0));
}

static bool layer_lifts(const struct grants *grants, const struct layer *layer, const char *path)
{
    CLEANUP(evaluator_free_p)
    struct evaluator *evaluator = evaluator_new(&layer->compiled->tables, false);
    struct pk_question question = {.subject.role = PK_ROLE_TOOL, .access = PK_ACCESS_CONNECT};
    struct eval_result result = evaluator_check_path(evaluator, question, path);
    const struct policy *policy = layer->cached->policy;

    if (result.verdict.rank)
        return is_granted_rule(grants, result.verdict.rule);
    /* No pattern names this path, so the scan followed a link, and any socket rule may apply. */
    for (size_t i = 0; i < policy->rule_count; i++) {
        if (policy->rules[i].sockets.count && is_granted_rule(grants, policy->rules[i].key))
            return true;
    }
    return false;
}

static bool is_lifted(struct session *session, const char *path)
{
    const struct grants *grants = &session_outermost_of(session)->grants;

    if (!grants->count)
        return false;
    if (grants_have_key(grants, grant_mask_key(path)))
        return true;
    for (unsigned i = 0; i < session->layer_count; i++) {
        const struct layer *layer = session_layer(session, i);

        if (layer->compiled && layer_lifts(grants, layer, path))
            return true;
    }
    return false;
}

void grant_masks_start(struct session *session, struct strings *masks)
{
    size_t kept = 0;

    for (size_t i = 0; i < masks->count; i++) {
        if (is_lifted(session, masks->items[i])) {
            free(masks->items[i]);
            continue;
        }
        strings_add(&session_outermost_of(session)->grants.masks, masks->items[i]);
        masks->items[kept++] = masks->items[i];
    }
    masks->count = kept;
}

/* A sandbox's mount namespace belongs to its own user namespace, and its masks are left alone. */
static bool is_made_by_root(int namespace)
{
    AUTO_CLOSE int owner = ioctl(namespace, NS_GET_USERNS);
    struct stat theirs, ours;

    return fstat(owner, &theirs) == 0 && stat("/proc/self/ns/user", &ours) == 0 &&
           theirs.st_ino == ours.st_ino;
}

static bool is_in_tree(const struct pk_member *member, const void *top)
{
    return member->pid == member->tid && session_is_under(session_find(member->session), top);
}

/* A mask is put back only in a namespace where one was taken away, so never in the host's. */
static int set_mask(struct session *session, const char *path, bool covered, struct error *error)
{
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(is_in_tree, session, &members, error);
    CLEANUP(strings_free) struct strings seen = {0};

    if (count < 0)
        return count;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *link = xasprintf("/proc/%u/ns/mnt", members[i].tid);
        AUTO_CLOSE int namespace = open(link, O_RDONLY | O_CLOEXEC);
        AUTO_FREE char *name = NULL;
        struct stat info;
        int r;

        if (namespace < 0 || fstat(namespace, &info) < 0)
            continue;
        name = xasprintf("%ju", (uintmax_t)info.st_ino);
        if (strings_have(&seen, name) || !is_made_by_root(namespace) ||
            (covered && !strings_have(&session->grants.namespaces, name)))
            continue;
        strings_add(&seen, name);
        r = mask_set(namespace, path, covered);
        if (r < 0)
            return error_errno(error, r, "cannot %s the socket %s", covered ? "hide" : "uncover",
                               path);
        if (r > 0)
            strings_add(&session->grants.namespaces, name);
    }
    return 0;
}

int grant_masks_settle(struct session *session, struct error *error)
{
    struct grants *grants = &session->grants;
    struct strings uncovered = {0};
    int failure = 0;

    for (size_t i = 0; i < grants->masks.count; i++) {
        const char *path = grants->masks.items[i];
        bool lifted = is_lifted(session, path);

        if (lifted)
            strings_add(&uncovered, path);
        if (lifted != strings_have(&grants->uncovered, path))
            failure = set_mask(session, path, !lifted, error) ?: failure;
    }
    strings_free(&grants->uncovered);
    grants->uncovered = uncovered;
    return failure;
}
