#include "forensics/source/remote.h"

#include <poll.h>

#include "base/io.h"
#include "base/mem.h"
#include "event/names.h"
#include "forensics/source/lines.h"
#include "ipc/link.h"
#include "ipc/policy_message.h"

enum {
    CHUNK = 65536,
};

struct remote {
    FILE *answer;
    struct journal_filter filter;
    bool follow, at_end;
    struct buf frame;
    struct decoded block;
    bool block_is_whole;
    size_t event; /* the next one to return */
};

/* The pipe arrives with the reply's first bytes, and link_receive() would drop it. */
static int receive_pipe(struct link *link, struct error *error)
{
    struct pollfd wait = {link->fd, POLLIN, 0};
    int fds[MESSAGE_FDS_MAX] = {-1};
    AUTO_CLOSE int pipe = -1;
    struct message reply;
    size_t count = 0;
    ssize_t n;
    int r;

    if (TEMP_FAILURE_RETRY(poll(&wait, 1, LINK_PATIENCE_MS)) == 0)
        return error_set(error, ETIMEDOUT, "the collector does not answer");
    n = receive_with_fds(link->fd, buf_reserve(&link->input, MESSAGE_HEADER_SIZE),
                         MESSAGE_HEADER_SIZE, fds, &count);
    link->input.size += n > 0 ? (size_t)n : 0;
    pipe = count ? fds[0] : -1;
    if ((r = link_receive(link, LINK_PATIENCE_MS, &reply, error)) < 0)
        return r;
    return pipe < 0 ? error_set(error, EPROTO, "its reply has no answer") : take_fd(&pipe);
}

static int query_events(const char *state, const struct journal_query *query, struct error *error)
{
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_BUF struct buf request = {0};
    int r = link_connect(&link, state, error);

    if (r == -ECONNREFUSED)
        return error_set(error, EACCES,
                         "only root and the journal's group may read %s, and no daemon is running "
                         "to read your sessions for you: use sudo, or read your own run's log "
                         "with --log",
                         state);
    message_begin(&request, MESSAGE_QUERY);
    message_put(&request, TAG_TEXT, query, sizeof(*query));
    if (r == 0 && (r = link_send(&link, &request, -1, error)) == 0)
        r = receive_pipe(&link, error);
    if (r < 0)
        error_prefix(error, "cannot read your sessions through the daemon");
    return r;
}

struct policy *remote_policy(const char *state, const char *name)
{
    AUTO_LINK struct link link = LINK_NONE;
    AUTO_BUF struct buf request = {0};
    struct policy *policy = NULL;
    struct message reply;
    struct error ignored;

    message_begin(&request, MESSAGE_QUERY);
    message_put_string(&request, TAG_SOURCE_NAME, name);
    if (link_connect(&link, state, &ignored) == 0 &&
        link_ask(&link, &request, -1, &reply, &ignored) == 0)
        message_load_policy(&reply, &policy, &ignored);
    return policy;
}

/* Copies the answer to a file, since the daemon hangs up on a slow reader such as a pager. */
static int spool(int *fd, struct error *error)
{
    AUTO_CLOSE int copy = spool_open(error);
    char chunk[CHUNK];
    ssize_t n;

    if (copy < 0)
        return copy;
    while ((n = TEMP_FAILURE_RETRY(read(*fd, chunk, sizeof(chunk)))) > 0) {
        int r = write_all(copy, chunk, (size_t)n);

        if (r < 0)
            return error_errno(error, r, "cannot keep the daemon's answer in $TMPDIR or /tmp");
    }
    if (n < 0 || lseek(copy, 0, SEEK_SET) < 0)
        return error_errno(error, errno, "cannot read the daemon's answer");
    close_fd(fd);
    *fd = take_fd(&copy);
    return 0;
}

