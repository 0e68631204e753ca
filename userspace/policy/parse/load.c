#include "policy/parse/load.h"

#include "base/mem.h"
#include "base/paths.h"
#include "policy/address.h"
#include "policy/parse/digest.h"
#include "policy/parse/rules.h"
#include "policy/shipped.h"
#include "policy/words.h"
#include "yaml/document.h"

/* What every policy starts from, whatever it extends. */
#define BASE_PROFILE "none"
#define TTL_MAX 86400

struct loader {
    struct policy *policy;
    const struct policy_sources *given; /* null when files are read from disk */
    struct strings open;                /* the documents that are waiting for their `extends` */
    struct strings done;
    size_t budget;
    struct error *error;
};

static void loader_free(struct loader *loader)
{
    policy_free(loader->policy);
    strings_free(&loader->open);
    strings_free(&loader->done);
}

static int read_default(const struct policy_reader *reader, const struct doc_node *section,
                        const char *what, bool *deny, struct place *place)
{
    static const char *const words[] = {"allow", "deny", NULL};
    const struct doc_node *node = doc_get(section, "default");
    int choice = *deny;
    int r = doc_choice(node, what, words, &choice, reader->error);

    *deny = choice;
    if (node)
        *place = node->place;
    return r;
}

/* The entry of this document's `rules` that gives the rule an action, or null. */
static const struct doc_node *action_in_rules(const struct doc_node *root, const char *id)
{
    const struct doc_node *rules = doc_get(root, "rules");

    for (size_t i = 0; i < doc_length(rules); i++) {
        if (strcasecmp(doc_get(doc_at(rules, i), "id")->text, id) == 0)
            return doc_get(doc_at(rules, i), "action");
    }
    return NULL;
}

/*
 * Reads a key that is shorthand for one rule's action. If `rules` also sets that action, the two
 * must agree, unless `yields` is set, in which case `rules` wins.
 */
static int read_action(const struct policy_reader *reader, const struct doc_node *root,
                       const struct doc_node *node, const char *what, const char *id, bool yields)
{
    const struct doc_node *other = action_in_rules(root, id);
    struct rule *rule = find_rule(reader->policy, id);
    int action = 0;
    int r = doc_choice(node, what, action_words, &action, reader->error);

    if (r < 0 || !node || !rule || (other && yields))
        return r;
    if (other && (int)rule->action != action)
        return doc_error(reader->error, node, "%s contradicts the action of rule '%s' on line %d",
                         what, id, other->place.line);
    rule->action = (enum pk_action)action;
    rule_set_place(rule, node->place);
    return 0;
}

static int read_names(const struct policy_reader *reader, const struct doc_node *list,
                      struct host_names *out)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < doc_length(list); i++)
        r = host_name_read(reader, doc_at(list, i), false, out);
    return r;
}

static int read_dns(const struct policy_reader *reader, const struct doc_node *root)
{
    static const char *const keys[] = {"default", "allow", "deny", "tunnel", NULL};
    const struct doc_node *dns = doc_get(root, "dns"), *tunnel = doc_get(dns, "tunnel");
    struct policy *policy = reader->policy;
    int r;

    if (is_empty_list(doc_get(dns, "allow")))
        host_names_free(&policy->dns_allow);
    if ((r = doc_check_map(dns, "'dns'", keys, reader->error)) < 0 ||
        (r = read_default(reader, dns, "dns.default", &policy->dns_default_deny,
                          &policy->dns_default_place)) < 0 ||
        (r = read_names(reader, doc_get(dns, "allow"), &policy->dns_allow)) < 0 ||
        (r = read_names(reader, doc_get(dns, "deny"), &policy->dns_deny)) < 0 ||
        (r = read_action(reader, root, tunnel, "dns.tunnel", "dns.tunnel", false)) < 0)
        return r;
    return read_action(reader, root, tunnel, "dns.tunnel", "dns.tunnel.malformed", true);
}

