/*
 * usage: bench_record STATE [EVENTS [EVENTS_PER_BLOCK]]
 *
 * Writes a journal that resembles parallel builds into the new folder STATE, and gives the rate of
 * each stage by the processor time of one thread. Session s-000000000001 has 10,000 of the events.
 */
#include <inttypes.h>
#include <sys/stat.h>

#include "abi/image.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/mem.h"
#include "event/mask.h"
#include "exporters/ocsf.h"
#include "journal/journal.h"
#include "journal/reader.h"

enum {
    JOBS = 4,
    SMALL_SESSION = 10000,
    SAMPLE = 50000,
    UNITS = 2000,
    HEADERS = 3000,
};

/* One compiler run: an exec, a few reads and writes, and an exit. */
struct job {
    struct event_process process;
    struct buf args, path;
    unsigned unit, step;
};

static struct text view(const struct buf *buf)
{
    return (struct text){buf->data, buf->size};
}

static void start_job(struct job *job, uint64_t time)
{
    static uint32_t pid = 1000;

    job->unit = (unsigned)random() % UNITS;
    job->args.size = 0;
    buf_printf(&job->args,
               "cc -O2 -g -Wall -Wextra -Iinclude -D_GNU_SOURCE -MD -c src/part%u/unit%u.c -o "
               "build/part%u/unit%u.o ",
               job->unit % 40, job->unit, job->unit % 40, job->unit);
    for (char *space = job->args.data; (space = strchr(space, ' '));)
        *space++ = '\0';
    job->process =
        (struct event_process){.start = time,
                               .image = time,
                               .pid = pid++,
                               .uid = 1000,
                               .euid = 1000,
                               .login_uid = 1000,
                               .name = text_of("cc"),
                               .user = text_of("dev"),
                               .args = view(&job->args),
                               .path = text_of("/usr/bin/x86_64-linux-gnu-gcc-12"),
                               .cwd = text_of("/home/dev/app"),
                               .build_id = text_of("4c1f0be6a79d2280c3a4e6715b9f00d1e2a3b4c5")};
}

static void take_step(struct job *job, struct event *event)
{
    unsigned step = job->step++ % 10;

    if (step == 0)
        start_job(job, event->time);
    job->path.size = 0;
    if (step >= 1 && step <= 6)
        buf_printf(&job->path, "/home/dev/app/include/header%ld.h", random() % HEADERS);
    if (step == 7 || step == 8)
        buf_printf(&job->path, "/home/dev/app/build/part%u/unit%u.%c", job->unit % 40, job->unit,
                   step == 7 ? 'o' : 'd');
    event->type = step == 0 ? EVENT_EXEC : step == 9 ? EVENT_EXIT : EVENT_FILE;
    event->op = step == 7 || step == 8 ? PK_FILE_CREATE : PK_FILE_OPEN;
    event->access = step >= 1 && step <= 6 ? PK_ACCESS_READ : 0;
    event->mode = job->path.size ? S_IFREG | 0644 : 0;
    event->target = view(&job->path);
    event->process = &job->process;
}

static void make_sample(struct event **sample, const struct event_session *session)
{
    const struct event_process make = {.pid = 900,
                                       .name = text_of("make"),
                                       .user = text_of("dev"),
                                       .path = text_of("/usr/bin/make"),
                                       .args = {"make\0-j4", 9},
                                       .cwd = text_of("/home/dev/app")};
    struct event event = {
        .session = session,
        .time = clock_ns(CLOCK_REALTIME),
        .severity = 1,
        .role = PK_ROLE_TOOL,
        .parent = &make,
        .policy_name = text_of("default"),
        .policy_hash =
            text_of("sha256:9c1e5d0a7b3f48e2a6c4d1f0b8e7a2953c6d4e1f0a9b8c7d6e5f4a3b2c1d0e9f")};
    static struct job jobs[JOBS];

    for (size_t i = 0; i < SAMPLE; i++) {
        event.time += (uint64_t)random() % 400000;
        take_step(&jobs[random() % JOBS], &event);
        sample[i] = event_copy(&event);
    }
}

