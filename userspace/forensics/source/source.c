#include "forensics/source/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/mem.h"
#include "event/names.h"
#include "exporters/format/ocsf_decode.h"
#include "forensics/source/dedup.h"
#include "forensics/source/lines.h"
#include "forensics/source/remote.h"
#include "forensics/source/topic.h"
#include "journal/format.h"

enum {
    WARNINGS_MAX = 5,
    OPENING_FAULTS_MAX = 100,
    FOLLOW_PAUSE_US = 100000,
};

struct source {
    /* One of these four. */
    struct journal_reader *reader;
    struct remote *remote;
    struct logs *logs;
    struct topic *topic;

    char *name;
    struct journal_filter filter;
    bool follow, quiet, any_order, checkpoints;
    struct line line;
    struct topic_message message;
    char needle[SESSION_ID_SIZE]; /* a line without it is not parsed */
    struct ocsf_decoder decoder;
    struct dedup dedup;
    bool plausible; /* something in it has looked like an event */
    bool session_found;
    struct source_notes notes;
    uint64_t faults_said;
    struct progress progress;
};

void source_place(const struct source *source, struct buf *out)
{
    if (source->logs)
        buf_printf(out, "%s, line %" PRIu64, logs_name(source->logs), source->line.number);
    else if (source->topic)
        buf_printf(out, "%s, partition %" PRId32 ", offset %" PRId64, source->name,
                   source->message.partition, source->message.offset);
    else
        buf_puts(out, source->name);
}

/* Reports each fault once, however many passes meet it. */
static void warn(struct source *source, const struct error *error)
{
    uint64_t faults = source->notes.damaged + source->notes.torn;

    if (faults == 1)
        source->notes.first = *error;
    if (faults <= source->faults_said || (!source->plausible && !source->notes.torn))
        return;
    source->faults_said = faults;
    progress_clear(&source->progress);
    if (faults <= WARNINGS_MAX)
        say("%s", error->message);
    else if (faults == WARNINGS_MAX + 1)
        say("%s has more faults, which are skipped too", source->name);
}

static int refuse_whole(const struct source *source, struct error *error)
{
    return error_set(error, EINVAL, "not a log of picket's events, one OCSF object a line: %s",
                     source->notes.first.message);
}

static int skip_text(struct source *source, struct error *error)
{
    AUTO_BUF struct buf place = {0};

    source_place(source, &place);
    if (source->logs && !source->line.ended && source->line.text.data[0] == '{') {
        source->notes.torn = true;
        error_format(error, 0, "%s is cut off; skipped", buf_string(&place));
    } else {
        source->notes.damaged++;
        error_prefix(error, "%s is skipped", buf_string(&place));
    }
    warn(source, error);
    return source->plausible || source->notes.damaged < OPENING_FAULTS_MAX
               ? 0
               : refuse_whole(source, error);
}

static int end_of_texts(struct source *source, struct error *error)
{
    uint64_t last_line = 0;
    const char *torn = source->logs ? logs_torn(source->logs, &last_line) : NULL;

    if (!source->plausible && source->notes.damaged)
        return refuse_whole(source, error);
    if (torn && !source->notes.torn) {
        source->notes.torn = true;
        error_format(error, 0, "%s is cut off after line %" PRIu64, torn, last_line);
        warn(source, error);
    }
    return 0;
}

static int next_text(struct source *source, struct text *text, struct error *error)
{
    uint64_t done, total;
    int r = source->logs ? logs_next(source->logs, &source->line, error)
                         : topic_next(source->topic, &source->message, error);

    *text = source->logs ? source->line.text : source->message.text;
    if (r > 0 && !source->quiet && progress_due(&source->progress)) {
        if (source->logs)
            logs_progress(source->logs, &done, &total);
        else
            topic_progress(source->topic, &done, &total);
        progress_show(&source->progress, "reading", done, total);
    }
    return r;
}

static bool can_skip(const struct source *source, struct text text)
{
    return source->plausible && source->needle[0] && text.data[0] == '{' &&
           text.data[text.size - 1] == '}' &&
           !memmem(text.data, text.size, source->needle, strlen(source->needle));
}

/* Reports depend on the order of events, so a shuffled log would give wrong answers. */
static int check_order(struct source *source, const struct event *event, struct error *error)
{
    uint64_t highest = dedup_highest(&source->dedup, event->session->id);
    AUTO_BUF struct buf place = {0};
    char id[SESSION_ID_SIZE];

    if (source->any_order || event->session->host || event->sequence == highest)
        return 1;
    source_place(source, &place);
    return error_set(error, EILSEQ,
                     "%s: event %" PRIu64 " of %s comes after event %" PRIu64
                     "; put the lines in the order in which they were written, with tac if the "
                     "newest is first",
                     buf_string(&place), event->sequence, session_id_format(event->session->id, id),
                     highest);
}

