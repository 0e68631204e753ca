/* lsm: hooks for members' sockets. */
#pragma once

#include "hooks/lsm_open.h"
#include "hooks/nscd.h"
#include "lib/server.h"
#include "net/destination.h"

/* The start of a struct sockaddr_in or sockaddr_in6. */
struct internet_address {
    __u16 family;
    __u16 port;
    __u32 ipv4;
    union pk_address ipv6;
};

/* `name` is the kernel's copy of a sockaddr. Returns false if it is not an internet address. */
PK_INLINE bool destination_read(struct destination *to, __u64 name, int size, __u16 unspecified)
{
    const int ipv4_size = 16, ipv6_size = 24;
    struct internet_address given = {0};

    if (size < ipv4_size)
        return false;
    bpf_probe_read_kernel(&given, size < ipv6_size ? ipv4_size : ipv6_size, (void *)name);
    __u16 family = given.family == AF_UNSPEC ? unspecified : given.family;

    to->port = bpf_ntohs(given.port);
    if (family == AF_INET)
        address_from_ipv4(&to->address, given.ipv4);
    else
        to->address = given.ipv6;
    return family == AF_INET || family == AF_INET6;
}

PK_INLINE bool is_internet(__u16 family)
{
    return family == AF_INET || family == AF_INET6;
}

LSM_HOOK(socket_post_create, on_socket, struct socket *socket, int family, int type, int protocol,
         int kernel)
{
    const struct pk_member *member = current_member();
    struct sock *sock = socket->sk;

    /* Kernel sockets belong to no session, except for the TCP subflows of MPTCP and SMC. */
    if (!member || !sock || (kernel && type != SOCK_STREAM))
        return 0;
    if (is_tap(family, type, protocol) && operation_denied(PK_OP_RAW_NETWORK, 0, family))
        return -EPERM;
    if (!is_internet(family) && family != AF_UNIX)
        return 0;
    return mark_claim(sock, member) ? 0 : -ENOMEM;
}

LSM_HOOK(socket_connect, on_connect, struct socket *socket, void *name, int size)
{
    const struct pk_member *member = current_member();
    struct sock *sock = socket->sk;
    struct destination to = {0};

    if (!member || !sock || sock->__sk_common.skc_family == AF_UNIX ||
        !destination_read(&to, address_of(name), size, AF_UNSPEC))
        return 0;
    return call_denied(sock, member, &to, false) ? -EPERM : 0;
}

LSM_HOOK(socket_sendmsg, on_send, struct socket *socket, struct msghdr *message)
{
    const __u32 fast_open = 0x20000000;
    const struct pk_member *member = current_member();
    struct sock *sock = socket->sk;
    struct destination to = {0};

    if (!member || !sock)
        return 0;
    __u16 family = sock->__sk_common.skc_family;

    if (family == AF_PACKET)
        return operation_denied(PK_OP_RAW_NETWORK, 0, family) ? -EPERM : 0;
    if (family == AF_UNIX)
        proxy_unix_send(sock, member);
    if (!is_internet(family))
        return 0;
    if (message->msg_namelen && (sock->sk_type != SOCK_STREAM || message->msg_flags & fast_open) &&
        destination_read(&to, KPOINTER(msghdr, message, msg_name), message->msg_namelen,
                         family == AF_INET ? AF_INET : AF_UNSPEC))
        return call_denied(sock, member, &to, true) ? -EPERM : 0;
    /* The socket may have been created outside the session, and so have no mark yet. */
    return mark_claim(sock, member) ? 0 : -ENOMEM;
}

LSM_HOOK(socket_listen, on_listen, struct socket *socket)
{
    const struct pk_member *member = current_member();

    if (member)
        record_listen(member, address_of(socket->sk));
    return 0;
}

PK_INLINE int peer_denied(struct scratch *scratch, const struct pk_member *member, __u64 peer,
                          enum server_kind server)
{
    if (!unix_prepare(scratch, peer))
        return 0;
    server_evaluate(scratch, server);
    unix_report(scratch, member->program);
    return is_denied(scratch);
}

PK_INLINE int check_peer(struct sock *peer)
{
    const struct pk_member *member = current_member();

    if (!member || !peer || !KPOINTER(unix_sock, address_of(peer), addr))
        return 0;
    const struct socket_mark *mark = mark_of(peer);
    __u64 sock = address_of(peer);
    enum server_kind server = mark && session_holds(member->session, mark->session, mark->slot)
                                  ? server_within(member, mark->subject.role)
                                  : server_outside(task_of_pid(KPOINTER(sock, sock, sk_peer_pid)),
                                                   KREAD(sock, sock, sk_uid.val));

    return EVALUATE(member, PK_UNIX, peer_denied(scratch, member, sock, server)) ? -EPERM : 0;
}

#if PK_DIRECT
/* The loader sets this program's real attach type, and leaves it out before Linux 6.7. */
SEC("cgroup/connect4")
int on_unix_connect(struct bpf_sock_addr *call)
{
    nscd_divert(call);
    return cgroup_answer(false);
}
#endif

LSM_HOOK(unix_stream_connect, on_unix_stream, struct sock *sock, struct sock *listener)
{
    return check_peer(listener);
}

LSM_HOOK(unix_may_send, on_unix_send, struct socket *socket, struct socket *peer)
{
    return check_peer(peer->sk);
}

/* A received socket is evaluated by its peer, and a packet tap as if the member had created it. */
PK_INLINE int connected_denied(const struct pk_member *member, __u64 sock)
{
    __u16 family = KREAD(sock, sock, __sk_common.skc_family);

    if (is_tap(family, KREAD(sock, sock, sk_type), KREAD(sock, sock, sk_protocol)))
        return operation_denied(PK_OP_RAW_NETWORK, 0, family);
    if (family == AF_UNIX) {
        enum server_kind server = server_connected(member, sock);

        return EVALUATE(member, PK_UNIX,
                        peer_denied(scratch, member, KPOINTER(unix_sock, sock, peer), server));
    }
    struct destination to = {.port = bpf_ntohs(KREAD(sock, sock, __sk_common.skc_dport)),
                             .protocol = KREAD(sock, sock, sk_protocol)};

    if (!to.port || !sock_address(sock, false, &to.address))
        return 0;
    return EVALUATE(member, PK_CONNECT, received_denied(scratch, &to));
}

/* A descriptor that arrives over a socket is evaluated as if the member had opened it. */
LSM_HOOK(file_receive, on_receive, struct file *file)
{
    struct pk_member *member = current_member();

    if (!member || file->f_flags & O_PATH)
        return 0;
    if (file->f_inode->i_sb->s_magic != SOCKFS_MAGIC)
        return check_file(member, file, open_access(file->f_flags)) ? -EPERM : 0;
    return connected_denied(member, KPOINTER(socket, KPOINTER(file, file, private_data), sk))
               ? -EPERM
               : 0;
}
