#include <sys/mman.h>

#include "base/io.h"
#include "base/mem.h"
#include "daemon/config/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("config", 0);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    struct daemon_flags flags = {.config = path, .log = "log", .kafka = "broker", .topic = "topic"};
    CLEANUP(config_free) struct config config = {0};
    struct error error = {""};

    write_all(fd, data, size);
    if (config_load(&flags, "/", &config, &error) < 0 && !error.message[0])
        abort();
    return 0;
}
