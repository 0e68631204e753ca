#include "daemon/control/grant_draft.h"

#include <sys/stat.h>

#include "daemon/control/grant_hosts.h"
#include "daemon/sessions/grant_path.h"
#include "event/describe.h"
#include "event/lift.h"
#include "policy/address.h"
#include "policy/presets.h"

struct buf *draft_next_part(struct draft *draft)
{
    buf_puts(&draft->lifts, draft->lifts.size ? "; " : "");
    return &draft->lifts;
}

int draft_check_locks(const struct draft *draft, unsigned locks, const char *what)
{
    if (locks & PK_RULE_NO_GRANTS)
        return error_set(draft->error, EPERM,
                         "%.200s cannot be allowed: no grant lifts a tamper rule", what);
    if (locks & PK_RULE_ROOT_GRANTS && draft->grant->by != 0)
        return error_set(draft->error, EPERM,
                         "only root can allow %.200s: the policy has 'grantable: false'", what);
    return 0;
}

/* Rules --------------------------------------------------------------------------------------- */

static const struct policy *policy_at(const struct draft *draft, unsigned index)
{
    return session_layer(draft->session, index)->cached->policy;
}

const struct rule *draft_rule(const struct draft *draft, const char *id)
{
    const struct rule *rule = NULL;

    for (unsigned i = 0; !rule && i < draft->session->layer_count; i++)
        rule = find_rule(policy_at(draft, i), id);
    return rule;
}

/* Adds nothing for a rule that no policy denies by. */
static int add_rule(struct draft *draft, const char *id)
{
    const struct rule *denying = NULL;
    int r;

    for (unsigned i = 0; i < draft->session->layer_count; i++) {
        const struct rule *rule = find_rule(policy_at(draft, i), id);

        if (!rule || rule->action != PK_ACTION_DENY)
            continue;
        if ((r = draft_check_locks(draft, rule_locks(rule), rule->id)) < 0)
            return r;
        grant_add_key(draft->grant, pk_grant_key(PK_GRANT_RULE, rule->key, 0), PK_ACCESS_READ);
        grant_add_key(draft->grant, pk_grant_key(PK_GRANT_RULE, rule->quiet_key, 0),
                      PK_ACCESS_READ);
        denying = denying ?: rule;
    }
    if (!denying)
        return 0;
    buf_printf(draft_next_part(draft), "the rule %s", denying->id);
    if (denying->title) {
        buf_puts(&draft->lifts, " (");
        text_escape(&draft->lifts, denying->title, strlen(denying->title));
        buf_putc(&draft->lifts, ')');
    }
    return 0;
}

static int add_preset(struct draft *draft, const struct preset *preset)
{
    int r = 0;

    for (const char *const *id = preset->rules; r == 0 && *id; id++)
        r = add_rule(draft, *id);
    return r;
}

/* Paths --------------------------------------------------------------------------------------- */

static void put_target(struct draft *draft, uint8_t access, const char *target)
{
    struct buf *out = draft_next_part(draft);

    for (unsigned bits = access; bits; bits &= bits - 1)
        buf_printf(out, "%s%s", word_for(WORDS_ACCESS, (uint32_t)__builtin_ctz(bits)),
                   bits & (bits - 1) ? ", " : " ");
    text_escape(out, target, strlen(target));
}

static void add_found_path(struct draft *draft, const char *spelled, const struct grant_path *path,
                           uint8_t access, bool below)
{
    grant_add_path(draft->grant, path, access, below);
    if (access & PK_ACCESS_CONNECT) {
        grant_add_key(draft->grant, grant_socket_key(spelled), access);
        grant_add_key(draft->grant, grant_socket_key(path->real), access);
        grant_add_key(draft->grant, grant_mask_key(path->real), access);
    }
    put_target(draft, access, path->real);
    buf_puts(&draft->lifts, below ? " and all below it" : "");
}

static void add_abstract(struct draft *draft, const char *name)
{
    grant_add_key(draft->grant, grant_socket_key(name), PK_ACCESS_CONNECT);
    put_target(draft, PK_ACCESS_CONNECT, name);
}

