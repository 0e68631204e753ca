#include "sensor/grants.h"

#include "logic/grant.h"
#include "sensor/state.h"

int sensor_grant_set(struct sensor *sensor, uint64_t session, uint64_t key,
                     const struct pk_grant *grant)
{
    uint64_t own = pk_grant_key_in(session, key);
    int r;

    if (grant)
        return bpf_map_update_elem(sensor->maps[MAP_GRANTS], &own, grant, BPF_ANY);
    r = bpf_map_delete_elem(sensor->maps[MAP_GRANTS], &own);
    return r == -ENOENT ? 0 : r;
}

/* No cache needs emptying: none holds a denial, or anything that a grant let through. */
void sensor_session_use_grants(struct sensor *sensor, uint32_t slot, uint64_t session)
{
    __atomic_store_n(&sensor->sessions[slot].grants, session, __ATOMIC_SEQ_CST);
}
