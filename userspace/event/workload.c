#include "event/workload.h"

#include "base/json.h"
#include "base/list.h"
#include "base/mem.h"

enum {
    FULL_ID_SIZE = 64,
    SHORT_ID_SIZE = 12,
};

static const char *const member_names[] = {
    "container_id", "container_name", "image",         "image_id", "runtime",
    "unit",         "pod_name",       "pod_namespace", "pod_uid",
};
_Static_assert(ARRAY_SIZE(member_names) == WORKLOAD_MEMBERS, "each member needs a name");

bool workload_equal(const struct workload *a, const struct workload *b)
{
    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++) {
        if (!text_equal(*workload_member(a, i), *workload_member(b, i)))
            return false;
    }
    return true;
}

void workload_pack(struct buf *out, const struct workload *workload)
{
    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++)
        list_add(out, *workload_member(workload, i));
}

struct workload workload_unpack(struct text packed)
{
    struct workload workload = {0};

    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++)
        list_next(&packed, workload_member(&workload, i));
    return workload;
}

static void put_part(struct buf *out, const char *before, struct text text)
{
    if (text.size)
        buf_puts(out, before);
    text_escape(out, text.data, text.size);
}

static void describe_container(struct buf *out, const struct workload *workload)
{
    struct text id = workload->container_id;
    bool named = workload->container_name.size && !text_equal(workload->container_name, id);

    if (id.size == FULL_ID_SIZE)
        id.size = SHORT_ID_SIZE;
    put_part(out, "container ", named ? workload->container_name : id);
    if (named)
        put_part(out, " (", id);
    put_part(out, named ? ", image " : " (image ", workload->image);
    if (named || workload->image.size)
        buf_putc(out, ')');
}

void workload_describe(struct buf *out, const struct workload *workload)
{
    size_t start = out->size;

    if (workload->container_id.size)
        describe_container(out, workload);
    if (workload->pod_name.size || workload->pod_uid.size) {
        buf_puts(out, out->size > start ? " of pod " : "pod ");
        put_part(out, "", workload->pod_namespace);
        put_part(out, workload->pod_namespace.size ? "/" : "",
                 workload->pod_name.size ? workload->pod_name : workload->pod_uid);
    }
    put_part(out, out->size > start ? " in unit " : "unit ", workload->unit);
}

void workload_put_json(struct buf *out, const struct workload *workload)
{
    for (size_t i = 0; i < WORKLOAD_MEMBERS; i++)
        json_put_optional(out, member_names[i], *workload_member(workload, i));
}