/* The kernel reports a file's real path, so a symbolic link there now is not followed. */
static int add_denied_path(struct draft *draft, struct text target, bool cut, uint8_t access)
{
    AUTO_FREE char *spelled = xmemdup(target.data ?: "", target.size);
    CLEANUP(grant_path_free) struct grant_path path = {0};
    int r;

    if (cut || strlen(spelled) != target.size || (*spelled != '/' && *spelled != '@'))
        return error_set(draft->error, EINVAL, "the denial lacks a whole path; allow its rule");
    if (*spelled == '@') {
        add_abstract(draft, spelled);
        return 0;
    }
    r = grant_path_find(session_outermost_of(draft->session), spelled, access == PK_ACCESS_CONNECT,
                        draft->waiter, &path, draft->error);
    if (r == 0)
        add_found_path(draft, spelled, &path, access, false);
    return r;
}

struct evaluator *draft_evaluator(const struct draft *draft, unsigned index)
{
    const struct layer *layer = session_layer(draft->session, index);

    return layer->compiled ? evaluator_new(&layer->compiled->tables, false) : NULL;
}

/* Whether a policy denies the access by that name. It adds to `*locks`. */
static bool denies_path(const struct draft *draft, const char *path, uint8_t access,
                        unsigned *locks)
{
    bool denied = false;

    for (unsigned i = 0; i < draft->session->layer_count; i++) {
        CLEANUP(evaluator_free_p) struct evaluator *evaluator = draft_evaluator(draft, i);
        struct pk_question question = {.subject = ANY_TOOL, .access = access};
        struct pk_verdict verdict = {0};

        if (evaluator)
            verdict = evaluator_check_path(evaluator, question, path).verdict;
        denied |= verdict.outcome == PK_DENIED;
        *locks |= verdict.locks;
    }
    return denied;
}

/* A path names no access, so it stands for the mildest that is denied. Returns 0 if none is. */
static uint8_t mildest_denied(const struct draft *draft, const char *spelled, const char *real,
                              unsigned *locks)
{
    static const uint8_t kinds[] = {PK_ACCESS_CONNECT, PK_ACCESS_READ, PK_ACCESS_EXEC,
                                    PK_ACCESS_WRITE | PK_ACCESS_DELETE};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        bool denied = denies_path(draft, spelled, kinds[i], locks);

        if (denies_path(draft, real, kinds[i], locks) || denied)
            return kinds[i];
    }
    return 0;
}

static int add_named_path(struct draft *draft, const char *spelled)
{
    CLEANUP(grant_path_free) struct grant_path path = {0};
    unsigned locks = 0;
    uint8_t access;
    int r = grant_path_find(session_outermost_of(draft->session), spelled, true, draft->waiter,
                            &path, draft->error);

    if (r < 0)
        return r;
    access = mildest_denied(draft, spelled, path.real, &locks);
    /* What is guarded may lie anywhere below a folder. */
    if (S_ISDIR(path.mode) && (!access || access == PK_ACCESS_CONNECT))
        access = PK_ACCESS_READ;
    if (access && (r = draft_check_locks(draft, locks, spelled)) == 0)
        add_found_path(draft, spelled, &path, access, S_ISDIR(path.mode));
    return r;
}

static int add_named_abstract(struct draft *draft, const char *name)
{
    unsigned locks = 0;

    if (denies_path(draft, name, PK_ACCESS_CONNECT, &locks))
        add_abstract(draft, name);
    return draft_check_locks(draft, locks, name);
}

/* Denials ------------------------------------------------------------------------------------- */

static int add_denied_file(struct draft *draft, const struct event *event)
{
    /* Replacing a file needs both. If only the delete were allowed, the file would be lost. */
    const uint8_t change = PK_ACCESS_WRITE | PK_ACCESS_DELETE;
    int r = add_denied_path(draft, event->target, event->target_cut,
                            event->access & change ? event->access | change : event->access);

    if (r < 0 || !event->second.size)
        return r;
    return add_denied_path(draft, event->second, event->second_cut, change);
}

static void add_denied_operation(struct draft *draft, const struct event *event)
{
    struct event bare = {.type = EVENT_OPERATION, .op = event->op, .target_pid = event->target_pid};

    grant_add_key(draft->grant, pk_grant_key(PK_GRANT_OPERATION, event->op, event->target_pid),
                  PK_ACCESS_PERFORM);
    describe_action(draft_next_part(draft), &bare);
}

