#include "sensor/engine/proof.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "policy/compile/compile.h"
#include "policy/parse/load.h"
#include "sensor/core.h"
#include "sensor/engine/pins.h"
#include "sensor/engine/sessions.h"
#include "sensor/host.h"
#include "sensor/labels/policies.h"
#include "sensor/labels/scans.h"

#define DECOY "picket-decoy"

static const char policy_text[] = "version: 1\n"
                                  "extends: none\n"
                                  "rules:\n"
                                  "  - {id: proof.file, file: ['~/" DECOY "'], action: deny}\n"
                                  "  - {id: proof.connect, connect: ['127.0.0.2'], action: deny}\n"
                                  "  - {id: proof.socket, socket: ['@*'], action: deny}\n"
                                  "  - {id: proof.packet, operation: raw-network, action: deny}\n";

enum trial {
    TRIAL_FILE = 1,
    TRIAL_CONNECT,
    TRIAL_PACKET,
    TRIAL_SEGMENT,
    TRIAL_SOCKET, /* compat has no hook for it before Linux 6.7 */
    TRIAL_END,
};

static const char *const trial_names[] = {
    [TRIAL_FILE] = "the open of a decoy file",
    [TRIAL_CONNECT] = "a connect to a decoy address",
    [TRIAL_PACKET] = "a decoy packet",
    [TRIAL_SEGMENT] = "a decoy TCP segment",
    [TRIAL_SOCKET] = "a connect to a decoy unix socket",
};

/*
 * The process exits with 0 if all was denied, with a trial that was not denied, or with this plus a
 * trial that failed even outside the session.
 */
#define NOT_TRIED 16

/* Each try returns 0 or an errno. No packet leaves the host: a socket sends only to itself. */
static int try_file(int state)
{
    AUTO_CLOSE int fd = openat(state, DECOY, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? errno : 0;
}

static bool set_ip_options(int fd)
{
    const uint8_t options[4] = {IPOPT_NOP, IPOPT_NOP, IPOPT_NOP, IPOPT_NOP};

    return setsockopt(fd, IPPROTO_IP, IP_OPTIONS, options, sizeof(options)) == 0;
}

/* The send succeeds either way, but a segment that was refused stays unsent. */
static int try_segment(int fd, const struct sockaddr *self, socklen_t size)
{
    const struct timeval timeout = {.tv_sec = 1};
    const struct linger reset = {.l_onoff = 1};
    int unsent;

    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) < 0 ||
        connect(fd, self, size) < 0 || !set_ip_options(fd) || send(fd, "", 1, MSG_NOSIGNAL) < 0 ||
        ioctl(fd, SIOCOUTQNSD, &unsent) < 0)
        return errno;
    return unsent ? EPERM : 0;
}

static int try_network(enum trial trial)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t size = sizeof(address);
    AUTO_CLOSE int fd =
        socket(AF_INET, (trial == TRIAL_SEGMENT ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, name, size) < 0 || getsockname(fd, name, &size) < 0)
        return errno;
    if (trial == TRIAL_SEGMENT)
        return try_segment(fd, name, size);
    if (trial == TRIAL_PACKET)
        return set_ip_options(fd) && sendto(fd, "", 0, 0, name, size) == 0 ? 0 : errno;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
    return connect(fd, name, size) < 0 ? errno : 0;
}

/* A bind with no name has the kernel choose an abstract one. */
static int try_socket(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t size = sizeof(address);
    AUTO_CLOSE int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_CLOSE int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (server < 0 || client < 0 || bind(server, name, sizeof(address.sun_family)) < 0 ||
        getsockname(server, name, &size) < 0 || listen(server, 1) < 0)
        return errno;
    return connect(client, name, size) < 0 ? errno : 0;
}

static int first_unexpected(const struct sensor *sensor, int expected)
{
    bool denies_sockets = sensor->info.engine == ENGINE_LSM || sensor->has_unix_hooks;

    if (try_file(sensor->state) != expected)
        return TRIAL_FILE;
    for (int trial = TRIAL_CONNECT; trial < TRIAL_SOCKET; trial++) {
        if (try_network((enum trial)trial) != expected)
            return trial;
    }
    return denies_sockets && try_socket() != expected ? TRIAL_SOCKET : 0;
}

/* For a host whose own loopback is down or filtered. */
static void use_own_loopback(void)
{
    struct ifreq device = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    AUTO_CLOSE int fd = unshare(CLONE_NEWNET) < 0 ? -1 : socket(AF_INET, SOCK_DGRAM, 0);

    if (fd >= 0)
        ioctl(fd, SIOCSIFFLAGS, &device);
}

