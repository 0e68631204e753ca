#include "base/paths.h"

#include "base/buf.h"
#include "base/text.h"

char *path_plain(const char *path)
{
    struct buf out = {0};

    for (const char *at = path; *(at += strspn(at, "/"));) {
        struct text name = {at, strcspn(at, "/")};

        if (text_equal(name, text_of(".."))) {
            const char *slash = out.size ? memrchr(out.data, '/', out.size) : NULL;

            out.size = slash ? (size_t)(slash - out.data) : 0;
        } else if (!text_equal(name, text_of("."))) {
            buf_putc(&out, '/');
            buf_append(&out, name.data, name.size);
        }
        at += name.size;
    }
    if (!out.size)
        buf_putc(&out, '/');
    return buf_string(&out);
}
