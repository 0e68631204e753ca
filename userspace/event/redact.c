/*
 * One pass over the arguments and the scripts within them. At each word it asks whether the word is
 * a token or introduces a secret. Every look-ahead is bounded or consumes what it reads, so the
 * time is linear.
 */
#include "event/redact.h"

#include "event/redact_scan.h"
#include "event/secrets.h"

static void hide(struct scan *scan, const char *from, const char *to)
{
    if (from >= to)
        return;
    buf_append(scan->out, scan->copied, (size_t)(from - scan->copied));
    buf_puts(scan->out, REDACTED);
    scan->copied = scan->at = to;
}

/*
 * A value ends at its closing quote, at the end of the argument if `whole` is set, or else at the
 * end of the shell word.
 */
struct value {
    const char *start;
    const char *quote;
    bool whole;
    bool listed; /* without a quote, a comma or a bracket ends it too */
};

static struct value value_at(const struct scan *scan, const char *at, bool whole)
{
    const char *quote = whole ? NULL : scan_quote_at(scan, at);

    return (struct value){at + (quote ? strlen(quote) : 0), quote, whole, false};
}

/* Whether a shell would expand nothing in it. */
static bool is_literal(const struct value *value)
{
    return value->whole || (value->quote && strchr(value->quote, '\''));
}

/*
 * Returns how many bytes the value's character at `at` takes: 0 at the value's end, and more than 1
 * for an escape.
 */
static size_t step_at(const struct scan *scan, const struct value *value, const char *at)
{
    const char *quote = scan_quote_at(scan, at);
    char byte = peek(scan, at, 0);

    if (!byte || value->whole)
        return byte != '\0';
    /* A command substitution ends the value, so that redaction cannot hide a command. */
    if (!is_literal(value) && (byte == '`' || has_prefix(scan, at, "$(")))
        return 0;
    if (value->quote && quote && quote != value->quote && strlen(quote) > strlen(value->quote))
        return strlen(quote);
    if (value->quote)
        return !has_prefix(scan, at, value->quote);
    if (quote || is_one_of(byte, " \t\r\n;&|<>()") || has_prefix(scan, at, "\\\n"))
        return 0;
    if (value->listed && is_one_of(byte, ",]"))
        return 0;
    return byte == '\\' && peek(scan, at, 1) ? 2 : 1;
}

/*
 * Whether the value needs no redaction: it is a variable or command that refers to a secret, a word
 * such as "true", or the text after a closing quote.
 */
static bool is_harmless(const struct scan *scan, const struct value *value)
{
    const char *at = value->start;
    struct text word = scan_word_at(scan, at + (peek(scan, at, 0) == '$'), LOOK_AHEAD);
    bool alone = !step_at(scan, value, word.data + word.size);

    if (value->quote && is_one_of(peek(scan, at, 0), " \t\n);|"))
        return true;
    if (has_prefix(scan, at, "$(") || has_prefix(scan, at, "${") || has_prefix(scan, at, "`"))
        return true;
    if (word.data > at)
        return alone && word.size && (!is_literal(value) || memchr(word.data, '_', word.size));
    return alone && word_among(word, " true false yes no on off none null 0 1 2 ");
}

static void hide_value(struct scan *scan, struct value value)
{
    const char *end = value.start;

    if (is_harmless(scan, &value))
        return;
    for (size_t step; (step = step_at(scan, &value, end));)
        end += step;
    hide(scan, value.start, end);
}

/* Hides what follows the first `separator` of a value, as in user:password. */
static void hide_after(struct scan *scan, struct value value, char separator)
{
    for (size_t i = 0; i < LOOK_AHEAD && step_at(scan, &value, value.start + i); i++) {
        if (value.start[i] == separator) {
            value.start += i + 1;
            hide_value(scan, value);
            return;
        }
    }
}

/* Finds the argument, shell word or list item after `word`. Returns false if that is an option. */
static bool next_value(const struct scan *scan, struct text word, struct value *value)
{
    const char *item = scan_next_item(scan, word);
    const char *end = scan_is_quoted(scan, word) ? scan_skip_quote(scan, scan->at) : scan->at;
    const char *at = scan_skip_blanks(scan, end);
    bool whole = scan->at < scan->end && !*scan->at;

    if (item) {
        *value = value_at(scan, item, false);
        value->listed = item[-1] != ' ' || item[-2] != '-';
        return peek(scan, value->start, 0) != '-';
    }
    if (!whole && at == end)
        return false;
    *value = value_at(scan, whole ? at + 1 : at, whole);
    return value->quote || peek(scan, value->start, 0) != '-';
}

