/*
 * Changes are tried from the narrowest to the widest. Each is written as YAML, loaded as a user's
 * file would be, and evaluated by the kernel's verdict code. The first that allows the event wins.
 */
#include "forensics/advise/suggestion.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "forensics/advise/draft.h"
#include "forensics/advise/yaml_quote.h"
#include "forensics/report/display.h"
#include "policy/scan/scan.h"

#define RULES_CHANGED_MAX 8
#define ALIASES_MAX 32

struct search {
    const char *path;
    struct stat file;
    struct strings *names;
};

static void add_name(const struct search *search, const char *name)
{
    if (strcmp(name, search->path) != 0 && search->names->count < ALIASES_MAX)
        strings_add(search->names, name);
}

static int note_find(const struct scan_find *find, void *context)
{
    const struct search *search = context;

    if (find->device == search->file.st_dev && find->inode == search->file.st_ino &&
        find->denied_access) {
        add_name(search, find->path);
        add_name(search, find->real);
    }
    return 0;
}

static bool is_local(const struct event_session *session)
{
    struct utsname host;

    return uname(&host) == 0 && text_equal(session->hostname, text_of(host.nodename));
}

static void scan(const struct event_context *context, const struct policy *policy,
                 struct search *search)
{
    const struct event *event = context->event;
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    CLEANUP(reeval_free) struct reeval reeval = {.policy = policy};
    CLEANUP(user_free) struct user user = {0};
    struct scan_request request = {.root = root, .found = note_find, .context = search};
    CLEANUP(rights_restore) struct rights rights = {0};
    struct scan_report report;
    struct error error;
    const struct reeval_session *session =
        reeval_session(&reeval, event, text_of(context->home), &error);

    if (!session)
        return;
    request.tables = session->compiled;
    user_by_uid(event->session->uid, event->session->uid, &user);
    /* A pattern that starts with `**` can name the file elsewhere only if it has a hard link. */
    if (search->file.st_nlink > 1)
        request.search[0] = context->home;
    if (rights_borrow(&user, &rights) == 0)
        policy_scan(&request, &report, &error);
}

/*
 * The kernel guards an inode under every name that a pattern reaches, so an exception must list
 * them all. This adds them to the draft. For an event of this host it scans as a
 * launch would. For another host it knows only that /var/run is /run.
 */
static void find_aliases(struct draft *draft, const struct policy *policy)
{
    const struct event *event = draft->context->event;
    AUTO_FREE char *path = text_dup(event->target);
    AUTO_FREE char *below_var = xasprintf("/var%s", path);
    struct search search = {.path = path, .names = &draft->aliases};

    if ((event->type != EVENT_FILE && event->type != EVENT_UNIX) || *path != '/' ||
        event->target_cut)
        return;
    if (starts_with(path, "/run/"))
        add_name(&search, below_var);
    else if (starts_with(path, "/var/run/"))
        add_name(&search, path + strlen("/var"));
    /* A socket's path may be recorded as it was spelled. A file's path is already resolved. */
    if (is_local(event->session) &&
        fstatat(AT_FDCWD, path, &search.file,
                event->type == EVENT_FILE ? AT_SYMLINK_NOFOLLOW : 0) == 0 &&
        !S_ISDIR(search.file.st_mode))
        scan(draft->context, policy, &search);
}

static bool denies_any_name(const struct draft *draft, const struct policy *policy,
                            const struct rule **rule)
{
    bool denied = reeval_denies(draft->context, policy, draft->context->event, rule);

    for (size_t i = 0; !denied && i < draft->aliases.count; i++) {
        struct event renamed = event_under_name(draft->context->event, draft->aliases.items[i]);

        denied = reeval_denies(draft->context, policy, &renamed, rule);
    }
    return denied;
}

static const struct host_name *listed_as_denied(const struct event_context *context)
{
    struct text name = context->event->target;

    for (size_t i = 0; i < context->policy->dns_deny.count; i++) {
        const struct host_name *entry = &context->policy->dns_deny.items[i];
        size_t size = strlen(entry->name);

        if (name.size >= size && !strncasecmp(name.data + name.size - size, entry->name, size) &&
            (entry->wildcard ? name.size > size && name.data[name.size - size - 1] == '.'
                             : name.size == size))
            return entry;
    }
    return NULL;
}

bool suggestion_setting(const struct event_context *context, const struct rule *rule,
                        const char **name, struct place *place)
{
    const struct policy *policy = context->policy;
    bool dns = rule_has_operation(rule, PK_OP_DNS_NAME);
    const struct host_name *entry = dns ? listed_as_denied(context) : NULL;

    if (entry) {
        *name = "dns.deny";
        *place = entry->place;
        return true;
    }
    if (dns ? !policy->dns_default_deny
            : !rule_has_operation(rule, PK_OP_EGRESS) || !policy->egress_default_deny)
        return false;
    *name = dns ? "dns.default" : "egress.default";
    *place = dns ? policy->dns_default_place : policy->egress_default_place;
    return true;
}

