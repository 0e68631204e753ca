#include "sensor/engine/gaps.h"

#include "sensor/core.h"
#include "sensor/destroy.h"
#include "sensor/nscd.h"

static const struct gap compat_gaps[] = {
    {"root", "root inside a session can switch picket off"},
    {"operations",
     "another process's memory and environment are held only in /proc, by killing the "
     "reader; ptrace, input pushed into a terminal, packet sockets, bpf(), modules and raw disks "
     "are not denied"},
    {"late-files", "a guarded file that picket has yet to mark, or that is under an overlay before "
                   "Linux 6.5, is caught only as its open returns, by killing the process; "
                   "io_uring, another thread or a new name can get past"},
    {"writes", "truncate, rename, link, delete and chmod of a guarded file are not denied, and "
               "exec rules miss the dynamic linker"},
    {"sockets",
     "a guarded socket under another name, or a tmux or screen server, is caught only by "
     "a mask, with no event, or by killing the process; io_uring and datagrams can get "
     "past"},
    {"descriptors", "files and sockets that are passed into a session are not judged"},
    {"mptcp", "MPTCP sockets are refused"},
    {"record", "changes to files are not recorded when made through io_uring or 32-bit calls, and "
               "past a long symbolic link their paths are as spelled; so is a script's"},
};

static const struct gap no_unix_hooks = {
    "sockets-unspelled", "this kernel has no cgroup hook for unix sockets (Linux 6.7): a guarded "
                         "one is masked, with no event, or its caller is killed"};

static const struct gap no_send_hook = {
    "proxy-claims", "this kernel has no tracepoint for sends (Linux 6.3): what is asked of a proxy "
                    "on a unix socket is not recorded"};

static const struct gap no_socket_destroy = {
    "socket-destroy", "this kernel cannot destroy sockets (the tcp_diag module, with "
                      "CONFIG_INET_DIAG_DESTROY=y): a DNS query that is refused over TCP waits for "
                      "its caller's time limit, and does not fail at once"};

static const struct gap no_nscd_relay = {
    "nscd", "this kernel cannot redirect a unix socket (Linux 6.7): accounts that only nscd knows "
            "do not resolve in a session, unless the rule dns.name.resolver is off"};

struct gap *gaps_list(const struct sensor *sensor)
{
    struct gap *gaps = NULL;
    size_t count = 0;

    if (sensor->info.engine == ENGINE_COMPAT) {
        for (size_t i = 0; i < ARRAY_SIZE(compat_gaps); i++)
            *ARRAY_PUSH(gaps, count) = compat_gaps[i];
        if (!sensor->has_unix_hooks)
            *ARRAY_PUSH(gaps, count) = no_unix_hooks;
        if (!sensor->has_send_hook)
            *ARRAY_PUSH(gaps, count) = no_send_hook;
    }
    if (!destroy_is_possible())
        *ARRAY_PUSH(gaps, count) = no_socket_destroy;
    if (!sensor->has_unix_hooks && nscd_is_present())
        *ARRAY_PUSH(gaps, count) = no_nscd_relay;
    *ARRAY_PUSH(gaps, count) = (struct gap){0};
    return gaps;
}
