#include "forensics/advise/learn_write.h"

#include "forensics/advise/yaml_quote.h"
#include "forensics/report/display.h"
#include "logic/keys.h"
#include "policy/address.h"
#include "policy/parse/load.h"
#include "policy/shipped.h"

#define ENCODED_LABEL 24 /* bytes from which a label looks encoded */
#define LEFT_OUT_SHOWN 30
#define COMMENT_COLUMN 40
#define TUNNEL_RULE "dns.tunnel"

struct writer {
    const struct learn *learn;
    const struct policy *base;
    struct buf *out;
    struct buf left_out;
    size_t left_out_count;
};

/* YAML refuses a few characters that a terminal takes, so a comment keeps to ASCII. */
static void put_comment_text(struct buf *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        buf_printf(out, *at < ' ' || *at > '~' ? "\\x%02x" : "%c", *at);
}

static bool is_host_name(const char *name)
{
    return strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == strlen(name) &&
           !looks_like_address(name) && *name != '.' && !strstr(name, "..") && strlen(name) <= 253;
}

static bool looks_encoded(const char *name)
{
    for (size_t label; (label = strcspn(name, ".")); name += label + (name[label] == '.')) {
        if (label >= ENCODED_LABEL)
            return true;
    }
    return false;
}

static bool unasked(const struct writer *writer, const char *rule)
{
    return rule && !strings_have(&writer->learn->allow, rule);
}

static char *denied_by(const char *rule)
{
    return xasprintf("denied by %s (--allow %s)", rule, rule);
}

static char *objection_to_name(const struct writer *writer, const char *name)
{
    const struct observation *observation = learn_find(writer->learn, OBSERVED_NAME, name);
    const char *tunnel = learn_tunnel_rule(writer->learn, name);

    if (!is_host_name(name))
        return xstrdup("not a host name");
    if (unasked(writer, tunnel))
        return xasprintf("its domain was used as a tunnel (--allow %s)", tunnel);
    if (observation && unasked(writer, observation->rule))
        return denied_by(observation->rule);
    if (observation && !observation->contacted && looks_encoded(name) &&
        unasked(writer, TUNNEL_RULE))
        return xstrdup("looks encoded, and was never contacted (--allow " TUNNEL_RULE ")");
    return NULL;
}

/* Returns why the observation is left out of the policy, or null. The caller frees it. */
static char *objection(const struct writer *writer, const struct observation *observation)
{
    if (observation->kind == OBSERVED_NAME)
        return objection_to_name(writer, observation->text);
    if (unasked(writer, observation->rule))
        return denied_by(observation->rule);
    if (observation->kind == OBSERVED_DESTINATION && observation->portless)
        return xstrdup("it has no port, and an entry without one opens them all");
    if (observation->kind == OBSERVED_DESTINATION)
        return observation->host ? objection_to_name(writer, observation->host) : NULL;
    if (!observation->text[0] || !yaml_can_hold(observation->text))
        return xstrdup("its program is unknown, or has a name that a pattern cannot hold");
    if (!policy_rule(writer->base, pk_rule_key(observation->rule)))
        return xasprintf("the policy that this extends has no rule %s", observation->rule);
    return NULL;
}

static bool is_learned(struct writer *writer, const struct observation *observation)
{
    AUTO_FREE char *reason = objection(writer, observation);

    if (reason && writer->left_out_count++ < LEFT_OUT_SHOWN) {
        AUTO_FREE char *line =
            xasprintf("#   %.200s%s%.200s: %s", observation->text, observation->example ? " " : "",
                      observation->example ? observation->example : "", reason);

        put_comment_text(&writer->left_out, line);
        buf_putc(&writer->left_out, '\n');
    }
    return !reason;
}

static void put_item(struct buf *out, const char *indent, const struct observation *observation)
{
    size_t start = out->size;

    buf_printf(out, "%s- ", indent);
    yaml_quote(out, observation->text, observation->kind == OBSERVED_EXCEPTION);
    buf_printf(out, "%*s # ", (int)(COMMENT_COLUMN - MIN_OF(out->size - start, COMMENT_COLUMN)),
               "");
    for (size_t i = 0; !observation->example && i < observation->programs.count; i++) {
        buf_puts(out, i ? ", " : "");
        put_comment_text(out, observation->programs.items[i]);
    }
    if (observation->example)
        put_comment_text(out, observation->example);
    else if (observation->more_programs)
        buf_puts(out, " and others");
    buf_puts(out, observation->alerted ? "; raised an alert: check it\n" : "\n");
}

static void put_list(struct writer *writer, const char *section, enum observed_kind kind)
{
    size_t count = 0;

    buf_printf(writer->out, "\n%s:\n  default: deny\n", section);
    for (size_t i = 0; i < writer->learn->count; i++) {
        const struct observation *observation = writer->learn->observations[i];

        if (observation->kind != kind || !is_learned(writer, observation))
            continue;
        buf_puts(writer->out, count++ ? "" : "  allow:\n");
        put_item(writer->out, "    ", observation);
    }
}

