#include "launcher/agent_script.h"

#include "base/list.h"
#include "policy/launchers.h"

#define SEPARATORS ";&|()\n"
#define BLANKS " \t"
/* The agent's name is looked for among this many words of a command. */
#define WORDS_MAX 32

/* Quotes and backslashes keep blanks and separators inside a word. */
static const char *word_end(const char *at)
{
    for (char quote = '\0'; *at && (quote || !strchr(SEPARATORS BLANKS, *at)); at++) {
        if (*at == '\\' && quote != '\'' && at[1])
            at++;
        else if (*at == quote)
            quote = '\0';
        else if (!quote && (*at == '\'' || *at == '"'))
            quote = *at;
    }
    return at;
}

/* A word with a blank in it is a nested script, so it is mangled and matches no agent. */
static void add_word(struct buf *words, const char *at, const char *end)
{
    for (; at < end; at++) {
        if (!strchr("'\"", *at))
            buf_append(words, strchr(SEPARATORS BLANKS, *at) ? "_" : at, 1);
    }
    buf_putc(words, '\0');
}

static void add_quoted(struct buf *out, struct text options)
{
    for (struct text option; list_next(&options, &option);) {
        buf_putc(out, ' ');
        text_quote_for_shell(out, option);
    }
}

char *agent_script_with_options(const char *script, const char *agent, struct text options)
{
    AUTO_BUF struct buf out = {0}, words = {0};
    unsigned count = 0;
    bool added = false;

    for (const char *at = script, *end; *at; at = end) {
        end = strchr(SEPARATORS BLANKS, *at) ? at + 1 : word_end(at);
        buf_append(&out, at, (size_t)(end - at));
        if (strchr(SEPARATORS, *at))
            words.size = count = 0;
        if (strchr(SEPARATORS BLANKS, *at) || count++ >= WORDS_MAX)
            continue;
        add_word(&words, at, end);
        if (strcmp(profile_for_arguments((struct text){words.data, words.size}), agent) == 0) {
            add_quoted(&out, options);
            count = WORDS_MAX;
            added = true;
        }
    }
    buf_string(&out);
    return added ? take_ptr(out.data) : NULL;
}
