#include "base/mem.h"
#include "container/image_home.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xmemdup(data, size);
    AUTO_FREE char *home = passwd_home((struct text){text, size}, 7);

    if (home && (*home != '/' || strpbrk(home, ":\n")))
        abort();
    uid_in_namespace(text, 7);
    return 0;
}
