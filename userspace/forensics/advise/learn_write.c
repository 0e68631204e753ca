/* The learned policy as YAML. All that a process chose is checked, quoted or escaped on the way. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/strings.h"
#include "forensics/advise/learn_state.h"
#include "forensics/advise/yaml_quote.h"
#include "policy/address.h"
#include "policy/shipped.h"

#define ENCODED_LABEL 24 /* bytes: a label this long, in a name that was never contacted */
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
    const struct lesson *lesson = lesson_find(writer->learn, LESSON_NAME, name);

    if (!is_host_name(name))
        return xstrdup("not a host name");
    if (unasked(writer, tunnel_rule(writer->learn, name)))
        return xasprintf("its domain was used as a tunnel (--allow %s)",
                         tunnel_rule(writer->learn, name));
    if (lesson && unasked(writer, lesson->rule))
        return denied_by(lesson->rule);
    if (lesson && !lesson->contacted && looks_encoded(name) && unasked(writer, TUNNEL_RULE))
        return xstrdup("looks encoded, and was never contacted (--allow " TUNNEL_RULE ")");
    return NULL;
}

/* Why the lesson is not learned, or null. The caller frees it. */
static char *objection(const struct writer *writer, const struct lesson *lesson)
{
    if (lesson->kind == LESSON_NAME)
        return objection_to_name(writer, lesson->text);
    if (unasked(writer, lesson->rule))
        return denied_by(lesson->rule);
    if (lesson->kind == LESSON_DESTINATION && lesson->portless)
        return xstrdup("it has no port, and an entry without one opens them all");
    if (lesson->kind == LESSON_DESTINATION)
        return lesson->host ? objection_to_name(writer, lesson->host) : NULL;
    if (!lesson->text[0] || !yaml_can_hold(lesson->text))
        return xstrdup("its program is unknown, or has a name that a pattern cannot hold");
    if (!policy_rule(writer->base, pk_rule_key(lesson->rule)))
        return xasprintf("the policy that this extends has no rule %s", lesson->rule);
    return NULL;
}

static bool is_learned(struct writer *writer, const struct lesson *lesson)
{
    AUTO_FREE char *reason = objection(writer, lesson);

    if (reason && writer->left_out_count++ < LEFT_OUT_SHOWN) {
        AUTO_FREE char *line =
            xasprintf("#   %.200s%s%.200s: %s", lesson->text, lesson->example ? " " : "",
                      lesson->example ? lesson->example : "", reason);

        put_comment_text(&writer->left_out, line);
        buf_putc(&writer->left_out, '\n');
    }
    return !reason;
}

static void put_item(struct buf *out, const char *indent, const struct lesson *lesson)
{
    size_t start = out->size;

    buf_printf(out, "%s- ", indent);
    yaml_quote(out, lesson->text, lesson->kind == LESSON_EXCEPTION);
    buf_printf(out, "%*s # ", (int)(COMMENT_COLUMN - MIN_OF(out->size - start, COMMENT_COLUMN)),
               "");
    for (size_t i = 0; !lesson->example && i < lesson->programs.count; i++) {
        buf_puts(out, i ? ", " : "");
        put_comment_text(out, lesson->programs.items[i]);
    }
    if (lesson->example)
        put_comment_text(out, lesson->example);
    else if (lesson->more_programs)
        buf_puts(out, " and others");
    buf_puts(out, lesson->alerted ? "; raised an alert: check it\n" : "\n");
}

static void put_list(struct writer *writer, const char *section, enum lesson_kind kind)
{
    size_t count = 0;

    buf_printf(writer->out, "\n%s:\n  default: deny\n", section);
    for (size_t i = 0; i < writer->learn->count; i++) {
        const struct lesson *lesson = writer->learn->lessons[i];

        if (lesson->kind != kind || !is_learned(writer, lesson))
            continue;
        buf_puts(writer->out, count++ ? "" : "  allow:\n");
        put_item(writer->out, "    ", lesson);
    }
}

static void put_exceptions(struct writer *writer)
{
    const char *rule = NULL;

    for (size_t i = 0; i < writer->learn->count; i++) {
        const struct lesson *lesson = writer->learn->lessons[i];

        if (lesson->kind != LESSON_EXCEPTION || !is_learned(writer, lesson))
            continue;
        if (!rule)
            buf_puts(writer->out, "\n# An exception is no boundary: the agent picks the program's "
                                  "arguments.\nrules:\n");
        if (!rule || strcmp(rule, lesson->rule) != 0)
            buf_printf(writer->out, "  - id: %s\n    except:\n      programs:\n", lesson->rule);
        rule = lesson->rule;
        put_item(writer->out, "        ", lesson);
    }
}

