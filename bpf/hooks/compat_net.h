/* compat: hooks for members' sockets. A cgroup program returns 1 to allow the call. */
#pragma once

#include "hooks/nscd.h"
#include "lib/operation.h"
#include "lib/server.h"
#include "net/destination.h"

/* Reads a request to a proxy on a unix socket, after it was sent. This needs Linux 6.3. */
SEC("tp_btf/sock_send_length")
int BPF_PROG(on_sent, struct sock *sock, int result)
{
    if (result <= 0 || !sock || sock->__sk_common.skc_family != AF_UNIX)
        return 0;
    const struct pk_member *member = current_member();

    if (member)
        proxy_unix_send(sock, member);
    return 0;
}

SEC("cgroup/sock_create")
int on_socket(struct bpf_sock *sock)
{
    const struct pk_member *member = current_member();

    if (!member)
        return 1;
    if (is_tap(sock->family, sock->type, sock->protocol) &&
        operation_denied(PK_OP_RAW_NETWORK, 0, sock->family))
        return cgroup_answer(true);
    /* MPTCP subflows would carry no mark. This errno makes callers fall back to TCP. */
    if (sock->protocol == PROTOCOL_MPTCP && is_enforcing(member->session, member->slot)) {
        bpf_set_retval(-EPROTONOSUPPORT);
        return 0;
    }
    return cgroup_answer(!mark_claim(sock, member));
}

PK_INLINE int check_call(struct bpf_sock_addr *call, int family, bool sending)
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
    /* A connect to AF_UNSPEC only disconnects the socket. */
    if (!sending && call->user_family != (__u32)family)
        return 1;
    return cgroup_answer(call_denied(call->sk, member, &to, sending));
}

SEC("cgroup/connect4")
int on_connect4(struct bpf_sock_addr *call)
{
    return check_call(call, AF_INET, false);
}

SEC("cgroup/connect6")
int on_connect6(struct bpf_sock_addr *call)
{
    return check_call(call, AF_INET6, false);
}

SEC("cgroup/sendmsg4")
int on_send4(struct bpf_sock_addr *call)
{
    return check_call(call, AF_INET, true);
}

SEC("cgroup/sendmsg6")
int on_send6(struct bpf_sock_addr *call)
{
    return check_call(call, AF_INET6, true);
}

/*
 * This hook runs before the kernel looks the name up, so it cannot tell who serves the socket or
 * whether it exists. If a rule exempts the session's own servers, the decision is therefore left to
 * the system call's return, where every allowed connect is checked too. Quiet denials are the
 * exception: the program does not need the server, so it is refused here unless the session has
 * listened on that name. The C library tries some sockets whether or not they exist, so a quiet
 * denial is recorded only if the scan found the socket.
 */
PK_INLINE int unix_name_denied(struct scratch *scratch, const struct pk_member *member, __u64 call)
{
    unix_name_read(scratch, call);
    bool served = is_served_name(scratch);
    bool known = unix_name_evaluate(scratch, served);

    if (!served && is_denied(scratch) && scratch->verdict.rule_flags & PK_RULE_OWN_SERVERS &&
        !(scratch->verdict.flags & PK_FLAG_QUIET))
        known = unix_name_evaluate(scratch, true);
    if (!is_denied(scratch))
        return 0;
    if (scratch->verdict.flags & PK_FLAG_QUIET &&
        (!known || !should_record(scratch, member->program, 0)))
        return 1;
    if (scratch->location.dentry)
        text_add_pathname(scratch, 0, &scratch->location);
    else
        text_add_bytes(scratch, 0, address_of(scratch->name), scratch->name_size, false);
    emit(scratch);
    return 1;
}

PK_INLINE int check_unix_call(struct bpf_sock_addr *call)
{
    const struct pk_member *member = current_member();

    return cgroup_answer(
        member && EVALUATE(member, PK_UNIX, unix_name_denied(scratch, member, address_of(call))));
}

/* libbpf 1.1 has no section names for these two, so the loader sets their real attach types. */
SEC("cgroup/connect4")
int on_unix_connect(struct bpf_sock_addr *call)
{
    return nscd_divert(call) ? cgroup_answer(false) : check_unix_call(call);
}

SEC("cgroup/sendmsg4")
int on_unix_send(struct bpf_sock_addr *call)
{
    return check_unix_call(call);
}
