/* compat: reads what members send to a proxy on a unix socket. lsm does this in on_send. */
#pragma once

#include "net/proxy.h"

/* This tracepoint exists from Linux 6.3. It runs after the bytes have been sent. */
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
