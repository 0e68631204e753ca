#include "policy/shipped.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "yaml/document.h"

/* Whether the list under `key` in the profile's `agent` section has `name`. */
static bool agent_lists(const struct shipped_file *file, const char *key, const char *name)
{
    CLEANUP(document_free_p) struct document *document = NULL;
    const struct doc_node *names;

    /* The text is searched first, since parsing every profile would slow each launch. */
    if (!file->profile || !memmem(file->text, file->size, name, strlen(name)) ||
        document_parse(file->path, (const char *)file->text, file->size, &document, NULL) < 0)
        return false;
    names = doc_get(doc_get(document->root, "agent"), key);
    for (size_t i = 0; i < doc_length(names); i++) {
        if (strcmp(doc_at(names, i)->text, name) == 0)
            return true;
    }
    return false;
}

static const struct shipped_file *find_listing(const char *key, const char *name)
{
    for (const struct shipped_file *file = shipped_files; file->name; file++) {
        if (agent_lists(file, key, name))
            return file;
    }
    return NULL;
}

const char *shipped_agent_for(const char *word)
{
    const struct shipped_file *file =
        find_listing("commands", basename(word)) ?: find_listing("packages", word);

    return file ? file->name : NULL;
}

/* Returns the name in lower case, without separators or a closing "cli". */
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
    file = find_listing("commands", name);
    return file ? file : find_listing("commands", wanted);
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