static int read_destinations(const struct policy_reader *reader, const struct doc_node *list)
{
    struct policy *policy = reader->policy;
    size_t first;
    int r = 0;

    if (is_empty_list(list)) {
        host_names_free(&policy->egress_names);
        policy->egress_ranges.count = 0;
    }
    first = policy->egress_ranges.count;
    for (size_t i = 0; r == 0 && i < doc_length(list); i++) {
        const struct doc_node *node = doc_at(list, i);

        if (node->kind == DOC_SCALAR && !looks_like_address(node->text))
            r = host_name_read(reader, node, true, &policy->egress_names);
        else
            r = ranges_read(reader, node, &policy->egress_ranges);
    }
    return r < 0 ? r : ranges_check_families(&policy->egress_ranges, first, reader->error);
}

static int read_egress(const struct policy_reader *reader, const struct doc_node *root)
{
    static const char *const keys[] = {"default", "allow", "after_exposure", "min_ttl", NULL};
    const struct doc_node *egress = doc_get(root, "egress");
    struct policy *policy = reader->policy;
    uint64_t ttl = policy->min_ttl;
    int r;

    if ((r = doc_check_map(egress, "'egress'", keys, reader->error)) < 0 ||
        (r = read_default(reader, egress, "egress.default", &policy->egress_default_deny,
                          &policy->egress_default_place)) < 0 ||
        (r = read_destinations(reader, doc_get(egress, "allow"))) < 0 ||
        (r = doc_number(doc_get(egress, "min_ttl"), "egress.min_ttl", 0, TTL_MAX, &ttl,
                        reader->error)) < 0)
        return r;
    policy->min_ttl = (uint32_t)ttl;
    return read_action(reader, root, doc_get(egress, "after_exposure"), "egress.after_exposure",
                       "net.egress.after-exposure", false);
}

static int read_chain(const struct policy_reader *reader, const struct doc_node *steps)
{
    struct launch_chain *chain = &reader->policy->chain;
    int r = 0;

    if (doc_length(steps) > CHAIN_STEPS_MAX)
        return doc_error(reader->error, steps, "a chain has at most %d steps", CHAIN_STEPS_MAX);
    for (size_t i = 0; steps && i < CHAIN_STEPS_MAX; i++)
        patterns_free(&chain->steps[i]);
    for (size_t i = 0; r == 0 && i < doc_length(steps); i++)
        r = patterns_read(reader, doc_at(steps, i), PATTERN_PROGRAM, &chain->steps[i]);
    return r;
}

static int read_agent(const struct policy_reader *reader, const struct doc_node *agent)
{
    static const char *const keys[] = {"name",     "commands",      "packages", "chain",
                                       "relaunch", "relaunch_with", NULL};
    struct policy *policy = reader->policy;
    const char *name = NULL;
    int r;

    if ((r = doc_check_map(agent, "'agent'", keys, reader->error)) < 0 ||
        (r = read_identifier(reader, doc_get(agent, "name"), "agent.name", &name)) < 0 ||
        !doc_length(agent))
        return r;
    if (!name && !policy->agent)
        return doc_error(reader->error, agent, "'agent' needs a 'name'");
    if (name && (!policy->agent || strcasecmp(name, policy->agent) != 0)) {
        free(policy->agent);
        policy->agent = xstrdup(name);
        launch_chain_free(&policy->chain);
    }
    if ((r = read_strings(reader, agent, "commands", &policy->chain.commands)) < 0 ||
        (r = read_strings(reader, agent, "packages", &policy->chain.packages)) < 0 ||
        (r = read_strings(reader, agent, "relaunch_with", &policy->chain.relaunch_with)) < 0 ||
        (r = read_chain(reader, doc_get(agent, "chain"))) < 0)
        return r;
    return doc_bool(doc_get(agent, "relaunch"), "agent.relaunch", &policy->chain.relaunch,
                    reader->error);
}

/* Applies a document's top-level keys, except `extends`. */
static int read_policy_keys(const struct policy_reader *reader, const struct doc_node *root)
{
    static const char *const modes[] = {"enforce", "audit", NULL};
    int mode = reader->policy->audit;
    int r;

    if ((r = doc_choice(doc_get(root, "mode"), "mode", modes, &mode, reader->error)) < 0 ||
        (r = doc_bool(doc_get(root, "record_attempts"), "record_attempts",
                      &reader->policy->record_attempts, reader->error)) < 0 ||
        (r = read_agent(reader, doc_get(root, "agent"))) < 0 ||
        (r = read_rules(reader, doc_get(root, "rules"))) < 0 || (r = read_dns(reader, root)) < 0)
        return r;
    reader->policy->audit = mode;
    return read_egress(reader, root);
}

