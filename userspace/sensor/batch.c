/* Reading a whole hash map while the kernel changes it. */
#include "sensor/state.h"

#define BATCH 256

/* A batch holds whole buckets, so unlike a walk by key it neither repeats nor starts over. */
int map_each(int map, size_t key_size, size_t value_size,
             void (*visit)(const void *key, const void *value, void *context), void *context)
{
    AUTO_FREE char *keys = xcalloc(BATCH, key_size);
    AUTO_FREE char *values = xcalloc(BATCH, value_size);
    uint32_t position = 0;
    int r = 0;

    for (bool first = true; r == 0; first = false) {
        uint32_t count = BATCH;

        r = bpf_map_lookup_batch(map, first ? NULL : &position, &position, keys, values, &count,
                                 NULL);
        if (r < 0 && r != -ENOENT)
            return r;
        for (uint32_t i = 0; i < count; i++)
            visit(keys + i * key_size, values + i * value_size, context);
    }
    return 0;
}
