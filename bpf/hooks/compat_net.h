/* compat: members' sockets, through the hooks of the root cgroup. They give 1 to allow. */
#pragma once

#include "hooks/nscd.h"
#include "lib/destination.h"
#include "lib/operation.h"
#include "lib/server.h"
#include "lib/unix_call.h"

SEC("cgroup/sock_create")
int on_socket(struct bpf_sock *sock)
{
    const struct pk_member *member = current_member();

    if (!member)
        return 1;
    if (is_tap(sock->family, sock->type, sock->protocol) &&
        operation_denied(PK_OP_RAW_NETWORK, 0, sock->family))
        return cgroup_answer(true);
    /* The streams under an MPTCP socket would carry no mark. With this errno, callers fall back. */
    if (sock->protocol == PROTOCOL_MPTCP && is_enforcing(member->session, member->slot)) {
        bpf_set_retval(-EPROTONOSUPPORT);
        return 0;
    }
    return cgroup_answer(!mark_claim(sock, member));
}

PK_INLINE int judge_call(struct bpf_sock_addr *call, int family, bool sending)
{
    const struct pk_member *member = current_member();
    struct destination to = {.port = bpf_ntohs(call->user_port)};

    if (!member)
        return 1;
    if (family == AF_INET) {
        address_from_ipv4(&to.address, call->user_ip4);
    } else {
        to.address.words[0] = call->user_ip6[0];
        to.address.words[1] = call->user_ip6[1];
        to.address.words[2] = call->user_ip6[2];
        to.address.words[3] = call->user_ip6[3];
    }
    /* A connect to AF_UNSPEC only undoes an earlier one. */
    if (!sending && call->user_family != (__u32)family)
        return 1;
    return cgroup_answer(call_denied(call->sk, member, &to, sending));
}

SEC("cgroup/connect4")
int on_connect4(struct bpf_sock_addr *call)
{
    return judge_call(call, AF_INET, false);
}

SEC("cgroup/connect6")
int on_connect6(struct bpf_sock_addr *call)
{
    return judge_call(call, AF_INET6, false);
}

SEC("cgroup/sendmsg4")
int on_send4(struct bpf_sock_addr *call)
{
    return judge_call(call, AF_INET, true);
}

SEC("cgroup/sendmsg6")
int on_send6(struct bpf_sock_addr *call)
{
    return judge_call(call, AF_INET6, true);
}

/*
 * This runs before the name is looked up, so neither the server nor whether there is one is known.
 * Rules that spare the session's own servers wait for the call's return, and so does all that is
 * allowed. But a probe does without its server, so it is refused here unless the session has
 * listened on that name. A quiet denial is recorded only if the scan found such a socket, since the
 * C library tries some whether or not they are there.
 */
PK_INLINE int spelled_denied(struct work *work, const struct pk_member *member, __u64 call)
{
    spelled_read(work, call);
    bool served = is_served_name(work);
    bool known = spelled_weigh(work, served);

    if (!served && is_denied(work) && work->verdict.rule_flags & PK_RULE_OWN_SERVERS &&
        !(work->verdict.flags & PK_FLAG_QUIET))
        known = spelled_weigh(work, true);
    if (!is_denied(work))
        return 0;
    if (work->verdict.flags & PK_FLAG_QUIET && (!known || !is_news(work, member->program, 0)))
        return 1;
    if (work->place.dentry)
        text_add_spelled(work, 0, &work->place);
    else
        text_add_bytes(work, 0, address_of(work->name), work->name_size, false);
    emit(work);
    return 1;
}

PK_INLINE int judge_unix_call(struct bpf_sock_addr *call)
{
    const struct pk_member *member = current_member();

    return cgroup_answer(member &&
                         JUDGE(member, PK_UNIX, spelled_denied(work, member, address_of(call))));
}

/* libbpf 1.1 has no section names for these two; the loader gives them their real attach types. */
SEC("cgroup/connect4")
int on_unix_connect(struct bpf_sock_addr *call)
{
    return nscd_divert(call) ? cgroup_answer(false) : judge_unix_call(call);
}

SEC("cgroup/sendmsg4")
int on_unix_send(struct bpf_sock_addr *call)
{
    return judge_unix_call(call);
}
