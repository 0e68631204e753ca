#include "base/pack.h"

#include "base/mem.h"

void pack_number(struct buf *out, uint64_t number)
{
    buf_append(out, &number, sizeof(number));
}

void pack_bytes(struct buf *out, const void *data, size_t size)
{
    pack_number(out, size);
    buf_append(out, data, size);
}

void pack_string(struct buf *out, const char *string)
{
    pack_bytes(out, string, string ? strlen(string) + 1 : 0);
}

void pack_strings(struct buf *out, const struct strings *strings)
{
    pack_number(out, strings->count);
    for (size_t i = 0; i < strings->count; i++)
        pack_string(out, strings->items[i]);
}

static struct text take(struct unpacker *in, uint64_t size)
{
    struct text taken = {in->rest.data, size};

    in->failed |= size > in->rest.size;
    if (in->failed || !size)
        return (struct text){0};
    in->rest.data += size;
    in->rest.size -= size;
    return taken;
}

uint64_t unpack_number(struct unpacker *in, uint64_t max)
{
    uint64_t number = 0;
    struct text bytes = take(in, sizeof(number));

    if (bytes.size)
        memcpy(&number, bytes.data, sizeof(number));
    in->failed |= number > max;
    return in->failed ? 0 : number;
}

size_t unpack_count(struct unpacker *in, size_t max)
{
    /* Every item takes at least one number. */
    return unpack_number(in, MIN_OF(max, in->rest.size / sizeof(uint64_t)));
}

struct text unpack_bytes(struct unpacker *in)
{
    return take(in, unpack_number(in, UINT64_MAX));
}

void unpack_into(struct unpacker *in, void *out, size_t size)
{
    struct text bytes = unpack_bytes(in);

    in->failed |= bytes.size != size;
    if (in->failed)
        memset(out, 0, size);
    else if (bytes.size)
        memcpy(out, bytes.data, size);
}

const char *unpack_string(struct unpacker *in)
{
    struct text bytes = unpack_bytes(in);

    in->failed |= bytes.size && strnlen(bytes.data, bytes.size) != bytes.size - 1;
    return in->failed ? NULL : bytes.data;
}

char *unpack_optional(struct unpacker *in, size_t max)
{
    const char *string = unpack_string(in);

    in->failed |= string && strlen(string) > max;
    return string ? xstrdup(string) : NULL;
}

char *unpack_copy(struct unpacker *in)
{
    const char *string = unpack_string(in);

    in->failed |= !string;
    return xstrdup(string ?: "");
}

void unpack_strings(struct unpacker *in, struct strings *out)
{
    for (size_t left = unpack_count(in, SIZE_MAX); left && !in->failed; left--)
        *ARRAY_PUSH(out->items, out->count) = unpack_copy(in);
}

bool unpack_done(const struct unpacker *in)
{
    return !in->failed && !in->rest.size;
}
