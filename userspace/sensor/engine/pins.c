#include "sensor/engine/pins.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>

#include "abi/session.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/table.h"
#include "base/text.h"
#include "sensor/host.h"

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
