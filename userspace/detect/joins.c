#include "detect/joins.h"

#include <sys/stat.h>

#include "base/mem.h"
#include "base/table.h"
#include "detect/lists.h"
#include "policy/address.h"

#define DESTINATIONS_MAX 4096
#define SEARCHED_MAX 16
#define CREATED_MAX 32768
#define DNS_PORT 53

struct burst {
    uint64_t began, count;
    bool raised;
};

struct joins {
    const struct detect_source *source;
    struct findings *findings;
    struct buf workspace;
    struct buf secret_path, secret_rule; /* the last secret read */
    bool exposed;                        /* a secret was read without an exception */
    struct table destinations;
    struct {
        struct buf rule;
        uint64_t time;
    } searched[SEARCHED_MAX];
    bool search_raised;
    struct table created[2]; /* paths that the session created, in two generations, newer first */
    struct burst inside, outside;
};

static char present;

struct joins *joins_new(const struct detect_source *source, struct findings *findings)
{
    return xmemdup(&(struct joins){.source = source, .findings = findings}, sizeof(struct joins));
}

void joins_free(struct joins *joins)
{
    buf_free(&joins->workspace);
    buf_free(&joins->secret_path);
    buf_free(&joins->secret_rule);
    table_free(&joins->destinations);
    table_free(&joins->created[0]);
    table_free(&joins->created[1]);
    for (size_t i = 0; i < SEARCHED_MAX; i++)
        buf_free(&joins->searched[i].rule);
    free(joins);
}

static void buf_set(struct buf *buf, struct text text)
{
    buf->size = 0;
    buf_append(buf, text.data, text.size);
}

static size_t secret_fields(const struct joins *joins, struct event_field *fields)
{
    if (!joins->secret_path.size)
        return 0;
    fields[0] = field_text(FIELD_SECRET_PATH, buf_text(&joins->secret_path));
    fields[1] = field_text(FIELD_SECRET_RULE, buf_text(&joins->secret_rule));
    return 2;
}

/* If the rule is against traffic after a secret was read, the finding names that secret. */
static uint64_t note_violation(const struct joins *joins, const struct event *event)
{
    bool names_secret = list_has(catalog(CATALOG_EXPOSURE)->rules, event->rule);
    struct event_field fields[2];

    return findings_note(joins->findings, event, fields,
                         names_secret ? secret_fields(joins, fields) : 0);
}

/* An excepted read, as of a tool's own token, matters less and so never replaces another read. */
static void note_secret(struct joins *joins, const struct event *event)
{
    if (event->outcome == PK_EXCEPTED && joins->exposed)
        return;
    joins->exposed |= event->outcome != PK_EXCEPTED;
    buf_set(&joins->secret_path, event->target);
    buf_set(&joins->secret_rule, event->rule);
}

static bool policy_reports_exposure(const struct joins *joins)
{
    struct text rest = catalog(CATALOG_EXPOSURE)->rules;

    for (struct text rule; list_next(&rest, &rule);) {
        if (joins->source->rule(joins->source->context, rule, true))
            return true;
    }
    return false;
}

static void note_connect(struct joins *joins, const struct event *event)
{
    /* A destination is its name if it has one, so another address of a known name is not new. */
    struct text place = event->target.size ? event->target
                                           : (struct text){(const char *)event->address.bytes,
                                                           sizeof(event->address)};
    uint64_t key = table_key(joins->source->seed, place.data, place.size);
    struct event_field fields[2];

    if (event->outcome == PK_DENIED || event->port == DNS_PORT ||
        address_is_loopback(&event->address) || table_get(&joins->destinations, key))
        return;
    if (joins->destinations.count < DESTINATIONS_MAX)
        table_put(&joins->destinations, key, &present);
    if (joins->exposed && !policy_reports_exposure(joins))
        findings_join(joins->findings, event,
                      &(struct joined){.kind = CATALOG_EXPOSURE,
                                       .target = place,
                                       .count = 1,
                                       .fields = fields,
                                       .field_count = secret_fields(joins, fields)});
}

/* Counts distinct rules and not violations, because one tool's retries all break the same rule. */
static void note_search(struct joins *joins, const struct event *event)
{
    const struct catalog_entry *search = catalog(CATALOG_SEARCH);
    struct joined joined = {.kind = CATALOG_SEARCH, .field_count = 1};
    AUTO_BUF struct buf rules = {0};
    struct event_field field;
    size_t slot = 0;

    for (size_t i = 0; i < SEARCHED_MAX; i++) {
        if (text_equal(buf_text(&joins->searched[i].rule), event->rule)) {
            joins->searched[i].time = event->time;
            if (joins->search_raised)
                return;
            slot = i;
            break;
        }
        if (joins->searched[i].time < joins->searched[slot].time)
            slot = i;
    }
    buf_set(&joins->searched[slot].rule, event->rule);
    joins->searched[slot].time = event->time;
    for (size_t i = 0; i < SEARCHED_MAX; i++) {
        if (joins->searched[i].rule.size &&
            joins->searched[i].time + search->window >= event->time) {
            list_add(&rules, buf_text(&joins->searched[i].rule));
            joined.count++;
        }
    }
    if (joins->search_raised)
        joined.count = 1;
    else if (joined.count < search->count)
        return;
    joins->search_raised = true;
    field = field_list(FIELD_SEARCHED, buf_text(&rules));
    joined.fields = &field;
    findings_join(joins->findings, event, &joined);
}

