/* Events for the tests of the record: seeded hostile ones, and their comparison. */
#pragma once

#include "abi/policy.h"
#include "base/list.h"
#include "event/members.h"
#include "unit.h"

#define TEXT(literal) ((struct text){(literal), sizeof(literal) - 1})
#define assert_has(haystack, needle)                                                               \
    do {                                                                                           \
        if (!strstr((haystack), (needle)))                                                         \
            fail_msg("'%s' lacks '%s'", (haystack), (needle));                                     \
    } while (0)

static inline uint64_t draw(uint64_t *seed, uint64_t bound)
{
    uint64_t z = *seed += 0x9e3779b97f4a7c15ULL;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    return bound ? (z ^ z >> 31) % bound : z ^ z >> 31;
}

/* Mostly zero or small, as real members are, but of any width. */
static inline uint64_t draw_number(uint64_t *seed)
{
    return draw(seed, 2) ? 0 : draw(seed, 0) >> draw(seed, 64);
}

/* `room` must not grow, since earlier texts point into it. */
static inline struct text draw_text(uint64_t *seed, struct buf *room, bool nul)
{
    static const char *const pieces[] = {
        "/",
        "usr",
        "a b",
        "\"",
        "\\",
        "\n",
        "\033[2J",
        "\xff",
        "\xc3",
        "\xc3\xa9",
        "\xef\xbf\xbd",
        "\357\277\27541",
        "\xc2\x9b",
        ".",
        ":",
        "\xe2\x80\xae",
        "\xed\xa0\x80",
        "\xf3\xa0\x80\x81",
        "\x7f",
        "<b>",
        "",
        "a-longer-run-of-plain-bytes",
    };
    size_t start = room->size;

    for (uint64_t n = draw(seed, 6); n > 0; n--) {
        const char *piece = pieces[draw(seed, ARRAY_SIZE(pieces))];

        buf_append(room, piece, *piece ? strlen(piece) : nul);
    }
    return (struct text){room->data + start, room->size - start};
}

static inline struct text draw_list(uint64_t *seed, struct buf *room)
{
    size_t start = room->size;

    for (uint64_t n = draw(seed, 4); n > 0; n--) {
        draw_text(seed, room, false);
        buf_putc(room, '\0');
    }
    return (struct text){room->data + start, room->size - start};
}

static inline void draw_process(uint64_t *seed, struct buf *room, struct event_process *p)
{
    struct text *texts[] = {&p->name, &p->user, &p->path, &p->script, &p->cwd, &p->build_id};

    p->start = draw_number(seed);
    p->exec_id = draw_number(seed);
    p->pid = (uint32_t)draw(seed, 3);
    p->uid = (uint32_t)draw_number(seed);
    p->euid = (uint32_t)draw_number(seed);
    p->login_uid = (uint32_t)draw_number(seed);
    p->flags = (uint32_t)draw(seed, 8);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        *texts[i] = draw_text(seed, room, true);
    p->args = draw_list(seed, room);
}

/* A field that the schema lacks, as a log or a newer journal may have. */
static inline struct event_field foreign_field(const char *name, enum field_kind kind,
                                               uint64_t number)
{
    return (struct event_field){.kind = kind, .name = text_of(name), .number = number};
}

static inline size_t draw_fields(uint64_t *seed, struct buf *room, struct event_field *fields)
{
    size_t count = 0;

    if (draw(seed, 2))
        fields[count++] = field_text(FIELD_TOOL_CALL_ID, draw_text(seed, room, true));
    if (draw(seed, 2))
        fields[count++] = foreign_field("a.b.c", FIELD_NUMBER, draw_number(seed));
    if (draw(seed, 2))
        fields[count++] = (struct event_field){
            .kind = FIELD_LIST, .name = TEXT("agent.\"odd\xff"), .text = draw_list(seed, room)};
    if (draw(seed, 2))
        fields[count++] = foreign_field("tool_call.late", FIELD_BOOL, draw(seed, 2));
    return count;
}

static inline void draw_details(uint64_t *seed, struct event *e)
{
    e->time = draw(seed, 0) >> 1;
    e->severity = (uint8_t)(1 + draw(seed, 6));
    e->outcome = (uint8_t)draw(seed, PK_DENIED + 1);
    e->role = (uint8_t)draw(seed, 4);
    e->flags = (uint16_t)draw_number(seed);
    e->target_cut = !draw(seed, 5);
    e->second_cut = !draw(seed, 5);
    e->address.halves[0] = draw_number(seed);
    e->address.halves[1] = draw_number(seed);
    if (!draw(seed, 3))
        address_parse("10.1.2.3", &e->address);
    e->port = (uint16_t)draw_number(seed);
    e->query_type = (uint16_t)draw(seed, 70);
    e->mode = (uint16_t)draw_number(seed);
    e->protocol = (uint8_t)draw(seed, 20);
    e->access = (uint8_t)draw_number(seed);
    e->op = (uint32_t)draw(seed, 20);
    e->status = (uint32_t)(draw(seed, 2) ? draw(seed, 256) << 8 : draw_number(seed));
    e->target_pid = (uint32_t)draw_number(seed);
    e->count = draw_number(seed);
    e->related = draw_number(seed);
    e->related_type = (enum event_type)draw(seed, EVENT_TYPE_COUNT);
    e->update = draw(seed, 2);
}

