#include "ingest/elf_note.h"

#include <gelf.h>

#include "base/io.h"
#include "base/mem.h"

#define HEAD_BYTES 16384 /* enough for the ELF header and the program headers */
#define NOTE_BYTES 16384
#define NOTE_SEGMENTS_MAX 8

static void find_in_notes(Elf_Data *notes, struct buf *id)
{
    const char *bytes = notes->d_buf;
    size_t name, value;
    GElf_Nhdr note;

    for (size_t at = 0; !id->size && (at = gelf_getnote(notes, at, &note, &name, &value));) {
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
            memcmp(bytes + name, ELF_NOTE_GNU, note.n_namesz) == 0 &&
            note.n_descsz <= BUILD_ID_BYTES_MAX)
            buf_append(id, bytes + value, note.n_descsz);
    }
}

/*
 * libelf sizes its tables by what the file claims, so it gets a copy of fixed size: the start of
 * the file, followed by its note segments.
 */
static void read_id(int fd, struct buf *id)
{
    const size_t total = HEAD_BYTES + NOTE_SEGMENTS_MAX * NOTE_BYTES;
    AUTO_FREE char *copy = xcalloc(1, total);
    size_t count = 0, used = HEAD_BYTES;
    GElf_Phdr segment;
    Elf *elf;

    elf_version(EV_CURRENT);
    if (pread(fd, copy, HEAD_BYTES, 0) <= 0 || !(elf = elf_memory(copy, total)))
        return;
    if (elf_getphdrnum(elf, &count) != 0)
        count = 0;
    for (size_t i = 0; i < count && used < total && !id->size; i++) {
        Elf_Data *notes;
        ssize_t size;

        if (!gelf_getphdr(elf, (int)i, &segment) || segment.p_type != PT_NOTE)
            continue;
        size =
            pread(fd, copy + used, MIN_OF(segment.p_filesz, NOTE_BYTES), (off_t)segment.p_offset);
        notes = size <= 0 ? NULL
                          : elf_getdata_rawchunk(elf, (int64_t)used, (size_t)size,
                                                 segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
        if (notes)
            find_in_notes(notes, id);
        used += NOTE_BYTES;
    }
    elf_end(elf);
}

static int run(struct unpacker *request, const int *fds, size_t fd_count, struct error *error)
{
    AUTO_BUF struct buf id = {0}, answer = {0};
    int files[MESSAGE_FDS_MAX];
    size_t count = 0;
    char byte;

    (void)request;
    if (fd_count != 1 || receive_with_fds(fds[0], &byte, 1, files, &count) < 0 || count != 1)
        return error_set(error, EPROTO, "no program was passed");
    read_id(files[0], &id);
    pack_bytes(&answer, id.data, id.size);
    return worker_send(&answer, -1);
}

WORKER_JOB(job, .name = "reads a build id", .deadline_ms = 5000, .run = run);

const struct worker_job *elf_note_job(void)
{
    return &job;
}
