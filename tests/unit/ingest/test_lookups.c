#include <elf.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "event/event.h"
#include "ingest/build_id.h"
#include "ingest/ingest.h"
#include "ingest/user_names.h"
#include "rig.h"

struct tiny_elf {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    char padding[40000];
    Elf64_Nhdr note;
    char name[4];
    unsigned char id[4];
};

static const struct tiny_elf sound = {
    .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_EXEC,
               .e_version = EV_CURRENT,
               .e_phoff = offsetof(struct tiny_elf, segment),
               .e_ehsize = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 1},
    .segment = {.p_type = PT_NOTE,
                .p_offset = offsetof(struct tiny_elf, note),
                .p_filesz = 20,
                .p_align = 4},
    .note = {4, 4, NT_GNU_BUILD_ID},
    .name = "GNU",
    .id = {0x01, 0xab, 0xcd, 0xef},
};

static char path[64];

/* Makes the rig's /proc say that the file's mount is of this type. */
static void set_mount_type(const char *file, const char *type)
{
    AUTO_FREE char *folder = xasprintf("%s/self", rig.proc),
                   *name = xasprintf("%s/mountinfo", folder);
    AUTO_BUF struct buf table = {0};
    struct statx status;

    assert_int_equal(statx(AT_FDCWD, file, 0, STATX_MNT_ID, &status), 0);
    buf_printf(&table, "%llu 1 0:9 / /mnt rw - %s none rw\n", status.stx_mnt_id, type);
    assert_int_equal(make_folders(folder, 0700), 0);
    assert_int_equal(replace_file(AT_FDCWD, name, 0600, table.data, table.size), 0);
}

static struct executable ran(const void *data, size_t size)
{
    struct stat status;

    snprintf(path, sizeof(path), "%s/program", rig.proc);
    assert_int_equal(data ? replace_file(AT_FDCWD, path, 0700, data, size) : mkfifo(path, 0700), 0);
    assert_int_equal(stat(path, &status), 0);
    set_mount_type(path, "tmpfs");
    return (struct executable){1, status.st_ino, clock_ns(CLOCK_REALTIME), text_of(path), SESSION,
                               0};
}

struct lookups {
    struct fetches *fetches;
    struct build_ids *ids;
    struct build_id *last;
};

static struct lookups lookups_in(const char *proc)
{
    struct fetches *fetches = fetches_new();

    return (struct lookups){fetches, build_ids_new(fetches, proc, 0), NULL};
}

static void lookups_free(struct lookups *lookups)
{
    build_id_unref(lookups->last);
    fetches_free(lookups->fetches);
    build_ids_free(lookups->ids);
}

static struct text lookup_build_id(struct lookups *lookups, const struct executable *executable)
{
    build_id_unref(lookups->last);
    lookups->last = build_id_start(lookups->ids, executable);
    for (; build_id_is_pending(lookups->last); serve_workers())
        fetches_advance(lookups->fetches);
    return build_id_text(lookups->last, executable->time);
}

static void assert_build_id(struct executable executable, const char *expected)
{
    CLEANUP(lookups_free) struct lookups lookups = lookups_in(rig.proc);

    assert_text(lookup_build_id(&lookups, &executable), expected);
    assert_text(lookup_build_id(&lookups, &executable), expected);
}

TEST(a_build_id_is_read_from_the_file_that_ran)
{
    struct executable executable = ran(&sound, sizeof(sound)), other = executable;

    assert_build_id(executable, "01abcdef");
    other.inode++;
    assert_build_id(other, "");
    other = executable;
    other.time -= NS_PER_SECOND;
    assert_build_id(other, "");
    unlink(path);
    assert_build_id(executable, "");
}

TEST(a_known_program_that_has_exited_needs_no_fetch)
{
    CLEANUP(lookups_free) struct lookups lookups = lookups_in(rig.proc);
    struct executable executable = ran(&sound, sizeof(sound));
    struct build_id *again;

    assert_text(lookup_build_id(&lookups, &executable), "01abcdef");
    executable.time = clock_ns(CLOCK_REALTIME);
    again = build_id_start(lookups.ids, &executable);
    assert_text(build_id_text(again, executable.time), "01abcdef");
    build_id_unref(again);
    executable = ran("#!/bin/sh\n", 10);
    assert_text(lookup_build_id(&lookups, &executable), "");
}