/* Finds a value that has a key of its own, as in {"name": "TOKEN", "value": "..."}. */
static bool paired_value(const struct scan *scan, struct value *value)
{
    const char *at = scan_skip_lines(scan, scan_skip_quote(scan, scan->at));
    struct text key;

    if (peek(scan, at, 0) == ',')
        at = scan_skip_lines(scan, at + 1);
    key = scan_word_at(scan, scan_skip_quote(scan, at), LOOK_AHEAD);
    at = scan_skip_blanks(scan, scan_skip_quote(scan, key.data + key.size));
    if (!word_among(key, " value parametervalue ") || !is_one_of(peek(scan, at, 0), ":="))
        return false;
    *value = value_at(scan, scan_skip_blanks(scan, at + 1), false);
    return true;
}

/* Whether `word` starts an argument that no shell will split. */
static bool starts_argument(const struct scan *scan, struct text word)
{
    return word.data == scan->argument && (!scan->script || word.data[0] == '-');
}

/* Whether an option other than -c stands before `at`, as in -e "NAME=two words". */
static bool follows_option(const struct scan *scan, const char *at)
{
    const char *start = at - 1;

    if (byte_before(scan, at) != ' ' || byte_before(scan, start) == 'c')
        return false;
    while (at - start < LOOK_AHEAD && is_word_byte(byte_before(scan, start)))
        start--;
    return *start == '-';
}

/* Returns the value at `at`. It belongs to the name `word`, and may be inside the same quotes. */
static struct value value_of(const struct scan *scan, struct text word, const char *at)
{
    struct value value = value_at(scan, at, starts_argument(scan, word));
    const char *around = scan_quote_before(scan, word.data);

    if (!value.quote && around && !scan_quote_at(scan, scan->at) &&
        (follows_option(scan, word.data - strlen(around)) ||
         (word.data[0] == '-' && scan_starts_item(scan, word))))
        value.quote = around;
    return value;
}

static void hide_if(struct scan *scan, enum secrecy secrecy, struct value value)
{
    if (secrecy == SECRET_YES || looks_generated(rest_from(scan, value.start)))
        hide_value(scan, value);
}

/* "Name: value" may be a header, JSON or YAML, but it may also be prose or a type declaration. */
static void redact_colon(struct scan *scan, struct text name, enum secrecy secrecy, const char *at)
{
    bool header = memchr(name.data + 1, '-', name.size - 1) ||
                  word_among(name, " authorization cookie apikey ");
    struct value value = value_of(scan, name, scan_skip_blanks(scan, at));
    struct text scheme = scan_word_at(scan, value.start, LOOK_AHEAD);

    value.whole |= header && !scan->script && byte_before(scan, name.data) == '=';
    if (word_among(scheme, " bearer basic token digest negotiate apikey ") &&
        peek(scan, scheme.data, scheme.size) == ' ')
        value.start = scan_skip_blanks(scan, scheme.data + scheme.size);
    else if (!header && !is_one_of(byte_before(scan, value.start), "'\""))
        secrecy = SECRET_MAYBE;
    hide_if(scan, secrecy, value);
}

static void redact_named(struct scan *scan, struct text name, enum secrecy secrecy)
{
    struct value value = value_at(scan, scan->at, false);
    const char *sign = scan_skip_blanks(scan, value.start);

    if (peek(scan, sign, 0) == ':' && !is_one_of(peek(scan, sign, 1), ":/")) {
        redact_colon(scan, name, secrecy, sign + 1);
    } else if (peek(scan, sign, 0) == '=' && peek(scan, sign, 1) != '=') {
        value = sign == scan->at ? value_of(scan, name, sign + 1)
                                 : value_at(scan, scan_skip_blanks(scan, sign + 1), false);
        hide_if(scan, sign == scan->at || value.quote ? secrecy : SECRET_MAYBE, value);
    } else if (paired_value(scan, &value)) {
        hide_if(scan, secrecy, value);
    } else if (next_value(scan, name, &value)) {
        if (name.data[0] == '-' || (scan->setting && !word_among(name, " secret token ")))
            hide_if(scan, secrecy, value);
        else if (word_among(name, " bearer "))
            hide_if(scan, SECRET_MAYBE, value);
    }
}

static void redact_option(struct scan *scan, struct text word, const struct secret_match *match)
{
    const struct secret_option *option = match->option;
    const char *after = word.data + match->size;
    struct value value;

    if (!next_value(scan, word, &value) || after < scan->at) {
        if (option->option[1] == '-' && peek(scan, after, 0) == '=')
            after++;
        else if (!option->attached || (after == scan->at && scan_is_quoted(scan, word)))
            return;
        value = value_at(scan, after, starts_argument(scan, word));
        if (!value.quote && scan_starts_item(scan, word))
            value.quote = scan_quote_before(scan, word.data);
    } else if (!option->separate) {
        return;
    }
    if (option->after) {
        hide_after(scan, value, option->after);
    } else {
        hide_value(scan, value);
        /* In `sshpass -p secret ssh -p 22`, the second -p belongs to another program. */
        scan->options &= ~match->bit;
    }
}

