/* Adding texts to a record. They go in the order of their indexes. */
#pragma once

#include "lib/folder.h"

/* Whole words are written, up to so far past a text's end. */
#define TEXT_SLACK sizeof(struct folder_text)

PK_INLINE char *text_tail(struct work *work)
{
    return &work->text[pk_index(work->text_size, TEXT_MAX)];
}

PK_INLINE void text_begin(struct work *work, __u32 limit)
{
    __u32 end = work->text_size + limit;

    work->cursor = work->text_size;
    work->text_end = end < TEXT_MAX - TEXT_SLACK ? end : TEXT_MAX - TEXT_SLACK;
    work->text_cut = 0;
}

PK_INLINE void text_finish(struct work *work, __u32 index, __u8 flags)
{
    work->record.text_size[pk_index(index, PK_TEXTS)] = work->text_size - work->cursor;
    work->record.text_flags[pk_index(index, PK_TEXTS)] = flags | (work->text_cut ? PK_TEXT_CUT : 0);
}

/* Bytes of the kernel's, or with `from_user` of the current process. Gives 0 if unreadable. */
PK_FUNCTION int text_add_bytes(struct work *work, __u32 index, __u64 address, __u64 size,
                               int from_user)
{
    if (!work)
        return 0;
    text_begin(work, PK_ARGS_MAX - 1);
    if (size > work->text_end - work->text_size) {
        size = work->text_end - work->text_size;
        work->text_cut = 1;
    }
    size = pk_index(size, PK_ARGS_MAX);
    long failed = from_user ? bpf_probe_read_user(text_tail(work), size, (void *)address)
                            : bpf_probe_read_kernel(text_tail(work), size, (void *)address);

    if (!failed)
        work->text_size += size;
    text_finish(work, index, 0);
    return !failed;
}

/* Adds one component of a reversed path. Gives 0 once the text is full. */
PK_INLINE int text_add_component(struct work *work, __u64 address, __u32 size)
{
    if (work->text_cut || work->text_size + size >= work->text_end) {
        work->text_cut = 1;
        return 0;
    }
    char *tail = text_tail(work);
    __u64 length = pk_index(size, PK_NAME_MAX + 1);

    work->text_size += length + 1;
    read_text(tail, length, address);
    tail[length] = '/';
    return 1;
}

PK_INLINE int text_add_name(struct work *work, __u64 dentry)
{
    return text_add_component(work, KPOINTER(dentry, dentry, d_name.name),
                              dentry_name_size(dentry));
}

PK_STEP text_climb(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    __u64 dentry = work->walk.at.dentry;
    enum climb climb = place_climb(&work->walk.at);

    return climb == CLIMB_TOP || (climb == CLIMB_NAME && !text_add_name(work, dentry));
}

/* Adds the path of the folder w->walk.at. Opens come folder by folder, so the last few are kept. */
PK_INLINE void text_add_folder(struct work *work)
{
    const struct place folder = work->walk.at;
    __u64 view = folder_view(work, folder.mount, PK_ZONES_SLOT);
    __u64 hash = view ? folder_hash(view, &folder) : 0;
    struct folder_text *kept = &work->folder_texts[pk_index(hash, 1 << FOLDER_TEXT_BITS)];
    __u64 *tail = (__u64 *)text_tail(work);
    __u32 start = work->text_size;

    if (view && kept->hash == hash && start + kept->size < work->text_end) {
        __builtin_memcpy(__builtin_assume_aligned(tail, 8), kept->words, sizeof(kept->words));
        work->text_size += kept->size;
        return;
    }
    work_loop(work, PK_DEPTH_MAX, text_climb);
    if (view && !work->text_cut && work->text_size - start <= sizeof(kept->words) &&
        may_remember_folder(folder.dentry)) {
        kept->hash = hash;
        kept->size = work->text_size - start;
        __builtin_memcpy(kept->words, __builtin_assume_aligned(tail, 8), sizeof(kept->words));
    }
}

PK_FUNCTION int text_add_path(struct work *work, __u32 index, const struct place *place)
{
    if (!work || !place)
        return 0;
    __u64 dentry = place->dentry;

    text_begin(work, PK_PATH_MAX);
    work->walk.at = *place;
    enum climb climb = place_climb(&work->walk.at);

    /* A file with no folder, such as a memfd, still has a name. */
    if (climb == CLIMB_NAME || (climb == CLIMB_TOP && !dentry_is(dentry, "/")))
        text_add_name(work, dentry);
    if (climb != CLIMB_TOP)
        text_add_folder(work);
    text_finish(work, index, PK_TEXT_REVERSED);
    return 0;
}

/* Goes back over w->name, and adds each component as it finds its start. */
PK_STEP text_spelled(__u64 turn, void *context)
{
    struct work *work = work_of(context);
    __u32 start = work->name_size - turn;

    if (start && work->name[pk_index(start - 1, PK_PATH_MAX)] != '/')
        return 0;
    const char *component = &work->name[pk_index(start, PK_PATH_MAX)];
    __u32 size = work->walk.pending - start;

    work->walk.pending = start - 1;
    if (size == 0 || size > PK_NAME_MAX || (size == 1 && *component == '.'))
        return 0;
    return !text_add_component(work, address_of(component), size);
}

/* The path in w->name, which if it is relative starts from `folder`. */
PK_FUNCTION int text_add_spelled(struct work *work, __u32 index, const struct place *folder)
{
    if (!work || !folder)
        return 0;
    text_begin(work, PK_PATH_MAX);
    work->walk.pending = work->name_size;
    work_loop(work, work->name_size + 1, text_spelled);
    if (work->name[0] != '/') {
        work->walk.at = *folder;
        work_loop(work, PK_DEPTH_MAX, text_climb);
    }
    text_finish(work, index, PK_TEXT_REVERSED);
    return 0;
}