TEST(a_running_program_is_found_without_its_path)
{
    CLEANUP(lookups_free) struct lookups lookups = lookups_in("/proc");
    struct stat status;

    assert_int_equal(stat("/proc/self/exe", &status), 0);
    assert_true(lookup_build_id(&lookups, &(struct executable){.pid = (uint32_t)getpid(),
                                                               .inode = status.st_ino})
                    .size >= 16);
}

TEST(a_running_program_needs_a_fetch_once_in_each_session)
{
    CLEANUP(lookups_free) struct lookups lookups = lookups_in(rig.proc);
    AUTO_FREE char *folder = xasprintf("%s/1", rig.proc);
    struct executable executable = ran(&sound, sizeof(sound));
    struct build_id *again, *elsewhere;

    assert_int_equal(make_folders(folder, 0700), 0);
    assert_text(lookup_build_id(&lookups, &executable), "01abcdef");
    executable.time = clock_ns(CLOCK_REALTIME);
    again = build_id_start(lookups.ids, &executable);
    assert_text(build_id_text(again, executable.time), "01abcdef");
    executable.session++;
    elsewhere = build_id_start(lookups.ids, &executable);
    assert_true(build_id_is_pending(elsewhere));
    build_id_unref(again);
    build_id_unref(elsewhere);
}

TEST(a_file_on_fuse_is_not_opened)
{
    /* A memfd stands in, since like a file on FUSE it has no block device. */
    AUTO_CLOSE int fd = memfd_create("program", 0);
    AUTO_FREE char *file = xasprintf("/proc/self/fd/%d", fd), *folder = xasprintf("%s/1", rig.proc);
    AUTO_FREE char *link = xasprintf("%s/exe", folder);
    struct stat status;

    assert_int_equal(write_all(fd, &sound, sizeof(sound)), 0);
    assert_int_equal(stat(file, &status), 0);
    assert_int_equal(make_folders(folder, 0700), 0);
    assert_int_equal(symlink(file, link), 0);
    set_mount_type(file, "tmpfs");
    assert_build_id((struct executable){.pid = 1, .inode = status.st_ino}, "01abcdef");
    set_mount_type(file, "fuse.sshfs");
    assert_build_id((struct executable){.pid = 1, .inode = status.st_ino}, "");
}

TEST(a_fifo_or_a_script_has_none)
{
    assert_build_id(ran(NULL, 0), "");
    assert_build_id(ran("#!/bin/sh\n", 10), "");
}

TEST(a_damaged_file_gives_no_id_or_a_bounded_one)
{
    unsigned seed = 3;

    for (int round = 0; round < 300; round++) {
        CLEANUP(lookups_free) struct lookups lookups = lookups_in(rig.proc);
        AUTO_FREE unsigned char *bytes = xmemdup(&sound, sizeof(sound));
        struct executable executable;

        for (int i = 0; i < 3; i++)
            bytes[4 + (size_t)rand_r(&seed) % 116] =
                (unsigned char)(rand_r(&seed) | (round & 1) * 255);
        bytes[offsetof(struct tiny_elf, note) + (size_t)rand_r(&seed) % 20] ^=
            (unsigned char)(round & 0x84);
        executable = ran(bytes, sizeof(sound) - (size_t)round % 3 * 8);
        assert_in_range(lookup_build_id(&lookups, &executable).size, 0, 128);
    }
}

static sem_t release, dropped;

static void hang(struct fetch *fetch)
{
    (void)fetch;
    sem_wait(&release);
}

static void return_at_once(struct fetch *fetch)
{
    (void)fetch;
}

static void note_drop(struct fetch *fetch)
{
    (void)fetch;
    sem_post(&dropped);
}

TEST(work_that_hangs_is_left_behind)
{
    struct fetch hung[8], late = {.run = hang, .free = note_drop};
    struct fetch other = {.run = return_at_once, .free = note_drop};
    struct fetches *fetches = fetches_new();

    sem_init(&release, 0, 0);
    sem_init(&dropped, 0, 0);
    for (size_t i = 0; i < ARRAY_SIZE(hung); i++) {
        hung[i] = late;
        fetch_start(fetches, 1000, &hung[i]);
        fetch_unref(&hung[i]);
    }
    fetch_start(fetches, 1001, &other);
    while (other.state != FETCH_DONE || !fetch_is_overdue(&hung[7])) {
        fetches_advance(fetches);
        usleep(10000);
    }
    assert_int_equal(hung[0].state, FETCH_RUNNING);
    assert_int_equal(sem_trywait(&dropped), -1);

    /* While all of a user's threads hang, that user's next fetch is not even started. */
    fetch_start(fetches, 1000, &late);
    assert_int_equal(late.state, FETCH_DONE);
    fetch_unref(&late);
    assert_int_equal(sem_trywait(&dropped), 0);

    for (size_t i = 0; i < ARRAY_SIZE(hung); i++)
        sem_post(&release);
    for (size_t freed = 0; freed < ARRAY_SIZE(hung); freed += sem_trywait(&dropped) == 0)
        fetches_advance(fetches);
    fetches_free(fetches);
}

