/* A state folder with a journal in it, for one test. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "journal/journal.h"
#include "journal/reader.h"
#include "samples.h"

#define SCRATCH CLEANUP(scratch_remove) struct scratch
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) < 0)                                                                            \
            fail_msg("%s: %s", #call, error.message);                                              \
    } while (0)
/* Polls `condition` for up to a minute. */
#define WAIT_UNTIL(condition)                                                                      \
    for (int tries_ = 0; !(condition); tries_++, usleep(2000))                                     \
    assert_true(tries_ < 30000)

struct scratch {
    char *folder;
    struct journal_options options;
    struct journal *journal;
    uint64_t sequences[16]; /* by session id */
    char *paths[64];
    size_t path_count;
};

static inline void scratch_open(struct scratch *s)
{
    const struct event_session host = sample_session(0, 0);
    struct error error;

    s->options.state = s->folder;
    s->options.host = &host;
    assert_ok(journal_open(&s->options, &s->journal, &error));
    s->options.host = NULL;
}

static inline void scratch_close(struct scratch *s)
{
    journal_close(take_ptr(s->journal));
}

static inline struct scratch scratch_with(struct journal_options options)
{
    struct scratch s = {.folder = xstrdup("/tmp/picket-unit-XXXXXX"), .options = options};

    assert_non_null(mkdtemp(s.folder));
    scratch_open(&s);
    return s;
}

static inline struct scratch scratch_new(void)
{
    return scratch_with((struct journal_options){0});
}

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static inline void scratch_remove(struct scratch *s)
{
    scratch_close(s);
    nftw(s->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    for (size_t i = 0; i < ARRAY_SIZE(s->paths); i++)
        free(s->paths[i]);
    free(s->folder);
}

/* It lasts for the next 63 calls. */
static inline const char *scratch_path(struct scratch *s, const char *name)
{
    char **slot = &s->paths[s->path_count++ % ARRAY_SIZE(s->paths)];

    free(*slot);
    return *slot = xasprintf("%s/%s", s->folder, name);
}

/* Sessions are 1 to 15. One above 10 lies below the one that is 10 less. */
static inline void scratch_add(struct scratch *s, uint64_t id, struct event event)
{
    const struct event_session session = sample_session(id, id > 10 ? id - 10 : 0);

    event.session = &session;
    event.sequence = ++s->sequences[id];
    event.time = event.time ? event.time : clock_ns(CLOCK_REALTIME);
    journal_add(s->journal, &event);
}

static inline int scratch_block(struct scratch *s, uint64_t id, size_t events)
{
    for (size_t i = 0; i < events; i++) {
        AUTO_FREE char *path = xasprintf("/work/%zu/%zu", (size_t)id, (size_t)s->sequences[id]);

        scratch_add(s, id, (struct event){.type = EVENT_FILE, .target = text_of(path)});
    }
    return journal_commit(s->journal, NULL);
}

static inline struct buf slurp(const char *path)
{
    struct buf bytes = {0};

    assert_int_equal(read_file(AT_FDCWD, path, 1 << 30, &bytes), 0);
    buf_string(&bytes);
    return bytes;
}

static inline void spill(const char *path, const void *data, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    assert_int_equal(write_all(fd, data, size), 0);
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
}

/* Makes writes past `bytes` fail part of the way, as on a full disk. 0 lifts the limit. */
static inline void limit_files(rlim_t bytes)
{
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes ? bytes : RLIM_INFINITY, RLIM_INFINITY}), 0);
}
