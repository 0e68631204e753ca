#include "sensor/engine/sessions.h"

#include "logic/grant.h"
#include "sensor/core.h"
#include "sensor/engine/load.h"
#include "sensor/engine/pins.h"
#include "sensor/nscd.h"

int sensor_peer(struct sensor *sensor, int socket, struct sensor_peer *out)
{
    struct pk_request request = {.type = PK_REQUEST_PEER, .fd = socket};
    int r = kernel_request(sensor->request, &request);

    *out = (struct sensor_peer){request.pid, request.session, request.slot};
    return r;
}

int sensor_tool_access(struct sensor *sensor, int socket, int fd, const char *missing,
                       uint8_t access)
{
    struct pk_request request = {.type = PK_REQUEST_TOOL_ACCESS,
                                 .fd = socket,
                                 .script_fd = fd,
                                 .args = (uintptr_t)missing,
                                 .flags = access};

    if (fd < 0 || *missing == '/' || strlen(missing) >= PK_PATH_MAX ||
        access & ~(PK_ACCESS_READ | PK_ACCESS_WRITE | PK_ACCESS_DELETE))
        return -EINVAL;
    return kernel_request(sensor->request, &request);
}

/* A nested session may not choose its own resolvers, nor get a budget of its own. */
static void inherit_from_parent(struct pk_session *session, const struct pk_session *parent,
                                uint32_t parent_slot)
{
    session->parent_slot = (uint16_t)parent_slot;
    session->attempts |= parent->attempts;
    session->root_slot = parent->root_slot;
    session->grants = parent->grants;
    session->net_namespace = parent->net_namespace;
    session->resolver_count = parent->resolver_count;
    memcpy(session->resolvers, parent->resolvers, sizeof(session->resolvers));
    memcpy(session->search, parent->search, sizeof(session->search));
}

static bool has_session_on(const struct sensor *sensor, uint32_t quota)
{
    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX; slot++) {
        if (sensor->sessions[slot].id && sensor->sessions[slot].quota == quota)
            return true;
    }
    return false;
}

/* Returns the user's index in `quotas`. An entry is reused only after its last task is reaped. */
static int find_quota(const struct sensor *sensor, uint32_t uid)
{
    int map = sensor->maps[MAP_QUOTAS];
    uint32_t idle = 0;

    for (uint32_t index = 1; index < PK_SESSIONS_MAX; index++) {
        struct pk_quota quota;
        int r = bpf_map_lookup_elem(map, &index, &quota);

        if (r < 0)
            return r;
        if (quota.uid == uid)
            return (int)index;
        if (!idle && !quota.held && !has_session_on(sensor, index))
            idle = index;
        if (!quota.uid)
            break;
    }
    if (!idle)
        return -ENOSPC;
    return bpf_map_update_elem(map, &idle, &(struct pk_quota){.uid = uid}, BPF_ANY) ?: (int)idle;
}

static int explain_enrolment(int code, struct error *error)
{
    if (code == -ENOSPC)
        return error_set(error, code,
                         "the table of tasks, or this user's share of it, is full: the daemon's "
                         "table_scale raises its limit");
    if (code == -EUSERS)
        return error_set(error, code, "there is no room to shield another launcher");
    if (code == -EBUSY)
        return error_set(error, code, "the process to watch has more than one thread");
    return error_errno(error, code, "cannot put the process in a session");
}

int sessions_settle_attempts(struct sensor *sensor, struct error *error)
{
    bool wanted = false;

    for (uint32_t slot = 0; slot < PK_SESSIONS_MAX && !wanted; slot++)
        wanted = sensor->sessions[slot].id && sensor->sessions[slot].attempts;
    return programs_record_attempts(sensor, wanted, error);
}

/* For a session that has started, ended or changed a policy. */
static int attempts_update(struct sensor *sensor, uint32_t slot, struct error *error)
{
    struct pk_session *session = &sensor->sessions[slot];
    bool asked = session->attempts;
    unsigned asks = session->attempts & PK_ATTEMPTS_BY_OPTION;

    for (int i = 0; i < session->layer_count; i++) {
        const struct compiled_policy *compiled =
            sensor->policies[PK_LAYER_SLOT(session->layers[i])];

        if (compiled && compiled->cells[0].header.features & PK_FEATURE_ATTEMPTS)
            asks |= PK_ATTEMPTS_BY_POLICY;
    }
    session->attempts = (uint16_t)asks;
    return asked || asks ? sessions_settle_attempts(sensor, error) : 0;
}

