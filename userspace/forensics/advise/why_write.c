#include "forensics/advise/why_write.h"

#include <inttypes.h>

#include "base/json.h"
#include "base/list.h"
#include "base/paths.h"
#include "event/describe.h"
#include "event/lift.h"
#include "exporters/format/ocsf.h"
#include "forensics/report/display.h"
#include "policy/words.h"

#define INDENT "          "

static const char *meaning(const struct event *event)
{
    if (event->type == EVENT_FINDING && event->outcome < PK_WOULD_DENY)
        return "This is an alert; nothing was denied.";
    if (event->flags & PK_FLAG_KILLED)
        return "The call had succeeded when it was judged, so the process was killed.";
    if (event->flags & PK_FLAG_UNHELD)
        return "The rule denies this, but the engine could not stop it: it went through.";
    if (event->flags & PK_FLAG_GRANTED)
        return "It went through by a grant of 'picket allow'.";
    switch (event->outcome) {
    case PK_DENIED:
        return "It was denied.";
    case PK_WOULD_DENY:
        return "It went through, in audit mode. Enforce mode denies it.";
    case PK_ALERTED:
        return "It went through: the rule only alerts.";
    case PK_EXCEPTED:
        return "It went through: the rule excepts this program or role.";
    default:
        return event->rule.size ? "It went through: the rule only records."
                                : "No rule matches it; it was only recorded.";
    }
}

static void put_place(struct buf *out, const char *source, int line)
{
    display_text(out, text_of(source));
    buf_printf(out, ":%d%s\n", line, starts_with(source, "rules/") ? " (built into picket)" : "");
}

static void put_rule(struct buf *out, const struct why *why)
{
    const struct event *event = why->event;
    const char *severity = word_for(WORDS_SEVERITY, event->severity);
    struct text title = why->rule ? text_of(why->rule->title) : event->message;
    struct text rest = event->attacks;

    buf_puts(out, "\nRule      ");
    display_text(out, event->rule);
    display_optional(out, ": ", title);
    buf_printf(out, " (%s", severity ? severity : "informational");
    for (struct text attack; list_next(&rest, &attack);)
        display_optional(out, ", ", attack);
    buf_puts(out, ")\n");
    if (why->rule) {
        buf_puts(out, INDENT "set at ");
        put_place(out, why->rule->source, why->rule->line);
    }
    if (why->setting) {
        buf_printf(out, INDENT "because of %s at ", why->setting);
        put_place(out, why->setting_place.source, why->setting_place.line);
    }
    if (why->policy) {
        buf_puts(out, INDENT "in policy ");
        display_text(out, event->policy_name);
        buf_putc(out, '\n');
    }
}

static void put_ancestry(struct buf *out, const struct why *why)
{
    int depth = -1;

    buf_puts(out, why->ancestor_count ? "\nAncestry  " : "");
    if (why->ancestry_partial)
        buf_puts(out, "(its earlier ancestors are not in the record)\n" INDENT);
    for (size_t i = 0; i < why->ancestor_count; i++) {
        const struct ancestor *ancestor = &why->ancestry[i];

        depth += !i || !ancestor->replaced;
        buf_printf(out, "%s%*s[%" PRIu32 "] %s%s\n", i ? INDENT : "", 2 * depth, "", ancestor->pid,
                   ancestor->replaced ? "becomes " : "", ancestor->command);
    }
    if (event_field(why->event, FIELD_TOOL_CALL_ATTRIBUTION)) {
        display_tool_call(out, "\nCause     ", why->event);
        buf_printf(out, ", as the agent's hook claims%s%s\n", why->tool ? "\n" INDENT : "",
                   why->tool ? why->tool : "");
    }
}

static void put_suggestion(struct buf *out, const struct why *why)
{
    const struct suggestion *suggestion = &why->suggestion;
    AUTO_FREE char *summary = strndup(suggestion->summary.data, suggestion->summary.size);

    buf_putc(out, '\n');
    display_paragraph(out, "To allow  ", summary ? summary : "");
    if (!suggestion->policy.size)
        return;
    buf_putc(out, '\n');
    for (size_t i = 0; i < suggestion->policy.size; i++) {
        buf_puts(out, !i || suggestion->policy.data[i - 1] == '\n' ? "    " : "");
        buf_putc(out, suggestion->policy.data[i]);
    }
    buf_puts(out,
             "\n" INDENT "--format policy prints only this, to save for 'picket run --policy'.\n");
}

