#include <elf.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "ingest/lookups.h"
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
    return (struct executable){1, status.st_ino, clock_ns(CLOCK_REALTIME), text_of(path), SESSION};
}

static void assert_build_id(struct executable executable, const char *expected)
{
    CLEANUP(lookups_free) struct lookups lookups = {.proc = rig.proc};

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

TEST(a_running_program_is_found_without_its_path)
{
    CLEANUP(lookups_free) struct lookups lookups = {.proc = "/proc"};
    struct stat status;

    assert_int_equal(stat("/proc/self/exe", &status), 0);
    assert_true(lookup_build_id(&lookups, &(struct executable){.pid = (uint32_t)getpid(),
                                                               .inode = status.st_ino})
                    .size >= 16);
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
        CLEANUP(lookups_free) struct lookups lookups = {.proc = rig.proc};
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

static void hang(void *job)
{
    (void)job;
    sem_wait(&release);
}

static void note_drop(void *job)
{
    (void)job;
    sem_post(&dropped);
}

TEST(work_that_hangs_is_left_behind)
{
    struct lookups lookups = {0};

    sem_init(&release, 0, 0);
    sem_init(&dropped, 0, 0);
    assert_false(lookup_run(&lookups, hang, note_drop, NULL));
    assert_int_equal(sem_trywait(&dropped), -1);
    sem_post(&release);
    assert_int_equal(sem_wait(&dropped), 0);

    /* Past their share of the time, look-ups are not even started. */
    lookups.paid_until = UINT64_MAX;
    assert_false(lookup_run(&lookups, hang, note_drop, NULL));
    assert_int_equal(sem_trywait(&dropped), 0);
}

TEST(a_file_seen_once_answers_only_for_execs_of_that_time_and_session)
{
    CLEANUP(lookups_free) struct lookups lookups = {.proc = rig.proc};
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
        RIG_TEST(a_running_program_is_found_without_its_path),
        RIG_TEST(a_file_on_fuse_is_not_opened),
        RIG_TEST(a_fifo_or_a_script_has_none),
        RIG_TEST(a_damaged_file_gives_no_id_or_a_bounded_one),
        RIG_TEST(work_that_hangs_is_left_behind),
        RIG_TEST(a_file_seen_once_answers_only_for_execs_of_that_time_and_session),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
