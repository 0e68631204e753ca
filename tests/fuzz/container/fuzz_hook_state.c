#include "container/hook_state.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *profile = NULL;
    struct error error = {""};
    int r =
        hook_state_check((struct text){(const char *)data, size}, "ci,strict", &profile, &error);

    if ((r < 0 && !error.message[0]) ||
        (profile && strcmp(profile, "ci") != 0 && strcmp(profile, "strict") != 0))
        abort();
    return 0;
}
