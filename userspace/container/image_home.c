#include "container/image_home.h"

#include <limits.h>

#include "base/mem.h"

enum {
    UID_FIELD = 2,
    HOME_FIELD = 5,
};

uid_t uid_in_namespace(const char *map, uid_t uid)
{
    for (char *at = (char *)map; *at;) {
        unsigned long inside = strtoul(at, &at, 10);
        unsigned long outside = strtoul(at, &at, 10);
        unsigned long count = strtoul(at, &at, 10);

        if (!count)
            break;
        if (uid >= outside && uid - outside < count)
            return (uid_t)(inside + (uid - outside));
    }
    return (uid_t)-1;
}

static bool is_uid(const char *text, uid_t uid)
{
    char *end;

    return *text >= '0' && *text <= '9' && strtoul(text, &end, 10) == uid && !*end;
}

char *passwd_home(struct text passwd, uid_t uid)
{
    AUTO_FREE char *copy = xmemdup(passwd.data ?: "", passwd.size);
    char *rest = copy;

    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *fields[HOME_FIELD + 1];

        line[strcspn(line, "\r")] = '\0';
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
            fields[i] = strsep(&line, ":") ?: "";
        if (*fields[0] == '#' || !is_uid(fields[UID_FIELD], uid))
            continue;
        if (*fields[HOME_FIELD] != '/' || strlen(fields[HOME_FIELD]) >= PATH_MAX)
            break;
        return xstrdup(fields[HOME_FIELD]);
    }
    return NULL;
}