static int next_decoded(struct source *source, const struct event **event, struct error *error)
{
    struct text text;
    int r;

    while ((r = next_text(source, &text, error)) > 0) {
        if (can_skip(source, text))
            continue;
        if (ocsf_decode(&source->decoder, text, error) < 0) {
            if ((r = skip_text(source, error)) < 0)
                return r;
            continue;
        }
        if (!source->plausible) {
            source->plausible = true;
            warn(source, &source->notes.first);
        }
        *event = &source->decoder.event;
        source->session_found |= session_within((*event)->session, source->filter.session);
        if (!journal_filter_takes(&source->filter, *event) &&
            !(source->checkpoints && (*event)->type == EVENT_CHECKPOINT))
            continue;
        if (dedup_add(&source->dedup, (*event)->session->id, (*event)->sequence))
            return check_order(source, *event, error);
        source->notes.duplicates++;
    }
    return r == 0 ? end_of_texts(source, error) : r;
}

static int next_stored(struct source *source, const struct event **event, struct error *error)
{
    int r;

    while ((r = source->remote ? remote_read(source->remote, event, error)
                               : journal_read(source->reader, event, error)) == -EBADMSG) {
        source->notes.damaged++;
        warn(source, error);
    }
    source->session_found |= r > 0;
    return r == 0 && source->follow ? -EAGAIN : r;
}

/* The other filters may have hidden every event of a session that is there. */
static bool journal_has_session(const struct source *source)
{
    CLEANUP(journal_reader_close_p) struct journal_reader *reader = NULL;
    const struct journal_filter filter = {.session = source->filter.session};
    const struct event *event;

    return journal_reader_open(source->name, &filter, &reader, NULL) == 0 &&
           journal_read(reader, &event, NULL) != 0;
}

static int next_any(struct source *source, const struct event **event, struct error *error)
{
    int r = source_has_index(source) ? next_stored(source, event, error)
                                     : next_decoded(source, event, error);

    if (r <= 0)
        progress_clear(&source->progress);
    return r;
}

int source_next(struct source *source, const struct event **event, struct error *error)
{
    char id[SESSION_ID_SIZE];
    int r;

    while ((r = next_any(source, event, error)) == 0 || r == -EAGAIN) {
        if (source->filter.session && !source->session_found && !(source->topic && r < 0) &&
            !(source->session_found = source->reader && journal_has_session(source)))
            return error_set(error, ENOENT, "there is no session %s in %s",
                             session_id_format(source->filter.session, id), source->name);
        if (r == 0)
            break;
        source->quiet = true;
        if (source->reader)
            journal_reader_show_progress(source->reader, NULL);
        if (fflush(stdout) != 0)
            return error_errno(error, errno, "cannot write to standard output");
        usleep(FOLLOW_PAUSE_US);
    }
    return r;
}

int source_rewind(struct source *source, struct error *error)
{
    int r;

    dedup_free(&source->dedup);
    source->notes = (struct source_notes){.name = source->name};
    if (source->logs)
        return logs_rewind(source->logs, error);
    if (source->topic)
        return topic_rewind(source->topic, error);
    if (source->remote)
        return remote_rewind(source->remote, error);
    journal_reader_close(take_ptr(source->reader));
    source->plausible = true;
    r = journal_reader_open(source->name, &source->filter, &source->reader, error);
    if (r == 0 && !source->quiet)
        journal_reader_show_progress(source->reader, &source->progress);
    return r;
}

static size_t depth_of(const struct event_session *session)
{
    size_t depth = 0;

    while (depth < ARRAY_SIZE(session->ancestors) && session->ancestors[depth])
        depth++;
    return depth;
}

/* Finds the latest outermost session that has an event with `needle` and one of `types`. */
static int last_in_texts(struct source *source, const char *needle, uint32_t types, uint64_t *last,
                         struct error *error)
{
    const struct event *event = NULL;
    size_t depth = SIZE_MAX;
    uint64_t time = 0;
    int r;

    snprintf(source->needle, sizeof(source->needle), "%s", needle);
    source->filter = (struct journal_filter){.types = types};
    while ((r = next_any(source, &event, error)) > 0 && event) {
        size_t own = depth_of(event->session);

        if (!event->session->host && (own < depth || (own == depth && event->time >= time))) {
            *last = event->session->id;
            time = event->time;
            depth = own;
        }
    }
    return r < 0 && r != -EAGAIN ? r : source_rewind(source, error);
}

static int find_last(struct source *source, uint64_t *last, struct error *error)
{
    int r;

    if (!source->logs && !source->topic)
        r = journal_last_session(source->name, last, error);
    else if ((r = last_in_texts(source, "\"start\"", 1U << EVENT_START, last, error)) == 0 &&
             !*last)
        r = last_in_texts(source, "", 0, last, error);
    if (r == 0 && !*last)
        return error_set(error, ENOENT, "there is no session in %s yet", source->name);
    return r;
}

static int parse_time(const char *text, uint64_t *time, struct error *error)
{
    if (text && !time_parse(text, clock_ns(CLOCK_REALTIME), time))
        return error_set(error, EINVAL,
                         "'%s' is not a time: write 2026-03-01T14:00:00Z, 2026-03-01, 14:00, "
                         "@SECONDS, or 15m for that long ago",
                         text);
    return 0;
}

