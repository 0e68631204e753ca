#include "sensor/engine/pins.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <inttypes.h>

#include "abi/hold.h"
#include "abi/session.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/table.h"
#include "base/text.h"
#include "sensor/core.h"
#include "sensor/destroy.h"
#include "sensor/host.h"

#define HELD BPFFS "/picket/held-"

char *pins_folder(const char *state)
{
    AUTO_FREE char *real = realpath(state, NULL);
    const char *path = real ? real : state;

    return xasprintf(BPFFS "/picket/%016" PRIx64, table_key(0, path, strlen(path)));
}

char *pins_engine_folder(const char *pins, enum engine engine)
{
    return xasprintf("%s/v%d-%s", pins, PK_ABI_VERSION, engine_name(engine));
}

int pins_engine(const char *pins)
{
    AUTO_CLOSEDIR DIR *folder = opendir(pins);
    AUTO_FREE char *prefix = xasprintf("v%d-", PK_ABI_VERSION);
    const struct dirent *entry;
    enum engine engine = ENGINE_AUTO;

    while (folder && (entry = readdir(folder))) {
        AUTO_FREE char *path = xasprintf("%s/%s", pins, entry->d_name);
        bool is_ours = starts_with(entry->d_name, prefix) &&
                       engine_from_name(entry->d_name + strlen(prefix), &engine) == 0;

        /* In every ABI version a session begins with its id, so this works for any. */
        if (entry->d_name[0] != '.' && !is_ours && pins_have_sessions(path))
            return -EPROTO;
    }
    return (int)engine;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *walk)
{
    (void)file, (void)type, (void)walk;
    return remove(path);
}

int pins_remove(const char *folder)
{
    if (nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0)
        return 1;
    return errno == ENOENT ? 0 : -errno;
}

bool pins_have_sessions(const char *folder)
{
    AUTO_CLOSE int map = pins_open(folder, "maps/sessions");
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);

    if (map < 0 || bpf_obj_get_info_by_fd(map, &info, &size) < 0)
        return false;
    AUTO_FREE struct pk_session *session = xcalloc(1, MAX_OF(info.value_size, sizeof(*session)));

    for (uint32_t slot = 0; slot < PROOF_SLOT; slot++) {
        if (bpf_map_lookup_elem(map, &slot, session) == 0 && session->id)
            return true;
    }
    return false;
}

bool sensor_holds_sessions(const char *state)
{
    AUTO_FREE char *pins = pins_folder(state);
    int engine = pins_engine(pins);
    AUTO_FREE char *folder = engine < 0 ? NULL : pins_engine_folder(pins, (enum engine)engine);

    return !folder || pins_have_sessions(folder);
}

int pins_open(const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);

    return bpf_obj_get(path);
}

int pins_add(int fd, const char *folder, const char *name, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    int r = make_folders(folder, 0700);

    if (r == 0)
        r = bpf_obj_pin(fd, path);
    return r < 0 && r != -EEXIST ? error_errno(error, r, "cannot pin %s", path) : 0;
}

static void destroy_held(const void *cookie, const void *port, void *streams)
{
    if (destroy_socket(*(const uint16_t *)port, *(const uint64_t *)cookie) == 0)
        bpf_map_delete_elem(*(int *)streams, cookie);
}

/* A build whose loading was cut short may lack some of these links. */
static int keep_links(const glob_t *builds, const char *folder, struct error *error)
{
    static const char *const names[] = {"on_held_egress", "on_held_end"};
    int r = 0;

    for (size_t build = 0; build < builds->gl_pathc; build++) {
        for (size_t i = 0; r == 0 && i < ARRAY_SIZE(names); i++) {
            AUTO_CLOSE int link = pins_open(builds->gl_pathv[build], names[i]);

            if (link >= 0)
                r = pins_add(link, folder, names[i], error);
        }
    }
    return r;
}

/* Removing a pin detaches its link only later, and until then more sockets could become held. */
static void detach_egress(const glob_t *builds)
{
    for (size_t build = 0; build < builds->gl_pathc; build++) {
        AUTO_CLOSE int link = pins_open(builds->gl_pathv[build], "on_egress");

        if (link >= 0)
            bpf_link_detach(link);
    }
}

/*
 * The user-space half of bpf/hooks/hold.h. It destroys the held sockets that it can. For the rest,
 * it pins and switches on the programs that keep dropping their packets, and then detaches the
 * program that evaluates packets. If it fails, that program stays attached.
 */
static int hold_take_over(const char *engine, struct error *error)
{
    AUTO_CLOSE int streams = pins_open(engine, "maps/held_streams");
    AUTO_CLOSE int hold = pins_open(engine, "maps/hold");
    AUTO_FREE char *pattern = xasprintf("%s/build-*", engine);
    AUTO_FREE char *folder = NULL;
    CLEANUP(globfree) glob_t builds = {0};
    struct bpf_map_info info = {0};
    int r;

    /* Maps are pinned before any program is attached. */
    if (streams < 0 || hold < 0 || glob(pattern, 0, NULL, &builds) != 0)
        return 0;
    map_each(streams, sizeof(uint64_t), sizeof(uint16_t), destroy_held, &streams);
    bpf_obj_get_info_by_fd(hold, &info, &(uint32_t){sizeof(info)});
    folder = xasprintf(HELD "%u", info.id);
    if ((r = keep_links(&builds, folder, error)) < 0 ||
        (r = pins_add(streams, folder, "held_streams", error)) < 0 ||
        (r = pins_add(hold, folder, "hold", error)) < 0)
        return r;
    r = bpf_map_update_elem(hold, &(uint32_t){PK_HOLD_ACTIVE}, &(uint64_t){1}, BPF_ANY);
    if (r < 0)
        return error_errno(error, r, "cannot keep refused bytes from leaving");
    detach_egress(&builds);
    return 0;
}

static bool is_idle(const char *folder)
{
    AUTO_CLOSE int streams = pins_open(folder, "held_streams");
    AUTO_CLOSE int hold = pins_open(folder, "hold");
    uint64_t unlisted, cookie;

    return streams >= 0 && hold >= 0 && bpf_map_get_next_key(streams, NULL, &cookie) == -ENOENT &&
           bpf_map_lookup_elem(hold, &(uint32_t){PK_HOLD_UNLISTED}, &unlisted) == 0 && !unlisted;
}

/* Removes those pins, of any state folder, once all their held sockets are gone. */
static void hold_sweep(void)
{
    CLEANUP(globfree) glob_t folders = {0};

    glob(HELD "*", 0, NULL, &folders);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        if (is_idle(folders.gl_pathv[i]))
            pins_remove(folders.gl_pathv[i]);
    }
}

int pins_unload(const char *pins, struct error *error)
{
    int engine = pins_engine(pins), r;
    AUTO_FREE char *folder = engine < 0 ? NULL : pins_engine_folder(pins, (enum engine)engine);

    if (folder && (r = hold_take_over(folder, error)) < 0)
        return r;
    if ((r = pins_remove(pins)) < 0)
        return error_errno(error, r, "cannot remove %s", pins);
    hold_sweep();
    rmdir(BPFFS "/picket");
    return r;
}