static int wait_status(pid_t child)
{
    int status;

    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || !WIFEXITED(status))
        return TRIAL_FILE;
    return WEXITSTATUS(status);
}

/* A socket pair's peer is the process that made it, so this one is enrolled by its pair. */
__attribute__((noreturn)) static void subject_main(int channel, const struct sensor *sensor)
{
    int failed = first_unexpected(sensor, 0), pair[2];
    char go = 0;
    pid_t child;

    if (failed) {
        use_own_loopback();
        failed = first_unexpected(sensor, 0);
    }
    if (failed)
        _exit(NOT_TRIED + failed);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0 ||
        send_with_fds(channel, &go, 1, pair, 1) < 0 || read(channel, &go, 1) != 1)
        _exit(NOT_TRIED + TRIAL_FILE);
    child = fork();
    _exit(child == 0 ? first_unexpected(sensor, EPERM) : wait_status(child));
}

static int explain(const struct sensor *sensor, int status, struct error *error)
{
    char fix[256] = "check that picket runs in the cgroup2 tree that it sees";
    int trial = status % NOT_TRIED < TRIAL_END ? status % NOT_TRIED : TRIAL_FILE;

    if (status == 0)
        return 0;
    if (status >= NOT_TRIED)
        return error_set(error, EIO, "cannot prove a denial: %s fails even without picket",
                         trial_names[trial]);
    if (trial != TRIAL_PACKET && trial != TRIAL_SEGMENT && sensor->info.engine == ENGINE_LSM)
        host_lsm_fix(fix, sizeof(fix));
    else if (trial == TRIAL_FILE)
        snprintf(fix, sizeof(fix), "put the state folder on a filesystem that fanotify can mark");
    return error_set(error, ENOTSUP, "the %s programs attached, but did not deny %s: %s",
                     engine_name(sensor->info.engine), trial_names[trial], fix);
}

static int run_subject(struct sensor *sensor, uint32_t policy, struct error *error)
{
    struct pk_session session = {
        .id = clock_ns(CLOCK_BOOTTIME), .layers = {policy}, .layer_count = 1};
    int channel[2], fds[MESSAGE_FDS_MAX], r = 0, status;
    size_t count = 0;
    char go = 0;
    pid_t child;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0)
        return error_errno(error, errno, "cannot start the proof");
    child = fork();
    if (child == 0) {
        close(channel[0]);
        subject_main(channel[1], sensor);
    }
    if (child < 0)
        r = error_errno(error, errno, "cannot start the proof");
    close(channel[1]);
    if (receive_with_fds(channel[0], &go, 1, fds, &count) == 1 && count) {
        r = sensor_session_add_at(sensor, PROOF_SLOT, &session, &(struct resolvers){0}, fds[0],
                                  error);
        if (r >= 0)
            send_with_fds(channel[0], &go, 1, NULL, 0);
        close(fds[0]);
    }
    close(channel[0]);
    status = wait_status(child);
    sensor_session_end(sensor, PROOF_SLOT);
    return r < 0 ? r : explain(sensor, status, error);
}

static int compile_policy(const struct sensor *sensor, struct compiled_policy *compiled,
                          struct error *error)
{
    struct policy_source source = {"/proof.yaml",
                                   {(char *)policy_text, sizeof(policy_text) - 1, 0}};
    struct policy_context context = {.homes = {sensor->options.state}};
    CLEANUP(policy_free_p) struct policy *policy = NULL;
    int r = policy_load_sources(&(struct policy_sources){&source, 1}, &policy, error);

    memcpy(context.seed, sensor->info.seed, sizeof(context.seed));
    return r < 0 ? r : policy_compile(policy, &context, compiled, error);
}

static int guard_decoy(struct sensor *sensor, uint32_t slot, struct error *error)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    struct guard_request request = {.user = &(struct user){0}, .root = root};

    return sensor_scan_wait(sensor_scan_start(sensor, slot, &request, NULL, NULL), error);
}

int proof_run(struct sensor *sensor, struct error *error)
{
    CLEANUP(compiled_policy_free) struct compiled_policy compiled = {0};
    AUTO_CLOSE int decoy = openat(sensor->state, DECOY, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    int r, slot;

    if (decoy < 0)
        return error_errno(error, errno, "cannot make a decoy in %s", sensor->options.state);
    r = compile_policy(sensor, &compiled, error);
    slot = r < 0 ? r : sensor_policy_add(sensor, &compiled, error);
    r = slot < 0 ? slot : guard_decoy(sensor, (uint32_t)slot, error);
    if (r >= 0)
        r = run_subject(sensor, (uint32_t)slot, error);
    if (slot >= 0)
        sensor_policy_remove(sensor, (uint32_t)slot);
    unlinkat(sensor->state, DECOY, 0);
    return r;
}