static void note_created(struct joins *joins, struct text path)
{
    struct table *created = joins->created;

    if (created[0].count >= CREATED_MAX / 2) {
        table_free(&created[1]);
        created[1] = created[0];
        created[0] = (struct table){0};
    }
    table_put(&created[0], table_key(joins->source->seed, path.data, path.size), &present);
}

static bool forget_created(struct joins *joins, struct text path)
{
    uint64_t key = table_key(joins->source->seed, path.data, path.size);

    return table_remove(&joins->created[0], key) || table_remove(&joins->created[1], key);
}

static bool in_disposable_folder(struct text path)
{
    for (const char *slash; path.size && (slash = memchr(path.data, '/', path.size));) {
        struct text name = {path.data, (size_t)(slash - path.data)};

        if (name.size && list_has(catalog(CATALOG_DELETION)->folders, name))
            return true;
        path = (struct text){slash + 1, path.size - name.size - 1};
    }
    return false;
}

static bool in_disposable_path(struct text path)
{
    struct text rest = catalog(CATALOG_DELETION)->paths;

    for (struct text folder; list_next(&rest, &folder);) {
        if (lies_below(path, folder))
            return true;
    }
    return false;
}

static bool manages_files(const struct event_process *process)
{
    return process &&
           list_has(catalog(CATALOG_DELETION)->programs,
                    last_component(process->script.size ? process->script : process->path));
}

static void note_deletion(struct joins *joins, const struct event *event)
{
    struct text path = event->target;
    bool inside = lies_below(path, buf_text(&joins->workspace));
    struct joined joined = {.count = 1};
    struct burst *burst;

    /* A workspace may itself lie in a folder such as /tmp or build. */
    if (inside)
        path = (struct text){path.data + joins->workspace.size, path.size - joins->workspace.size};
    if (forget_created(joins, event->target) || S_ISDIR(event->mode) ||
        in_disposable_folder(path) || (!inside && in_disposable_path(path)))
        return;
    inside |= manages_files(event->process);
    joined.kind = inside ? CATALOG_WORKSPACE_DELETION : CATALOG_DELETION;
    burst = inside ? &joins->inside : &joins->outside;
    if (!burst->raised) {
        if (event->time > burst->began + catalog(joined.kind)->window)
            *burst = (struct burst){.began = event->time};
        if (++burst->count < catalog(joined.kind)->count)
            return;
        burst->raised = true;
        joined.count = burst->count;
    }
    findings_join(joins->findings, event, &joined);
}

static void note_file(struct joins *joins, const struct event *event)
{
    if (event_reads_secret(event))
        note_secret(joins, event);
    if ((event->flags & PK_FLAG_SECRET) && event_is_violation(event))
        note_search(joins, event);
    if (event->outcome == PK_DENIED)
        return;
    if (event->op == PK_FILE_CREATE)
        note_created(joins, event->target);
    else if (event->op == PK_FILE_DELETE)
        note_deletion(joins, event);
    else if (event->op == PK_FILE_LINK ||
             (event->op == PK_FILE_RENAME && forget_created(joins, event->target)))
        note_created(joins, event->second);
}

/* A home folder holds many projects, so a session that starts there has no workspace. */
static void note_start(struct joins *joins, const struct event *event)
{
    struct text cwd = event_field_text(event, FIELD_CWD);

    if (!text_equal(cwd, event_field_text(event, FIELD_HOME)))
        buf_set(&joins->workspace, cwd);
}

uint64_t joins_note(struct joins *joins, const struct event *event)
{
    uint64_t count = event_is_violation(event) ? note_violation(joins, event) : 0;

    if (event->type == EVENT_FILE)
        note_file(joins, event);
    else if (event->type == EVENT_CONNECT)
        note_connect(joins, event);
    else if (event->type == EVENT_START)
        note_start(joins, event);
    else if (event->type == EVENT_EXEC && event->process && (event->flags & PK_FLAG_MEMORY))
        findings_join(
            joins->findings, event,
            &(struct joined){.kind = CATALOG_MEMORY, .target = event->process->path, .count = 1});
    return count;
}
