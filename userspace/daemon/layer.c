#include "daemon/layer.h"

#include <fcntl.h>
#include <malloc.h>

#include "base/strings.h"
#include "daemon/session.h"

/* Borrows the strings, and leaves a null pointer after them. */
static void add_fields(struct strings *list, const struct message *message, enum message_tag tag)
{
    struct text value;

    for (size_t position = 0; message_next(message, tag, &position, &value);)
        *ARRAY_PUSH(list->items, list->count) = (char *)value.data;
    *ARRAY_PUSH(list->items, list->count) = NULL;
}

static int compile(struct collector *collector, const struct session *session,
                   const struct layer *layer, struct image *out, struct error *error)
{
    const struct policy *policy = layer->book->policy;
    const struct message *facts = &session->facts;
    /* A shipped profile, so that no user's policy decides whom the administrator's excepts. */
    AUTO_RULEBOOK struct rulebook *agent =
        policy->agent ? NULL
                      : rulebook_from_profile(collector, message_string(facts, TAG_AGENT_PROFILE));
    struct policy_context context = {.uid = session->user.uid,
                                     .homes = {message_string(facts, TAG_HOME), session->user.home,
                                               message_string(facts, TAG_IMAGE_HOME)},
                                     .every_home = session_has_every_home(session),
                                     .agent_of = agent ? agent->policy : NULL};
    struct strings variables = {0};
    struct strings files = {0};
    struct strings secrets = {0};
    int r;

    memcpy(context.seed, sensor_info(collector->sensor)->seed, sizeof(context.seed));
    for (size_t i = 0; i < policy->sources.count; i++)
        *ARRAY_PUSH(files.items, files.count) = policy->sources.items[i].name;
    add_fields(&files, facts, TAG_OWN_FILE);
    add_fields(&secrets, facts, TAG_OWN_SECRET);
    add_fields(&variables, facts, TAG_VARIABLE);
    context.environment = variables.items;
    context.own_files = files.items;
    context.own_secrets = secrets.items;
    r = policy_compile(policy, &context, out, error);
    free(variables.items);
    free(files.items);
    free(secrets.items);
    return r;
}

/* What compile() reads of a session. */
static void describe_setting(const struct session *session, struct buf *out)
{
    static const enum message_tag tags[] = {TAG_HOME, TAG_AGENT_PROFILE, TAG_OWN_FILE,
                                            TAG_OWN_SECRET, TAG_VARIABLE};
    struct text value;

    message_begin(out, MESSAGE_SAVED_LAYER);
    message_put_number(out, TAG_UID, session->user.uid);
    message_put_string(out, TAG_TEXT, session->user.home);
    message_put_number(out, TAG_ORIGIN, session_has_every_home(session));
    for (size_t i = 0; i < ARRAY_SIZE(tags); i++) {
        for (size_t position = 0; message_next(&session->facts, tags[i], &position, &value);)
            message_put(out, tags[i], value.data, value.size);
    }
}

static struct guard_request guard_request_of(const struct session *session)
{
    static const struct user root_user;
    bool as_root = session->caller == 0 && session_has_every_home(session);
    struct guard_request request = {.user = as_root ? &root_user : &session->user,
                                    .root = session->root};
    const char *places[] = {message_string(&session->facts, TAG_CWD),
                            message_string(&session->facts, TAG_HOME), session->user.home};
    size_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (places[i] && (!count || strcmp(places[i], request.search[count - 1]) != 0))
            request.search[count++] = places[i];
    }
    return request;
}

/* Labels add up while a slot is in use, so an idle or worn one is left to those that hold it. */
static bool is_shared(const struct collector *collector, const struct compiled *known,
                      const uint32_t *held)
{
    return (held && *held == known->slot) ||
           (known->users && !sensor_policy_is_worn(collector->sensor, known->slot));
}

static struct compiled *find_made_alike(struct collector *collector, const struct compiled *wanted,
                                        const uint32_t *held)
{
    for (struct compiled *known = collector->images; known; known = known->next) {
        if (known->book == wanted->book && known->enclosure == wanted->enclosure &&
            text_equal(message_view(&known->setting).body, message_view(&wanted->setting).body) &&
            is_shared(collector, known, held))
            return known;
    }
    return NULL;
}

static struct compiled *find_equal(const struct collector *collector, const struct compiled *wanted,
                                   const uint32_t *held)
{
    for (struct compiled *known = collector->images; known; known = known->next) {
        size_t size = wanted->image.count * sizeof(union pk_cell);

        if (known->uid == wanted->uid && known->enclosure == wanted->enclosure &&
            known->image.count == wanted->image.count &&
            memcmp(known->image.cells, wanted->image.cells, size) == 0 &&
            is_shared(collector, known, held))
            return known;
    }
    return NULL;
}

static int place(struct collector *collector, struct compiled *compiled, const uint32_t *held,
                 struct error *error)
{
    int slot;

    if (held && sensor_policy_adopt(collector->sensor, *held, &compiled->image) >= 0)
        slot = (int)*held;
    else
        slot = sensor_policy_add(collector->sensor, &compiled->image, error);
    if (slot < 0)
        return slot;
    compiled->slot = (uint32_t)slot;
    compiled->next = collector->images;
    collector->images = compiled;
    return 0;
}