static void queue_sound_exec(uint32_t pid)
{
    struct executable executable = ran(&sound, sizeof(sound));

    rig.wall_offset = executable.time - rig.now;
    queue_exec(pid, SHELL, path, ARGS("program"))->detail.exec.inode = executable.inode;
}

TEST(an_exec_waits_for_its_build_id_and_stays_in_the_ring)
{
    struct ingest_batch batch;

    queue_sound_exec(101);
    queue(PK_EXIT, 101);
    batch = collect_once();
    assert_true(batch.held);
    assert_false(batch.commit);
    assert_int_equal(batch.events, 0);
    assert_in_range(ingest_timeout(rig.ingest), 1, 5);
    assert_true(collect().commit);
    assert_text(last(EVENT_EXEC, NULL)->process->build_id, "01abcdef");
    assert_text(last(EVENT_EXIT, NULL)->process->build_id, "01abcdef");
    assert_numbered_in_order();
}

/* Queues a record whose parent's command line is a FIFO, so that reading it hangs. */
static void queue_hanging_record(void)
{
    AUTO_FREE char *name = xasprintf("%s/50", rig.proc);
    AUTO_CLOSE int folder = make_folders(name, 0700) < 0 ? -1 : open(name, O_RDONLY);
    const char stat[] = "50 (a) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 0 0\n";

    assert_int_equal(replace_file(folder, "stat", 0600, stat, strlen(stat)), 0);
    assert_int_equal(mkfifoat(folder, "cmdline", 0600), 0);
    queue(PK_EXIT, SHELL)->actor.parent = (struct pk_process){.pid = 50};
}

static void end_hang(void)
{
    AUTO_FREE char *name = xasprintf("%s/50/cmdline", rig.proc);

    assert_int_equal(close(open(name, O_WRONLY)), 0);
}

TEST(a_program_removed_while_its_event_waits_keeps_its_build_id)
{
    AUTO_CLOSE int opens = inotify_init1(IN_NONBLOCK);
    char notice[256];

    queue_hanging_record();
    queue_sound_exec(101);
    assert_true(inotify_add_watch(opens, path, IN_ACCESS) >= 0);
    for (; read(opens, notice, sizeof(notice)) < 0; serve_workers())
        collect_once();
    unlink(path);
    end_hang();
    collect();
    assert_text(last(EVENT_EXEC, NULL)->process->build_id, "01abcdef");
}

TEST(a_user_name_comes_from_a_worker)
{
    struct user_names *names = user_names_new();
    struct text name;

    assert_false(user_names_get(names, 0, &name));
    assert_text(name, "");
    while (!user_names_get(names, 0, &name))
        serve_workers();
    assert_text(name, "root");
    while (!user_names_get(names, 3999999999, &name))
        serve_workers();
    assert_text(name, "");
    user_names_free(names);
}

static void open_other_session(struct pk_session *live, struct ingest_session *parent)
{
    ingest_session_open(rig.ingest, &(struct ingest_session_spec){
                                        .owner = "other",
                                        .session = &(struct event_session){.id = live->id},
                                        .live = live,
                                        .parent = parent});
}

static void move_to(struct pk_session *live, struct pk_record *record)
{
    rig.live.sequence--;
    record->session = live->id;
    record->sequence = ++live->sequence;
}

TEST(a_read_that_hangs_delays_its_session_by_a_second_and_no_other)
{
    struct pk_session other = {.id = SESSION + 1};

    open_other_session(&other, NULL);
    queue_hanging_record();
    move_to(&other, queue_file(SHELL, PK_FILE_OPEN, "/other"));
    assert_true(collect_once().held);
    assert_int_equal(count_of(EVENT_FILE, NULL), 1);
    assert_int_equal(count_of(EVENT_EXIT, NULL), 0);
    rig.now += NS_PER_SECOND;
    assert_false(collect_once().held);
    assert_int_equal(last(EVENT_EXIT, NULL)->parent->flags, PROCESS_ARGS_UNKNOWN);
    end_hang();
}

