#include "daemon/facts.h"

#include <limits.h>

#include "base/mem.h"
#include "event/mask.h"
#include "exporters/format/encoder.h"
#include "policy/policy.h"

enum {
    VARIABLES_MAX = 64,
    SECRET_NAMES_BYTES_MAX = 16384,
};

static bool is_list(struct text text, size_t most)
{
    return text.size && text.size <= most && text.data[text.size - 1] == '\0';
}

/* Like a variable that is not set, a folder that is no absolute path has no part in a policy. */
static void put_folder(struct buf *facts, const struct message *request, enum message_tag tag)
{
    const char *path = message_string(request, tag);

    if (path && *path == '/' && strlen(path) < PATH_MAX)
        message_put_string(facts, tag, path);
}

static int put_variables(struct buf *facts, const struct message *request, struct error *error)
{
    unsigned count = 0;
    struct text entry;

    for (size_t position = 0; message_next(request, TAG_VARIABLE, &position, &entry);) {
        AUTO_FREE char *name = xmemdup(entry.data, strcspn(entry.data, "="));

        if (++count > VARIABLES_MAX)
            return error_set(error, E2BIG, "the request has over %d variables", VARIABLES_MAX);
        if (entry.size >= PATH_MAX)
            return error_set(error, E2BIG, "$%.64s is too long to be a path", name);
        if (strchr(entry.data, '=') && policy_reads_variable(name))
            message_put_string(facts, TAG_VARIABLE, entry.data);
    }
    return 0;
}

int facts_from_request(struct buf *facts, const struct message *request, struct error *error)
{
    struct text command = message_text(request, TAG_COMMAND);
    AUTO_BUF struct buf masked = {0};
    const struct encoder *encoder;

    if (!is_list(command, COMMAND_BYTES_MAX))
        return error_set(error, EPROTO, "the request's command is missing or malformed");
    if (encoder_find(message_string(request, TAG_LOG_FORMAT), &encoder, error) < 0)
        return -EINVAL;
    mask_args(&masked, command);
    message_put(facts, TAG_COMMAND, masked.data, masked.size);
    message_put_number(facts, TAG_COMMAND_CUT, message_number(request, TAG_COMMAND_CUT, 0) != 0);
    message_put_number(facts, TAG_LOG_SHARED, message_number(request, TAG_LOG_SHARED, 0) != 0);
    message_put_string(facts, TAG_LOG_FORMAT, encoder->name);
    put_folder(facts, request, TAG_HOME);
    put_folder(facts, request, TAG_CWD);
    return put_variables(facts, request, error);
}

struct text facts_secret_variables(const struct message *request)
{
    struct text names = message_text(request, TAG_SECRET_VARIABLES);

    return is_list(names, SECRET_NAMES_BYTES_MAX) ? names : (struct text){0};
}
