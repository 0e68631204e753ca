/* Appends texts to a record. They must be added in the order of their indexes. */
#pragma once

#include "lib/folder.h"

/* Texts are copied in whole words, so a copy can write this many bytes past a text's end. */
#define TEXT_SLACK sizeof(struct folder_text)

PK_INLINE char *text_tail(struct scratch *scratch)
{
    return &scratch->text[pk_index(scratch->text_size, TEXT_MAX)];
}

PK_INLINE void text_begin(struct scratch *scratch, __u32 limit)
{
    __u32 end = scratch->text_size + limit;

    scratch->cursor = scratch->text_size;
    scratch->text_end = end < TEXT_MAX - TEXT_SLACK ? end : TEXT_MAX - TEXT_SLACK;
    scratch->text_cut = 0;
}

PK_INLINE void text_finish(struct scratch *scratch, __u32 index, __u8 flags)
{
    scratch->record.text_size[pk_index(index, PK_TEXTS)] = scratch->text_size - scratch->cursor;
    scratch->record.text_flags[pk_index(index, PK_TEXTS)] =
        flags | (scratch->text_cut ? PK_TEXT_CUT : 0);
}

/* Adds bytes from kernel memory or the current process. Returns 0 if they cannot be read. */
PK_FUNCTION int text_add_bytes(struct scratch *scratch, __u32 index, __u64 address, __u64 size,
                               int from_user)
{
    if (!scratch)
        return 0;
    text_begin(scratch, PK_ARGS_MAX - 1);
    if (size > scratch->text_end - scratch->text_size) {
        size = scratch->text_end - scratch->text_size;
        scratch->text_cut = 1;
    }
    size = pk_index(size, PK_ARGS_MAX);
    long failed = from_user ? bpf_probe_read_user(text_tail(scratch), size, (void *)address)
                            : bpf_probe_read_kernel(text_tail(scratch), size, (void *)address);

    if (!failed)
        scratch->text_size += size;
    text_finish(scratch, index, 0);
    return !failed;
}

/* Adds one component of a reversed path. Returns 0 once the text is full. */
PK_INLINE int text_add_component(struct scratch *scratch, __u64 address, __u32 size)
{
    if (scratch->text_cut || scratch->text_size + size >= scratch->text_end) {
        scratch->text_cut = 1;
        return 0;
    }
    char *tail = text_tail(scratch);
    __u64 length = pk_index(size, PK_NAME_MAX + 1);

    scratch->text_size += length + 1;
    read_text(tail, length, address);
    tail[length] = '/';
    return 1;
}

PK_INLINE int text_add_name(struct scratch *scratch, __u64 dentry)
{
    return text_add_component(scratch, KPOINTER(dentry, dentry, d_name.name),
                              dentry_name_size(dentry));
}

PK_STEP text_climb(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    __u64 dentry = scratch->walk.at.dentry;
    enum climb climb = location_climb(&scratch->walk.at);

    return climb == CLIMB_TOP || (climb == CLIMB_NAME && !text_add_name(scratch, dentry));
}

/* Adds the path of scratch->walk.at. Opens tend to share folders, so recent paths are cached. */
PK_INLINE void text_add_folder(struct scratch *scratch)
{
    const struct location folder = scratch->walk.at;
    __u64 view = folder_view(scratch, folder.mount, PK_ZONES_SLOT);
    __u64 hash = view ? folder_hash(view, &folder) : 0;
    struct folder_text *kept = &scratch->folder_texts[pk_index(hash, 1 << FOLDER_TEXT_BITS)];
    __u64 *tail = (__u64 *)text_tail(scratch);
    __u32 start = scratch->text_size;

    if (view && kept->hash == hash && start + kept->size < scratch->text_end) {
        __builtin_memcpy(__builtin_assume_aligned(tail, 8), kept->words, sizeof(kept->words));
        scratch->text_size += kept->size;
        return;
    }
    scratch_loop(scratch, PK_DEPTH_MAX, text_climb);
    if (view && !scratch->text_cut && scratch->text_size - start <= sizeof(kept->words) &&
        may_remember_folder(folder.dentry)) {
        kept->hash = hash;
        kept->size = scratch->text_size - start;
        __builtin_memcpy(kept->words, __builtin_assume_aligned(tail, 8), sizeof(kept->words));
    }
}

PK_FUNCTION int text_add_path(struct scratch *scratch, __u32 index, const struct location *location)
{
    if (!scratch || !location)
        return 0;
    __u64 dentry = location->dentry;

    text_begin(scratch, PK_PATH_MAX);
    scratch->walk.at = *location;
    enum climb climb = location_climb(&scratch->walk.at);

    /* A file with no folder, such as a memfd, still has a name. */
    if (climb == CLIMB_NAME || (climb == CLIMB_TOP && !dentry_is(dentry, "/")))
        text_add_name(scratch, dentry);
    if (climb != CLIMB_TOP)
        text_add_folder(scratch);
    text_finish(scratch, index, PK_TEXT_REVERSED);
    return 0;
}

/* Scans scratch->name backwards, and adds each component when it reaches the component's start. */
PK_STEP text_pathname_byte(__u64 turn, void *context)
{
    struct scratch *scratch = scratch_of(context);
    __u32 start = scratch->name_size - turn;

    if (start && scratch->name[pk_index(start - 1, PK_PATH_MAX)] != '/')
        return 0;
    const char *component = &scratch->name[pk_index(start, PK_PATH_MAX)];
    __u32 size = scratch->walk.pending - start;

    scratch->walk.pending = start - 1;
    if (size == 0 || size > PK_NAME_MAX || (size == 1 && *component == '.'))
        return 0;
    return !text_add_component(scratch, address_of(component), size);
}

/* Adds the unresolved path in scratch->name. A relative path starts from `folder`. */
PK_FUNCTION int text_add_pathname(struct scratch *scratch, __u32 index,
                                  const struct location *folder)
{
    if (!scratch || !folder)
        return 0;
    text_begin(scratch, PK_PATH_MAX);
    scratch->walk.pending = scratch->name_size;
    scratch_loop(scratch, scratch->name_size + 1, text_pathname_byte);
    if (scratch->name[0] != '/') {
        scratch->walk.at = *folder;
        scratch_loop(scratch, PK_DEPTH_MAX, text_climb);
    }
    text_finish(scratch, index, PK_TEXT_REVERSED);
    return 0;
}
