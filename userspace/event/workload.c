#include "event/workload.h"

#include "base/json.h"
#include "base/list.h"
#include "event/members.h"

enum {
    FULL_ID_SIZE = 64,
    SHORT_ID_SIZE = 12,
};

bool workload_equal(const struct workload *a, const struct workload *b)
{
    return members_equal(a, b, MEMBERS(workload));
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
#define X(id, type, name, ...) json_put_optional(out, #name, workload->name);
    WORKLOAD_TEXTS(X)
#undef X
}
