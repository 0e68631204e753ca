/* What a collector leaves in the state folder for the next one. Each file holds one message. */
#pragma once

#include "daemon/sessions/session.h"

#define SESSIONS_FOLDER "sessions"
#define CURSORS_FOLDER "cursors"
#define APPLIED_FILE "applied-policy"

/* The message borrows from `bytes`. */
int store_read(const char *path, enum message_type type, struct buf *bytes, struct message *out,
               struct error *error);

/* Saves the policy that stands in for the configured one, and waits for the disk. */
int store_save_applied(const struct cached_policy *cached, struct error *error);

/* Whether the configured policy is still the one that the saved applied policy stands in for. */
bool store_applied_stands(const struct message *saved, const struct cached_policy *configured);

/* A failure is announced, and `unsaved` has the next tick try again. */
void store_save_session(struct session *session);
void store_forget_session(const struct session *session);

/* A daemon saves its retention, and a collector that has no configuration reads it. */
void store_share_retention(void);
/* Returns a sentence, for free(), on why the journal cannot be written; or null. */
char *store_journal_trouble(void);
