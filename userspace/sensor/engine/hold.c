#include "sensor/engine/hold.h"

#include <glob.h>

#include "abi/hold.h"
#include "sensor/core.h"
#include "sensor/destroy.h"
#include "sensor/engine/pins.h"
#include "sensor/host.h"

#define HELD BPFFS "/picket/held-"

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

static int take_over_in(const char *engine, struct error *error)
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

int hold_take_over(const char *pins, struct error *error)
{
    int engine = pins_engine(pins);
    AUTO_FREE char *folder = engine < 0 ? NULL : pins_engine_folder(pins, (enum engine)engine);

    return folder ? take_over_in(folder, error) : 0;
}

static bool is_idle(const char *folder)
{
    AUTO_CLOSE int streams = pins_open(folder, "held_streams");
    AUTO_CLOSE int hold = pins_open(folder, "hold");
    uint64_t unlisted, cookie;

    return streams >= 0 && hold >= 0 && bpf_map_get_next_key(streams, NULL, &cookie) == -ENOENT &&
           bpf_map_lookup_elem(hold, &(uint32_t){PK_HOLD_UNLISTED}, &unlisted) == 0 && !unlisted;
}

void hold_sweep(void)
{
    CLEANUP(globfree) glob_t folders = {0};

    glob(HELD "*", 0, NULL, &folders);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        if (is_idle(folders.gl_pathv[i]))
            pins_remove(folders.gl_pathv[i]);
    }
}
