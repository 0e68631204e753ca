/* Turns a stream of gzip, zstd or UTF-16 into UTF-8, going by its first bytes. Starts as zero. */
#pragma once

#include <iconv.h>
#include <zlib.h>
#include <zstd.h>

#include "base/error.h"
#include "base/text.h"

struct transcoder {
    struct buf input; /* the caller appends here */
    size_t taken;
    enum {
        COMPRESSION_UNKNOWN,
        COMPRESSION_NONE,
        COMPRESSION_ZSTD,
        COMPRESSION_GZIP,
    } compression;
    ZSTD_DCtx *zstd;
    z_stream gzip;
    bool within_frame;
    struct buf plain; /* decompressed, and not yet decoded */
    bool encoding_known;
    iconv_t utf16; /* null for UTF-8 */
};

/* Appends a bounded amount of UTF-8. Returns 1, or 0 when it needs more input. */
int transcode(struct transcoder *transcoder, bool at_end, struct buf *out, struct error *error);
void transcode_free(struct transcoder *transcoder);