TEST(a_flood_behind_a_look_up_leaves_the_ring)
{
    struct ingest_batch batch;

    queue_hanging_record();
    for (int i = 0; i < 1000; i++)
        queue_file(SHELL, PK_FILE_OPEN, "/a");
    batch = collect_once();
    assert_true(batch.held);
    assert_true(batch.commit);
    end_hang();
    collect();
    assert_int_equal(count_of(EVENT_FILE, NULL), 1000);
    assert_numbered_in_order();
}

TEST(a_hook_hears_once_of_a_denial_that_is_behind_a_look_up)
{
    const struct text after = BYTES("\2\0a\0\0k\0Bash\0ls\0\0\0\0");
    AUTO_BUF struct buf first = {0}, second = {0};

    queue_sound_exec(101);
    with_verdict(queue_file(101, PK_FILE_OPEN, "/key"), "cred.aws", PK_DENIED);
    with_verdict(queue_exec(101, SHELL, "/bin/refused", ARGS("refused")), "cred.ssh", PK_DENIED);
    assert_true(collect_once().held);
    assert_int_equal(ingest_tool_call(rig.session, 1, after, &first), 0);
    assert_non_null(strstr(buf_string(&first), "read /key (rule cred.aws)"));
    assert_non_null(strstr(buf_string(&first), "refused (rule cred.ssh)"));
    collect();
    assert_int_equal(ingest_tool_call(rig.session, 1, after, &second), 0);
    assert_int_equal(second.size, 0);
    assert_text(last(EVENT_FILE, NULL)->process->build_id, "01abcdef");
    assert_int_equal(notice_count(), 2);
}

TEST(a_nested_session_waits_for_the_exec_of_its_launcher)
{
    struct pk_session inner = {.id = SESSION + 1};

    open_other_session(&inner, rig.session);
    queue_sound_exec(101);
    move_to(&inner, queue(PK_EXIT, 101));
    collect();
    assert_text(last(EVENT_EXIT, NULL)->process->path, path);
}

TEST(a_file_seen_once_answers_only_for_execs_of_that_time_and_session)
{
    CLEANUP(lookups_free) struct lookups lookups = lookups_in(rig.proc);
    struct executable executable = ran(&sound, sizeof(sound)), other;
    uint64_t written = executable.time;

    while ((executable.time = clock_ns(CLOCK_REALTIME)) < written + 50 * NS_PER_MS)
        usleep(10000);
    executable.time--;
    assert_text(lookup_build_id(&lookups, &executable), "01abcdef");
    unlink(path);
    assert_text(lookup_build_id(&lookups, &executable), "01abcdef");
    other = executable;
    other.session++;
    assert_text(lookup_build_id(&lookups, &other), "");
    executable.time = clock_ns(CLOCK_REALTIME);
    assert_text(lookup_build_id(&lookups, &executable), "");
    executable.time = 1;
    assert_text(lookup_build_id(&lookups, &executable), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_build_id_is_read_from_the_file_that_ran),
        RIG_TEST(a_known_program_that_has_exited_needs_no_fetch),
        RIG_TEST(a_running_program_is_found_without_its_path),
        RIG_TEST(a_running_program_needs_a_fetch_once_in_each_session),
        RIG_TEST(a_file_on_fuse_is_not_opened),
        RIG_TEST(a_fifo_or_a_script_has_none),
        RIG_TEST(a_damaged_file_gives_no_id_or_a_bounded_one),
        RIG_TEST(work_that_hangs_is_left_behind),
        RIG_TEST(an_exec_waits_for_its_build_id_and_stays_in_the_ring),
        RIG_TEST(a_program_removed_while_its_event_waits_keeps_its_build_id),
        RIG_TEST(a_user_name_comes_from_a_worker),
        RIG_TEST(a_read_that_hangs_delays_its_session_by_a_second_and_no_other),
        RIG_TEST(a_flood_behind_a_look_up_leaves_the_ring),
        RIG_TEST(a_hook_hears_once_of_a_denial_that_is_behind_a_look_up),
        RIG_TEST(a_nested_session_waits_for_the_exec_of_its_launcher),
        RIG_TEST(a_file_seen_once_answers_only_for_execs_of_that_time_and_session),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
