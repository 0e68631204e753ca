#include "daemon/sessions/spec.h"

#include <limits.h>

#include "base/mem.h"
#include "event/redact.h"
#include "exporters/format/encoder.h"
#include "policy/variables.h"

enum {
    VARIABLES_MAX = 64,
    SECRET_NAMES_BYTES_MAX = 16384,
};

enum kind {
    KIND_BOOL,
    KIND_U32,
    KIND_U64,
    KIND_STRING,
    KIND_STRINGS,
    KIND_BYTES,
};

#define KIND_OF(member)                                                                            \
    _Generic((member),                                                                             \
        bool: KIND_BOOL,                                                                           \
        uint32_t: KIND_U32,                                                                        \
        uint64_t: KIND_U64,                                                                        \
        char *: KIND_STRING,                                                                       \
        struct strings: KIND_STRINGS,                                                              \
        struct buf: KIND_BYTES)
#define MEMBER(tag, name, required)                                                                \
    {tag, KIND_OF((struct session_spec){0}.name), offsetof(struct session_spec, name), #name,      \
     required}
#define REQUIRED(tag, name) MEMBER(tag, name, true)
#define OPTIONAL(tag, name) MEMBER(tag, name, false)

static const struct member {
    enum message_tag tag;
    enum kind kind;
    size_t offset;
    const char *name;
    bool required;
} members[] = {
    REQUIRED(TAG_SESSION, id),
    REQUIRED(TAG_BOOT, boot_id),
    REQUIRED(TAG_TIME, time),
    REQUIRED(TAG_UID, uid),
    REQUIRED(TAG_GID, gid),
    REQUIRED(TAG_CALLER, caller),
    OPTIONAL(TAG_PARENT, parent),
    OPTIONAL(TAG_ORIGIN, origin),
    OPTIONAL(TAG_PID, pid),
    OPTIONAL(TAG_LAUNCHER, launcher),
    OPTIONAL(TAG_PROCESS_START, process_start),
    OPTIONAL(TAG_TOKEN, token),
    OPTIONAL(TAG_COMMAND, command),
    OPTIONAL(TAG_COMMAND_CUT, command_cut),
    OPTIONAL(TAG_CWD, cwd),
    OPTIONAL(TAG_HOME, home),
    OPTIONAL(TAG_VARIABLE, variables),
    OPTIONAL(TAG_SECRET_VARIABLES, secret_variables),
    OPTIONAL(TAG_AGENT_PROFILE, agent_profile),
    OPTIONAL(TAG_OWN_FILE, own_files),
    OPTIONAL(TAG_OWN_SECRET, own_secrets),
    OPTIONAL(TAG_ROOT_FILE, root_file),
    OPTIONAL(TAG_HOST_ROOT, host_root),
    OPTIONAL(TAG_ENCLOSED, enclosed),
    OPTIONAL(TAG_IMAGE_HOME, image_home),
    OPTIONAL(TAG_PARTIAL, partial),
    OPTIONAL(TAG_LOG_FILE, log_file),
    OPTIONAL(TAG_LOG_PATH, log_path),
    OPTIONAL(TAG_LOG_FORMAT, log_format),
    OPTIONAL(TAG_LOG_SHARED, log_shared),
    OPTIONAL(TAG_CGROUP, cgroup),
    OPTIONAL(TAG_ANCHOR, anchor),
    OPTIONAL(TAG_WATCH, watch),
    OPTIONAL(TAG_WORKLOAD, workload),
    OPTIONAL(TAG_PATTERN, patterns),
    OPTIONAL(TAG_POD, pods),
    OPTIONAL(TAG_CONFIGURED, configured),
};

void spec_free(struct session_spec *spec)
{
    for (const struct member *member = members; member < members + ARRAY_SIZE(members); member++) {
        void *value = (char *)spec + member->offset;

        if (member->kind == KIND_STRING)
            free(*(char **)value);
        else if (member->kind == KIND_STRINGS)
            strings_free(value);
        else if (member->kind == KIND_BYTES)
            buf_free(value);
    }
    *spec = (struct session_spec){0};
}

