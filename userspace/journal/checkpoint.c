#include "journal/checkpoint.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/pem.h>

#include "base/hex.h"
#include "base/io.h"
#include "base/mem.h"

DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)
DEFINE_CLEANUP(EVP_PKEY *, EVP_PKEY_free)
DEFINE_CLEANUP(BIO *, BIO_free)

/* The signed statement is text, so that openssl(1) can check it from the event's fields alone. */
static void statement_of(const struct checkpoint *checkpoint, struct buf *out)
{
    char journal[JOURNAL_ID_SIZE * 2 + 1], hash[HASH_SIZE * 2 + 1];

    buf_printf(out, "picket-checkpoint-1 %s %" PRIu64 " %" PRIu64 " %" PRIu64 " %s %" PRIu64,
               hex_format(checkpoint->journal, JOURNAL_ID_SIZE, journal), checkpoint->first,
               checkpoint->blocks, checkpoint->events,
               hex_format(checkpoint->hash, HASH_SIZE, hash), checkpoint->time / 1000000);
}

static int sign(const struct buf *statement, EVP_PKEY *key, uint8_t *public_key, uint8_t *signature)
{
    CLEANUP(EVP_MD_CTX_free_p) EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t key_size = PUBLIC_KEY_SIZE, size = SIGNATURE_SIZE;

    if (!context || EVP_PKEY_get_raw_public_key(key, public_key, &key_size) != 1 ||
        EVP_DigestSignInit(context, NULL, NULL, NULL, key) != 1 ||
        EVP_DigestSign(context, signature, &size, (uint8_t *)statement->data, statement->size) != 1)
        return -EKEYREJECTED;
    return 0;
}

static bool is_signed(const struct buf *statement, const uint8_t *public_key,
                      const uint8_t *signature)
{
    CLEANUP(EVP_MD_CTX_free_p) EVP_MD_CTX *context = EVP_MD_CTX_new();
    CLEANUP(EVP_PKEY_free_p) EVP_PKEY *key = NULL;

    key = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, public_key, PUBLIC_KEY_SIZE);
    return context && key && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
           EVP_DigestVerify(context, signature, SIGNATURE_SIZE, (uint8_t *)statement->data,
                            statement->size) == 1;
}

int checkpoint_sign(struct checkpoint *checkpoint, EVP_PKEY *key)
{
    AUTO_BUF struct buf statement = {0};

    statement_of(checkpoint, &statement);
    return sign(&statement, key, checkpoint->key, checkpoint->signature);
}

bool checkpoint_is_signed(const struct checkpoint *checkpoint)
{
    AUTO_BUF struct buf statement = {0};

    statement_of(checkpoint, &statement);
    return is_signed(&statement, checkpoint->key, checkpoint->signature);
}

static void thinned_statement(const struct thinned_header *header, struct buf *out)
{
    char hash[HASH_SIZE * 2 + 1];

    buf_printf(out, "picket-thinned-1 %s", hex_format(header->hash, HASH_SIZE, hash));
}

int thinned_sign(struct thinned_header *header, EVP_PKEY *key)
{
    AUTO_BUF struct buf statement = {0};

    thinned_statement(header, &statement);
    return sign(&statement, key, header->key, header->signature);
}

bool thinned_is_signed(const struct thinned_header *header)
{
    AUTO_BUF struct buf statement = {0};

    thinned_statement(header, &statement);
    return is_signed(&statement, header->key, header->signature);
}

static struct event_field field_hex(enum field_id id, const void *data, size_t size, char *room)
{
    return field_text(id, text_of(hex_format(data, size, room)));
}

void checkpoint_to_event(const struct checkpoint *from, struct checkpoint_event *out)
{
    struct event_field *field = out->fields;

    *field++ = field_hex(FIELD_CHECKPOINT_JOURNAL, from->journal, JOURNAL_ID_SIZE, out->journal);
    *field++ = field_number(FIELD_CHECKPOINT_FIRST, from->first);
    *field++ = field_number(FIELD_CHECKPOINT_BLOCKS, from->blocks);
    *field++ = field_number(FIELD_CHECKPOINT_EVENTS, from->events);
    *field++ = field_hex(FIELD_CHECKPOINT_HASH, from->hash, HASH_SIZE, out->hash);
    *field++ = field_hex(FIELD_CHECKPOINT_KEY, from->key, PUBLIC_KEY_SIZE, out->key);
    *field = field_hex(FIELD_CHECKPOINT_SIGNATURE, from->signature, SIGNATURE_SIZE, out->signature);
    snprintf(out->message, sizeof(out->message), "journal signed up to event %" PRIu64,
             from->events);
    out->event = (struct event){
        .type = EVENT_CHECKPOINT,
        .time = from->time,
        .severity = 1,
        .message = text_of(out->message),
        .fields = out->fields,
        .field_count = ARRAY_SIZE(out->fields),
    };
}