/* Applies the defaults that depend on several documents. */
static void settle_policy(struct policy *policy)
{
    const struct rule *tunnel = find_rule(policy, "dns.tunnel");
    const struct rule *names = find_rule(policy, "dns.name");
    struct rule *malformed = find_rule(policy, "dns.tunnel.malformed");

    /*
     * A malformed query has no name for an allow list to check. So if only `tunnel` has set that
     * rule's action, it is raised to the action of dns.name.
     */
    if (policy->dns_default_deny && tunnel && names && malformed &&
        malformed->source == tunnel->source && malformed->line == tunnel->line &&
        malformed->column == tunnel->column)
        malformed->action = MAX_OF(malformed->action, names->action);
}

static int apply_file(struct loader *loader, const char *path, const char *shown,
                      const struct doc_node *from);
static int apply_shipped(struct loader *loader, const struct shipped_file *file);

static bool names_a_file(const char *name)
{
    return strpbrk(name, "/.") != NULL;
}

/* `path` is that of the document that has the `extends` key. */
static int apply_base(struct loader *loader, const char *path, const struct doc_node *node)
{
    AUTO_FREE char *text = NULL;
    const struct shipped_file *file;
    const char *name = "";
    int r = doc_string(node, "extends", &name, loader->error);

    if (r < 0)
        return r;
    if (*name == '~')
        return doc_error(
            loader->error, node,
            "extends does not take ~; write the path in full, or from this file's folder");
    if (names_a_file(name)) {
        int folder = *name == '/' ? 0 : (int)(strrchr(path, '/') + 1 - path);

        text = xasprintf("%.*s%s", folder, path, name + (starts_with(name, "./") ? 2 : 0));
        return apply_file(loader, text, text, node);
    }
    if ((file = shipped_find(name)))
        return apply_shipped(loader, file);
    text = shipped_suggest(name);
    return doc_error(loader->error, node,
                     "there is no profile '%.64s' (a file is written ./%.64s); %s", name, name,
                     text);
}

static int check_root(const struct doc_node *root, struct error *error)
{
    static const char *const keys[] = {
        "version", "extends", "mode", "rules", "dns", "egress", "agent", "record_attempts", NULL};
    const struct doc_node *version = doc_get(root, "version");
    const char *text = "1";
    int r;

    if (root->kind == DOC_NULL)
        return doc_error(error, root, "the policy is empty; the shortest one is 'version: 1'");
    if ((r = doc_string(version, "version", &text, error)) < 0)
        return r;
    if (strcmp(text, "1") != 0 && strcmp(text, "1.0") != 0)
        return doc_error(error, version, "this picket reads policies of version 1, not '%.32s'",
                         text);
    return doc_check_map(root, "a policy", keys, error);
}

/* The policy takes over a document's name, since its places point to it. */
static void free_all_but_name(struct document *document)
{
    document->name = NULL;
    document_free(document);
}
DEFINE_CLEANUP(struct document *, free_all_but_name)

/* `path` is null for a shipped document. Only a user's file extends `default` implicitly. */
static int apply_text(struct loader *loader, const char *path, const char *shown, struct text text)
{
    size_t unlimited = SIZE_MAX;
    struct policy *policy = loader->policy;
    struct policy_reader reader = {policy, !path, path ? &loader->budget : &unlimited,
                                   loader->error};
    const struct doc_node *bases;
    CLEANUP(free_all_but_name_p) struct document *document = NULL;
    int r = document_parse(shown, text.data, text.size, &document, loader->error);

    if (r < 0)
        return r;
    *ARRAY_PUSH(policy->place_names.items, policy->place_names.count) = document->name;
    if ((r = check_root(document->root, loader->error)) < 0)
        return r;
    bases = doc_get(document->root, "extends");
    if (path && (!bases || bases->kind == DOC_NULL))
        r = apply_shipped(loader, shipped_find("default"));
    for (size_t i = 0; r == 0 && i < doc_length(bases); i++)
        r = apply_base(loader, path ? path : "/", doc_at(bases, i));
    return r < 0 ? r : read_policy_keys(&reader, document->root);
}

