#include "tests/unit/unit.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/mem.h"
#include "base/worker.h"

enum act {
    ECHO,
    FAIL,
    CRASH,
    HANG,
    GARBAGE,
    ALLOCATE,
    STATUS,
    TRESPASS
};

static int send_string(const char *string)
{
    AUTO_BUF struct buf message = {0};

    pack_string(&message, string);
    return worker_send(&message, -1);
}

static int send_status(void)
{
    AUTO_BUF struct buf status = {0};

    return read_file(AT_FDCWD, "/proc/self/status", 1 << 20, &status)
               ?: send_string(buf_string(&status));
}

static int trespass(void)
{
    AUTO_FREE char *results = xasprintf("%d %d %d %d", open("/dev/null", O_WRONLY),
                                        socket(AF_UNIX, SOCK_STREAM, 0), fork(), setuid(getuid()));

    return send_string(results);
}

static int act(struct unpacker *request, const int *fds, size_t fd_count, struct error *error)
{
    (void)fds;
    (void)fd_count;
    switch (unpack_number(request, TRESPASS)) {
    case ECHO:
        return send_string(unpack_string(request));
    case FAIL:
        return error_set(error, ENOENT, "no such decoy");
    case CRASH:
        __builtin_trap();
    case HANG:
        return poll(NULL, 0, -1);
    case GARBAGE:
        return worker_send(&(struct buf){.data = (char *)"garbage", .size = 7}, -1);
    case ALLOCATE:
        return mmap(NULL, 2ULL << 30, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED
                   ? -errno
                   : 0;
    case STATUS:
        return send_status();
    default:
        return trespass();
    }
}

WORKER_JOB(acting, "acts", CONFINE_READS, 60000, act);
WORKER_JOB(hurried, "hurries", 0, 100, act);

struct outcome {
    bool done;
    int result;
    struct error error;
    char *answer;
};

static int receive(void *context, struct unpacker *message, int fd, struct error *error)
{
    (void)fd;
    (void)error;
    ((struct outcome *)context)->answer = unpack_copy(message);
    return 0;
}

static void done(void *context, int result, const struct error *error)
{
    struct outcome *outcome = context;

    *outcome = (struct outcome){true, result, *error, outcome->answer};
}

static void outcome_free(struct outcome *outcome)
{
    free(outcome->answer);
}
#define OUTCOME(name) CLEANUP(outcome_free) struct outcome name = {0}

static struct worker *start(const struct worker_job *job, const struct user *user, enum act what,
                            const char *text, struct outcome *outcome)
{
    AUTO_BUF struct buf request = {0};

    pack_number(&request, what);
    pack_string(&request, text);
    return worker_start(
        &(struct worker_call){job, user, &request, NULL, 0, receive, done, outcome});
}

static void serve_until(const struct outcome *outcome)
{
    while (!outcome->done) {
        assert_int_equal(poll(&(struct pollfd){workers_fd(), POLLIN, 0}, 1, 60000), 1);
        workers_serve();
    }
}

static void expect_failure(const struct worker_job *job, enum act what, int code, const char *cause)
{
    OUTCOME(failed);
    OUTCOME(next);

    start(job, NULL, what, NULL, &failed);
    serve_until(&failed);
    assert_int_equal(failed.result, -code);
    assert_string_equal(failed.error.message, cause);
    worker_wait(start(&acting, NULL, ECHO, "next", &next));
    assert_string_equal(next.answer, "next");
}

TEST(a_large_message_arrives_whole)
{
    AUTO_FREE char *text = xasprintf("%01000000d", 7);
    OUTCOME(outcome);

    start(&acting, NULL, ECHO, text, &outcome);
    serve_until(&outcome);
    assert_int_equal(outcome.result, 0);
    assert_string_equal(outcome.answer, text);
}

TEST(each_fault_fails_one_job_and_names_its_cause)
{
    expect_failure(&acting, FAIL, ENOENT, "no such decoy");
    expect_failure(&acting, CRASH, EIO,
                   "the worker that acts crashed, ran out of memory or was killed");
    expect_failure(&hurried, HANG, ETIMEDOUT,
                   "the worker that hurries did not finish within 0.1 seconds");
    expect_failure(&acting, GARBAGE, EPROTO, "the worker that acts gave a malformed answer");
    expect_failure(&acting, ALLOCATE, ENOMEM,
                   "the worker that acts failed: Cannot allocate memory");
}

TEST(a_worker_is_confined)
{
    const struct user user = {.uid = 1234, .gid = 1235};
    OUTCOME(status);
    OUTCOME(refused);

    worker_wait(start(&acting, &user, STATUS, NULL, &status));
    if (geteuid() == 0)
        assert_non_null(strstr(status.answer, "\nUid:\t65534\t1234\t65534\t1234\n"));
    assert_non_null(strstr(status.answer, "\nCapPrm:\t0000000000000000\n"));
    assert_non_null(strstr(status.answer, "\nNoNewPrivs:\t1\nSeccomp:\t2\n"));
    worker_wait(start(&acting, &user, TRESPASS, NULL, &refused));
    assert_string_equal(refused.answer, "-1 -1 -1 -1");
}

TEST(a_worker_for_root_can_read_every_file_and_owns_none)
{
    OUTCOME(status);

    if (geteuid() != 0)
        skip();
    worker_wait(start(&acting, &(struct user){0}, STATUS, NULL, &status));
    assert_non_null(strstr(status.answer, "\nUid:\t65534\t65534\t65534\t65534\n"));
    assert_non_null(strstr(status.answer, "\nCapPrm:\t0000000000000004\n"));
}

TEST(one_users_jobs_queue_and_hold_up_no_other_user)
{
    const struct user busy = {.uid = 1234, .gid = 1234};
    struct worker *hung[4];
    OUTCOME(never);
    OUTCOME(queued);
    OUTCOME(other);

    for (size_t i = 0; i < ARRAY_SIZE(hung); i++)
        hung[i] = start(&acting, &busy, HANG, NULL, &never);
    start(&acting, &busy, ECHO, "queued", &queued);
    start(&acting, NULL, ECHO, "other", &other);
    serve_until(&other);
    assert_false(queued.done);
    for (size_t i = 0; i < ARRAY_SIZE(hung); i++)
        worker_cancel(hung[i]);
    serve_until(&queued);
    assert_string_equal(queued.answer, "queued");
    assert_false(never.done);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_message_arrives_whole),
        cmocka_unit_test(each_fault_fails_one_job_and_names_its_cause),
        cmocka_unit_test(a_worker_is_confined),
        cmocka_unit_test(a_worker_for_root_can_read_every_file_and_owns_none),
        cmocka_unit_test(one_users_jobs_queue_and_hold_up_no_other_user),
    };

    worker_intercept(argc, argv);
    atexit(workers_stop);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
