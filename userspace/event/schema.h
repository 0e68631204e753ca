/*
 * The event schema, as X-macro tables. The structs, copying, equality, the journal codec and the
 * plain JSON members are generated from them. docs/architecture.md shows how to add a row.
 */
#pragma once

enum event_trait {
    TRAIT_ACTION = 1 << 0,    /* a hook saw a process do it, so it has a verdict */
    TRAIT_GRANTABLE = 1 << 1, /* `picket allow` can lift its denial */
    TRAIT_NETWORK = 1 << 2,   /* its target is a socket */
    TRAIT_URGENT = 1 << 3,    /* it is written to the journal at once, without batching */
    TRAIT_CONTEXT = 1 << 4,   /* it outlasts routine events when space runs out; also essential */
    TRAIT_ESSENTIAL = 1 << 5, /* it must reach the sinks even while the disk is full */
};

// clang-format off

/*
 * X(number, NAME, word, traits,
 *   OCSF class, activity, name of activity 99, ECS category, type, second type)
 *
 * The numbers are stored in journals, so a new type takes the next one.
 */
#define EVENT_TYPES(X) \
    X(1, EXEC, "exec", TRAIT_ACTION | TRAIT_GRANTABLE, \
      1007, 1, NULL, "process", "start", NULL) \
    X(2, EXIT, "exit", TRAIT_ACTION, \
      1007, 2, NULL, "process", "end", NULL) \
    X(3, FILE, "file", TRAIT_ACTION | TRAIT_GRANTABLE, \
      1001, 99, "Other", "file", "change", NULL) \
    X(4, CONNECT, "connect", TRAIT_ACTION | TRAIT_GRANTABLE | TRAIT_NETWORK, \
      4001, 1, NULL, "network", "connection", "start") \
    X(5, LISTEN, "listen", TRAIT_ACTION | TRAIT_NETWORK, \
      4001, 7, NULL, "network", "start", NULL) \
    X(6, UNIX, "unix", TRAIT_ACTION | TRAIT_GRANTABLE | TRAIT_NETWORK, \
      4001, 1, NULL, "network", "connection", "start") \
    X(7, DNS, "dns", TRAIT_ACTION | TRAIT_GRANTABLE | TRAIT_NETWORK, \
      4003, 1, NULL, "network", "protocol", "info") \
    X(8, OPERATION, "operation", TRAIT_ACTION | TRAIT_GRANTABLE, \
      1007, 99, "Privileged Operation", "process", "access", NULL) \
    /* A finding has its own ECS category, or a rule for its cause's category would match twice. */ \
    X(9, FINDING, "finding", TRAIT_URGENT, \
      2004, 1, NULL, "intrusion_detection", "allowed", NULL) \
    /* Of a session, or of a collector. */ \
    X(10, START, "start", TRAIT_URGENT | TRAIT_CONTEXT, \
      6002, 3, NULL, "session", "start", NULL) \
    X(11, STOP, "stop", TRAIT_URGENT | TRAIT_CONTEXT, \
      6002, 4, NULL, "session", "end", NULL) \
    /* A session's policy was replaced. */ \
    X(12, POLICY, "policy", TRAIT_URGENT | TRAIT_CONTEXT, \
      6002, 8, NULL, "configuration", "change", NULL) \
    X(13, HEARTBEAT, "heartbeat", TRAIT_URGENT | TRAIT_ESSENTIAL, \
      6002, 99, "Heartbeat", "session", "info", NULL) \
    /* A session was frozen, thawed or killed, a limit was reached, or a protection was lost. */ \
    X(14, STATUS, "status", TRAIT_URGENT | TRAIT_CONTEXT, \
      6002, 99, "Status", "session", "info", NULL) \
    /* `count` events are missing, for the reason in FIELD_GAP_REASON. */ \
    X(15, LOSS, "loss", TRAIT_URGENT | TRAIT_CONTEXT, \
      6008, 1, NULL, "session", "info", NULL) \
    X(16, CHECKPOINT, "checkpoint", TRAIT_URGENT, \
      6002, 99, "Checkpoint", "session", "info", NULL) \
    /* `target` is the tool's name. */ \
    X(17, TOOL_CALL, "tool-call", TRAIT_URGENT, \
      6003, 99, "Tool Call", "api", "start", NULL) \
    /* A process asked a local proxy for `target`, or else `address`, and `port`. */ \
    X(18, PROXY, "proxy", TRAIT_NETWORK, \
      4001, 1, NULL, "network", "connection", "start") \
    /* An open or connect of a guarded name failed before any hook saw it. */ \
    X(19, ATTEMPT, "attempt", 0, \
      1001, 14, NULL, "file", "access", NULL)

