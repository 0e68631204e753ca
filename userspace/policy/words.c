#include "policy/words.h"

#include <string.h>

#include "abi/policy.h"
#include "base/mem.h"

const char *const action_words[] = {"off", "record", "alert", "deny", NULL};
const char *const access_words[] = {"read", "write", "delete", "exec", NULL};
const char *const role_words[] = {"agent", "tool", NULL};
const char *const severity_words[] = {"informational", "low", "medium", "high", "critical", NULL};
const char *const operation_words[] = {
    [PK_OP_DNS_TUNNEL - 1] = "dns-tunnel",
    [PK_OP_DNS_NAME - 1] = "dns-name",
    [PK_OP_DNS_MALFORMED - 1] = "dns-malformed",
    [PK_OP_EGRESS - 1] = "egress",
    [PK_OP_AFTER_EXPOSURE - 1] = "after-exposure",
    [PK_OP_RAW_NETWORK - 1] = "raw-network",
    [PK_OP_PROCESS_MEMORY - 1] = "process-memory",
    [PK_OP_PICKET_PROCESS - 1] = "picket-process",
    [PK_OP_BPF - 1] = "bpf",
    [PK_OP_KERNEL_CODE - 1] = "kernel-code",
    [PK_OP_RAW_DISK - 1] = "raw-disk",
    [PK_OP_CGROUP - 1] = "cgroup",
    [PK_OP_NAMESPACE - 1] = "namespace",
    [PK_OP_TERMINAL - 1] = "terminal",
    NULL,
};
_Static_assert(ARRAY_SIZE(operation_words) == PK_OP_COUNT, "an operation has no keyword");

bool is_among(const char *word, const char *const *words)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}
