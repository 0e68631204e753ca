/*
 * Reads a journal for a user who cannot open it. The answer is a run of frames, which hold the
 * stored parts of that user's sessions as they are, and nothing of any other session.
 */
#pragma once

#include "journal/scanner.h"

enum query_flag {
    QUERY_LAST = 1 << 0,   /* the session is the user's latest */
    QUERY_FOLLOW = 1 << 1, /* go on until the reader hangs up */
};

/* The members are those of struct journal_filter. It is sent in exactly this layout. */
struct journal_query {
    uint64_t session, from, to;
    uint32_t types, flags;
};
PK_ASSERT_SIZE(struct journal_query, 32);

enum query_frame_kind {
    FRAME_SESSION = 1, /* comes first: the session's id, or 0 if none was named or found */
    FRAME_PART,        /* a struct part_entry and its payload */
    FRAME_BLOCK,       /* the parts since the last one make a block */
    FRAME_DAMAGE,      /* a sentence on what was skipped */
    FRAME_FAILURE,     /* a sentence on why the answer stops here */
    FRAME_END,         /* the journal's present end */
};

struct query_frame {
    uint32_t kind, size; /* that many bytes follow */
};

#define QUERY_FRAME_MAX (sizeof(struct part_entry) + BLOCK_STORED_MAX)

int journal_query_parse(struct text bytes, struct journal_query *out, struct error *error);

/*
 * Writes the answer to `fd`. If `fd` is non-blocking and the reader takes nothing for
 * `patience_ms`, it returns -ETIMEDOUT.
 */
int journal_query_answer(struct scanner *scanner, const struct journal_query *query, uint32_t uid,
                         int fd, int patience_ms);
/* Writes an answer that is only a FRAME_FAILURE. */
void journal_query_refuse(int fd, const struct error *error);