/*
 * The members of the stored structs: X(id, C type, name, kind, OCSF path, ECS path).
 *
 * The id is stored in journals: never change or reuse one. The kinds are in event/members.h.
 *
 * A member with a path is plain: it is written there unless it is zero or empty, and read back from
 * OCSF. Within one JSON object, members come in the order of the rows. CUSTOM means that the code
 * in exporters/format places the member. For an event, a path below unmapped.picket is used only if
 * the event's OCSF class has no place of its own for the member.
 */
#define CUSTOM ""

#define EVENT_MEMBERS(X) \
    X(4,  enum event_type,  type,           NUMBER,           CUSTOM,                         CUSTOM) \
    /* As OCSF numbers them. 0 counts as 1, informational. */ \
    X(15, uint8_t,          severity,       NUMBER,           CUSTOM,                         CUSTOM) \
    /* An enum pk_outcome, and an enum pk_role or 0. */ \
    X(16, uint8_t,          outcome,        NUMBER,           CUSTOM,                         CUSTOM) \
    X(10, uint8_t,          role,           WORD(ROLE),       "unmapped.agent.role",          CUSTOM) \
    X(18, struct text,      rule,           TEXT,             "unmapped.rule",                CUSTOM) \
    /* ATT&CK ids, each NUL-terminated. */ \
    X(19, struct text,      attacks,        TEXT,             CUSTOM,                         CUSTOM) \
    X(21, struct text,      policy_name,    TEXT,             "policy.name",                  "rule.ruleset") \
    X(22, struct text,      policy_hash,    TEXT,             "policy.uid",                   "rule.version") \
    /* Either may be null. */ \
    X(2,  process_ref,      process,        PROCESS,          CUSTOM,                         CUSTOM) \
    X(3,  process_ref,      parent,         PROCESS,          CUSTOM,                         CUSTOM) \
    /* A finding's title, or a sentence about one of picket's own events. */ \
    X(31, struct text,      message,        TEXT,             "message",                      "message") \
    /* Of a finding or a loss. */ \
    X(26, uint64_t,         count,          NUMBER,           CUSTOM,                         CUSTOM) \
    /* An enum pk_file_op, enum pk_operation or enum hook_phase. */ \
    X(5,  uint32_t,         op,             NUMBER,           CUSTOM,                         CUSTOM) \
    /* For a finding, the type of the event behind it, whose members the finding repeats. */ \
    X(28, enum event_type,  related_type,   WORD(TYPE),       "unmapped.picket.related_type", CUSTOM) \
    X(6,  uint8_t,          access,         BITS(ACCESS),     "unmapped.picket.access",       "picket.access") \
    X(17, uint16_t,         flags,          BITS(FLAG),       "unmapped.picket.flags",        "picket.flags") \
    /* A path, a socket or a DNS name (dotted, with odd bytes as \DDD). */ \
    X(1,  struct text,      target,         TEXT,             "unmapped.picket.target",       CUSTOM) \
    /* The new path, a tunnel's domain, or a tool call's input. */ \
    X(8,  struct text,      second,         TEXT,             "unmapped.picket.second",       CUSTOM) \
    X(23, bool,             target_cut,     BOOL,             "unmapped.picket.target_cut",   CUSTOM) \
    X(24, bool,             second_cut,     BOOL,             "unmapped.picket.second_cut",   CUSTOM) \
    X(12, uint16_t,         port,           NUMBER,           "unmapped.picket.port",         CUSTOM) \
    X(14, uint16_t,         query_type,     WORD(QUERY_TYPE), "unmapped.picket.query_type",   CUSTOM) \
    X(7,  uint16_t,         mode,           NUMBER,           "unmapped.picket.mode",         CUSTOM) \
    X(13, uint8_t,          protocol,       WORD(PROTOCOL),   "unmapped.picket.protocol",     CUSTOM) \
    /* An exit's wait status, or an operation's argument. */ \
    X(9,  uint32_t,         status,         NUMBER,           "unmapped.picket.status",       CUSTOM) \
    X(25, uint32_t,         target_pid,     NUMBER,           "unmapped.picket.target_pid",   CUSTOM) \
    /* For a finding, the number of the first event behind it. */ \
    X(27, uint64_t,         related,        NUMBER,           "unmapped.picket.related",      CUSTOM) \
    /* Set on a finding that was sent before and now has a new count. */ \
    X(30, bool,             update,         BOOL,             "unmapped.picket.update",       CUSTOM) \
    X(11, union pk_address, address,        ADDRESS,          "unmapped.picket.address",      CUSTOM) \
    X(29, size_t,           ancestry_count, NUMBER,           CUSTOM,                         CUSTOM) \
    X(20, size_t,           field_count,    NUMBER,           CUSTOM,                         CUSTOM)

