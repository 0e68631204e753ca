#include "journal/query.h"

#include <poll.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/table.h"
#include "journal/losses.h"
#include "journal/reader.h"

enum {
    FLUSH_BYTES = 65536,
    FOLLOW_PAUSE_MS = 100,
};

/*
 * Which sessions belong to one user: those that run as the user, and all that are nested in them. A
 * part's entry does not name the user, so one part of each session is decoded.
 */
struct owners {
    uint32_t uid;
    struct table by_session;
    struct decoded scratch;
};

/* The table's values are the addresses of these. */
static char own, foreign;

/* Returns false if every part of that session so far was damaged. */
static bool owners_knows(const struct owners *owners, const struct part_entry *part)
{
    return part->host || table_get(&owners->by_session, part->session);
}

/* Records the owners of the sessions in the scanner's current block. */
static void owners_learn(struct owners *owners, struct scanner *scanner)
{
    struct decoded *block = &owners->scratch;
    struct error ignored;

    for (uint32_t i = 0; i < scanner->header.part_count; i++) {
        if (owners_knows(owners, &scanner->parts[i]) || !scanner_holds(scanner, i))
            continue;
        if (scanner_decode(scanner, i, block, &ignored) == 0 && block->count)
            table_put(&owners->by_session, scanner->parts[i].session,
                      block->events[0].event.session->uid == owners->uid ? &own : &foreign);
        decoded_clear(block);
    }
}

/* Whether a session above this part's is the user's. */
static bool owners_has_ancestor(const struct owners *owners, const struct part_entry *part)
{
    for (size_t i = 0; i < ARRAY_SIZE(part->ancestors) && part->ancestors[i]; i++) {
        if (table_get(&owners->by_session, part->ancestors[i]) == &own)
            return true;
    }
    return false;
}

static bool owners_has(const struct owners *owners, const struct part_entry *part)
{
    return !part->host && (table_get(&owners->by_session, part->session) == &own ||
                           owners_has_ancestor(owners, part));
}

struct answer {
    struct scanner *scanner;
    struct owners owners;
    struct journal_filter filter;
    struct buf out;
    int fd, patience_ms;
    bool has_news; /* a frame was made since the last FRAME_END */
};

int journal_query_parse(struct text bytes, struct journal_query *out, struct error *error)
{
    if (bytes.size != sizeof(*out))
        return error_set(error, EPROTO, "a query has %zu bytes, not %zu", sizeof(*out), bytes.size);
    memcpy(out, bytes.data, sizeof(*out));
    if (out->flags & ~(uint32_t)(QUERY_LAST | QUERY_FOLLOW))
        return error_set(error, EPROTO, "the query has flags that this picket does not know");
    return 0;
}

static void put_frame(struct answer *answer, enum query_frame_kind kind, struct text head,
                      struct text rest)
{
    const struct query_frame frame = {kind, (uint32_t)(head.size + rest.size)};

    buf_append(&answer->out, &frame, sizeof(frame));
    buf_append(&answer->out, head.data, head.size);
    buf_append(&answer->out, rest.data, rest.size);
    answer->has_news = kind != FRAME_END;
}

static void put_sentence(struct answer *answer, enum query_frame_kind kind, const char *sentence)
{
    put_frame(answer, kind, text_of(sentence), text_of(""));
}

static int flush(struct answer *answer)
{
    for (size_t done = 0; done < answer->out.size;) {
        struct pollfd room = {answer->fd, POLLOUT, 0};
        ssize_t n = write(answer->fd, answer->out.data + done, answer->out.size - done);

        if (n >= 0)
            done += (size_t)n;
        else if (errno != EAGAIN && errno != EINTR)
            return -errno;
        else if (poll(&room, 1, answer->patience_ms) == 0)
            return -ETIMEDOUT;
    }
    answer->out.size = 0;
    return 0;
}

/*
 * A first pass over the journal, because after damage or retention a session's owner may be known
 * only from a later part. It sets the filter's session, or leaves 0 if the user has no such
 * session.
 */
