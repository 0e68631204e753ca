/*
 * One walk over a struct's members that either packs or unpacks them, so that the two directions
 * cannot drift apart. Packing never writes to the struct.
 */
#pragma once

#include "base/mem.h"
#include "base/pack.h"

/* Exactly one member is set. */
struct codec {
    struct buf *out;
    struct unpacker *in;
};

#define CODEC_NUMBER(codec, member, max)                                                           \
    ((codec)->in ? (void)((member) = (__typeof__(member))unpack_number((codec)->in, (max)))        \
                 : pack_number((codec)->out, (uint64_t)(member)))

/*
 * An array's length. Unpacking allocates that many zeroed items, which the caller then visits. The
 * array is sized exactly, so ARRAY_PUSH() must not be used on it.
 */
#define CODEC_ARRAY(codec, items, count, max)                                                      \
    ((codec)->in ? (void)((count) = unpack_count((codec)->in, (max)),                              \
                          (items) = (count) ? xcalloc((count), sizeof(*(items))) : NULL)           \
                 : pack_number((codec)->out, (count)))

/* A false condition is a fault in the message that is being unpacked. */
static inline void codec_require(const struct codec *codec, bool condition)
{
    if (codec->in && !condition)
        codec->in->failed = true;
}

static inline void codec_bytes(const struct codec *codec, void *data, size_t size)
{
    if (codec->in)
        unpack_into(codec->in, data, size);
    else
        pack_bytes(codec->out, data, size);
}

/* A string that may be null. */
static inline void codec_optional(const struct codec *codec, char **string, size_t max)
{
    const char *packed = codec->in ? unpack_string(codec->in) : NULL;

    if (!codec->in)
        pack_string(codec->out, *string);
    else if (packed)
        *string = xstrdup(packed);
    codec_require(codec, !packed || strlen(packed) <= max);
}

/* A string that is neither null nor empty. */
static inline void codec_string(const struct codec *codec, char **string, size_t max)
{
    codec_optional(codec, string, max);
    codec_require(codec, *string && **string);
}
