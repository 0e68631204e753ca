/* The GNU build id of a program that ran. The file, and the path to it, are the process's choice.
 */
#include <fcntl.h>
#include <gelf.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "ingest/lookups.h"

#define HEAD_BYTES 16384 /* hold the ELF header and the program headers */
#define NOTE_BYTES 16384
#define NOTE_SEGMENTS_MAX 8
#define ID_BYTES_MAX 64
#define CACHE_MAX 4096
#define SIGHTINGS_MAX 512
#define TICK_MAX (10 * NS_PER_MS)
#define MOUNTINFO_MAX (8 << 20)

struct build_id {
    size_t size;
    char hex[2 * ID_BYTES_MAX + 1];
};

/* A file that was seen unchanged from `since` to `until` is the one of every exec in between. */
struct sighting {
    uint64_t since, until;
    uint64_t missed; /* when its name last led to no such file */
    struct build_id id;
};

struct job {
    struct build_id id;
    int fd;          /* O_PATH */
    char *tables[2]; /* of mounts: the collector's, and the process's */
    uint64_t mount;
    bool has_device;
};

static void find_in_notes(Elf_Data *notes, struct build_id *id)
{
    const unsigned char *bytes = notes->d_buf;
    size_t name, value;
    GElf_Nhdr note;

    for (size_t at = 0; !id->size && (at = gelf_getnote(notes, at, &note, &name, &value));) {
        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
            memcmp(bytes + name, ELF_NOTE_GNU, note.n_namesz) != 0 || note.n_descsz > ID_BYTES_MAX)
            continue;
        for (size_t i = 0; i < note.n_descsz; i++)
            id->size += (size_t)snprintf(id->hex + id->size, 3, "%02x", bytes[value + i]);
    }
}

/*
 * libelf is shown a fixed image, the file's head and then its notes, and never the file: it would
 * size its tables by what the file claims, and a mapping of a file that shrinks raises SIGBUS.
 */
static void read_elf(int fd, struct build_id *id)
{
    const size_t total = HEAD_BYTES + NOTE_SEGMENTS_MAX * NOTE_BYTES;
    AUTO_FREE char *image = xcalloc(1, total);
    size_t count = 0, used = HEAD_BYTES;
    GElf_Phdr segment;
    Elf *elf;

    if (pread(fd, image, HEAD_BYTES, 0) <= 0 || !(elf = elf_memory(image, total)))
        return;
    if (elf_getphdrnum(elf, &count) != 0)
        count = 0;
    for (size_t i = 0; i < count && used < total && !id->size; i++) {
        Elf_Data *notes;
        ssize_t size;

        if (!gelf_getphdr(elf, (int)i, &segment) || segment.p_type != PT_NOTE)
            continue;
        size =
            pread(fd, image + used, MIN_OF(segment.p_filesz, NOTE_BYTES), (off_t)segment.p_offset);
        notes = size <= 0 ? NULL
                          : elf_getdata_rawchunk(elf, (int64_t)used, (size_t)size,
                                                 segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
        if (notes)
            find_in_notes(notes, id);
        used += NOTE_BYTES;
    }
    elf_end(elf);
}

/* Even statfs(2) asks a FUSE server, so the type comes from the table of mounts. */
static bool mount_is_fuse(const char *table, uint64_t mount, bool *found)
{
    AUTO_BUF struct buf text = {0};
    char *rest;

    if (read_file(AT_FDCWD, table, MOUNTINFO_MAX, &text) < 0)
        return false;
    rest = buf_string(&text);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *type = strstr(line, " - ");

        if (type && strtoull(line, NULL, 10) == mount) {
            *found = true;
            return starts_with(type + 3, "fuse");
        }
    }
    return false;
}

static bool safe_to_read(const struct job *job)
{
    bool found = job->has_device;

    for (size_t i = 0; i < ARRAY_SIZE(job->tables) && !found; i++) {
        if (mount_is_fuse(job->tables[i], job->mount, &found))
            return false;
    }
    return found;
}

static void read_id(void *argument)
{
    struct job *job = argument;
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", job->fd);
    /* O_NONBLOCK, or a lease on the file would hold the open. */
    AUTO_CLOSE int fd = safe_to_read(job) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

    if (fd >= 0)
        read_elf(fd, &job->id);
}

static void drop(void *argument)
{
    struct job *job = argument;

    close(job->fd);
    free(job->tables[0]);
    free(job->tables[1]);
    free(job);
}

static uint64_t changed_at(const struct statx *status)
{
    return (uint64_t)status->stx_ctime.tv_sec * NS_PER_SECOND + status->stx_ctime.tv_nsec;
}

/* Gives `fd` if it is the file that ran, and closes it if not. */
static int keep_if_same(int fd, const struct executable *executable, struct statx *status)
{
    if (fd >= 0 && (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                          STATX_BASIC_STATS | STATX_MNT_ID, status) < 0 ||
                    !S_ISREG(status->stx_mode) || status->stx_ino != executable->inode))
        close_fd(&fd);
    return fd;
}