static void compiled_free(struct compiled *compiled)
{
    rulebook_drop(&compiled->book);
    buf_free(&compiled->setting);
    image_free(&compiled->image);
    free(compiled);
}
DEFINE_CLEANUP(struct compiled *, compiled_free)

int layer_compile(struct collector *collector, const struct session *session, struct layer *layer,
                  const uint32_t *held, struct error *error)
{
    CLEANUP(compiled_free_p) struct compiled *wanted = xcalloc(1, sizeof(*wanted));
    struct compiled *found;
    int r;

    wanted->uid = session->user.uid;
    wanted->enclosure = message_number(&session->facts, TAG_ENCLOSED, 0) ? session->id : 0;
    wanted->book = rulebook_share(layer->book);
    describe_setting(session, &wanted->setting);
    found = find_made_alike(collector, wanted, held);
    if (!found && (r = compile(collector, session, layer, &wanted->image, error)) < 0)
        return r;
    found = found ?: find_equal(collector, wanted, held);
    if (!found && (r = place(collector, wanted, held, error)) < 0)
        return r;
    layer->compiled = found ?: take_ptr(wanted);
    layer->compiled->users++;
    return 0;
}

static void add_new(struct strings *list, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        strings_add(list, more->items[i]);
}

/* The host's files are labelled too, so that one that is mounted in stays guarded. */
static int guard_host(struct collector *collector, const struct session *session,
                      const struct layer *layer, struct guard_report *report, struct error *error)
{
    const char *host = message_string(&session->facts, TAG_HOST_ROOT) ?: "/";
    AUTO_CLOSE int root = open(host, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct guard_request request = {.user = guard_request_of(session).user, .root = root};
    CLEANUP(guard_report_free) struct guard_report found = {0};
    int r = root < 0 ? error_errno(error, errno, "cannot open host_root %s", host)
                     : sensor_policy_guard(collector->sensor, layer->compiled->slot, &request,
                                           &found, error);

    add_new(&report->gaps, &found.gaps);
    return r;
}

int layer_guard(struct collector *collector, const struct session *session,
                const struct layer *layer, struct guard_report *report, struct error *error)
{
    struct guard_request request = guard_request_of(session);
    CLEANUP(guard_report_free) struct guard_report found = {0};
    int r = sensor_policy_guard(collector->sensor, layer->compiled->slot, &request, &found, error);

    if (r == 0 && layer->compiled->enclosure)
        r = guard_host(collector, session, layer, report, error);
    if (r < 0)
        return r;
    /* A mask denies, whatever the mode. */
    if (!layer_audits(layer))
        add_new(&report->masks, &found.masks);
    add_new(&report->gaps, &found.gaps);
    if (session->log.file < 0 || message_number(&session->facts, TAG_LOG_SHARED, 0))
        return 0;
    return sensor_policy_guard_log(collector->sensor, layer->compiled->slot, session->log.file,
                                   error);
}

bool layer_audits(const struct layer *layer)
{
    return layer->mode == MODE_OF_POLICY ? layer->book->policy->audit : layer->mode == MODE_AUDIT;
}

const char *layer_mode_name(const struct layer *layer)
{
    return layer_audits(layer) ? "audit" : "enforce";
}

uint32_t layer_word(const struct layer *layer)
{
    return layer->compiled->slot | (layer_audits(layer) ? PK_LAYER_AUDIT : 0);
}

size_t layer_bytes(const struct layer *layer)
{
    const struct compiled *compiled = layer->compiled;

    if (!compiled)
        return 0;
    return compiled->image.count * sizeof(union pk_cell) / compiled->users +
           layer->book->sources.size / layer->book->users;
}

void layer_release(struct layer *layer)
{
    if (layer->compiled)
        layer->compiled->users--;
    rulebook_drop(&layer->book);
    *layer = (struct layer){0};
}

/* An adopted session can use a slot without a reference: until it is scanned, or if that fails. */
static bool is_held(const struct collector *collector, uint32_t slot)
{
    for (size_t i = 0; i < collector->session_count; i++) {
        const struct pk_session *live = collector->sessions[i]->live;

        for (unsigned layer = 0; layer < live->layer_count; layer++) {
            if (PK_LAYER_SLOT(live->layers[layer]) == slot)
                return true;
        }
    }
    return false;
}

static void sweep(struct collector *collector, bool all)
{
    for (struct compiled **at = &collector->images, *compiled; (compiled = *at);) {
        if (!all && (compiled->users || is_held(collector, compiled->slot))) {
            at = &compiled->next;
            continue;
        }
        *at = compiled->next;
        if (!all)
            sensor_policy_remove(collector->sensor, compiled->slot);
        compiled_free(compiled);
    }
    rulebooks_sweep(collector, all);
}

void layers_sweep(struct collector *collector)
{
    bool had_images = collector->images != NULL;

    sweep(collector, false);
    if (had_images && !collector->images)
        malloc_trim(0);
}

void layers_free(struct collector *collector)
{
    sweep(collector, true);
}