/* These OCSF paths start at the process's object. A parent's ECS paths gain ".parent". */
#define PROCESS_MEMBERS(X) \
    /* With the boot id and the pid, the start time makes up its process.uid. */ \
    X(1,  uint64_t,    start,     NUMBER, CUSTOM,                 CUSTOM) \
    /* Identifies the exec that it runs, and so its path, args and cwd. 0 if unknown. */ \
    X(2,  uint64_t,    exec_id,   NUMBER, CUSTOM,                 CUSTOM) \
    X(3,  uint32_t,    pid,       NUMBER, CUSTOM,                 CUSTOM) \
    X(4,  uint32_t,    uid,       NUMBER, CUSTOM,                 CUSTOM) \
    X(5,  uint32_t,    euid,      NUMBER, CUSTOM,                 CUSTOM) \
    X(6,  uint32_t,    login_uid, NUMBER, CUSTOM,                 CUSTOM) \
    /* Bits of enum event_process_flag. */ \
    X(7,  uint32_t,    flags,     NUMBER, CUSTOM,                 CUSTOM) \
    X(8,  struct text, user,      TEXT,   "user.name",            CUSTOM) \
    X(9,  struct text, cwd,       TEXT,   "working_directory",    "process.working_directory") \
    X(10, struct text, script,    TEXT,   "xattributes.script",   "picket.process.script") \
    X(11, struct text, name,      TEXT,   CUSTOM,                 CUSTOM) \
    X(12, struct text, path,      TEXT,   CUSTOM,                 CUSTOM) \
    X(13, struct text, build_id,  TEXT,   "xattributes.build_id", "picket.process.build_id") \
    /* Each is NUL-terminated, and secrets are already redacted. */ \
    X(14, struct text, args,      TEXT,   CUSTOM,                 CUSTOM)

#define SESSION_MEMBERS(X) \
    /* The session's owner. */ \
    X(1, uint32_t,    uid,        NUMBER, CUSTOM,                 CUSTOM) \
    /* Set for the collector's own events. */ \
    X(6, bool,        host,       BOOL,   "unmapped.picket.host", "picket.session.host") \
    X(3, struct text, hostname,   TEXT,   CUSTOM,                 "host.name") \
    X(4, struct text, machine_id, TEXT,   "device.uid",           "host.id") \
    X(2, struct text, boot_id,    TEXT,   "device.boot_uid",      "host.boot.id") \
    /* The name of the agent's profile, or empty. */ \
    X(5, struct text, agent,      TEXT,   "unmapped.agent.name",  "gen_ai.agent.name")