bool checkpoint_from_event(const struct event *event, struct checkpoint *out)
{
    out->time = event->time;
    out->first = event_field_number(event, FIELD_CHECKPOINT_FIRST);
    out->blocks = event_field_number(event, FIELD_CHECKPOINT_BLOCKS);
    out->events = event_field_number(event, FIELD_CHECKPOINT_EVENTS);
    return hex_parse(event_field_text(event, FIELD_CHECKPOINT_JOURNAL), out->journal,
                     JOURNAL_ID_SIZE) &&
           hex_parse(event_field_text(event, FIELD_CHECKPOINT_HASH), out->hash, HASH_SIZE) &&
           hex_parse(event_field_text(event, FIELD_CHECKPOINT_KEY), out->key, PUBLIC_KEY_SIZE) &&
           hex_parse(event_field_text(event, FIELD_CHECKPOINT_SIGNATURE), out->signature,
                     SIGNATURE_SIZE);
}

bool checkpoint_read_head(int folder, struct checkpoint *out)
{
    AUTO_CLOSE int fd = openat(folder, JOURNAL_HEAD, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd >= 0 && read(fd, out, sizeof(*out)) == sizeof(*out) && out->time;
}

static void append_memory(struct buf *out, BIO *memory)
{
    char *data = NULL;
    long size = BIO_get_mem_data(memory, &data);

    buf_append(out, data, size > 0 ? (size_t)size : 0);
}

int signing_key_save(int fd, EVP_PKEY *key)
{
    CLEANUP(BIO_free_p) BIO *memory = BIO_new(BIO_s_mem());
    AUTO_BUF struct buf pem = {0};
    int r;

    if (!memory || !PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL))
        return -ENOMEM;
    append_memory(&pem, memory);
    if (lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    if ((r = write_all(fd, pem.data, pem.size)) < 0 || (r = fdatasync(fd) < 0 ? -errno : 0) < 0)
        (void)!ftruncate(fd, 0);
    return r;
}

static int make_key(int fd, EVP_PKEY **out, struct error *error)
{
    CLEANUP(EVP_PKEY_free_p) EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    int r;

    if (!key)
        return error_set(error, EKEYREJECTED, "libcrypto cannot make an Ed25519 key");
    if ((r = signing_key_save(fd, key)) < 0)
        return error_errno(error, r, "cannot write it");
    *out = take_ptr(key);
    return 0;
}

int signing_key_load(int fd, EVP_PKEY **out, struct error *error)
{
    CLEANUP(EVP_PKEY_free_p) EVP_PKEY *key = NULL;
    CLEANUP(BIO_free_p) BIO *memory = NULL;
    AUTO_BUF struct buf pem = {0};
    int r = read_fd(fd, 4096, &pem);

    if (r < 0)
        return error_errno(error, r, "cannot read it");
    if (!pem.size)
        return make_key(fd, out, error);
    if ((memory = BIO_new_mem_buf(pem.data, (int)pem.size)))
        key = PEM_read_bio_PrivateKey_ex(memory, NULL, NULL, "", NULL, NULL);
    if (!key || EVP_PKEY_get_id(key) != EVP_PKEY_ED25519)
        return error_set(error, EKEYREJECTED,
                         "it is not an Ed25519 private key in PEM; remove it to get a new one");
    *out = take_ptr(key);
    return 0;
}

void signing_key_free(EVP_PKEY *key)
{
    EVP_PKEY_free(key);
}

void signing_key_publish(EVP_PKEY *key, struct buf *out)
{
    CLEANUP(BIO_free_p) BIO *memory = BIO_new(BIO_s_mem());

    if (memory && PEM_write_bio_PUBKEY(memory, key))
        append_memory(out, memory);
}

bool public_key_parse(struct text text, uint8_t out[PUBLIC_KEY_SIZE])
{
    CLEANUP(EVP_PKEY_free_p) EVP_PKEY *key = NULL;
    CLEANUP(BIO_free_p) BIO *memory = NULL;
    size_t size = PUBLIC_KEY_SIZE;

    while (text.size && isspace((unsigned char)text.data[0]))
        text = (struct text){text.data + 1, text.size - 1};
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    if (hex_parse(text, out, PUBLIC_KEY_SIZE))
        return true;
    if (text.size && (memory = BIO_new_mem_buf(text.data, (int)text.size)))
        key = PEM_read_bio_PUBKEY(memory, NULL, NULL, "");
    return key && EVP_PKEY_get_id(key) == EVP_PKEY_ED25519 &&
           EVP_PKEY_get_raw_public_key(key, out, &size) == 1;
}