static int apply_shipped(struct loader *loader, const struct shipped_file *file)
{
    if (strings_have(&loader->done, file->name))
        return 0;
    strings_add(&loader->done, file->name);
    return apply_text(loader, NULL, file->path,
                      (struct text){(const char *)file->text, file->size});
}

static int fetch(struct loader *loader, const char *path, struct buf *out, struct error *error)
{
    const struct buf *text;

    if (!loader->given)
        return document_read(path, out, error);
    if (!(text = policy_sources_find(loader->given, path)))
        return error_set(error, ENOENT, "%s is not among the files that were sent", path);
    buf_append(out, text->data, text->size);
    return 0;
}

/* `from` is the `extends` entry that names the file, or null. */
static int apply_file(struct loader *loader, const char *path, const char *shown,
                      const struct doc_node *from)
{
    struct policy_sources *sources = &loader->policy->sources;
    AUTO_FREE char *identity = path_plain(path);
    struct policy_source *source;
    struct error cause;
    int r;

    if (strings_have(&loader->done, identity))
        return 0;
    if (from && strings_have(&loader->open, identity))
        return doc_error(loader->error, from, "extends makes a cycle: %s leads back to this file",
                         identity);
    if (from && sources->count == POLICY_FILES_MAX)
        return doc_error(loader->error, from,
                         "extends is past the limit of %d files, or makes a cycle",
                         POLICY_FILES_MAX);
    source = ARRAY_PUSH(sources->items, sources->count);
    source->name = xstrdup(path);
    if ((r = fetch(loader, path, &source->text, &cause)) < 0)
        return from ? doc_error(loader->error, from, "%s", cause.message)
                    : error_set(loader->error, r, "%s", cause.message);
    strings_add(&loader->open, identity);
    r = apply_text(loader, path, shown, (struct text){source->text.data, source->text.size});
    strings_add(&loader->done, identity);
    return r;
}

/* Loads `profile`, or else the file at `path`, which errors call `shown`. */
static int load(struct loader *loader, const struct shipped_file *profile, const char *path,
                const char *shown, struct policy **out)
{
    int r;

    loader->policy = xcalloc(1, sizeof(*loader->policy));
    loader->policy->name = xstrdup(profile ? profile->name : path);
    loader->budget = POLICY_PATTERNS_MAX;
    if ((r = apply_shipped(loader, shipped_find(BASE_PROFILE))) < 0 ||
        (r = profile ? apply_shipped(loader, profile) : apply_file(loader, path, shown, NULL)) < 0)
        return r;
    settle_policy(loader->policy);
    policy_digest(loader->policy);
    *out = take_ptr(loader->policy);
    return 0;
}

int policy_load_file(const char *path, struct policy **out, struct error *error)
{
    CLEANUP(loader_free) struct loader loader = {.error = error};
    AUTO_FREE char *folder = NULL;
    AUTO_FREE char *absolute = NULL;

    if (*path != '/' && !(folder = realpath(".", NULL)))
        return error_errno(error, errno, "cannot find the folder of %s", path);
    absolute = folder ? xasprintf("%s/%s", strcmp(folder, "/") ? folder : "",
                                  path + (starts_with(path, "./") ? 2 : 0))
                      : xstrdup(path);
    return load(&loader, NULL, absolute, path, out);
}

int policy_load_sources(const struct policy_sources *sources, struct policy **out,
                        struct error *error)
{
    CLEANUP(loader_free) struct loader loader = {.given = sources, .error = error};
    const char *path = sources->count ? sources->items[0].name : "";

    if (*path != '/')
        return error_set(error, EINVAL, "a policy's first source needs an absolute path");
    return load(&loader, NULL, path, path, out);
}

int policy_load_profile(const char *name, struct policy **out, struct error *error)
{
    CLEANUP(loader_free) struct loader loader = {.error = error};
    const struct shipped_file *file = shipped_find(name);

    if (!file || !file->profile) {
        AUTO_FREE char *hint = names_a_file(name) ? xstrdup("a file goes with --policy")
                                                  : shipped_suggest(file ? "" : name);

        return error_set(error, ENOENT, "there is no profile '%.64s'; %s", name, hint);
    }
    return load(&loader, file, NULL, NULL, out);
}
