/* The secrets that a session was handed at launch, by name alone. */
#include <ctype.h>

#include "base/list.h"
#include "event/mask.h"
#include "ingest/ingest.h"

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

/* As DATABASE_URL does with a password in it. */
static bool holds_secret(const char *value)
{
    AUTO_BUF struct buf masked = {0};

    mask_script(&masked, text_of(value));
    return strcmp(buf_string(&masked), value) != 0;
}

void detect_secret_variables(char *const *environment, struct buf *out)
{
    for (size_t count = 0; environment && *environment && count < NAMES_MAX; environment++) {
        struct text name = {*environment, strcspn(*environment, "=")};
        const char *value = *environment + name.size + 1;

        /* SUDO_COMMAND repeats the command line, whose secrets are no variable's. */
        if (!name.data[name.size] || !*value || !is_plain_name(name) ||
            text_equal(name, text_of("SUDO_COMMAND")))
            continue;
        if (mask_is_secret_name(name) || holds_secret(value)) {
            list_add(out, name);
            count++;
        }
    }
}
