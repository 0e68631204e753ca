/*
 * The members of a stored event, which the encoder and the decoder share. An event starts with a
 * bit for each member that differs from the event before it; their order is part of the format.
 */
#pragma once

#include <stddef.h>

#include "base/mem.h"
#include "event/event.h"

enum member_kind {
    MEMBER_NUMBER,
    MEMBER_TEXT,
    MEMBER_PROCESS, /* PROCESS_NONE, PROCESS_NEW and the process, or how many new ones ago + 2 */
    MEMBER_ADDRESS,
};

enum {
    PROCESS_NONE,
    PROCESS_NEW,
    PROCESS_KNOWN,
};

struct member {
    uint16_t offset;
    uint8_t size, kind;
};

#define MEMBER(type, name, kind)                                                                   \
    {offsetof(struct type, name), sizeof(__typeof__(((struct type *)0)->name)), MEMBER_##kind}

static const struct member event_members[] = {
    MEMBER(event, target, TEXT),
    MEMBER(event, process, PROCESS),
    MEMBER(event, parent, PROCESS),
    MEMBER(event, type, NUMBER),
    MEMBER(event, op, NUMBER),
    MEMBER(event, access, NUMBER),
    MEMBER(event, mode, NUMBER),
    MEMBER(event, second, TEXT),
    MEMBER(event, status, NUMBER),
    MEMBER(event, role, NUMBER),
    MEMBER(event, address, ADDRESS),
    MEMBER(event, port, NUMBER),
    MEMBER(event, protocol, NUMBER),
    MEMBER(event, query_type, NUMBER),
    MEMBER(event, severity, NUMBER),
    MEMBER(event, outcome, NUMBER),
    MEMBER(event, flags, NUMBER),
    MEMBER(event, rule, TEXT),
    MEMBER(event, attacks, TEXT),
    MEMBER(event, field_count, NUMBER),
    MEMBER(event, policy_name, TEXT),
    MEMBER(event, policy_hash, TEXT),
    MEMBER(event, target_cut, NUMBER),
    MEMBER(event, second_cut, NUMBER),
    MEMBER(event, target_pid, NUMBER),
    MEMBER(event, count, NUMBER),
    MEMBER(event, related, NUMBER),
    MEMBER(event, related_type, NUMBER),
    MEMBER(event, ancestry_count, NUMBER),
    MEMBER(event, update, NUMBER),
    MEMBER(event, message, TEXT),
};

static const struct member process_members[] = {
    MEMBER(event_process, start, NUMBER),  MEMBER(event_process, image, NUMBER),
    MEMBER(event_process, pid, NUMBER),    MEMBER(event_process, uid, NUMBER),
    MEMBER(event_process, euid, NUMBER),   MEMBER(event_process, login_uid, NUMBER),
    MEMBER(event_process, flags, NUMBER),  MEMBER(event_process, user, TEXT),
    MEMBER(event_process, cwd, TEXT),      MEMBER(event_process, script, TEXT),
    MEMBER(event_process, name, TEXT),     MEMBER(event_process, path, TEXT),
    MEMBER(event_process, build_id, TEXT), MEMBER(event_process, args, TEXT),
};

static const struct member session_members[] = {
    MEMBER(event_session, uid, NUMBER),    MEMBER(event_session, boot_id, TEXT),
    MEMBER(event_session, hostname, TEXT), MEMBER(event_session, machine_id, TEXT),
    MEMBER(event_session, agent, TEXT),
};

static const struct member field_members[] = {
    MEMBER(event_field, kind, NUMBER),
    MEMBER(event_field, name, TEXT),
    MEMBER(event_field, number, NUMBER),
    MEMBER(event_field, text, TEXT),
};
