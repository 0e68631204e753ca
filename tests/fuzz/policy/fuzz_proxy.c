/* Any bytes, whole and one by one: the claim is the same, and is a host that stands before any
 * path. */
#include <stdint.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "logic/proxy.h"

static void read_in_pieces(struct pk_proxy *proxy, const uint8_t *data, size_t size, size_t piece)
{
    for (size_t at = 0; at < size; at += piece) {
        memcpy(proxy->bytes, data + at, MIN_OF(piece, size - at));
        pk_proxy_read(proxy, (uint32_t)MIN_OF(piece, size - at));
    }
}

/* The name follows the last @ of an authority that no slash has ended. */
static void check_http(const struct pk_proxy *proxy, const char *request)
{
    const char *end = request + proxy->read - 1;
    const char *start = proxy->protocol == PK_PROXY_HTTP ? strstr(request, "://") + strlen("://")
                                                         : request + strlen("CONNECT ");
    const char *login_end = memrchr(start, '@', (size_t)(end - start));
    const char *host = login_end ? login_end + 1 : start;

    if (memchr(start, '/', (size_t)(end - start)) ||
        strncasecmp(host + (*host == '['), proxy->name, proxy->name_size) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct pk_proxy whole = {0}, single = {0};

    read_in_pieces(&whole, data, size, PK_PROXY_BYTES_MAX);
    read_in_pieces(&single, data, size, 1);
    if (memcmp(&whole, &single, offsetof(struct pk_proxy, bytes)) != 0 ||
        whole.read > PK_PROXY_BYTES_MAX)
        abort();
    if (whole.stage != PK_PROXY_FOUND)
        return 0;
    AUTO_FREE char *name = xmemdup(whole.name, whole.name_size);
    AUTO_FREE char *request = xmemdup(data, size);

    if (strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_:") != whole.name_size ||
        !whole.port || whole.port > UINT16_MAX)
        abort();
    if (whole.protocol <= PK_PROXY_HTTP)
        check_http(&whole, request);
    return 0;
}
