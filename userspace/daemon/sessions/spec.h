/*
 * What is settled about a session when it starts. It is a message only in a start request and in
 * the session's file.
 */
#pragma once

#include "base/strings.h"
#include "ipc/message.h"

#define WORKLOAD_BYTES_MAX 16384

/* It owns all that it points to. Strings may be null, except `boot_id`. */
struct session_spec {
    uint64_t id, parent; /* `parent` is 0 for an outermost session */
    char *boot_id;
    uint64_t time; /* of its start, by the wall clock */
    enum origin origin;

    uid_t uid, caller; /* whose session it is, and who asked for it */
    gid_t gid;
    uint32_t pid, launcher; /* its first process, and for a launch that one's parent */
    uint64_t process_start; /* of `pid`, as sensor_start_time() returns it */
    uint64_t token;         /* the launcher's secret, or 0 */

    struct buf command; /* arguments, each NUL-terminated, with their secrets redacted */
    bool command_cut;
    char *cwd, *home;
    struct strings variables;    /* NAME=VALUE, for those that a policy may use */
    struct buf secret_variables; /* names, each NUL-terminated */
    char *agent_profile;
    struct strings own_files, own_secrets; /* as in struct policy_context */

    uint64_t root_file; /* the file_identity() of its root folder */
    char *host_root;
    bool enclosed;    /* its root folder is not the host's */
    char *image_home; /* by the passwd in that root folder */
    bool partial;     /* its processes ran before it began */

    uint64_t log_file; /* the file_identity() of its log, or 0 */
    char *log_path, *log_format;
    bool log_shared; /* the log is also the command's output */

    char *cgroup;
    uint64_t anchor;     /* the cgroup or namespace that it is bound to, or 0 */
    uint64_t watch;      /* the id of the watch that it came of, or 0 */
    struct buf workload; /* as workload_pack() writes it */

    /* Of a watch's holding session. */
    struct strings patterns, pods;
    uint64_t configured; /* a hash of its entry in the configuration, or 0 */
};

#define AUTO_SPEC CLEANUP(spec_free)

void spec_free(struct session_spec *spec);
/* Checks and bounds the command, folders, variables and log options of a MESSAGE_START. */
int spec_read_command(struct session_spec *spec, const struct message *request,
                      struct error *error);

/* Makes `out` a MESSAGE_SAVED_SESSION. */
void spec_encode(const struct session_spec *spec, struct buf *out);
/* Fails if a required field is missing or a number is out of range. The caller frees `out`. */
int spec_decode(const struct message *saved, struct session_spec *out, struct error *error);
