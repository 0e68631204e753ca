/* Masking keeps every argument, and adds nothing but its marks. */
#include "event/redact.h"

static size_t count_of(struct text text, char byte)
{
    size_t count = 0;

    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == byte;
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct text in = {(const char *)data, size};
    AUTO_BUF struct buf out = {0};
    size_t at = 0;

    redact_args(&out, in);
    if (count_of((struct text){out.data, out.size}, 0) !=
        count_of(in, 0) + (size && data[size - 1]))
        abort();
    for (size_t i = 0; i + 1 < out.size; i++) {
        while (out.data[i] != '*' && at < size && in.data[at] != out.data[i])
            at++;
        if (out.data[i] != '*' && at++ >= size)
            abort();
    }
    redact_script(&out, in);
    return 0;
}
