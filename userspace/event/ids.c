#include <arpa/inet.h>
#include <inttypes.h>

#include "base/json.h"
#include "event/names.h"

static const uint8_t mapped_prefix[12] = {[10] = 0xff, [11] = 0xff};

char *session_id_format(uint64_t id, char out[SESSION_ID_SIZE])
{
    snprintf(out, SESSION_ID_SIZE, "s-%012" PRIx64, id);
    return out;
}

bool session_id_parse(const char *text, uint64_t *id)
{
    const char *digits = strncasecmp(text, "s-", 2) == 0 ? text + 2 : text;
    size_t count = strspn(digits, "0123456789abcdefABCDEF");

    if (count == 0 || count > 16 || digits[count])
        return false;
    *id = strtoull(digits, NULL, 16);
    return *id != 0;
}

uint64_t session_id_random(void)
{
    uint64_t id = 0;

    while (!(id &= SESSION_ID_MASK))
        arc4random_buf(&id, sizeof(id));
    return id;
}

/* inet_ntop() goes through sprintf(), which costs as much as the rest of a connect's event. */
static void format_ipv4(const uint8_t bytes[4], char *out)
{
    for (size_t i = 0; i < 4; i++) {
        if (bytes[i] >= 100)
            *out++ = (char)('0' + bytes[i] / 100);
        if (bytes[i] >= 10)
            *out++ = (char)('0' + bytes[i] / 10 % 10);
        *out++ = (char)('0' + bytes[i] % 10);
        *out++ = i < 3 ? '.' : '\0';
    }
}

char *address_format(const union pk_address *address, char out[ADDRESS_TEXT_SIZE])
{
    if (memcmp(address->bytes, mapped_prefix, sizeof(mapped_prefix)) == 0)
        format_ipv4(address->bytes + sizeof(mapped_prefix), out);
    else
        inet_ntop(AF_INET6, address->bytes, out, ADDRESS_TEXT_SIZE);
    return out;
}

bool address_parse(const char *text, union pk_address *address)
{
    memcpy(address->bytes, mapped_prefix, sizeof(mapped_prefix));
    return inet_pton(AF_INET, text, &address->words[3]) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

void event_id_format(struct buf *out, const struct event_session *session, uint64_t sequence)
{
    char id[SESSION_ID_SIZE];

    buf_append(out, session->boot_id.data, session->boot_id.size);
    buf_printf(out, ":%s:%" PRIu64, session_id_format(session->id, id), sequence);
}

bool event_id_parse(const char *text, uint64_t *session, uint64_t *sequence)
{
    const char *number = strrchr(text, ':');
    const char *before = number ? memrchr(text, ':', (size_t)(number - text)) : NULL;
    const char *start = before ? before + 1 : text;
    char id[SESSION_ID_SIZE] = "";

    if (!number || !number[1] || number[1 + strspn(number + 1, "0123456789")] ||
        number - start >= SESSION_ID_SIZE)
        return false;
    memcpy(id, start, (size_t)(number - start));
    errno = 0;
    *sequence = strtoull(number + 1, NULL, 10);
    return errno == 0 && session_id_parse(id, session);
}

void process_uid_format(struct buf *out, const struct event_session *session,
                        const struct event_process *process)
{
    buf_append(out, session->boot_id.data, session->boot_id.size);
    buf_putc(out, ':');
    json_digits(out, process->pid);
    buf_putc(out, ':');
    json_digits(out, process->start);
}
