#include "forensics/source/transcode.h"

enum {
    CHUNK = 65536,
    MAGIC_SIZE = 4,
};

static bool begins(const struct buf *buf, const char *magic, size_t size)
{
    return buf->size >= size && memcmp(buf->data, magic, size) == 0;
}

static int detect_compression(struct transcoder *transcoder, struct error *error)
{
    const struct buf *input = &transcoder->input;

    if (begins(input, "\3757zX", 4) || begins(input, "BZh", 3) || begins(input, "PK\3\4", 4))
        return error_set(error, EINVAL, "it is packed by xz, bzip2 or zip: unpack it first");
    transcoder->compression = COMPRESSION_NONE;
    if (begins(input, "\x28\xb5\x2f\xfd", 4) || begins(input, "\x50\x2a\x4d\x18", 4)) {
        transcoder->compression = COMPRESSION_ZSTD;
        transcoder->zstd = ZSTD_createDCtx();
        return transcoder->zstd ? 0 : error_errno(error, ENOMEM, "zstd");
    }
    if (begins(input, "\x1f\x8b", 2)) {
        transcoder->compression = COMPRESSION_GZIP;
        if (inflateInit2(&transcoder->gzip, MAX_WBITS + 16) != Z_OK)
            return error_errno(error, ENOMEM, "gzip");
    }
    return 0;
}

static int run_zstd(struct transcoder *transcoder, struct error *error)
{
    ZSTD_inBuffer in = {transcoder->input.data, transcoder->input.size, transcoder->taken};
    ZSTD_outBuffer out = {buf_reserve(&transcoder->plain, CHUNK), CHUNK, 0};
    size_t r = ZSTD_decompressStream(transcoder->zstd, &out, &in);

    if (ZSTD_isError(r))
        return error_set(error, EILSEQ, "its zstd data is damaged: %s", ZSTD_getErrorName(r));
    if (in.pos > transcoder->taken || out.pos)
        transcoder->within_frame = r != 0;
    transcoder->taken = in.pos;
    transcoder->plain.size += out.pos;
    return 0;
}

static int run_gzip(struct transcoder *transcoder, struct error *error)
{
    z_stream *stream = &transcoder->gzip;
    int r;

    stream->next_in = (Bytef *)transcoder->input.data + transcoder->taken;
    stream->avail_in = (uInt)(transcoder->input.size - transcoder->taken);
    stream->next_out = (Bytef *)buf_reserve(&transcoder->plain, CHUNK);
    stream->avail_out = CHUNK;
    r = inflate(stream, Z_NO_FLUSH);
    if (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR)
        return error_set(error, EILSEQ, "its gzip data is damaged");
    if (r != Z_BUF_ERROR)
        transcoder->within_frame = r == Z_OK;
    transcoder->taken = transcoder->input.size - stream->avail_in;
    transcoder->plain.size += CHUNK - stream->avail_out;
    if (r == Z_STREAM_END)
        inflateReset(stream);
    return 0;
}

static int decode(struct transcoder *transcoder, bool at_end, struct buf *out, struct error *error)
{
    struct buf *plain = &transcoder->plain;
    size_t left = plain->size, room = 2 * left;
    char *from = plain->data, *to = buf_reserve(out, room);

    if (!left || (!transcoder->encoding_known && left < MAGIC_SIZE && !at_end))
        return 0;
    if (!transcoder->encoding_known && left >= 2) {
        /* Without a byte order mark, UTF-16 shows by the NUL half of an ASCII character. */
        const char *name = begins(plain, "\xff\xfe", 2) || (from[0] && !from[1])   ? "UTF-16LE"
                           : begins(plain, "\xfe\xff", 2) || (!from[0] && from[1]) ? "UTF-16BE"
                                                                                   : NULL;

        if (begins(plain, "\xff\xfe\0\0", 4) || begins(plain, "\0\0\xfe\xff", 4))
            return error_set(error, EINVAL, "it is UTF-32: save it as UTF-8");
        if (name && (intptr_t)(transcoder->utf16 = iconv_open("UTF-8", name)) == -1) {
            transcoder->utf16 = NULL;
            return error_errno(error, errno, "it is %s, which iconv cannot convert here", name);
        }
    }
    transcoder->encoding_known = true;
    if (!transcoder->utf16) {
        buf_append(out, from, left);
        plain->size = 0;
        return 0;
    }
    /* A lone surrogate becomes a byte that is not UTF-8, so that only its line is damaged. */
    for (; iconv(transcoder->utf16, &from, &left, &to, &room) == SIZE_MAX && errno == EILSEQ;
         from += 2, left -= 2, room--)
        *to++ = '\xff';
    out->size = (size_t)(to - out->data);
    memmove(plain->data, from, plain->size = left);
    return 0;
}

int transcode(struct transcoder *transcoder, bool at_end, struct buf *out, struct error *error)
{
    size_t taken = transcoder->taken, before = out->size;
    bool moved;
    int r = 0;

    if (!transcoder->compression && transcoder->input.size < MAGIC_SIZE && !at_end)
        return 0;
    if (!transcoder->compression && (r = detect_compression(transcoder, error)) < 0)
        return r;
    if (transcoder->compression == COMPRESSION_NONE) {
        buf_append(&transcoder->plain, transcoder->input.data, transcoder->input.size);
        transcoder->taken = transcoder->input.size;
    } else {
        r = transcoder->compression == COMPRESSION_ZSTD ? run_zstd(transcoder, error)
                                                        : run_gzip(transcoder, error);
    }
    if (r < 0 || (r = decode(transcoder, at_end, out, error)) < 0)
        return r;
    moved = transcoder->taken != taken || out->size != before;
    if (transcoder->taken == transcoder->input.size)
        transcoder->taken = transcoder->input.size = 0;
    return moved;
}

void transcode_free(struct transcoder *transcoder)
{
    if (transcoder->compression == COMPRESSION_GZIP)
        inflateEnd(&transcoder->gzip);
    if (transcoder->utf16)
        iconv_close(transcoder->utf16);
    ZSTD_freeDCtx(transcoder->zstd);
    buf_free(&transcoder->input);
    buf_free(&transcoder->plain);
    *transcoder = (struct transcoder){0};
}
