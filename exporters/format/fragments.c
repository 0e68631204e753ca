#include "exporters/format/fragments.h"

#include "base/mem.h"

enum {
    TEXT_MAX = 64 << 10,
    SLOTS = 256,
    SHAPES = 32,
};

struct fragment {
    uintptr_t thing, renderer;
    uint32_t offset, size;
};

struct shape_fragment {
    struct fragment fragment;
    struct event shape;
};

struct fragments {
    struct buf text;
    struct fragment slots[SLOTS];
    struct shape_fragment shapes[SHAPES];
};

struct fragments *fragments_new(void)
{
    return xcalloc(1, sizeof(struct fragments));
}

void fragments_free(struct fragments *known)
{
    if (known)
        buf_free(&known->text);
    free(known);
}

static void clear(struct fragments *known)
{
    memset(known->slots, 0, sizeof(known->slots));
    memset(known->shapes, 0, sizeof(known->shapes));
    known->text.size = 0;
}

static size_t spread(struct fragment key)
{
    return (key.thing ^ key.renderer << 16) * 0x9e3779b97f4a7c15ULL >> 56;
}

static struct fragment *slot_of(struct fragments *known, struct fragment key)
{
    return known ? &known->slots[spread(key) % SLOTS] : NULL;
}

static inline bool put_known(struct buf *out, const struct fragments *known,
                             const struct fragment *slot, struct fragment key)
{
    if (!slot || slot->thing != key.thing || slot->renderer != key.renderer)
        return false;
    buf_append(out, known->text.data + slot->offset, slot->size);
    return true;
}

/* Keeps what `out` has from `start` on, and says whether it did. */
static bool keep(struct fragments *known, struct fragment *slot, struct fragment key,
                 const struct buf *out, size_t start)
{
    size_t size = out->size - start;

    if (!slot || !size || size > TEXT_MAX)
        return false;
    if (known->text.size + size > TEXT_MAX)
        clear(known);
    *slot = (struct fragment){key.thing, key.renderer, (uint32_t)known->text.size, (uint32_t)size};
    buf_append(&known->text, out->data + start, size);
    return true;
}

void fragment_of_session(struct buf *out, struct fragments *known,
                         const struct event_session *session,
                         void (*render)(struct buf *, const struct event_session *))
{
    struct fragment key = {.thing = (uintptr_t)session, .renderer = (uintptr_t)render};
    struct fragment *slot = slot_of(known, key);
    size_t start = out->size;

    if (put_known(out, known, slot, key))
        return;
    render(out, session);
    keep(known, slot, key, out, start);
}

void fragment_of_process(struct buf *out, struct fragments *known,
                         const struct event_session *session, const struct event_process *process,
                         void (*render)(struct buf *, const struct event_session *,
                                        const struct event_process *))
{
    struct fragment key = {.thing = (uintptr_t)process, .renderer = (uintptr_t)render};
    struct fragment *slot = slot_of(known, key);
    size_t start = out->size;

    if (put_known(out, known, slot, key))
        return;
    render(out, session, process);
    keep(known, slot, key, out, start);
}

void fragment_of_shape(struct buf *out, struct fragments *known, const struct event *shape,
                       void (*render)(struct buf *, const struct event *))
{
    struct fragment key = {.thing = shape->type | shape->op << 8 | (uint32_t)shape->access << 16,
                           .renderer = (uintptr_t)render};
    struct shape_fragment *slot = known ? &known->shapes[spread(key) % SHAPES] : NULL;
    size_t start = out->size;

    /* Padding that differs only costs a rendering. */
    if (slot && memcmp((const char *)&slot->shape, (const char *)shape, sizeof(*shape)) == 0 &&
        put_known(out, known, &slot->fragment, key))
        return;
    render(out, shape);
    if (slot && keep(known, &slot->fragment, key, out, start))
        memcpy(&slot->shape, shape, sizeof(*shape));
}
