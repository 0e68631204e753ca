/* The ids and words that stand for an event's numbers, in logs and on the command line. */
#pragma once

#include "event/event.h"

#define SESSION_ID_MASK 0xffffffffffffULL
#define SESSION_ID_SIZE 19 /* with room for all 64 bits */
#define ADDRESS_TEXT_SIZE 46
#define TIME_TEXT_SIZE 31

/* Each of these three returns `out`. */
char *session_id_format(uint64_t id, char out[SESSION_ID_SIZE]);
/* A mapped IPv4 address is shown as IPv4. */
char *address_format(const union pk_address *address, char out[ADDRESS_TEXT_SIZE]);
/* RFC 3339 in UTC, with nine decimals. */
char *time_format(uint64_t time, char out[TIME_TEXT_SIZE]);

/* Accepts the id with or without "s-", in either case. */
bool session_id_parse(const char *text, uint64_t *id);
/* Returns an id that is not zero and fits SESSION_ID_MASK. */
uint64_t session_id_random(void);
bool address_parse(const char *text, union pk_address *address);
/*
 * Accepts RFC 3339, a date, a time of today, "@SECONDS", or an age such as "15m". A time without a
 * zone is local.
 */
bool time_parse(const char *text, uint64_t now, uint64_t *time);

/* Appends "BOOT:SESSION:NUMBER". */
void event_id_format(struct buf *out, const struct event_session *session, uint64_t sequence);
/* Accepts that form, or "SESSION:NUMBER". */
bool event_id_parse(const char *text, uint64_t *session, uint64_t *sequence);
/* Appends "BOOT:PID:START". */
void process_uid_format(struct buf *out, const struct event_session *session,
                        const struct event_process *process);

enum vocabulary {
    WORDS_TYPE,       /* enum event_type */
    WORDS_SEVERITY,   /* as OCSF numbers them: 1 is "informational", 5 is "critical" */
    WORDS_OUTCOME,    /* enum pk_outcome */
    WORDS_ROLE,       /* enum pk_role */
    WORDS_FILE_OP,    /* enum pk_file_op */
    WORDS_OPERATION,  /* enum pk_operation */
    WORDS_ACCESS,     /* by the number of a bit of enum pk_access */
    WORDS_FLAG,       /* by the number of a bit of enum pk_record_flag */
    WORDS_PROTOCOL,   /* IPPROTO_TCP and the like */
    WORDS_QUERY_TYPE, /* of a DNS question */
    WORDS_CALL_PHASE, /* of a tool call: enum hook_phase */
};

/* Returns null if the number has no word. */
const char *word_for(enum vocabulary vocabulary, uint32_t number);
/* Ignores letter case. Returns -1 for an unknown word. */
int word_number(enum vocabulary vocabulary, struct text word);
/* Appends all the words, with commas between. */
void words_list(struct buf *out, enum vocabulary vocabulary);