static void encode_member(struct buf *out, const struct member *member, const void *value)
{
    const struct buf *bytes = value;

    switch (member->kind) {
    case KIND_BOOL:
        message_put_number(out, member->tag, *(const bool *)value);
        break;
    case KIND_U32:
        message_put_number(out, member->tag, *(const uint32_t *)value);
        break;
    case KIND_U64:
        message_put_number(out, member->tag, *(const uint64_t *)value);
        break;
    case KIND_STRING:
        message_put_string(out, member->tag, *(char *const *)value);
        break;
    case KIND_STRINGS:
        message_put_strings(out, member->tag, value);
        break;
    case KIND_BYTES:
        message_put(out, member->tag, bytes->data, bytes->size);
        break;
    }
}

void spec_encode(const struct session_spec *spec, struct buf *out)
{
    message_begin(out, MESSAGE_SAVED_SESSION);
    for (const struct member *member = members; member < members + ARRAY_SIZE(members); member++)
        encode_member(out, member, (const char *)spec + member->offset);
}

static bool decode_member(const struct message *saved, const struct member *member, void *value)
{
    struct text field = message_text(saved, member->tag);
    uint64_t number = message_number(saved, member->tag, 0);

    if (!field.data)
        return !member->required;
    switch (member->kind) {
    case KIND_BOOL:
        *(bool *)value = number != 0;
        return field.size == sizeof(number);
    case KIND_U32:
        *(uint32_t *)value = (uint32_t)number;
        return field.size == sizeof(number) && number < UINT32_MAX;
    case KIND_U64:
        *(uint64_t *)value = number;
        return field.size == sizeof(number);
    case KIND_STRING:
        *(char **)value = xstrdup(field.data);
        break;
    case KIND_STRINGS:
        message_strings(saved, member->tag, value);
        break;
    case KIND_BYTES:
        buf_append(value, field.data, field.size);
        break;
    }
    return true;
}

int spec_decode(const struct message *saved, struct session_spec *out, struct error *error)
{
    *out = (struct session_spec){0};
    for (const struct member *member = members; member < members + ARRAY_SIZE(members); member++) {
        if (!decode_member(saved, member, (char *)out + member->offset))
            return error_set(error, EBADMSG, "its %s is missing or malformed", member->name);
    }
    if (out->origin > ORIGIN_WATCH)
        return error_set(error, EBADMSG, "its origin is unknown");
    return 0;
}

static bool is_list(struct text text, size_t most)
{
    return text.size && text.size <= most && text.data[text.size - 1] == '\0';
}

/* A folder that is not an absolute path is left out, like a variable that is not set. */
static char *read_folder(const struct message *request, enum message_tag tag)
{
    const char *path = message_string(request, tag);

    return path && *path == '/' && strlen(path) < PATH_MAX ? xstrdup(path) : NULL;
}

static int read_variables(struct strings *out, const struct message *request, struct error *error)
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
            strings_add(out, entry.data);
    }
    return 0;
}

int spec_read_command(struct session_spec *spec, const struct message *request, struct error *error)
{
    struct text command = message_text(request, TAG_COMMAND);
    struct text secrets = message_text(request, TAG_SECRET_VARIABLES);
    const struct encoder *encoder;

    if (!is_list(command, COMMAND_BYTES_MAX))
        return error_set(error, EPROTO, "the request's command is missing or malformed");
    if (encoder_find(message_string(request, TAG_LOG_FORMAT), &encoder, error) < 0)
        return -EINVAL;
    redact_args(&spec->command, command);
    spec->command_cut = message_number(request, TAG_COMMAND_CUT, 0);
    spec->log_shared = message_number(request, TAG_LOG_SHARED, 0);
    spec->log_format = xstrdup(encoder->name);
    spec->home = read_folder(request, TAG_HOME);
    spec->cwd = read_folder(request, TAG_CWD);
    if (is_list(secrets, SECRET_NAMES_BYTES_MAX))
        buf_append(&spec->secret_variables, secrets.data, secrets.size);
    return read_variables(&spec->variables, request, error);
}