/* Redacts the tokens in a word, including those between the dots of a host name. */
static bool redact_tokens(struct scan *scan, struct text word)
{
    const char *end = word.data + word.size;
    bool found = false;

    for (const char *at = word.data; at && end - at >= TOKEN_MIN;) {
        size_t prefix,
            size = token_length((struct text){at, (size_t)(end - at)}, at == word.data, &prefix);

        if (size)
            hide(scan, at + prefix, at + size);
        found |= size > 0;
        at = memchr(at + size, '.', (size_t)(end - at) - size);
        at = at ? at + 1 : NULL;
    }
    scan->at = end;
    return found;
}

/* Redacts the password of scheme://user:password@host, or a token in place of the user. */
static void redact_url(struct scan *scan)
{
    const char *start = scan->at + strlen("://");
    const char *colon = NULL, *sign = NULL;

    for (const char *at = start; peek(scan, at, 0) && !is_one_of(*at, "/ \t\n'\""); at++) {
        if (*at == '@')
            sign = at;
        else if (*at == ':' && !colon)
            colon = at;
    }
    if (!sign)
        return;
    if (looks_generated(rest_from(scan, start)))
        hide(scan, start, sign);
    else if (colon && colon < sign && colon[1] != '$')
        hide(scan, colon + 1, sign);
}

/* Redacts the body of a PEM private key, up to its END line or to where it was cut off. */
static void redact_private_key(struct scan *scan)
{
    static const char label[] = "PRIVATE KEY-----";
    const char *found =
        memmem(scan->at, MIN_OF(rest_from(scan, scan->at).size, 32U), label, strlen(label));
    const char *start, *end;

    if (!found || memchr(scan->at, '\0', (size_t)(found - scan->at)))
        return;
    for (end = start = found + strlen(label); !has_prefix(scan, end, "-----END"); end++) {
        if (!is_word_byte(peek(scan, end, 0)) && !is_one_of(peek(scan, end, 0), "+/=:, \t\r\n\\"))
            break;
    }
    hide(scan, start, end);
}

static void note_context(struct scan *scan, struct text word)
{
    if (word.data[0] == '-') {
        if (word.data == scan->argument)
            scan->script_next = scan->script || (word.size <= 4 && word.data[word.size - 1] == 'c');
    } else if (!peek(scan, scan->at, 0) || *scan->at == ' ' ||
               (scan_quote_at(scan, scan->at) &&
                peek(scan, scan_skip_quote(scan, scan->at), 0) == ',') ||
               scan_next_item(scan, word)) {
        scan->options |= secret_options_of(word);
        scan->setting |= word_among(word, " set config setenv ");
        scan->remote |= word_among(word, " ssh watch ");
    }
}

static void redact_word(struct scan *scan)
{
    struct text word = scan_word_at(scan, scan->at, SIZE_MAX);
    struct secret_match match;
    enum secrecy secrecy;

    if (redact_tokens(scan, word))
        return;
    if (has_prefix(scan, scan->at, "://")) {
        redact_url(scan);
    } else if (text_equal(word, text_of("-----BEGIN")) ||
               text_equal(word, text_of("n-----BEGIN"))) {
        redact_private_key(scan);
    } else if (word.data[0] == '-' && secret_option_find(scan->options, word, &match)) {
        redact_option(scan, word, &match);
    } else {
        note_context(scan, word);
        if ((secrecy = secrecy_of(word)) != SECRET_NO)
            redact_named(scan, word, secrecy);
    }
}

static void redact(struct buf *out, struct text text, bool script)
{
    struct scan scan = {.out = out, .script = script};

    if (!text.size)
        return;
    scan.start = scan.at = scan.copied = scan.argument = text.data;
    scan.end = text.data + text.size;
    while (scan.at < scan.end) {
        if (is_word_byte(*scan.at)) {
            redact_word(&scan);
            continue;
        }
        if (!*scan.at) {
            scan.argument = scan.at + 1;
            scan.script = scan.script_next || scan.remote;
            scan.script_next = false;
        } else if (scan.script && is_one_of(*scan.at, ";|&\n") &&
                   !is_one_of(byte_before(&scan, scan.at), *scan.at == '\n' ? "\\,[" : "\\")) {
            scan.options = 0;
            scan.setting = false;
        }
        scan.at++;
    }
    buf_append(out, scan.copied, (size_t)(scan.end - scan.copied));
}

void redact_args(struct buf *out, struct text args)
{
    redact(out, args, false);
    if (args.size && args.data[args.size - 1])
        buf_putc(out, '\0');
}

void redact_script(struct buf *out, struct text script)
{
    redact(out, script, true);
}

bool redact_is_secret_name(struct text name)
{
    enum secrecy secrecy = secrecy_of(name);

    return secrecy == SECRET_YES || (secrecy == SECRET_MAYBE && memchr(name.data, '_', name.size));
}
