/* The compat engine, for kernels that run no LSM programs. */
#define PK_COMPAT 1

#include "hooks/attempt.h"
#include "hooks/compat_net.h"
#include "hooks/compat_return.h"
#include "hooks/control.h"
#include "hooks/exec.h"
#include "hooks/membership.h"
#include "hooks/packet.h"

char licence[] SEC("license") = "Dual MIT/GPL";
