/* Undoes compression and UTF-16 as bytes arrive, going by how they start. Zero is a fresh one. */
#pragma once

#include <zlib.h>
#include <zstd.h>

#include "base/error.h"
#include "base/text.h"

struct unpack {
    struct buf input; /* the caller appends here */
    size_t taken;
    enum {
        PACKING_UNKNOWN,
        PACKING_NONE,
        PACKING_ZSTD,
        PACKING_GZIP,
    } packing;
    ZSTD_DCtx *zstd;
    z_stream gzip;
    bool within_frame;
    struct buf plain; /* decompressed, and not yet decoded */
    enum {
        ENCODING_UNKNOWN,
        ENCODING_UTF8,
        ENCODING_UTF16LE,
        ENCODING_UTF16BE,
    } encoding;
};

/* Appends a bounded amount of UTF-8. Gives 1, or 0 when it needs more input. */
int unpack_some(struct unpack *unpack, bool at_end, struct buf *out, struct error *error);
void unpack_free(struct unpack *unpack);
