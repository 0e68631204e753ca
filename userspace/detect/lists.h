/* Helpers for lists and paths that are held as struct text. */
#pragma once

#include "base/list.h"

static inline bool list_has(struct text list, struct text wanted)
{
    for (struct text item; list_next(&list, &item);) {
        if (text_equal(item, wanted))
            return true;
    }
    return false;
}

static inline struct text buf_text(const struct buf *buf)
{
    return (struct text){buf->data, buf->size};
}

static inline struct text last_component(struct text path)
{
    const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;

    return slash ? (struct text){slash + 1, (size_t)(path.data + path.size - slash - 1)} : path;
}

/* Whether `path` is below `folder`, which has no '/' at its end. */
static inline bool lies_below(struct text path, struct text folder)
{
    return folder.size && path.size > folder.size && path.data[folder.size] == '/' &&
           memcmp(path.data, folder.data, folder.size) == 0;
}