/* Returns the frame's kind, with its bytes in `remote->frame`. */
static int next_frame(struct remote *remote, struct error *error)
{
    struct buf *bytes = &remote->frame;
    struct query_frame frame;

    bytes->size = 0;
    if (fread(&frame, sizeof(frame), 1, remote->answer) != 1 || frame.size > QUERY_FRAME_MAX ||
        fread(buf_reserve(bytes, frame.size), 1, frame.size, remote->answer) != frame.size)
        return error_set(error, ECONNRESET, "the daemon's answer is cut off: it has stopped%s",
                         remote->follow ? ", or the output was not read for a minute" : "");
    bytes->size = frame.size;
    if (frame.kind == FRAME_FAILURE || frame.kind == FRAME_DAMAGE)
        return error_set(error, frame.kind == FRAME_DAMAGE ? EBADMSG : EIO, "%s",
                         buf_string(bytes));
    if (frame.kind < FRAME_SESSION || frame.kind > FRAME_END ||
        (frame.kind == FRAME_SESSION && frame.size != sizeof(uint64_t)) ||
        (frame.kind == FRAME_PART && frame.size < sizeof(struct part_entry)))
        return error_set(error, EPROTO, "the daemon's answer is of another version of picket");
    return (int)frame.kind;
}

static int read_session(struct remote *remote, unsigned flags, const char *state,
                        struct error *error)
{
    uint64_t asked = remote->filter.session, found = 0;
    char id[SESSION_ID_SIZE];
    int r = next_frame(remote, error);

    if (r < 0)
        return r;
    if (r == FRAME_SESSION)
        memcpy(&found, remote->frame.data, sizeof(found));
    if (!found && flags & QUERY_LAST)
        return error_set(error, ENOENT, "there is no session of yours in %s yet", state);
    if (!found && asked)
        return error_set(error, ENOENT, "there is no session %s of yours in %s",
                         session_id_format(asked, id), state);
    remote->filter.session = found;
    return 0;
}

int remote_open(const char *state, struct journal_filter *filter, unsigned flags,
                struct remote **out, struct error *error)
{
    CLEANUP(remote_close_p) struct remote *remote = xcalloc(1, sizeof(*remote));
    const struct journal_query query = {filter->session, filter->from, filter->to, filter->types,
                                        flags};
    AUTO_CLOSE int fd = query_events(state, &query, error);
    int r;

    if (fd < 0)
        return fd;
    remote->filter = *filter;
    remote->follow = flags & QUERY_FOLLOW;
    if (!remote->follow && (r = spool(&fd, error)) < 0)
        return r;
    if (!(remote->answer = fdopen(fd, "r")))
        return error_errno(error, errno, "cannot read the daemon's answer");
    take_fd(&fd);
    if ((r = read_session(remote, flags, state, error)) < 0)
        return r;
    *filter = remote->filter;
    *out = take_ptr(remote);
    return 0;
}

void remote_close(struct remote *remote)
{
    if (!remote)
        return;
    if (remote->answer)
        fclose(remote->answer);
    buf_free(&remote->frame);
    decoded_free(&remote->block);
    free(remote);
}

static int add_part(struct remote *remote, struct error *error)
{
    const struct buf *frame = &remote->frame;
    char id[SESSION_ID_SIZE];
    struct part_entry entry;

    memcpy(&entry, frame->data, sizeof(entry));
    if (entry.raw_size > BLOCK_RAW_MAX || remote->block.count + entry.count > BLOCK_EVENTS_MAX ||
        decode_part(&remote->block, &entry,
                    (struct text){frame->data + sizeof(entry), frame->size - sizeof(entry)}) < 0)
        return error_set(error, EBADMSG, "some events of %s cannot be decoded",
                         session_id_format(entry.session, id));
    return 0;
}

static void drop_block(struct remote *remote)
{
    decoded_clear(&remote->block);
    remote->block_is_whole = false;
    remote->event = 0;
}

int remote_read(struct remote *remote, const struct event **event, struct error *error)
{
    while (!remote->at_end) {
        int r;

        while (remote->block_is_whole && remote->event < remote->block.count) {
            *event = &remote->block.events[remote->event++].event;
            if (journal_filter_takes(&remote->filter, *event))
                return 1;
        }
        if (remote->block_is_whole)
            drop_block(remote);
        if ((r = next_frame(remote, error)) == FRAME_PART)
            r = add_part(remote, error);
        if (r < 0)
            return r;
        if (r == FRAME_END) {
            remote->at_end = !remote->follow;
            break;
        }
        if (r == FRAME_BLOCK) {
            decoded_merge(&remote->block);
            remote->block_is_whole = true;
        }
    }
    return 0;
}

int remote_rewind(struct remote *remote, struct error *error)
{
    drop_block(remote);
    remote->at_end = false;
    if (fseek(remote->answer, 0, SEEK_SET) < 0)
        return error_errno(error, errno, "cannot read the daemon's answer a second time");
    return 0;
}