static int compare_lessons(const void *first, const void *second)
{
    const struct lesson *a = *(struct lesson *const *)first, *b = *(struct lesson *const *)second;
    int order = (int)a->kind - (int)b->kind;

    if (!order && a->kind == LESSON_EXCEPTION)
        order = strcmp(a->rule, b->rule);
    return order ? order : strcmp(a->text, b->text);
}

/* Null if the sessions ran under several policies, or under one that is not shipped. */
static const char *recorded_profile(const struct learn *learn)
{
    const struct shipped_file *file =
        learn->policies.count == 1 ? shipped_find(learn->policies.items[0]) : NULL;

    return file && file->profile && strcmp(file->name, learn->policies.items[0]) == 0 ? file->name
                                                                                      : NULL;
}

static const char *choose_base(const struct learn *learn, struct strings *warnings)
{
    const struct shipped_file *agent = learn->agent ? shipped_find(learn->agent) : NULL;

    if (recorded_profile(learn))
        return recorded_profile(learn);
    strings_add(warnings,
                "the sessions did not all run under one shipped profile; to keep the rules "
                "of another policy, pass --extends");
    return agent && agent->profile ? agent->name : "default";
}

static void add_warnings(const struct learn *learn, struct strings *warnings)
{
    if (learn->sparse)
        strings_add(warnings,
                    "a session recorded violations only, so what it needed is not listed");
    if (learn->lost)
        strings_add(warnings, "events were lost, so the lists may lack something");
    for (size_t i = 0; i < learn->allow.count; i++) {
        const char *rule = learn->allow.items[i];
        AUTO_FREE char *warning =
            xasprintf("--allow %s: that rule denied nothing in these sessions", rule);
        bool met = strcmp(rule, TUNNEL_RULE) == 0;

        for (size_t j = 0; j < learn->count && !met; j++)
            met = learn->lessons[j]->rule && strcmp(learn->lessons[j]->rule, rule) == 0;
        if (!met)
            strings_add(warnings, warning);
    }
}

static void put_head(const struct learn *learn, const char *extends, const struct strings *warnings,
                     struct buf *out)
{
    buf_puts(out, "# Learned from");
    for (size_t i = 0; i < learn->session_ids.count; i++)
        buf_printf(out, "%s %s", i ? "," : "", learn->session_ids.items[i]);
    if (learn->sessions.count > learn->session_ids.count)
        buf_printf(out, " and %zu more", learn->sessions.count - learn->session_ids.count);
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

/* A file is named by its absolute path, since the policy may be saved anywhere. */
static int load_base(const char *name, struct policy **base, char **reference, struct error *error)
{
    bool is_file = strpbrk(name, "/.") != NULL;
    int r = is_file ? policy_load_file(name, base, error) : policy_load_profile(name, base, error);

    if (r < 0)
        return r;
    *reference = xstrdup(is_file ? (*base)->sources.items[0].name : name);
    return 0;
}

int learn_write(struct learn *learn, const char *extends, struct buf *out, struct strings *warnings,
                struct error *error)
{
    CLEANUP(policy_free_p) struct policy *base = NULL;
    AUTO_FREE char *reference = NULL;
    struct writer writer = {.learn = learn, .out = out};
    int r;

    if (!learn->sessions.count)
        return error_set(error, ENOENT, "the record holds no session to learn from");
    if ((r = load_base(extends ? extends : choose_base(learn, warnings), &base, &reference,
                       error)) < 0)
        return r;
    writer.base = base;
    if (learn->count)
        qsort(learn->lessons, learn->count, sizeof(struct lesson *), compare_lessons);
    add_warnings(learn, warnings);
    put_head(learn, reference, warnings, out);
    put_list(&writer, "dns", LESSON_NAME);
    put_list(&writer, "egress", LESSON_DESTINATION);
    put_exceptions(&writer);
    if (writer.left_out_count) {
        AUTO_FREE char *warning =
            xasprintf("%zu left out; the policy's last lines say why", writer.left_out_count);

        buf_printf(out, "\n# Left out:\n%s", buf_string(&writer.left_out));
        strings_add(warnings, warning);
    }
    if (writer.left_out_count > LEFT_OUT_SHOWN)
        buf_printf(out, "#   and %zu more\n", writer.left_out_count - LEFT_OUT_SHOWN);
    buf_free(&writer.left_out);
    return 0;
}