/* Every member is a text. Session files store them by position, so add rows at the end. */
#define WORKLOAD_TEXTS(X) \
    X(1, struct text, container_id,   TEXT, "device.container.uid",          "container.id") \
    X(2, struct text, container_name, TEXT, "device.container.name",         "container.name") \
    /* The image as it was asked for, and its digest. */ \
    X(3, struct text, image,          TEXT, "device.container.image.name",   "container.image.name") \
    X(4, struct text, image_id,       TEXT, CUSTOM,                          CUSTOM) \
    /* "docker", "podman", "containerd", "cri-o", "runc" and so on. */ \
    X(5, struct text, runtime,        TEXT, CUSTOM,                          "container.runtime") \
    /* With its suffix, as in "agent.service". */ \
    X(6, struct text, unit,           TEXT, "unmapped.picket.unit",          "picket.session.unit") \
    X(7, struct text, pod_name,       TEXT, "unmapped.picket.pod.name",      "orchestrator.resource.name") \
    X(8, struct text, pod_namespace,  TEXT, "unmapped.picket.pod.namespace", "orchestrator.namespace") \
    X(9, struct text, pod_uid,        TEXT, "unmapped.picket.pod.uid",       "orchestrator.resource.id")

/* One named field of an event. */
#define FIELD_MEMBERS(X) \
    X(1, enum field_kind, kind,   NUMBER, CUSTOM, CUSTOM) \
    X(2, struct text,     name,   TEXT,   CUSTOM, CUSTOM) \
    X(3, uint64_t,        number, NUMBER, CUSTOM, CUSTOM) \
    X(4, struct text,     text,   TEXT,   CUSTOM, CUSTOM)

/*
 * The named fields, which only some events have: X(NAME, name, kind).
 *
 * The name is stored in journals. It is also the field's path below `unmapped` in OCSF and below
 * `picket.detail` in ECS, where dots nest objects. A "*" stands for a part that varies. These names
 * are reserved: rule, agent.name, agent.role, and all below picket.
 */
