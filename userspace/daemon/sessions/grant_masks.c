#include "daemon/sessions/grant_masks.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "daemon/sessions/announce.h"
#include "daemon/sessions/grant_path.h"
#include "daemon/sessions/members.h"
#include "daemon/sessions/store.h"
#include "launcher/masks.h"
#include "policy/eval/evaluator.h"

enum {
    TURN_MS = 2,
};

/* The children that are changing a mask now, each in one mount namespace. */
static struct change {
    uint64_t session;
    size_t mask; /* its place in the session's list, which only grows */
    char namespace[sizeof("18446744073709551615")];
    pid_t child;
    bool covers;
} *changes;
static size_t change_count;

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

static void note_result(struct session *session, const struct change *change, int result)
{
    struct grants *grants = &session->grants;
    const char *path = grants->masks.items[change->mask];

    if (result > 0) {
        strings_add(&grants->namespaces, change->namespace);
        store_save_session(session);
    } else if (result < 0 && change->covers) {
        announce_status(session, SEVERITY_MEDIUM, "unmasked",
                        "cannot hide the socket %s: %s; a process that connects to it is refused "
                        "or killed",
                        path, strerror(-result));
    } else if (result < 0) {
        free(grants->mask_trouble);
        grants->mask_trouble =
            xasprintf("cannot uncover the socket %s: %s", path, strerror(-result));
    }
}

/* A mask is put back only in a namespace where one was taken away, so never in the host's. */
static void start_changes(struct session *session, size_t mask, bool covers)
{
    struct grants *grants = &session->grants;
    AUTO_FREE struct pk_member *members = NULL;
    int count = members_list(is_in_tree, session, &members, NULL);
    CLEANUP(strings_free) struct strings seen = {0};
    struct change change = {.session = session->id, .mask = mask, .covers = covers};

    note_result(session, &change, MIN_OF(count, 0));
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *link = xasprintf("/proc/%u/ns/mnt", members[i].tid);
        AUTO_CLOSE int namespace = open(link, O_RDONLY | O_CLOEXEC);
        struct stat info;

        if (namespace < 0 || fstat(namespace, &info) < 0)
            continue;
        snprintf(change.namespace, sizeof(change.namespace), "%ju", (uintmax_t)info.st_ino);
        if (strings_have(&seen, change.namespace) || !is_made_by_root(namespace) ||
            (covers && !strings_have(&grants->namespaces, change.namespace)))
            continue;
        strings_add(&seen, change.namespace);
        change.child = mask_change_start(namespace, grants->masks.items[mask], covers);
        if (change.child < 0) {
            note_result(session, &change, change.child);
            continue;
        }
        *ARRAY_PUSH(changes, change_count) = change;
        grants->mask_changes++;
    }
}

static void settle_next_mask(struct session *session)
{
    struct grants *grants = &session->grants;
    size_t mask = grants->settled_masks++;
    const char *path = grants->masks.items[mask];
    bool lifted = is_lifted(session, path);
    struct strings uncovered = {0};

    if (lifted == strings_have(&grants->uncovered, path))
        return;
    start_changes(session, mask, !lifted);
    for (size_t i = 0; i < grants->uncovered.count; i++) {
        if (strcmp(grants->uncovered.items[i], path) != 0)
            strings_add(&uncovered, grants->uncovered.items[i]);
    }
    if (lifted)
        strings_add(&uncovered, path);
    strings_free(&grants->uncovered);
    grants->uncovered = uncovered;
    store_save_session(session);
}

void grant_masks_advance(void)
{
    uint64_t until = clock_ms() + TURN_MS;

    for (size_t i = change_count; i--;) {
        struct session *session = session_find(changes[i].session);
        int r = mask_change_result(changes[i].child);

        if (r == -EINPROGRESS) {
            loop_wake_within(TURN_MS);
            continue;
        }
        if (session) {
            session->grants.mask_changes--;
            note_result(session, &changes[i], r);
        }
        changes[i] = changes[--change_count];
    }
    for (struct session *session = session_first(); session; session = session->next) {
        /* What a grant lifts by rule is not known until the adopted policies are compiled. */
        while (!session->unscanned && !grant_masks_are_settled(session)) {
            loop_wake_within(TURN_MS);
            if (session->grants.mask_changes)
                break;
            settle_next_mask(session);
            if (clock_ms() >= until)
                break;
        }
    }
}

bool grant_masks_are_settled(const struct session *session)
{
    const struct grants *grants = &session->grants;

    return !grants->mask_changes && grants->settled_masks == grants->masks.count;
}
