#include "exporters/sink/exporter/kerberos.h"

#include <fcntl.h>

#include "base/mem.h"
#include "exporters/sink/exporter/channel.h"

/* The environment names this descriptor. It is /dev/null until a sink has a keytab. */
static int keytab_slot = -1;

int kerberos_prepare(struct error *error)
{
    AUTO_FREE char *name = NULL;

    keytab_slot = open("/dev/null", O_RDONLY | O_CLOEXEC);
    name = xasprintf("FILE:/proc/self/fd/%d", keytab_slot);
    if (keytab_slot < 0 || setenv("KRB5_CLIENT_KTNAME", name, false) < 0 ||
        setenv("KRB5CCNAME", "MEMORY:picket", false) < 0)
        return error_errno(error, errno, "cannot prepare for Kerberos");
    return 0;
}

int kerberos_load_keytab(int channel, struct error *error)
{
    AUTO_CLOSE int fd = channel_ask_fd(channel, ASK_KAFKA_KEYTAB, 0, error);

    if (fd < 0)
        return fd;
    return dup3(fd, keytab_slot, O_CLOEXEC) < 0 ? error_errno(error, errno, "cannot use the keytab")
                                                : 0;
}
