/* The kernel's table of sessions, with their members and grants. */
#pragma once

#include "abi/grant.h"
#include "abi/session.h"
#include "sensor/resolvers.h"
#include "sensor/sensor.h"

struct sensor_peer {
    uint32_t pid;
    uint64_t session; /* 0 for an outsider */
    uint32_t slot;
};

/* Finds who made this connection, by task and not by pid. Returns -ESRCH if it has exited. */
int sensor_peer(struct sensor *sensor, int socket, struct sensor_peer *out);
/*
 * Evaluates `access` to the file `fd`, or to the name `missing` below that folder, as if by a tool
 * of the member that connected `socket`. It opens nothing. A denial is recorded, and returns
 * -EPERM.
 */
int sensor_tool_access(struct sensor *sensor, int socket, int fd, const char *missing,
                       uint8_t access);

/*
 * Adds a session, and returns its slot. The caller fills in id, uid, layers, layer_count,
 * inherited_layers and record. `resolvers` come from a scan of the session's root folder.
 *
 * The process that connected `socket` becomes the first member, and its parent, the launcher, is
 * shielded. It must have one thread. If it is a member already, the new session is nested in that
 * one and takes its resolvers, so `resolvers` may be null.
 *
 * If `socket` is -1 the session starts empty, and the caller also fills in net_namespace and
 * whether it is a holding session.
 */
int sensor_session_add(struct sensor *sensor, const struct pk_session *session,
                       const struct resolvers *resolvers, int socket, struct error *error);
/* The same in a given slot, for the start-up proof. */
int sensor_session_add_at(struct sensor *sensor, uint32_t slot, const struct pk_session *model,
                          const struct resolvers *resolvers, int socket, struct error *error);
/* If the session has no task, keeps it from getting one and returns true. */
bool sensor_session_close(struct sensor *sensor, uint32_t slot);
/* The live entry, for any slot below PK_SESSIONS_MAX. Use atomic operations on it. */
struct pk_session *sensor_session(struct sensor *sensor, uint32_t slot);
/* Replaces one layer atomically. */
void sensor_session_set_layer(struct sensor *sensor, uint32_t slot, unsigned index, uint32_t layer);
/* Frees the slot of a session that has no tasks, no child sessions and no records left. */
void sensor_session_end(struct sensor *sensor, uint32_t slot);
/* Has attempts recorded if any session asks for that, and otherwise not. */
int sessions_settle_attempts(struct sensor *sensor, struct error *error);
/* Calls `visit` for every task of every session, exited ones too. */
int sensor_members(struct sensor *sensor, void (*visit)(const struct pk_member *, void *),
                   void *context);

/*
 * Sets the entry for a pk_grant_key(), or with a null `grant` removes it. `session` is the id of an
 * outermost session.
 */
int sensor_grant_set(struct sensor *sensor, uint64_t session, uint64_t key,
                     const struct pk_grant *grant);
/* Has the session in `slot` use the grants of `session`, or no grants if that is 0. */
void sensor_session_use_grants(struct sensor *sensor, uint32_t slot, uint64_t session);
