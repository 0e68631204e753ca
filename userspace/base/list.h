/* A list of texts in one buffer, each NUL-terminated, as the kernel keeps arguments. */
#pragma once

#include "base/text.h"

/* Takes the first item off `rest`. The last item may lack its NUL. */
static inline bool list_next(struct text *rest, struct text *item)
{
    size_t taken;

    if (!rest->size)
        return false;
    *item = (struct text){rest->data, strnlen(rest->data, rest->size)};
    taken = item->size + (item->size < rest->size);
    *rest = (struct text){rest->data + taken, rest->size - taken};
    return true;
}

static inline void list_add(struct buf *list, struct text item)
{
    buf_append(list, item.data, item.size);
    buf_putc(list, '\0');
}