/*
 * Returns 0 if the draft allows the event, 1 if `*blocker` still denies it, or -1 if it is invalid.
 */
static int try_draft(struct draft *draft, const struct rule **blocker)
{
    const struct event_context *context = draft->context;
    CLEANUP(policy_free_p) struct policy *policy = draft_load(draft);
    const struct rule *rule;

    if (!policy)
        return -1;
    if (!denies_any_name(draft, policy, &rule)) {
        find_aliases(draft, policy);
        return 0;
    }
    *blocker = rule ? policy_rule(context->policy, rule->key) : NULL;
    return *blocker ? 1 : -1;
}

/* Adds the narrowest change that gets past the rule. Returns what try_draft() does. */
static int lift(struct draft *draft, const struct rule **rule)
{
    const size_t sizes[] = {draft->rules.size, draft->lists.size, draft->summary.size};

    for (enum scope scope = SCOPE_LIST; scope <= SCOPE_RULE; scope++) {
        const struct rule *blocker = NULL;
        int r = draft_propose(draft, *rule, scope) ? try_draft(draft, &blocker) : -1;

        if (r == 0 || (r > 0 && blocker != *rule)) {
            *rule = blocker;
            return r;
        }
        draft->rules.size = sizes[0];
        draft->lists.size = sizes[1];
        draft->summary.size = sizes[2];
    }
    return -1;
}

/* A scan skips a name that adds no guard, so excepting one name can reveal another. */
static int lift_all(struct draft *draft)
{
    const struct rule *rule;
    size_t known;
    int r;

    do {
        known = draft->aliases.count;
        draft->rules.size = draft->lists.size = draft->summary.size = 0;
        denies_any_name(draft, draft->context->policy, &rule);
        r = rule ? 1 : -1;
        for (int i = 0; r > 0 && i < RULES_CHANGED_MAX; i++)
            r = lift(draft, &rule);
    } while (r == 0 && draft->aliases.count > known);
    return r;
}

static const char *refusal(const struct event_context *context, const struct rule *rule)
{
    if (context->event->flags & PK_FLAG_BOUND)
        return "A bound in the kernel ran out before this could be judged; no rule can allow it.";
    if (!rule)
        return "The policy has no such rule, so no change can be worked out.";
    if (strcmp(rule->id, "tamper.files") == 0 || strcmp(rule->id, "tamper.state") == 0)
        return "This rule guards picket's own policy, log and journal. Move those, or the work, "
               "elsewhere.";
    if (rule_has_operation(rule, PK_OP_DNS_NAME) && listed_as_denied(context))
        return "Take the name out of dns.deny, or narrow that entry: no other file can undo it.";
    if (!yaml_can_hold(context->policy->name))
        return "The policy's path cannot be written in YAML.";
    return NULL;
}

void suggestion_find(const struct event_context *context, struct suggestion *out)
{
    CLEANUP(draft_free) struct draft draft = {.context = context};
    const struct rule *recorded = recorded_rule(context->policy, context->event);
    const struct rule *rule;
    int r;

    find_aliases(&draft, context->policy);
    denies_any_name(&draft, context->policy, &rule);
    *out = (struct suggestion){.checked = rule != NULL};
    if (refusal(context, recorded)) {
        buf_puts(&out->summary, refusal(context, recorded));
        return;
    }
    /* An exec event names the new program, and the exception is for the one before it. */
    if (context->event->type != EVENT_EXEC &&
        (draft.program = program_path(context->event->process)) && !yaml_can_hold(draft.program))
        free(take_ptr(draft.program));
    if (rule) {
        r = lift_all(&draft);
    } else {
        /* The kernel matched by inode or by a variable, so an exception by path might not work. */
        draft_propose(&draft, recorded, draft.program ? SCOPE_PROGRAM : SCOPE_RULE);
        r = try_draft(&draft, &rule);
    }
    if (r != 0) {
        buf_puts(&out->summary, "No small change to the policy allows it.");
        return;
    }
    draft_write(&draft, &out->policy);
    buf_puts(&out->summary, buf_string(&draft.summary) + 1);
    if (strstr(buf_string(&draft.rules), "programs: ["))
        buf_puts(&out->summary, " The agent can run that program with any arguments.");
}

void suggestion_free(struct suggestion *suggestion)
{
    buf_free(&suggestion->policy);
    buf_free(&suggestion->summary);
}