#define EVENT_FIELDS(X) \
    /* What a process did */ \
    X(TOOL_CALL_ID,           "tool_call.id",           TEXT) \
    X(TOOL_CALL_ATTRIBUTION,  "tool_call.attribution",  TEXT) \
    X(TOOL_CALL_CONVERSATION, "tool_call.conversation", TEXT) \
    X(TOOL_CALL_PHASE,        "tool_call.phase",        TEXT) \
    X(TOOL_CALL_AGENT,        "tool_call.agent",        TEXT) \
    X(TOOL_CALL_HOOK_PID,     "tool_call.hook_pid",     NUMBER) \
    X(TOOL_CALL_SUBAGENT,     "tool_call.subagent",     TEXT) \
    X(TUNNEL_QUERIES,         "tunnel.queries",         NUMBER) \
    X(TUNNEL_BYTES,           "tunnel.bytes",           NUMBER) \
    X(CLAIM_PROTOCOL,         "claim.protocol",         TEXT) \
    X(CLAIM_PROXY,            "claim.proxy",            TEXT) \
    X(ATTEMPT_ERROR,          "attempt.error",          TEXT) \
    /* Findings */ \
    X(FOLLOWED_BY_RULE,       "followed_by.rule",       TEXT) \
    X(FOLLOWED_BY_ACTION,     "followed_by.action",     TEXT) \
    X(OTHER_TARGETS,          "other_targets",          BOOL) \
    X(SECRET_PATH,            "secret.path",            TEXT) \
    X(SECRET_RULE,            "secret.rule",            TEXT) \
    X(SEARCHED,               "searched",               LIST) \
    /* Start, stop and policy events */ \
    X(COMMAND,                "command",                LIST) \
    X(COMMAND_CUT,            "command_cut",            BOOL) \
    X(CWD,                    "cwd",                    TEXT) \
    X(HOME,                   "home",                   TEXT) \
    X(PID,                    "pid",                    NUMBER) \
    X(USER,                   "user",                   TEXT) \
    X(CALLER_UID,             "caller_uid",             NUMBER) \
    X(RECORD,                 "record",                 TEXT) \
    X(RECORD_ATTEMPTS,        "record_attempts",        BOOL) \
    X(ORIGIN,                 "origin",                 TEXT) \
    X(CGROUP,                 "cgroup",                 TEXT) \
    X(WATCH,                  "watch",                  TEXT) \
    X(PARTIAL,                "partial",                BOOL) \
    X(PATTERNS,               "patterns",               LIST) \
    X(MODE,                   "mode",                   TEXT) \
    X(LAYERS,                 "layers",                 LIST) \
    X(PREVIOUS_HASH,          "previous_hash",          TEXT) \
    X(ENGINE,                 "engine",                 TEXT) \
    X(FALLBACK,               "fallback",               TEXT) \
    X(GAPS,                   "gaps",                   LIST) \
    X(SECRET_VARIABLES,       "secret_variables",       LIST) \
    X(DAEMON,                 "daemon",                 BOOL) \
    X(ADOPTED,                "adopted",                BOOL) \
    X(REASON,                 "reason",                 TEXT) \
    X(SUMMARY,                "summary",                LIST) \
    /* Stop events and heartbeats */ \
    X(SESSIONS,               "sessions",               NUMBER) \
    X(COUNTERS_EVENTS,        "counters.events",        NUMBER) \
    X(COUNTERS_COMMANDS,      "counters.commands",      NUMBER) \
    X(COUNTERS_FILES_CHANGED, "counters.files_changed", NUMBER) \
    X(COUNTERS_CONNECTS,      "counters.connects",      NUMBER) \
    X(COUNTERS_DNS_QUERIES,   "counters.dns_queries",   NUMBER) \
    X(COUNTERS_TOOL_CALLS,    "counters.tool_calls",    NUMBER) \
    X(COUNTERS_DENIED,        "counters.denied",        NUMBER) \
    X(COUNTERS_WOULD_DENY,    "counters.would_deny",    NUMBER) \
    X(COUNTERS_ALERTED,       "counters.alerted",       NUMBER) \
    X(COUNTERS_SECRETS_READ,  "counters.secrets_read",  NUMBER) \
    X(COUNTERS_FINDINGS,      "counters.findings",      NUMBER) \
    X(COUNTERS_LOST,          "counters.lost.*",        NUMBER) \
    X(HEALTHY,                "healthy",                BOOL) \
    X(PROBLEMS,               "problems",               LIST) \
    X(APPLIED,                "applied",                BOOL) \
    X(GUARDING,               "guarding",               BOOL) \
    X(INTERVAL,               "interval",               NUMBER) \
    X(UPTIME,                 "uptime",                 NUMBER) \
    X(SINKS_BACKLOG,          "sinks.*.backlog",        NUMBER) \
    X(SINKS_LOST,             "sinks.*.lost",           NUMBER) \
    /* Status events and grants */ \
    X(STATUS,                 "status",                 TEXT) \
    X(RUNTIME,                "runtime",                TEXT) \
    X(SOCKET,                 "socket",                 TEXT) \
    X(GRANT_ID,               "grant.id",               TEXT) \
    X(GRANT_WHAT,             "grant.what",             TEXT) \
    X(GRANT_LIFTS,            "grant.lifts",            TEXT) \
    X(GRANT_BY_UID,           "grant.by_uid",           NUMBER) \
    X(GRANT_EXPIRES,          "grant.expires",          TEXT) \
    X(GRANT_REVOKED_BY_UID,   "grant.revoked_by_uid",   NUMBER) \
    /* Losses */ \
    X(GAP_REASON,             "gap.reason",             TEXT) \
    X(GAP_TOTAL,              "gap.total",              NUMBER) \
    X(GAP_FIRST,              "gap.first",              NUMBER) \
    X(GAP_LAST,               "gap.last",               NUMBER) \
    X(GAP_BYTES,              "gap.bytes",              NUMBER) \
    /* Checkpoints */ \
    X(CHECKPOINT_JOURNAL,     "checkpoint.journal",     TEXT) \
    X(CHECKPOINT_FIRST,       "checkpoint.first",       NUMBER) \
    X(CHECKPOINT_BLOCKS,      "checkpoint.blocks",      NUMBER) \
    X(CHECKPOINT_EVENTS,      "checkpoint.events",      NUMBER) \
    X(CHECKPOINT_HASH,        "checkpoint.hash",        TEXT) \
    X(CHECKPOINT_KEY,         "checkpoint.key",         TEXT) \
    X(CHECKPOINT_SIGNATURE,   "checkpoint.signature",   TEXT)

// clang-format on

/* Expands a row of a member table into its declaration. */
#define DECLARE_MEMBER(id, type, name, ...) type name;