static int add_denial(struct draft *draft, const struct denial *denial)
{
    const struct event *event = &denial->event;

    switch (event_subject(event)) {
    case EVENT_FILE:
        return add_denied_file(draft, event);
    case EVENT_EXEC:
        return add_denied_path(draft, denial->program, false, PK_ACCESS_READ | PK_ACCESS_EXEC);
    case EVENT_UNIX:
        return add_denied_path(draft, event->target, event->target_cut, PK_ACCESS_CONNECT);
    case EVENT_CONNECT:
        return draft_denied_connect(draft, event);
    case EVENT_DNS:
        return draft_denied_lookup(draft, event);
    default:
        add_denied_operation(draft, event);
        return 0;
    }
}

static int finish(struct draft *draft, int r)
{
    draft->grant->lifts = xstrdup(buf_string(&draft->lifts));
    buf_free(&draft->lifts);
    return r;
}

int draft_denial(struct draft *draft, const struct denial *denial)
{
    const struct event *event = &denial->event;
    unsigned locks = (event->flags & PK_FLAG_NO_GRANTS ? PK_RULE_NO_GRANTS : 0) |
                     (event->flags & PK_FLAG_ROOT_GRANTS ? PK_RULE_ROOT_GRANTS : 0);
    int r;

    if (event->outcome != PK_DENIED)
        return error_set(draft->error, EINVAL, "%.200s was not denied", denial->action);
    if ((r = draft_check_locks(draft, locks, denial->action)) < 0)
        return r;
    if (!event_is_liftable(event))
        return error_set(draft->error, EPERM, "%.200s met one of picket's limits, and no rule",
                         denial->action);
    return finish(draft, add_denial(draft, denial));
}

/* Words --------------------------------------------------------------------------------------- */

/* A word that is neither a preset nor a rule is taken for a host, unless it looks like a typo. */
static int refuse_typo(const struct draft *draft, const char *word)
{
    const struct policy *policy = policy_at(draft, 0);
    AUTO_FREE const char **ids = xcalloc(policy->rule_count + 1, sizeof(*ids));
    AUTO_BUF struct buf names = {0};
    const char *nearest;

    for (size_t i = 0; i < policy->rule_count; i++)
        ids[i] = policy->rules[i].id;
    if ((nearest = nearest_word(word, ids)))
        return error_set(draft->error, EINVAL, "there is no rule '%.100s'; did you mean '%s'?",
                         word, nearest);
    if (strpbrk(word, ".:"))
        return 0;
    for (const struct preset *preset = presets; preset->name; preset++)
        buf_printf(&names, "%s%s", names.size ? ", " : "", preset->name);
    return error_set(draft->error, EINVAL,
                     "'%.100s' is no event, path, host or rule, and the presets are %s", word,
                     buf_string(&names));
}

/* If the last denial blocked this domain as a tunnel, its subdomains are allowed too. */
static int add_named_host(struct draft *draft, const char *word)
{
    const struct event *last =
        draft->session->ingest ? ingest_last_denial(draft->session->ingest) : NULL;

    if (last && last->type == EVENT_DNS && text_equal(last->second, text_of(word)))
        return draft_denied_lookup(draft, last);
    return refuse_typo(draft, word) ?: draft_host(draft, word);
}

static int add_word(struct draft *draft, const char *word)
{
    if (*word == '/')
        return add_named_path(draft, word);
    if (*word == '@')
        return add_named_abstract(draft, word);
    if (preset_find(word))
        return add_preset(draft, preset_find(word));
    if (draft_rule(draft, word))
        return add_rule(draft, word);
    return looks_like_address(word) ? draft_address(draft, word) : add_named_host(draft, word);
}

int draft_word(struct draft *draft, const char *word)
{
    int r = add_word(draft, word);

    if (r == 0 && !draft->grant->key_count)
        r = error_set(draft->error, ENODATA,
                      "no rule of the session denies %.200s by that name, so it needs no grant",
                      word);
    return finish(draft, r);
}
