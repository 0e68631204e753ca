/* Finds the policy behind an event, and says how far the answer can be trusted. */
#include <sys/stat.h>

#include "base/list.h"
#include "base/mem.h"
#include "base/strings.h"
#include "forensics/advise/why.h"
#include "logic/keys.h"

__attribute__((format(printf, 2, 3))) static void caution(struct why *why, const char *format, ...)
{
    AUTO_BUF struct buf sentence = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&sentence, format, arguments);
    va_end(arguments);
    strings_add(&why->cautions, buf_string(&sentence));
}

/* A record may come from anywhere, so the name may be a pipe's, or a file that is no policy. */
static struct policy *load_recorded(const struct why_policies *policies, const char *name)
{
    struct policy *policy = NULL;
    struct stat status;
    struct error error;

    if (*name != '/')
        policy_load_profile(name, &policy, &error);
    else if (stat(name, &status) == 0 && S_ISREG(status.st_mode))
        policy_load_file(name, &policy, &error);
    return policy ?: policies->fetch(policies->state, name);
}

/* Gives whether the policy is the very one that judged the event. */
static int load_policy(struct why *why, const struct why_policies *policies, struct error *error)
{
    const struct event *event = why->event;
    const char *file = policies->file;
    AUTO_FREE char *name = xasprintf("%.*s", (int)event->policy_name.size, event->policy_name.data);
    int r;

    if (file && (r = policy_load_file(file, &why->policy, error)) < 0)
        return r;
    if (!file && !(why->policy = load_recorded(policies, name))) {
        caution(why,
                "The session's policy, %s, cannot be loaded here, so the default profile stands "
                "in. Pass a copy with --policy.",
                *name ? name : "which the event does not name");
        return policy_load_profile("default", &why->policy, error);
    }
    if (text_equal(event->policy_hash, text_of(why->policy->hash)))
        return 1;
    caution(why, "%s is not the same as the policy that judged this event; lines may have moved.",
            why->policy->name);
    return 0;
}

/* A layer reads "ORIGIN MODE HASH NAME". The strictest layer wins, so each must allow the event. */
static void check_layers(struct why *why, const struct why_policies *policies,
                         const struct circumstances *given)
{
    struct text rest = {why->layers, why->layers_size};
    bool by_root = why->coverage.start && !event_field_number(why->coverage.start, "caller_uid");

    for (struct text item; list_next(&rest, &item);) {
        CLEANUP(policy_free_p) struct policy *other = NULL;
        AUTO_FREE char *line = xmemdup(item.data, item.size);
        char *name = line;
        const char *origin = strsep(&name, " "), *mode = strsep(&name, " ");
        const char *hash = strsep(&name, " ");
        const char *whose = strcmp(origin, "own") == 0         ? "the session's own"
                            : strcmp(origin, "inherited") == 0 ? "the parent session's"
                                                               : "the administrator's";

        if (!name || strcmp(mode, "audit") == 0)
            continue;
        if (text_equal(text_of(hash), why->event->policy_hash)) {
            /* Root's own policy takes the place of the administrator's. */
            if (strcmp(origin, "inherited") == 0 || (strcmp(origin, "own") != 0 && !by_root))
                caution(why,
                        "The rule is in %s policy, which --policy cannot loosen: change it "
                        "there.",
                        whose);
        } else if ((other = load_recorded(policies, name)) &&
                   remedy_denying_rule(&(struct circumstances){other, given->event, given->home})) {
            caution(why, "It is also denied by %s policy, %s, which needs the same change.", whose,
                    name);
        }
    }
}

int why_judge(struct why *why, const struct why_policies *policies, struct error *error)
{
    struct event subject = *why->event;
    struct text home = coverage_fact(&why->coverage, "home");
    AUTO_FREE char *home_path = home.size ? xmemdup(home.data, home.size) : NULL;
    AUTO_FREE char *id = NULL;
    struct circumstances given = {.event = &subject, .home = home_path};
    int same;

    if (!subject.rule.size)
        return 0;
    id = xmemdup(subject.rule.data, subject.rule.size);
    subject.type = event_subject(&subject);
    if (starts_with(id, "join.") || starts_with(id, "limit.") || subject.type > EVENT_OPERATION ||
        (subject.type == EVENT_EXEC && !subject.process))
        return 0;
    if ((same = load_policy(why, policies, error)) < 0)
        return same;
    given.policy = why->policy;
    why->rule = policy_rule(why->policy, pk_rule_key(id));
    if (why->rule)
        remedy_setting(&given, why->rule, &why->setting, &why->setting_place);
    if (subject.outcome < PK_WOULD_DENY)
        return 0;
    if (!same && !remedy_denying_rule(&given)) {
        caution(why, "%s does not deny this, as far as the record can show.", why->policy->name);
        return 0;
    }
    why->has_remedy = true;
    remedy_find(&given, &why->remedy);
    if (why->remedy.policy.size && !why->remedy.checked)
        caution(why, "The change is not checked: the rule matched by another name of the file, or "
                     "by a variable, which the record does not hold.");
    check_layers(why, policies, &given);
    return 0;
}
