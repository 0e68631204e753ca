#include "forensics/source/unpack.h"

#include "base/mem.h"

enum {
    CHUNK = 65536,
    SNIFF = 4,
};

static bool begins(const struct buf *buf, const char *magic, size_t size)
{
    return buf->size >= size && memcmp(buf->data, magic, size) == 0;
}

static int sniff_packing(struct unpack *unpack, struct error *error)
{
    const struct buf *input = &unpack->input;

    if (begins(input,
               "\xfd"
               "7zX",
               4) ||
        begins(input, "BZh", 3) || begins(input, "PK\3\4", 4))
        return error_set(error, EINVAL, "it is packed by xz, bzip2 or zip: unpack it first");
    unpack->packing = PACKING_NONE;
    if (begins(input, "\x28\xb5\x2f\xfd", 4) || begins(input, "\x50\x2a\x4d\x18", 4)) {
        unpack->packing = PACKING_ZSTD;
        unpack->zstd = ZSTD_createDCtx();
        return unpack->zstd ? 0 : error_errno(error, ENOMEM, "zstd");
    }
    if (begins(input, "\x1f\x8b", 2)) {
        unpack->packing = PACKING_GZIP;
        if (inflateInit2(&unpack->gzip, MAX_WBITS + 16) != Z_OK)
            return error_errno(error, ENOMEM, "gzip");
    }
    return 0;
}

static int run_zstd(struct unpack *unpack, struct error *error)
{
    ZSTD_inBuffer in = {unpack->input.data, unpack->input.size, unpack->taken};
    ZSTD_outBuffer out = {buf_reserve(&unpack->plain, CHUNK), CHUNK, 0};
    size_t r = ZSTD_decompressStream(unpack->zstd, &out, &in);

    if (ZSTD_isError(r))
        return error_set(error, EILSEQ, "its zstd data is damaged: %s", ZSTD_getErrorName(r));
    if (in.pos > unpack->taken || out.pos)
        unpack->within_frame = r != 0;
    unpack->taken = in.pos;
    unpack->plain.size += out.pos;
    return 0;
}

static int run_gzip(struct unpack *unpack, struct error *error)
{
    z_stream *stream = &unpack->gzip;
    int r;

    stream->next_in = (Bytef *)unpack->input.data + unpack->taken;
    stream->avail_in = (uInt)(unpack->input.size - unpack->taken);
    stream->next_out = (Bytef *)buf_reserve(&unpack->plain, CHUNK);
    stream->avail_out = CHUNK;
    r = inflate(stream, Z_NO_FLUSH);
    if (r != Z_OK && r != Z_STREAM_END && r != Z_BUF_ERROR)
        return error_set(error, EILSEQ, "its gzip data is damaged");
    if (r != Z_BUF_ERROR)
        unpack->within_frame = r == Z_OK;
    unpack->taken = unpack->input.size - stream->avail_in;
    unpack->plain.size += CHUNK - stream->avail_out;
    if (r == Z_STREAM_END)
        inflateReset(stream);
    return 0;
}

static void put_utf8(struct buf *out, uint32_t c)
{
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);

    buf_putc(out, (char)(more ? 0xff80 >> more | c >> (6 * more) : c));
    while (more--)
        buf_putc(out, (char)(0x80 | (c >> (6 * more) & 0x3f)));
}

static uint32_t unit_at(const struct unpack *unpack, size_t at)
{
    const uint8_t *bytes = (const uint8_t *)unpack->plain.data + at;

    return unpack->encoding == ENCODING_UTF16LE ? bytes[0] | bytes[1] << 8
                                                : bytes[1] | bytes[0] << 8;
}

static void decode_utf16(struct unpack *unpack, struct buf *out)
{
    struct buf *plain = &unpack->plain;
    size_t at = 0;

    for (; at + 2 <= plain->size; at += 2) {
        uint32_t c = unit_at(unpack, at);

        if ((c & 0xfc00) == 0xd800 && at + 4 > plain->size)
            break;
        if ((c & 0xfc00) == 0xd800 && (unit_at(unpack, at + 2) & 0xfc00) == 0xdc00) {
            at += 2;
            c = 0x10000 + ((c & 0x3ff) << 10 | (unit_at(unpack, at) & 0x3ff));
        }
        put_utf8(out, c);
    }
    plain->size -= at;
    memmove(plain->data, plain->data + at, plain->size);
}

static int decode(struct unpack *unpack, bool at_end, struct buf *out, struct error *error)
{
    struct buf *plain = &unpack->plain;
    const char *bytes = plain->data;

    if (!plain->size || (!unpack->encoding && plain->size < SNIFF && !at_end))
        return 0;
    if (!unpack->encoding) {
        if (begins(plain, "\xff\xfe\0\0", 4) || begins(plain, "\0\0\xfe\xff", 4))
            return error_set(error, EINVAL, "it is UTF-32: save it as UTF-8");
        unpack->encoding = ENCODING_UTF8;
        if (begins(plain, "\xff\xfe", 2) || (plain->size >= 2 && bytes[0] && !bytes[1]))
            unpack->encoding = ENCODING_UTF16LE;
        if (begins(plain, "\xfe\xff", 2) || (plain->size >= 2 && !bytes[0] && bytes[1]))
            unpack->encoding = ENCODING_UTF16BE;
    }
    if (unpack->encoding != ENCODING_UTF8) {
        decode_utf16(unpack, out);
    } else {
        buf_append(out, plain->data, plain->size);
        plain->size = 0;
    }
    return 0;
}

int unpack_some(struct unpack *unpack, bool at_end, struct buf *out, struct error *error)
{
    size_t taken = unpack->taken, before = out->size;
    bool moved;
    int r = 0;

    if (!unpack->packing && unpack->input.size < SNIFF && !at_end)
        return 0;
    if (!unpack->packing && (r = sniff_packing(unpack, error)) < 0)
        return r;
    if (unpack->packing == PACKING_NONE) {
        buf_append(&unpack->plain, unpack->input.data, unpack->input.size);
        unpack->taken = unpack->input.size;
    } else {
        r = unpack->packing == PACKING_ZSTD ? run_zstd(unpack, error) : run_gzip(unpack, error);
    }
    if (r < 0 || (r = decode(unpack, at_end, out, error)) < 0)
        return r;
    moved = unpack->taken != taken || out->size != before;
    if (unpack->taken == unpack->input.size)
        unpack->taken = unpack->input.size = 0;
    return moved;
}

void unpack_free(struct unpack *unpack)
{
    if (unpack->packing == PACKING_GZIP)
        inflateEnd(&unpack->gzip);
    ZSTD_freeDCtx(unpack->zstd);
    buf_free(&unpack->input);
    buf_free(&unpack->plain);
    *unpack = (struct unpack){0};
}