static int open_path(const char *path, uint64_t resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve | RESOLVE_NO_SYMLINKS};

    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

struct search {
    int fd;
    char path[PK_PATH_MAX + 1];
};

static void search_root(void *argument)
{
    struct search *search = argument;

    search->fd = open_path(search->path, RESOLVE_NO_XDEV);
}

static void drop_search(void *argument)
{
    close_fd(&((struct search *)argument)->fd);
    free(argument);
}

/*
 * Cached names ask no filesystem anything. Some, such as 9p and NFS, will not answer from the
 * cache; then only the root filesystem is asked, since no user can serve that one.
 */
static int open_by_name(struct lookups *lookups, struct text path)
{
    struct search *search = xcalloc(1, sizeof(*search));
    int fd;

    snprintf(search->path, sizeof(search->path), "%.*s", (int)path.size, path.data);
    search->fd = open_path(search->path, RESOLVE_CACHED);
    if (search->fd < 0 && errno == EAGAIN && !lookup_run(lookups, search_root, drop_search, search))
        return -1;
    fd = search->fd;
    free(search);
    return fd;
}

static int open_executable(struct lookups *lookups, const struct executable *executable,
                           struct sighting *seen, struct statx *status)
{
    AUTO_FREE char *link = xasprintf("%s/%u/exe", lookups->proc, executable->pid);
    int fd = keep_if_same(open(link, O_PATH | O_CLOEXEC), executable, status);

    if (fd >= 0 || executable->time < seen->missed || !executable->path.size ||
        executable->path.data[0] != '/')
        return fd;
    fd = keep_if_same(open_by_name(lookups, executable->path), executable, status);
    if (fd < 0)
        seen->missed = clock_ns(CLOCK_REALTIME);
    /* Once the program has exited, its file can be rewritten, or its inode number used again. */
    if (fd >= 0 && changed_at(status) > executable->time)
        close_fd(&fd);
    return fd;
}

static uint64_t key_of(const struct lookups *lookups, const struct statx *status)
{
    const uint64_t words[] = {status->stx_dev_major, status->stx_dev_minor, status->stx_ino,
                              status->stx_size, changed_at(status)};

    return table_key(lookups->seed, words, sizeof(words));
}

/* Null if it could not be read. It takes `*fd` if it needs it. */
static const struct build_id *id_of_file(struct lookups *lookups, int *fd,
                                         const struct statx *status, uint32_t pid)
{
    uint64_t key = key_of(lookups, status);
    struct build_id *id = table_get(&lookups->build_ids, key);
    struct job *job;

    if (id)
        return id;
    job = xcalloc(1, sizeof(*job));
    *job = (struct job){.fd = take_fd(fd),
                        .tables = {xasprintf("%s/self/mountinfo", lookups->proc),
                                   xasprintf("%s/%u/mountinfo", lookups->proc, pid)},
                        .mount = status->stx_mnt_id,
                        .has_device = status->stx_dev_major != 0};
    elf_version(EV_CURRENT);
    if (!lookup_run(lookups, read_id, drop, job))
        return NULL;
    id = xmemdup(&job->id, sizeof(job->id));
    drop(job);
    if (lookups->build_ids.count >= CACHE_MAX)
        table_free_values(&lookups->build_ids);
    table_put(&lookups->build_ids, key, id);
    return id;
}

static struct sighting *sighting_at(struct lookups *lookups, uint64_t key)
{
    struct sighting *sighting = table_get(&lookups->sightings, key);

    if (sighting)
        return sighting;
    if (lookups->sightings.count >= SIGHTINGS_MAX)
        table_free_values(&lookups->sightings);
    sighting = xcalloc(1, sizeof(*sighting));
    table_put(&lookups->sightings, key, sighting);
    return sighting;
}

struct text lookup_build_id(struct lookups *lookups, const struct executable *executable)
{
    const uint64_t words[] = {executable->session, executable->inode};
    struct sighting *seen =
        sighting_at(lookups, table_key(table_key(lookups->seed, words, sizeof(words)),
                                       executable->path.data, executable->path.size));

    if (executable->time <= seen->since || executable->time >= seen->until) {
        uint64_t now = clock_ns(CLOCK_REALTIME);
        struct statx status;
        AUTO_CLOSE int fd = open_executable(lookups, executable, seen, &status);
        const struct build_id *id =
            fd < 0 ? NULL : id_of_file(lookups, &fd, &status, executable->pid);

        if (!id)
            return (struct text){0};
        /* A file's times come from a clock that lags by up to a tick. */
        *seen = (struct sighting){changed_at(&status) + TICK_MAX, now, 0, *id};
    }
    return (struct text){seen->id.hex, seen->id.size};
}
