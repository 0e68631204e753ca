#include "forensics/report/steps.h"

#include "event/describe.h"
#include "forensics/report/display.h"

#define MIB ((size_t)1 << 20)
#define LIST_BUDGET MIB   /* of one step, so that an install leaves room for the calls after it */
#define LIST_OVERHEAD 384 /* bytes of the smallest hash table */
#define NAME_BYTES 200
#define ASKED_BYTES 4096
#define JOB_BYTES 400

struct steps steps_new(void)
{
    return (struct steps){
        .index = {rowset_new(16 * MIB), rowset_new(8 * MIB), rowset_new(MIB)},
        .budgets = {[STEP_RAN] = 12 * MIB,
                    [STEP_CHANGED] = 32 * MIB,
                    [STEP_REACHED] = 4 * MIB,
                    [STEP_DENIED] = 4 * MIB,
                    [STEP_FLAGGED] = 4 * MIB},
    };
}

void steps_free(struct steps *steps)
{
    for (size_t i = 0; i < steps->count; i++) {
        struct step *step = steps->items[i];

        for (size_t list = 0; list < STEP_LISTS; list++)
            rowset_free(&step->lists[list]);
        free(step->id);
        free(step->tool);
        free(step->asked);
        free(step->conversation);
        free(step->subagent);
        free(step);
    }
    for (size_t kind = 0; kind < STEP_KINDS; kind++)
        rowset_free(&steps->index[kind]);
    free(steps->items);
    buf_free(&steps->key);
}

static void charge(size_t *budget, size_t bytes)
{
    *budget -= MIN_OF(bytes, *budget);
}

static char *keep_text(struct rowset *index, struct text text, size_t most)
{
    if (!text.size)
        return NULL;
    charge(&index->budget, MIN_OF(text.size, most));
    return xmemdup(text.data, MIN_OF(text.size, most));
}

static struct step *step_new(struct steps *steps, enum step_kind kind, const struct event *event)
{
    struct rowset *index = &steps->index[kind];
    struct step *step = xcalloc(1, sizeof(*step));
    AUTO_BUF struct buf command = {0};

    *step = (struct step){.kind = kind,
                          .number = kind == STEP_CALL ? ++steps->calls : 0,
                          .first_time = event->time,
                          .session = event->session->id,
                          .sequence = event->sequence};
    for (size_t list = 0; list < STEP_LISTS; list++)
        step->lists[list] = (struct rowset){.budget = LIST_BUDGET, .seed = index->seed};
    if (kind == STEP_CALL) {
        step->id = keep_text(index, event_field_text(event, FIELD_TOOL_CALL_ID), NAME_BYTES);
    } else if (kind == STEP_JOB) {
        describe_command(&command, event->process);
        display_truncate(&command, 0, JOB_BYTES);
        step->asked = keep_text(index, buf_contents(&command), SIZE_MAX);
    }
    charge(&index->budget, sizeof(*step));
    *ARRAY_PUSH(steps->items, steps->count) = step;
    return step;
}

static void describe_call(struct rowset *index, struct step *step, const struct event *event)
{
    step->tool = keep_text(index, event->target.size ? event->target : text_of("?"), NAME_BYTES);
    step->asked = keep_text(index, event->second, ASKED_BYTES);
    step->conversation =
        keep_text(index, event_field_text(event, FIELD_TOOL_CALL_CONVERSATION), NAME_BYTES);
    step->subagent =
        keep_text(index, event_field_text(event, FIELD_TOOL_CALL_SUBAGENT), NAME_BYTES);
}

/* Any member can announce a call, so a repeated id starts a new step. */
static bool starts_again(const struct step *step, const struct event *event)
{
    return event->type == EVENT_TOOL_CALL && step->tool &&
           field_says(event, FIELD_TOOL_CALL_PHASE, "before");
}

struct step *steps_find(struct steps *steps, const struct event *event, const struct actor *actor)
{
    struct text id = event_field_text(event, FIELD_TOOL_CALL_ID);
    enum step_kind kind = id.size ? STEP_CALL : actor->kind == ACTOR_AGENT ? STEP_AGENT : STEP_JOB;
    struct rowset *index = &steps->index[kind];
    struct step *step;
    struct row *row;

    if (kind == STEP_JOB && !event->process)
        return NULL;
    steps->key.size = 0;
    buf_append(&steps->key, &event->session->id, sizeof(event->session->id));
    buf_append(&steps->key, id.data, id.size);
    if (kind == STEP_JOB)
        buf_append(&steps->key, &actor->job, sizeof(actor->job));
    if (!(row = rowset_add(index, buf_contents(&steps->key), event)))
        return NULL;
    step = row->marks ? steps->items[row->marks - 1] : NULL;
    if (!step || (starts_again(step, event) && index->budget)) {
        step = step_new(steps, kind, event);
        row->marks = (uint32_t)steps->count;
    }
    if (event->type == EVENT_TOOL_CALL && !step->tool && kind == STEP_CALL)
        describe_call(index, step, event);
    step->last_time = MAX_OF(step->last_time, event->time);
    return step;
}

struct row *steps_note(struct steps *steps, struct step *step, enum step_list list, struct text key,
                       const struct event *event)
{
    struct rowset *rowset = step ? &step->lists[list] : NULL;
    size_t before;
    struct row *row;

    if (!rowset)
        return NULL;
    before = rowset->budget = MIN_OF(rowset->budget, steps->budgets[list]);
    row = rowset_add(rowset, key, event);
    if (rowset->budget != before)
        charge(&steps->budgets[list],
               before - rowset->budget + (rowset->count == 1) * LIST_OVERHEAD);
    return row;
}

uint64_t steps_unlisted(const struct steps *steps)
{
    uint64_t unlisted = 0;

    for (size_t kind = 0; kind < STEP_KINDS; kind++)
        unlisted += steps->index[kind].unlisted;
    return unlisted;
}
