/* Compiled policies: one array map each, by slot. */
#pragma once

#include "abi/image.h"

#include "lib/kernel.h"

typedef __u32 pk_image;

struct image_map {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(union pk_cell));
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, PK_POLICIES_MAX);
    __type(key, __u32);
    __array(values, struct image_map);
} images SEC(".maps");

/* Null if the image is gone. */
static __always_inline void *pk_cells_of(pk_image image)
{
    return bpf_map_lookup_elem(&images, &image);
}

static __always_inline const union pk_cell *pk_cell_in(void *cells, __u32 index)
{
    return cells ? bpf_map_lookup_elem(cells, &index) : NULL;
}