static void report(const char *stage, uint64_t count, uint64_t since)
{
    printf("%-24s %10.0f a second\n", stage,
           (double)count * NS_PER_SECOND / (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - since));
}

static void write_journal(struct journal *journal, struct event **sample, uint64_t count,
                          uint64_t per_block)
{
    struct event_session sessions[2] = {*sample[0]->session, *sample[0]->session};
    uint64_t since = clock_ns(CLOCK_THREAD_CPUTIME_ID), sequences[2] = {0};
    struct journal_stats stats;

    sessions[1].id = 1;
    for (uint64_t i = 0; i < count; i++) {
        struct event event = *sample[i % SAMPLE];
        bool small = i >= count / 2 && sequences[1] < SMALL_SESSION;

        event.session = &sessions[small];
        event.sequence = ++sequences[small];
        journal_add(journal, &event);
        if ((i + 1) % per_block == 0)
            journal_commit(journal, NULL);
    }
    journal_checkpoint(journal, NULL);
    report("journal, written", count, since);
    journal_stats(journal, &stats);
    printf("%-24s %10.1f bytes an event\n", "journal, size", (double)stats.bytes / (double)count);
}

static void read_journal(const char *state)
{
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    uint64_t since = clock_ns(CLOCK_THREAD_CPUTIME_ID), count = 0;
    const struct event *event;

    if (journal_reader_open(state, NULL, &reader, NULL) < 0)
        return;
    while (journal_read(reader, &event, NULL) > 0)
        count++;
    report("journal, read", count, since);
}

static void convert(struct event **sample)
{
    CLEANUP(ocsf_decoder_free) struct ocsf_decoder decoder = {0};
    uint64_t since = clock_ns(CLOCK_THREAD_CPUTIME_ID), bytes = 0;
    AUTO_BUF struct buf line = {0};

    for (size_t i = 0; i < 10 * SAMPLE; i++, bytes += line.size) {
        line.size = 0;
        ocsf_encode(&line, sample[i % SAMPLE]);
    }
    report("OCSF, encoded", 10 * SAMPLE, since);
    printf("%-24s %10" PRIu64 " bytes an event\n", "OCSF, size", bytes / (10 * SAMPLE));

    since = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (size_t i = 0; i < SAMPLE; i++)
        ocsf_decode(&decoder, view(&line), NULL);
    report("OCSF, decoded", SAMPLE, since);

    since = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (size_t i = 0; i < SAMPLE; i++, line.size = 0)
        mask_args(&line, sample[i]->process->args);
    report("command lines, masked", SAMPLE, since);
}

int main(int argc, char **argv)
{
    static struct event *sample[SAMPLE];
    const struct event_session session = {
        .id = 2,
        .uid = 1000,
        .hostname = text_of("dev1"),
        .agent = text_of("claude-code"),
        .boot_id = text_of("0b0074d1-1111-4222-8333-444455556666"),
        .machine_id = text_of("0f1e2d3c4b5a69788796a5b4c3d2e1f0")};
    uint64_t count = argc > 2 ? strtoull(argv[2], NULL, 10) : 2000000;
    uint64_t per_block = argc > 3 ? strtoull(argv[3], NULL, 10) : 500;
    struct error error = {"usage: bench_record NEW-FOLDER [EVENTS [EVENTS_PER_BLOCK]]"};
    struct journal *journal;

    if (argc < 2 || !count || !per_block || mkdir(argv[1], 0755) < 0 ||
        journal_open(&(struct journal_options){.state = argv[1], .host = &session}, &journal,
                     &error) < 0) {
        say("%s", error.message);
        return 1;
    }
    make_sample(sample, &session);
    write_journal(journal, sample, count, per_block);
    journal_close(journal);
    read_journal(argv[1]);
    convert(sample);
    return 0;
}