/* Any member may be set on any type. For free(). */
static inline struct event *draw_event(uint64_t *seed, const struct event_session *session,
                                       uint64_t sequence)
{
    AUTO_BUF struct buf room = {0};
    struct event e = {.session = session, .sequence = sequence};
    struct text *texts[] = {&e.rule,   &e.policy_name, &e.policy_hash,
                            &e.target, &e.second,      &e.message};
    struct event_process processes[5] = {0};
    struct event_field fields[4];

    buf_reserve(&room, 65536);
    e.type = (enum event_type)(1 + draw(seed, EVENT_TYPE_COUNT - 1));
    draw_details(seed, &e);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        *texts[i] = draw_text(seed, &room, true);
    e.attacks = draw_list(seed, &room);
    for (size_t i = 0; i < ARRAY_SIZE(processes); i++)
        draw_process(seed, &room, &processes[i]);
    e.process = draw(seed, 5) ? &processes[0] : NULL;
    e.parent = draw(seed, 5) ? &processes[draw(seed, 2)] : NULL;
    e.ancestry = &processes[2];
    e.ancestry_count = draw(seed, 2) * draw(seed, 4);
    e.fields = fields;
    e.field_count = draw_fields(seed, &room, fields);
    return event_copy(&e);
}

/* Sets every member that has a JSON path, so that a new row of the schema is tested too. */
static inline void set_plain_members(void *object, const struct member *members, size_t count)
{
    for (const struct member *m = members; m < members + count; m++) {
        if (!m->kind || (!*m->ocsf && !*m->ecs))
            continue;
        if (m->kind == MEMBER_TEXT)
            *(struct text *)member_in(object, *m) = TEXT("x");
        else
            *(uint8_t *)member_in(object, *m) = 1;
    }
}

static inline void assert_same_lists(const struct event *a, const struct event *b)
{
    assert_int_equal(a->ancestry_count, b->ancestry_count);
    for (size_t i = 0; i < a->ancestry_count; i++)
        assert_true(process_equal(&a->ancestry[i], &b->ancestry[i]));
    assert_int_equal(a->field_count, b->field_count);
    for (size_t i = 0; i < a->field_count; i++) {
        const struct event_field *other = NULL;

        for (size_t j = 0; !other && j < b->field_count; j++)
            other = text_equal(a->fields[i].name, b->fields[j].name) ? &b->fields[j] : NULL;
        assert_true(other && other->kind == a->fields[i].kind &&
                    other->number == a->fields[i].number &&
                    text_equal(other->text, a->fields[i].text));
    }
}

static inline void assert_same_event(const struct event *a, const struct event *b)
{
    assert_int_equal(a->sequence, b->sequence);
    assert_int_equal(a->time, b->time);
    for (size_t id = 1; id < ARRAY_SIZE(event_members); id++) {
        struct member member = event_members[id];

        if (member.kind != MEMBER_PROCESS &&
            !text_equal(member_bytes(a, member), member_bytes(b, member)))
            fail_msg("the events differ in the member with id %zu", id);
    }
    assert_true(session_equal(a->session, b->session));
    assert_true(process_equal(a->process, b->process));
    assert_true(process_equal(a->parent, b->parent));
    assert_same_lists(a, b);
}

static inline struct event_session sample_session(uint64_t id, uint64_t parent)
{
    return (struct event_session){.id = id,
                                  .ancestors = {parent},
                                  .uid = 1000,
                                  .boot_id = TEXT("0b0074d1-1111-4222-8333-444455556666"),
                                  .hostname = TEXT("dev1"),
                                  .machine_id = TEXT("0f1e2d3c"),
                                  .agent = TEXT("claude-code")};
}

static inline struct workload sample_workload(void)
{
    return (struct workload){.container_id = TEXT("3f2a9c01b7de"),
                             .container_name = TEXT("web\x1b[2J\xff\""),
                             .image = TEXT("localhost/web:1"),
                             .image_id = TEXT("sha256:77af"),
                             .runtime = TEXT("containerd"),
                             .unit = TEXT("agent@1.service"),
                             .pod_name = TEXT("web-0"),
                             .pod_namespace = TEXT("shop"),
                             .pod_uid = TEXT("6c1d3a52-0b0e-4c55-9d7e-2f6f4a1b8c90")};
}
