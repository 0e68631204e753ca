#include "cli/client.h"

int client_try(const char *state, const struct buf *request, struct error *error)
{
    AUTO_LINK struct link link = LINK_NONE;
    struct message reply;
    int r = link_connect(&link, state, error);

    if (r == 0)
        r = link_ask(&link, request, -1, &reply, error);
    return r < 0 ? r : client_print(&reply);
}

int client_print(const struct message *reply)
{
    fputs(message_string(reply, TAG_TEXT) ?: "", stdout);
    fflush(stdout);
    say_notes(reply);
    return message_number(reply, TAG_STATUS, 0) != 0;
}

int client_ask(const char *state, const struct buf *request)
{
    struct error error;
    int r = client_try(state, request, &error);

    return r < 0 ? cli_fail(&error, 1) : r;
}

void client_put_grant(struct buf *request, const char *word)
{
    AUTO_FREE char *cwd = realpath(".", NULL);
    const char *scheme = strstr(word, "://");

    if (scheme && starts_with(word, "unix://"))
        message_put_string(request, TAG_ALLOW, scheme + 3);
    else if (scheme)
        message_put(request, TAG_ALLOW, scheme + 3, strcspn(scheme + 3, "/?#"));
    else if (starts_with(word, "~/") && getenv("HOME"))
        message_printf(request, TAG_ALLOW, "%s%s", getenv("HOME"), word + 1);
    else if (*word != '/' && *word != '@' && (*word == '.' || strchr(word, '/')) && cwd)
        message_printf(request, TAG_ALLOW, "%s/%s", cwd, word);
    else
        message_put_string(request, TAG_ALLOW, word);
}
