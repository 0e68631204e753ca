#include "forensics/source/match.h"

#include <fnmatch.h>

#include "base/mem.h"
#include "event/names.h"
#include "exporters/sink/sink.h"

static int parse_word(enum vocabulary vocabulary, const char *what, const char *word,
                      struct error *error)
{
    AUTO_BUF struct buf known = {0};
    int number = word_number(vocabulary, text_of(word));

    if (number >= 0)
        return number;
    words_list(&known, vocabulary);
    return error_set(error, EINVAL, "there is no %s '%s'; there are %s", what, word,
                     buf_string(&known));
}

static int parse_words(enum vocabulary vocabulary, const char *what, const char *text,
                       uint32_t *bits, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text ? text : "");
    char *rest = NULL;

    for (char *word = strtok_r(copy, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        int number = parse_word(vocabulary, what, word, error);

        if (number >= 0)
            *bits |= 1U << number;
        else if (vocabulary != WORDS_TYPE || sink_parse_class(word, bits, NULL) < 0)
            return number;
    }
    return 0;
}

int match_parse_types(const char *text, uint32_t *types, struct error *error)
{
    return parse_words(WORDS_TYPE, "type", text, types, error);
}

static int parse_host(const char *text, struct match *match, struct error *error)
{
    AUTO_FREE char *address = xstrdup(text);
    char *bits = strchr(address, '/'), *end = NULL;
    long width = strchr(address, ':') ? 128 : 32, prefix = width;

    if (bits) {
        *bits++ = '\0';
        prefix = strtol(bits, &end, 10);
    }
    if (address_parse(address, &match->network) &&
        (!bits || (end > bits && !*end && prefix >= 0 && prefix <= width)))
        match->prefix = (int)(prefix + 128 - width);
    else if (bits || width == 128)
        return error_set(error, EINVAL, "--host takes a name, an address or a network, not '%s'",
                         text);
    return 0;
}

int match_compile(const struct match_options *options, struct match *out, struct error *error)
{
    int r =
        options->severity ? parse_word(WORDS_SEVERITY, "severity", options->severity, error) : 0;

    *out = (struct match){.options = *options, .prefix = -1, .severity = (uint8_t)MAX_OF(r, 0)};
    if (r < 0 ||
        (r = parse_words(WORDS_OUTCOME, "outcome", options->outcome, &out->outcomes, error)) < 0)
        return r;
    if (options->process && !options->process[strspn(options->process, "0123456789")])
        out->pid = (uint32_t)strtoul(options->process, NULL, 10);
    return options->host ? parse_host(options->host, out, error) : 0;
}

void match_free(struct match *match)
{
    buf_free(&match->scratch);
}

static const char *terminated(struct match *match, struct text text)
{
    match->scratch.size = 0;
    buf_append(&match->scratch, text.data, text.size);
    return buf_string(&match->scratch);
}

/* A name such as page[1].html is also compared literally. */
static bool fits(const char *pattern, const char *text, int flags)
{
    return strcmp(pattern, text) == 0 || fnmatch(pattern, text, flags) == 0;
}

/* A folder matches everything below it, and a relative pattern may start at any folder. */
static bool path_fits(struct match *match, const char *wanted, struct text text)
{
    AUTO_FREE char *pattern = xstrdup(wanted);
    const char *path = terminated(match, text);
    size_t size = strlen(pattern);

    while (size && pattern[size - 1] == '/')
        pattern[--size] = '\0';
    for (; path && *path; path = strchr(path, '/'), path += path != NULL) {
        if (fits(pattern, path, FNM_LEADING_DIR) ||
            (starts_with(path, pattern) && path[size] == '/'))
            return true;
        if (*wanted == '/')
            break;
    }
    return false;
}

static bool has_path(struct match *match, const struct event *event)
{
    enum event_type subject = event_subject(event);
    const char *pattern = match->options.path;

    if (subject == EVENT_EXEC && event->process)
        return path_fits(match, pattern, event->process->path) ||
               path_fits(match, pattern, event->process->script);
    return (subject == EVENT_FILE || subject == EVENT_UNIX || subject == EVENT_OPERATION ||
            subject == EVENT_ATTEMPT) &&
           (path_fits(match, pattern, event->target) || path_fits(match, pattern, event->second));
}

static bool in_network(const struct match *match, const union pk_address *address)
{
    int whole = match->prefix / 8, bits = match->prefix % 8;

    return memcmp(address->bytes, match->network.bytes, (size_t)whole) == 0 &&
           (!bits || (address->bytes[whole] ^ match->network.bytes[whole]) >> (8 - bits) == 0);
}

/* A name also matches its subdomains. */
static bool has_host(struct match *match, const struct event *event)
{
    enum event_type subject = event_subject(event);

    if (!type_has(subject, TRAIT_NETWORK) || subject == EVENT_UNIX)
        return false;
    if (match->prefix >= 0)
        return !event_lacks_address(event) && in_network(match, &event->address);
    for (const char *name = terminated(match, event->target); name && *name;
         name = strchr(name, '.'), name += name != NULL) {
        if (fits(match->options.host, name, FNM_CASEFOLD))
            return true;
    }
    return false;
}

static bool program_fits(struct match *match, struct text program)
{
    const char *path = terminated(match, program), *slash = strrchr(path, '/');

    return fits(match->options.process, path, 0) ||
           (slash && fits(match->options.process, slash + 1, 0));
}

static bool has_process(struct match *match, const struct event *event)
{
    const struct event_process *process = event->process;

    if (!process || match->pid)
        return process && process->pid == match->pid;
    if (program_fits(match, process->name) || program_fits(match, process->path) ||
        program_fits(match, process->script))
        return true;
    match->scratch.size = 0;
    process_uid_format(&match->scratch, event->session, process);
    return strcmp(buf_string(&match->scratch), match->options.process) == 0;
}

/* "cred" also matches "cred.aws". */
static bool has_rule(struct match *match, const struct event *event)
{
    const char *rule = terminated(match, event->rule), *pattern = match->options.rule;
    size_t size = strlen(pattern);

    return *rule &&
           (fits(pattern, rule, FNM_CASEFOLD) || (size && !strncasecmp(rule, pattern, size) &&
                                                  (rule[size] == '.' || pattern[size - 1] == '.')));
}

bool match_event(struct match *match, const struct event *event)
{
    const struct match_options *options = &match->options;

    return MAX_OF(event->severity, 1) >= match->severity &&
           (!match->outcomes || (event->outcome < 32 && match->outcomes >> event->outcome & 1)) &&
           (!options->rule || has_rule(match, event)) &&
           (!options->path || has_path(match, event)) &&
           (!options->host || has_host(match, event)) &&
           (!options->process || has_process(match, event));
}
