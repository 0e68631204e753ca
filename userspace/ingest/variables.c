#include "ingest/variables.h"

#include <ctype.h>

#include "base/list.h"
#include "event/redact.h"

#define NAMES_MAX 64
#define NAME_BYTES_MAX 128

static bool is_plain_name(struct text name)
{
    for (size_t i = 0; i < name.size; i++) {
        if (!isalnum((unsigned char)name.data[i]) && !strchr("_.-", name.data[i]))
            return false;
    }
    return name.size && name.size <= NAME_BYTES_MAX;
}

/* For example, a DATABASE_URL with a password in it. */
static bool holds_secret(const char *value)
{
    AUTO_BUF struct buf redacted = {0};

    redact_script(&redacted, text_of(value));
    return strcmp(buf_string(&redacted), value) != 0;
}

void ingest_secret_variables(char *const *environment, struct buf *out)
{
    for (size_t count = 0; environment && *environment && count < NAMES_MAX; environment++) {
        struct text name = {*environment, strcspn(*environment, "=")};
        const char *value = *environment + name.size + 1;

        /* SUDO_COMMAND only repeats the command line, so a secret in it is not from a variable. */
        if (!name.data[name.size] || !*value || !is_plain_name(name) ||
            text_equal(name, text_of("SUDO_COMMAND")))
            continue;
        if (redact_is_secret_name(name) || holds_secret(value)) {
            list_add(out, name);
            count++;
        }
    }
}