static int survey(struct answer *answer, const struct journal_query *query, struct error *error)
{
    struct scanner *scanner = answer->scanner;
    struct part_entry named = {0};
    uint64_t started = 0, heard = 0;
    int r;

    if (query->flags & QUERY_LAST &&
        (r = journal_losses_check_latest(scanner->folder, &answer->owners.uid, error)) < 0)
        return r;
    while ((r = scanner_next(scanner, error)) > 0 || r == -EBADMSG) {
        if (r < 0)
            continue;
        owners_learn(&answer->owners, scanner);
        for (uint32_t i = 0; i < scanner->header.part_count; i++) {
            const struct part_entry *part = &scanner->parts[i];

            if (!scanner_holds(scanner, i))
                continue;
            if (part->session == query->session)
                named = *part;
            if (!owners_has(&answer->owners, part) || owners_has_ancestor(&answer->owners, part))
                continue;
            heard = part->session;
            started = part_begins_session(scanner, i) ? part->session : started;
        }
    }
    if (query->flags & QUERY_LAST)
        answer->filter.session = started ?: heard;
    else if (owners_has(&answer->owners, &named))
        answer->filter.session = named.session;
    scanner_restart(scanner, 0);
    return r;
}

static void put_block(struct answer *answer)
{
    struct scanner *scanner = answer->scanner;
    bool has_part = false;

    owners_learn(&answer->owners, scanner);
    for (uint32_t i = 0; i < scanner->header.part_count; i++) {
        const struct part_entry *part = &scanner->parts[i];
        struct error damage;
        struct text stored;

        if (!filter_wants_part(&answer->filter, scanner, i))
            continue;
        if (!owners_has(&answer->owners, part)) {
            if (!owners_knows(&answer->owners, part))
                put_sentence(answer, FRAME_DAMAGE,
                             "a part of the journal is too damaged to tell whose it is");
        } else if (scanner_payload(scanner, i, &stored, &damage) < 0) {
            put_sentence(answer, FRAME_DAMAGE, damage.message);
        } else {
            put_frame(answer, FRAME_PART, (struct text){(const char *)part, sizeof(*part)}, stored);
            has_part = true;
        }
    }
    if (has_part)
        put_sentence(answer, FRAME_BLOCK, "");
}

static int fail(struct answer *answer, int code, const struct error *error)
{
    put_sentence(answer, FRAME_FAILURE, error->message);
    flush(answer);
    return code;
}

/*
 * FRAME_END is sent only after other frames. Otherwise its timing would reveal when other users'
 * blocks are written.
 */
static int send_to_end(struct answer *answer)
{
    struct error error;
    int r;

    while ((r = scanner_next(answer->scanner, &error)) != 0) {
        if (r > 0)
            put_block(answer);
        else if (r == -EBADMSG)
            put_sentence(answer, FRAME_DAMAGE, error.message);
        else
            return fail(answer, r, &error);
        if (answer->out.size >= FLUSH_BYTES && (r = flush(answer)) < 0)
            return r;
    }
    if (answer->has_news)
        put_sentence(answer, FRAME_END, "");
    return flush(answer);
}

static void answer_free(struct answer *answer)
{
    table_free(&answer->owners.by_session);
    decoded_free(&answer->owners.scratch);
    buf_free(&answer->out);
}

int journal_query_answer(struct scanner *scanner, const struct journal_query *query, uint32_t uid,
                         int fd, int patience_ms)
{
    CLEANUP(answer_free)
    struct answer answer = {
        .scanner = scanner,
        .owners.uid = uid,
        .filter = {.from = query->from, .to = query->to, .types = query->types},
        .fd = fd,
        .patience_ms = patience_ms,
    };
    const uint64_t *session = &answer.filter.session;
    struct pollfd hang_up = {fd, 0, 0};
    struct error error;
    int r = survey(&answer, query, &error);

    if (r < 0)
        return fail(&answer, r, &error);
    put_frame(&answer, FRAME_SESSION, (struct text){(const char *)session, sizeof(*session)},
              text_of(""));
    if (!*session && (query->session || query->flags & QUERY_LAST))
        return flush(&answer);
    while ((r = send_to_end(&answer)) == 0 && query->flags & QUERY_FOLLOW &&
           poll(&hang_up, 1, FOLLOW_PAUSE_MS) <= 0)
        continue;
    return r;
}

void journal_query_refuse(int fd, const struct error *error)
{
    CLEANUP(answer_free) struct answer answer = {.fd = fd};

    fail(&answer, 0, error);
}
