/* Which container, systemd unit or pod a session is. */
#pragma once

#include "base/text.h"
#include "event/schema.h"

/*
 * Every member may be empty, and none holds a NUL. Whoever made the container chose the names, so
 * they are untrusted. The container's, image's and runtime's are empty unless `container_id` is
 * set.
 */
struct workload {
    WORKLOAD_TEXTS(DECLARE_MEMBER)
};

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
/* Packs it into one run of bytes. The unpacked one borrows them, and is empty if they are. */
void workload_pack(struct buf *out, const struct workload *workload);
struct workload workload_unpack(struct text packed);

/*
 * Appends "container web (3f2a9c01b7de, image nginx) of pod shop/web-0", safe on a terminal. For an
 * empty workload it appends nothing.
 */
void workload_describe(struct buf *out, const struct workload *workload);
/* Writes its members, by their own names, into an open JSON object. */
void workload_put_json(struct buf *out, const struct workload *workload);