static void put_lift_command(struct buf *out, const struct why *why)
{
    AUTO_FREE char *option = state_option_for(why->state, DEFAULT_STATE);

    describe_lift_command(out, why->event, option);
}

static void put_lift(struct buf *out, const struct why *why)
{
    if (event_is_liftable(why->event)) {
        buf_puts(out, "\nFor now   ");
        put_lift_command(out, why);
        buf_puts(out, "\n" INDENT "lifts it for 30 minutes, while the session runs.\n");
    } else if (why->event->outcome == PK_DENIED) {
        buf_puts(out, "\nFor now   No grant of 'picket allow' lifts it.\n");
    }
}

void why_write_text(struct buf *out, const struct why *why)
{
    const struct event *event = why->event;

    describe_event(out, event);
    buf_printf(out, "\n%s\n\nEvent     %s at %s", meaning(event),
               FORMAT_EVENT_ID(event->session->id, event->sequence), FORMAT_DATE(event->time));
    display_optional(out, " on ", event->session->hostname);
    if (word_for(WORDS_ROLE, event->role))
        buf_printf(out, ", role %s", word_for(WORDS_ROLE, event->role));
    buf_putc(out, '\n');
    if (event->rule.size)
        put_rule(out, why);
    put_ancestry(out, why);
    put_lift(out, why);
    if (why->has_suggestion)
        put_suggestion(out, why);
    buf_puts(out, why->notes.count || why->coverage.faults.count ? "\n" : "");
    display_paragraphs(out, "Note      ", &why->notes);
    display_paragraphs(out, "PARTIAL   ", &why->coverage.faults);
}

static void put_json_rule(struct buf *out, const struct why *why)
{
    json_begin(out, "rule");
    json_put_text(out, "id", why->event->rule);
    json_put_optional(out, "policy", why->event->policy_name);
    if (why->rule) {
        json_put_string(out, "title", why->rule->title);
        json_put_string(out, "action", action_words[why->rule->action]);
        json_put_string(out, "file", why->rule->source);
        json_put_number(out, "line", (uint64_t)why->rule->line);
    }
    if (why->setting) {
        json_begin(out, "setting");
        json_put_string(out, "key", why->setting);
        json_put_string(out, "file", why->setting_place.source);
        json_put_number(out, "line", (uint64_t)why->setting_place.line);
        json_end(out);
    }
    json_end(out);
}

void why_write_json(struct buf *out, const struct why *why)
{
    const struct suggestion *suggestion = &why->suggestion;

    json_begin(out, NULL);
    json_key(out, "event");
    ocsf_encode(out, why->event);
    json_put_string(out, "meaning", meaning(why->event));
    if (why->event->rule.size)
        put_json_rule(out, why);
    json_begin_list(out, "ancestry");
    for (size_t i = 0; i < why->ancestor_count; i++) {
        json_begin(out, NULL);
        json_put_number(out, "pid", why->ancestry[i].pid);
        json_put_string(out, "command", why->ancestry[i].command);
        json_end(out);
    }
    json_end_list(out);
    json_put_bool(out, "ancestry_partial", why->ancestry_partial);
    json_put_optional(out, "tool_call", text_of(why->tool));
    if (event_is_liftable(why->event)) {
        AUTO_BUF struct buf command = {0};

        put_lift_command(&command, why);
        json_put_string(out, "allow", buf_string(&command));
    }
    if (why->has_suggestion) {
        json_begin(out, "suggestion");
        json_put_text(out, "summary", buf_contents(&suggestion->summary));
        json_put_optional(out, "policy", buf_contents(&suggestion->policy));
        json_put_bool(out, "checked", suggestion->checked && suggestion->policy.size);
        json_end(out);
    }
    display_json_list(out, "notes", &why->notes);
    display_json_list(out, "faults", &why->coverage.faults);
    json_end(out);
}
