#pragma once

#include <ctype.h>

#include "base/text.h"

/* `out` must have room for twice `size` digits and a NUL. Returns `out`. */
static inline char *hex_format(const void *data, size_t size, char *out)
{
    for (size_t i = 0; i < size * 2; i++)
        out[i] = "0123456789abcdef"[((const uint8_t *)data)[i / 2] >> (i % 2 ? 0 : 4) & 15];
    out[size * 2] = '\0';
    return out;
}

/* Takes exactly twice `size` digits. */
static inline bool hex_parse(struct text text, void *data, size_t size)
{
    uint8_t *bytes = data;

    if (text.size != size * 2)
        return false;
    memset(data, 0, size);
    for (size_t i = 0; i < text.size; i++) {
        int digit = tolower((unsigned char)text.data[i]);

        if (!isxdigit(digit))
            return false;
        bytes[i / 2] =
            (uint8_t)(bytes[i / 2] << 4 | (digit > '9' ? digit - 'a' + 10 : digit - '0'));
    }
    return true;
}
