#include "exporters/sink/kafka_files.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/mem.h"
#include "exporters/sink/protocol.h"

#define KEYTAB_VERSION "\5\2"
#define PRINCIPAL_DEFAULT "kafkaclient" /* librdkafka's */

enum {
    SECRET_BYTES_MAX = 65536,
    FILE_BYTES_MAX = 64 << 20,
};

int kafka_read_secret(const struct kafka_property *property, char **out, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    AUTO_BUF struct buf secret = {0};
    int r = read_file(AT_FDCWD, property->file, SECRET_BYTES_MAX, &secret);
    const char *value;

    if (r < 0)
        return error_errno(error, r, "Kafka property %s: cannot read %s", property->name,
                           property->file);
    while (secret.size && strchr("\r\n", secret.data[secret.size - 1]))
        secret.size--;
    value = buf_string(&secret);
    *out = xstrdup(value + (starts_with(value, byte_order_mark) ? strlen(byte_order_mark) : 0));
    return 0;
}

/* In a folder of certificates, OpenSSL looks only at names that are a hash and a suffix. */
static int read_certificate_folder(DIR *folder, struct buf *out)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int r;

        if (strspn(entry->d_name, "0123456789abcdef") != 8 || entry->d_name[8] != '.')
            continue;
        r = read_file(dirfd(folder), entry->d_name, FILE_BYTES_MAX, out);
        if (r < 0 && r != -ENOENT)
            return r;
        buf_putc(out, '\n');
    }
    return 0;
}

static int make_copy(const struct buf *bytes)
{
    AUTO_CLOSE int copy = memfd_create("kafka", MFD_CLOEXEC);
    int r = copy < 0 ? -errno : write_all(copy, bytes->data, bytes->size);

    return r < 0 ? r : take_fd(&copy);
}

int kafka_copy_tls_file(const struct kafka_property *property, struct error *error)
{
    bool is_authority = strcmp(property->name, "ssl.ca.location") == 0;
    AUTO_CLOSEDIR DIR *folder = is_authority ? opendir(property->value) : NULL;
    AUTO_BUF struct buf bytes = {0};
    int r = folder ? read_certificate_folder(folder, &bytes)
                   : read_file(AT_FDCWD, property->value, FILE_BYTES_MAX, &bytes);

    if (r < 0 || (r = make_copy(&bytes)) < 0)
        return error_errno(error, r, "Kafka property %s: cannot read %s", property->name,
                           property->value);
    return r;
}

/* Returns fewer bytes if `rest` has fewer. */
static struct text take_bytes(struct text *rest, size_t size)
{
    struct text taken = {rest->data, MIN_OF(size, rest->size)};

    *rest = (struct text){rest->data + taken.size, rest->size - taken.size};
    return taken;
}

static uint32_t take_big_endian(struct text *rest, size_t size)
{
    struct text bytes = take_bytes(rest, size);
    uint32_t number = 0;

    for (size_t i = 0; i < bytes.size; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

/* An entry starts with the number of the name's parts, the realm, and those parts. */
static bool is_entry_of(struct text entry, const char *principal)
{
    uint32_t count = take_big_endian(&entry, 2);
    struct text realm = take_bytes(&entry, take_big_endian(&entry, 2));
    AUTO_BUF struct buf name = {0};

    for (uint32_t i = 0; i < count && entry.size; i++) {
        struct text part = take_bytes(&entry, take_big_endian(&entry, 2));

        buf_printf(&name, "%s%.*s", i ? "/" : "", (int)part.size, part.data);
    }
    if (strchr(principal, '@'))
        buf_printf(&name, "@%.*s", (int)realm.size, realm.data);
    return strcmp(buf_string(&name), principal) == 0;
}

/* After the version, each entry follows its size. A negative size marks a deleted entry. */
static void select_entries(struct text rest, const char *principal, struct buf *out)
{
    take_bytes(&rest, strlen(KEYTAB_VERSION));
    while (rest.size) {
        const char *start = rest.data;
        int64_t size = (int32_t)take_big_endian(&rest, 4);
        struct text entry = take_bytes(&rest, (size_t)llabs(size));

        if (size > 0 && is_entry_of(entry, principal))
            buf_append(out, start, (size_t)(rest.data - start));
    }
}

/* The Kerberos library logs in as the first principal of its keytab, so the others must go. */
int kafka_copy_keytab(const struct kafka_options *options, struct error *error)
{
    const char *path = kafka_property_value(options, KAFKA_KEYTAB);
    const char *principal =
        kafka_property_value(options, "sasl.kerberos.principal") ?: PRINCIPAL_DEFAULT;
    AUTO_BUF struct buf all = {0};
    AUTO_BUF struct buf selected = {0};
    int r;

    path += starts_with(path, "FILE:") ? strlen("FILE:") : 0;
    if ((r = read_file(AT_FDCWD, path, FILE_BYTES_MAX, &all)) < 0)
        return error_errno(error, r, "Kafka property " KAFKA_KEYTAB ": cannot read %s", path);
    buf_puts(&selected, KEYTAB_VERSION);
    if (starts_with(buf_string(&all), KEYTAB_VERSION))
        select_entries((struct text){all.data, all.size}, principal, &selected);
    if (selected.size == strlen(KEYTAB_VERSION))
        return error_set(error, ENOKEY, "the keytab %s has no key of %s", path, principal);
    return (r = make_copy(&selected)) < 0 ? error_errno(error, r, "cannot copy %s", path) : r;
}