static bool asks_for_last(const struct source_options *options)
{
    return options->session && strcasecmp(options->session, "last") == 0;
}

static int parse_filter(const struct source_options *options, struct journal_filter *filter,
                        struct error *error)
{
    int r;

    *filter = (struct journal_filter){.types = options->types};
    if ((r = parse_time(options->from, &filter->from, error)) < 0 ||
        (r = parse_time(options->to, &filter->to, error)) < 0)
        return r;
    if (options->to && (filter->to = MAX_OF(filter->to, 1U)) < filter->from)
        return error_set(error, EINVAL, "--to is before --from");
    if (options->session && !asks_for_last(options) &&
        !session_id_parse(options->session, &filter->session))
        return error_set(error, EINVAL,
                         "'%s' is not a session: write one as s-7f3a09c41b2e, or last",
                         options->session);
    return 0;
}

/* People confuse --log and --bundle, so a bundle is recognised by its first bytes. */
static bool is_stored(const char *path)
{
    char magic[sizeof(SEGMENT_MAGIC) - 1];
    AUTO_CLOSE int fd = -1;
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, magic, sizeof(magic)) == sizeof(magic) &&
           memcmp(magic, SEGMENT_MAGIC, sizeof(magic)) == 0;
}

static int open_place(struct source *source, const struct source_options *options,
                      struct error *error)
{
    const char *log = options->logs.count ? options->logs.items[0] : NULL;
    const char *stored = options->bundle ? options->bundle : options->state;
    bool twice = asks_for_last(options) || (!options->once && !options->follow);

    if (!!options->state + !!options->bundle + !!log + !!options->kafka > 1)
        return error_set(error, EINVAL, "give one of --state, --bundle, --log and --kafka");
    if (!options->kafka != !options->topic || (options->kafka_config && !options->kafka))
        return error_set(error, EINVAL, "reading from Kafka needs both --kafka and --topic");
    if (options->kafka) {
        source->name = xasprintf("topic %s", options->topic);
        return topic_open(options->kafka, options->topic, options->kafka_config, options->follow,
                          &source->topic, error);
    }
    if (log && (options->logs.count > 1 || !is_stored(log))) {
        log = strcmp(log, "-") == 0 ? "standard input" : log;
        source->name = xasprintf(options->logs.count > 1 ? "%s (and %zu more)" : "%s", log,
                                 options->logs.count - 1);
        return logs_open(options->logs.items, options->logs.count,
                         (options->follow ? LINES_FOLLOW : 0) | (twice ? LINES_REWIND : 0),
                         &source->logs, error);
    }
    source->name = xstrdup(log ? log : stored ? stored : state_default());
    return 0;
}

static bool needs_daemon(const struct source *source, const struct source_options *options)
{
    CLEANUP(scanner_close) struct scanner scanner = SCANNER_INIT;

    return !options->direct && !options->bundle && !options->logs.count && !options->kafka &&
           scanner_open(&scanner, source->name, NULL) == -EACCES;
}

int source_open(const struct source_options *options, struct source **out, struct error *error)
{
    CLEANUP(source_close_p) struct source *source = xcalloc(1, sizeof(*source));
    struct journal_filter filter;
    int r;

    source->follow = options->follow;
    source->quiet = options->quiet;
    source->any_order = options->any_order;
    if ((r = parse_filter(options, &filter, error)) < 0 ||
        (r = open_place(source, options, error)) < 0)
        return r;
    if (needs_daemon(source, options)) {
        /* The daemon looks for the session, and fails the query if it is not there. */
        source->plausible = source->session_found = true;
        r = remote_open(source->name, &filter,
                        (asks_for_last(options) ? QUERY_LAST : 0) |
                            (options->follow ? QUERY_FOLLOW : 0),
                        &source->remote, error);
    } else if (asks_for_last(options)) {
        r = find_last(source, &filter.session, error);
    }
    if (r < 0)
        return r;
    source->filter = filter;
    source->notes.name = source->name;
    source->needle[0] = '\0';
    source->checkpoints = options->checkpoints;
    if (filter.session && !source->checkpoints)
        session_id_format(filter.session, source->needle);
    if (!source->logs && !source->topic && !source->remote &&
        (r = source_rewind(source, error)) < 0)
        return r;
    *out = take_ptr(source);
    return 0;
}

void source_close(struct source *source)
{
    if (!source)
        return;
    progress_clear(&source->progress);
    journal_reader_close(source->reader);
    remote_close(source->remote);
    logs_close(source->logs);
    topic_close(source->topic);
    ocsf_decoder_free(&source->decoder);
    dedup_free(&source->dedup);
    free(source->name);
    free(source);
}

uint64_t source_session(const struct source *source)
{
    return source->filter.session;
}

const struct source_notes *source_notes(const struct source *source)
{
    return &source->notes;
}

const char *source_journal(const struct source *source)
{
    return source->reader ? source->name : NULL;
}

bool source_has_index(const struct source *source)
{
    return source->reader || source->remote;
}