/* An outermost session is its own parent. */
static int fill_slot(struct sensor *sensor, uint32_t slot, const struct pk_session *model,
                     uint32_t parent_slot, const struct resolvers *resolvers, struct error *error)
{
    static const struct pk_dns_state unused_budget;
    struct pk_session session = {.layer_count = model->layer_count,
                                 .inherited_layers = model->inherited_layers,
                                 .record = model->record,
                                 .net_namespace = model->net_namespace,
                                 .holding = model->holding,
                                 .uid = model->uid,
                                 .quota = model->quota,
                                 .sequence = model->sequence,
                                 .root_slot = slot,
                                 .parent_slot = (uint16_t)slot,
                                 .attempts = model->attempts};
    int r;

    memcpy(session.layers, model->layers, sizeof(session.layers));
    if (parent_slot != slot) {
        inherit_from_parent(&session, &sensor->sessions[parent_slot], parent_slot);
    } else {
        if (!resolvers)
            return error_set(error, ESRCH, "the enclosing session has ended");
        resolvers_add(&session, resolvers);
        session.follows_host = resolvers->are_hosts;
        r = bpf_map_update_elem(sensor->maps[MAP_DNS_STATES], &slot, &unused_budget, BPF_ANY);
        if (r < 0)
            return error_errno(error, r, "cannot make the session's DNS budget");
    }
    sensor->sessions[slot] = session;
    __atomic_store_n(&sensor->sessions[slot].id, model->id, __ATOMIC_SEQ_CST);
    if ((r = attempts_update(sensor, slot, error)) < 0) {
        sensor_session_end(sensor, slot);
        return r;
    }
    upkeep_soon(sensor);
    return (int)slot;
}

int sensor_session_add_at(struct sensor *sensor, uint32_t slot, const struct pk_session *model,
                          const struct resolvers *resolvers, int socket, struct error *error)
{
    struct pk_session session = *model;
    struct pk_request request = {.type = PK_REQUEST_PEER, .fd = socket};
    int r;

    if (socket < 0)
        return fill_slot(sensor, slot, model, slot, resolvers, error);
    if ((r = kernel_request(sensor->request, &request)) < 0)
        return explain_enrolment(r, error);
    if (session.uid && !request.session) {
        if ((r = find_quota(sensor, session.uid)) < 0)
            return explain_enrolment(r, error);
        session.quota = (uint32_t)r;
    }
    session.net_namespace = request.net_namespace;
    r = fill_slot(sensor, slot, &session, request.session ? request.slot : slot, resolvers, error);
    if (r < 0)
        return r;
    request = (struct pk_request){.type = PK_REQUEST_ENROL, .fd = socket, .slot = slot};
    r = kernel_request(sensor->request, &request);
    if (r < 0) {
        sensor_session_end(sensor, slot);
        return explain_enrolment(r, error);
    }
    return (int)slot;
}

int sensor_session_add(struct sensor *sensor, const struct pk_session *session,
                       const struct resolvers *resolvers, int socket, struct error *error)
{
    /* Slots are taken in turn, so that one stays free for as long as possible after its use. */
    static uint32_t next_slot;

    nscd_follow(sensor);
    for (uint32_t tried = 0; tried < PROOF_SLOT; tried++) {
        uint32_t slot = next_slot++ % PROOF_SLOT;

        if (!sensor->sessions[slot].id)
            return sensor_session_add_at(sensor, slot, session, resolvers, socket, error);
    }
    return error_set(error, ENOSPC, "%d sessions are running already, which is the limit",
                     PROOF_SLOT);
}

/* The kernel's half of this is session_claim(). */
bool sensor_session_close(struct sensor *sensor, uint32_t slot)
{
    struct pk_session *session = &sensor->sessions[slot];

    __atomic_store_n(&session->closed, 1, __ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&session->tasks, __ATOMIC_SEQ_CST))
        return true;
    __atomic_store_n(&session->closed, 0, __ATOMIC_SEQ_CST);
    return false;
}

struct pk_session *sensor_session(struct sensor *sensor, uint32_t slot)
{
    return &sensor->sessions[slot];
}

void sensor_session_set_layer(struct sensor *sensor, uint32_t slot, unsigned index, uint32_t layer)
{
    __atomic_store_n(&sensor->sessions[slot].layers[index], layer, __ATOMIC_SEQ_CST);
    epoch_advance(sensor);
    if (attempts_update(sensor, slot, NULL) < 0)
        sensor->attempts_unsettled = true;
}

void sensor_session_end(struct sensor *sensor, uint32_t slot)
{
    __atomic_store_n(&sensor->sessions[slot].id, 0, __ATOMIC_SEQ_CST);
    bpf_map_delete_elem(sensor->maps[MAP_DNS_STATES], &slot);
    attempts_update(sensor, slot, NULL);
}

struct member_visit {
    void (*visit)(const struct pk_member *, void *);
    void *context;
};

static void visit_member(const void *task, const void *member, void *context)
{
    const struct member_visit *caller = context;

    (void)task;
    caller->visit(member, caller->context);
}

int sensor_members(struct sensor *sensor, void (*visit)(const struct pk_member *, void *),
                   void *context)
{
    return map_each(sensor->maps[MAP_MEMBERS], sizeof(uint64_t), sizeof(struct pk_member),
                    visit_member, &(struct member_visit){visit, context});
}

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

/* The epoch need not advance, since no cache holds a denial or anything that a grant allowed. */
void sensor_session_use_grants(struct sensor *sensor, uint32_t slot, uint64_t session)
{
    __atomic_store_n(&sensor->sessions[slot].grants, session, __ATOMIC_SEQ_CST);
}
