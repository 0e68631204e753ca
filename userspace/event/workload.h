/* Which container, systemd unit or pod a session is. */
#pragma once

#include "base/text.h"

/*
 * Every member may be empty, and none holds a NUL. Whoever made the container chose the names, so
 * they are hostile bytes. The first five are empty unless `container_id` is set.
 */
struct workload {
    struct text container_id, container_name;
    struct text image, image_id; /* as it was asked for; its digest */
    struct text runtime;         /* "docker", "podman", "containerd", "cri-o", "runc"... */
    struct text unit;            /* with its suffix: "agent.service" */
    struct text pod_name, pod_namespace, pod_uid;
};

/* The order of the members is stored in journals and session files: add at the end. */
#define WORKLOAD_MEMBERS (sizeof(struct workload) / sizeof(struct text))

static inline struct text *workload_member(const struct workload *workload, size_t i)
{
    return (struct text *)workload + i;
}

static inline bool workload_is_empty(const struct workload *workload)
{
    return !(workload->container_id.size | workload->unit.size | workload->pod_uid.size |
             workload->pod_name.size | workload->pod_namespace.size);
}

bool workload_equal(const struct workload *a, const struct workload *b);
/* As one run of bytes, for a message. The unpacked one borrows them; no bytes give an empty one. */
void workload_pack(struct buf *out, const struct workload *workload);
struct workload workload_unpack(struct text packed);

/* "container web (3f2a9c01b7de, image nginx) of pod shop/web-0", safe on a terminal; or nothing. */
void workload_describe(struct buf *out, const struct workload *workload);
/* Its members, by their own names, into an open JSON object. */
void workload_put_json(struct buf *out, const struct workload *workload);