static void put_exceptions(struct writer *writer)
{
    const char *rule = NULL;

    for (size_t i = 0; i < writer->learn->count; i++) {
        const struct observation *observation = writer->learn->observations[i];

        if (observation->kind != OBSERVED_EXCEPTION || !is_learned(writer, observation))
            continue;
        if (!rule)
            buf_puts(writer->out, "\n# An exception is no boundary: the agent picks the program's "
                                  "arguments.\nrules:\n");
        if (!rule || strcmp(rule, observation->rule) != 0)
            buf_printf(writer->out, "  - id: %s\n    except:\n      programs:\n",
                       observation->rule);
        rule = observation->rule;
        put_item(writer->out, "        ", observation);
    }
}

/* Prefers the one shipped profile that all the sessions ran under. */
static const char *choose_base(const struct learn *learn, struct strings *warnings)
{
    const char *name = learn->policies.count == 1 ? learn->policies.items[0] : NULL;
    const struct shipped_file *used = name ? shipped_find(name) : NULL;
    const struct shipped_file *agent = learn->agent ? shipped_find(learn->agent) : NULL;

    if (used && used->profile && strcmp(used->name, name) == 0)
        return used->name;
    strings_add(warnings,
                "the sessions did not all run under one shipped profile; to keep the rules "
                "of another policy, pass --extends");
    return agent && agent->profile ? agent->name : "default";
}

static void add_warnings(const struct learn *learn, struct strings *warnings)
{
    if (learn->reeval.sparse)
        strings_add(warnings,
                    "a session recorded violations only, so what it needed is not listed");
    if (learn->lost)
        strings_add(warnings, "events were lost, so the lists may lack something");
    for (size_t i = 0; i < learn->allow.count; i++) {
        const char *rule = learn->allow.items[i];
        bool met = strcmp(rule, TUNNEL_RULE) == 0;

        for (size_t j = 0; j < learn->count && !met; j++)
            met = learn->observations[j]->rule && strcmp(learn->observations[j]->rule, rule) == 0;
        if (!met)
            sentences_add(warnings, "--allow %s: that rule denied nothing in these sessions", rule);
    }
}

static void put_head(const struct learn *learn, const char *extends, const struct strings *warnings,
                     struct buf *out)
{
    buf_puts(out, "# Learned from");
    for (size_t i = 0; i < learn->session_ids.count; i++)
        buf_printf(out, "%s %s", i ? "," : "", learn->session_ids.items[i]);
    if (learn->reeval.sessions.count > learn->session_ids.count)
        buf_printf(out, " and %zu more", learn->reeval.sessions.count - learn->session_ids.count);
    buf_puts(out,
             ".\n# It allows what those sessions did, whether or not they should have: read it "
             "first.\n");
    for (size_t i = 0; i < warnings->count; i++) {
        buf_puts(out, "# Note: ");
        put_comment_text(out, warnings->items[i]);
        buf_puts(out, ".\n");
    }
    buf_puts(out, "version: 1\nextends: ");
    yaml_quote(out, extends, false);
    buf_puts(out, "\nmode: enforce\n");
}

static int compare_observations(const void *first, const void *second)
{
    const struct observation *a = *(struct observation *const *)first,
                             *b = *(struct observation *const *)second;
    int order = (int)a->kind - (int)b->kind;

    if (!order && a->kind == OBSERVED_EXCEPTION)
        order = strcmp(a->rule, b->rule);
    return order ? order : strcmp(a->text, b->text);
}

int learn_write(struct learn *learn, const char *extends, struct buf *out, struct strings *warnings,
                struct error *error)
{
    CLEANUP(policy_free_p) struct policy *base = NULL;
    bool is_file = extends && strpbrk(extends, "/.");
    struct writer writer = {.learn = learn, .out = out};
    int r;

    if (!learn->reeval.sessions.count)
        return error_set(error, ENOENT, "the record holds no session to learn from");
    extends = extends ?: choose_base(learn, warnings);
    r = is_file ? policy_load_file(extends, &base, error)
                : policy_load_profile(extends, &base, error);
    if (r < 0)
        return r;
    writer.base = base;
    if (learn->count)
        qsort(learn->observations, learn->count, sizeof(struct observation *),
              compare_observations);
    add_warnings(learn, warnings);
    /* A file is named by its absolute path, since the policy may be saved anywhere. */
    put_head(learn, is_file ? base->sources.items[0].name : extends, warnings, out);
    put_list(&writer, "dns", OBSERVED_NAME);
    put_list(&writer, "egress", OBSERVED_DESTINATION);
    put_exceptions(&writer);
    if (writer.left_out_count) {
        buf_printf(out, "\n# Left out:\n%s", buf_string(&writer.left_out));
        sentences_add(warnings, "%zu left out; the policy's last lines say why",
                      writer.left_out_count);
    }
    if (writer.left_out_count > LEFT_OUT_SHOWN)
        buf_printf(out, "#   and %zu more\n", writer.left_out_count - LEFT_OUT_SHOWN);
    buf_free(&writer.left_out);
    return 0;
}
