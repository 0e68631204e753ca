#include "policy/scan/trail.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/mem.h"

#define NAMES_MAX 4096

struct trail_name {
    char *name;
    int64_t fact;
};

struct trail_folder {
    char *path;
    int64_t fact;
    uint64_t changed; /* 0 if a further change might leave it the same */
    bool listed;
    struct trail_name *names;
    size_t name_count;
};

/* Timestamps move in the kernel's ticks, and on some filesystems in steps of two seconds. */
static uint64_t settled(uint64_t changed)
{
    uint64_t step = changed % NS_PER_SECOND ? 20 * NS_PER_MS : 2 * NS_PER_SECOND;

    return changed + step < clock_ns(CLOCK_REALTIME) ? changed : 0;
}

static struct trail_folder *folder_of(const struct path_handle *handle)
{
    struct trail *trail = handle->trail;
    struct trail_folder *folder;
    uint64_t key;

    if (!trail || trail->unsure)
        return NULL;
    key = table_key(0, handle->real, strlen(handle->real));
    folder = table_get(&trail->by_path, key);
    if (!folder) {
        folder = xcalloc(1, sizeof(*folder));
        *folder = (struct trail_folder){.path = xstrdup(handle->real),
                                        .fact = handle->fact,
                                        .changed = settled(handle->changed)};
        *ARRAY_PUSH(trail->folders, trail->count) = folder;
        table_put(&trail->by_path, key, folder);
    }
    trail->unsure = folder->fact != handle->fact || strcmp(folder->path, handle->real) != 0 ||
                    trail->count + trail->names > NAMES_MAX;
    return folder;
}

void trail_note_entry(const struct path_handle *handle, const char *name, int64_t fact)
{
    struct trail_folder *folder = folder_of(handle);

    /* A longer path leads through listed folders only, and is checked as a folder itself. */
    if (!folder || (fact > 0 && strchr(name, '/')))
        return;
    for (size_t i = 0; i < folder->name_count; i++) {
        if (strcmp(folder->names[i].name, name) == 0) {
            handle->trail->unsure |= folder->names[i].fact != fact;
            return;
        }
    }
    *ARRAY_PUSH(folder->names, folder->name_count) = (struct trail_name){xstrdup(name), fact};
    handle->trail->names++;
}

void trail_note_listing(const struct path_handle *handle)
{
    struct trail_folder *folder = folder_of(handle);

    if (folder)
        folder->listed = true;
}

static bool folder_holds(const struct trail_folder *folder, int root)
{
    AUTO_CLOSE int fd = path_handle_open(root, *folder->path ? folder->path + 1 : ".");
    uint64_t changed = 0;
    bool same;

    if (spot_fact(fd, "", &changed) != folder->fact)
        return false;
    same = folder->changed && changed == folder->changed;
    if (folder->listed && !same)
        return false;
    /* A mount, a new link or a new mode changes an entry, and leaves its folder's time alone. */
    for (size_t i = 0; i < folder->name_count; i++) {
        const struct trail_name *entry = &folder->names[i];

        if ((!same || entry->fact != -ENOENT) && spot_fact(fd, entry->name, NULL) != entry->fact)
            return false;
    }
    return true;
}

bool trail_holds(const struct trail *trail, const struct user *user, int root)
{
    CLEANUP(rights_restore) struct rights rights = {0};
    bool holds = trail->count && !trail->unsure && rights_borrow(user, &rights) == 0;

    for (size_t i = 0; holds && i < trail->count; i++)
        holds = folder_holds(trail->folders[i], root);
    return holds;
}

void trail_free(struct trail *trail)
{
    for (size_t i = 0; i < trail->count; i++) {
        struct trail_folder *folder = trail->folders[i];

        for (size_t k = 0; k < folder->name_count; k++)
            free(folder->names[k].name);
        free(folder->names);
        free(folder->path);
    }
    table_free_values(&trail->by_path);
    free(trail->folders);
    *trail = (struct trail){0};
}
