#include "policy/shipped.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "policy/policy.h"

static bool has_command(const struct shipped_file *file, const char *command)
{
    CLEANUP(document_free_p) struct document *document = NULL;
    const struct doc_node *commands;

    /* Parsing every profile at every launch would be the larger part of loading one. */
    if (!file->profile || !memmem(file->text, file->size, command, strlen(command)) ||
        document_parse(file->path, (const char *)file->text, file->size, &document, NULL) < 0)
        return false;
    commands = doc_get(doc_get(document->root, "agent"), "commands");
    for (size_t i = 0; i < doc_length(commands); i++) {
        if (strcmp(doc_at(commands, i)->text, command) == 0)
            return true;
    }
    return false;
}

static const struct shipped_file *find_by_command(const char *command)
{
    for (const struct shipped_file *file = shipped_files; file->name; file++) {
        if (has_command(file, command))
            return file;
    }
    return NULL;
}

const char *policy_profile_for(const char *command)
{
    const char *slash = strrchr(command, '/');
    const struct shipped_file *file = find_by_command(slash ? slash + 1 : command);

    return file ? file->name : "default";
}

/* Letters and digits alone, in lower case, less a closing "cli". */
static char *fold(const char *name)
{
    struct buf out = {0};

    for (; *name; name++) {
        if (!strchr("-_ ", *name))
            buf_putc(&out, (char)tolower((unsigned char)*name));
    }
    if (out.size > 3 && memcmp(out.data + out.size - 3, "cli", 3) == 0)
        out.size -= 3;
    return buf_string(&out);
}

const struct shipped_file *shipped_find(const char *name)
{
    AUTO_FREE char *wanted = fold(name);
    const struct shipped_file *file;

    for (file = shipped_files; file->name; file++) {
        AUTO_FREE char *folded = fold(file->name);

        if (strcmp(folded, wanted) == 0)
            return file;
    }
    file = find_by_command(name);
    return file ? file : find_by_command(wanted);
}

char *shipped_suggest(const char *name)
{
    AUTO_FREE const char **names = NULL;
    AUTO_BUF struct buf profiles = {0};
    const char *nearest;
    size_t count = 0;

    for (const struct shipped_file *file = shipped_files; file->name; file++) {
        *ARRAY_PUSH(names, count) = file->name;
        if (file->profile)
            buf_printf(&profiles, "%s%s", profiles.size ? ", " : "", file->name);
    }
    *ARRAY_PUSH(names, count) = NULL;
    nearest = nearest_word(name, names);
    if (nearest)
        return xasprintf("did you mean '%s'?", nearest);
    return xasprintf("the profiles are %s", buf_string(&profiles));
}
