#include "base/paths.h"

bool path_next(const char **path, struct text *name)
{
    name->data = *path + strspn(*path, "/");
    name->size = strcspn(name->data, "/");
    *path = name->data + name->size;
    return name->size > 0;
}

char *path_join(const char *folder, const char *name)
{
    struct buf out = {0};

    buf_puts(&out, folder);
    buf_putc(&out, '/');
    buf_puts(&out, name);
    return buf_string(&out);
}

char *path_plain(const char *path)
{
    struct buf out = {0};

    for (struct text name; path_next(&path, &name);) {
        if (text_equal(name, text_of(".."))) {
            const char *slash = out.size ? memrchr(out.data, '/', out.size) : NULL;

            out.size = slash ? (size_t)(slash - out.data) : 0;
        } else if (!text_equal(name, text_of("."))) {
            buf_putc(&out, '/');
            buf_append(&out, name.data, name.size);
        }
    }
    if (!out.size)
        buf_putc(&out, '/');
    return buf_string(&out);
}
