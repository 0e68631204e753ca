#include "base/mem.h"
#include "exporters/format/members.h"
#include "exporters/format/ocsf_parts.h"

static inline void put_leftover(struct buf *out, const struct event *rest,
                                const struct leftover *left)
{
    const void *member = (const char *)rest + left->offset;
    uint64_t number = 0;

    if (left->kind == LEFT_TEXT) {
        json_put_optional(out, left->name, *(const struct text *)member);
        return;
    }
    memcpy(&number, member, left->size);
    if (!number)
        return;
    if (left->kind == LEFT_BOOL) {
        json_put_bool(out, left->name, true);
    } else if (left->kind == LEFT_NUMBER) {
        put_integer(out, left->name, number);
    } else if (left->kind == LEFT_WORD) {
        put_keyword(out, left->name, left->vocabulary, (uint32_t)number);
    } else {
        json_begin_list(out, left->name);
        for (; number; number &= number - 1)
            put_keyword(out, NULL, left->vocabulary, (uint32_t)__builtin_ctzll(number));
        json_end_list(out);
    }
}

static void put_session(struct buf *out, const struct event_session *session)
{
    char id[SESSION_ID_SIZE];

    json_put_number(out, "owner", session->uid);
    if (session->host)
        json_put_bool(out, "host", true);
    ocsf_put_unit_and_pod(out, &session->workload);
    if (!session->ancestors[0])
        return;
    json_begin_list(out, "parent_sessions");
    for (size_t i = 0; i < ARRAY_SIZE(session->ancestors) && session->ancestors[i]; i++)
        json_put_string(out, NULL, session_id_format(session->ancestors[i], id));
    json_end_list(out);
}

static void put_own(struct buf *out, const struct event *rest)
{
    char address[ADDRESS_TEXT_SIZE];

    json_begin(out, "picket");
    put_session(out, rest->session);
    if (event_subject(rest) == EVENT_FILE || rest->op)
        put_keyword(out, "op", op_vocabulary(rest), rest->op);
#pragma GCC unroll 32
    for (size_t i = 0; i < ARRAY_SIZE(ocsf_leftovers); i++)
        put_leftover(out, rest, &ocsf_leftovers[i]);
    if (rest->address.halves[0] || rest->address.halves[1])
        json_put_string(out, "address", address_format(&rest->address, address));
    if (!rest->process && rest->parent) {
        ocsf_begin_process(out, NULL, "parent", rest->session, rest->parent);
        json_end(out);
    }
    /* OCSF's own `ancestry` has room for only a few of a process's members. */
    if (rest->ancestry_count) {
        json_begin_list(out, "ancestry");
        for (size_t i = 0; i < rest->ancestry_count; i++) {
            ocsf_begin_process(out, NULL, NULL, rest->session, &rest->ancestry[i]);
            json_end(out);
        }
        json_end_list(out);
    }
    json_end(out);
}

void ocsf_put_unmapped(struct buf *out, const struct event *rest)
{
    size_t before;

    json_begin(out, "unmapped");
    before = out->size;
    json_begin(out, "agent");
    json_put_optional(out, "name", rest->session->agent);
    if (rest->role)
        put_keyword(out, "role", WORDS_ROLE, rest->role);
    fields_put_nested(out, rest, "agent.");
    if (out->data[out->size - 1] == '{')
        out->size = before;
    else
        json_end(out);
    json_put_optional(out, "rule", rest->rule);
    fields_put_nested(out, rest, "");
    put_own(out, rest);
    json_end(out);
}
