/* The lsm engine. */
#define PK_COMPAT 0

#include "hooks/attempt.h"
#include "hooks/control.h"
#include "hooks/exec.h"
#include "hooks/lsm_change.h"
#include "hooks/lsm_follow.h"
#include "hooks/lsm_kernel.h"
#include "hooks/lsm_mount.h"
#include "hooks/lsm_net.h"
#include "hooks/lsm_open.h"
#include "hooks/lsm_process.h"
#include "hooks/membership.h"
#include "hooks/packet.h"

char licence[] SEC("license") = "Dual MIT/GPL";
