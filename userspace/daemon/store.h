/* What a collector leaves in the state folder for the next one. Each file holds one message. */
#pragma once

#include "daemon/session.h"

#define SESSIONS_FOLDER "sessions"
#define CURSORS_FOLDER "cursors"
#define APPLIED_FILE "applied-policy"

/* The message borrows from `bytes`. */
int store_read(const struct collector *collector, const char *path, enum message_type type,
               struct buf *bytes, struct message *out, struct error *error);
/* It waits for the disk, so that a power cut leaves the old file or the new. */
int store_write(const struct collector *collector, const char *path, const struct buf *message,
                struct error *error);

/* Saves the policy that stands in for the configured one. */
int store_save_applied(const struct collector *collector, const struct rulebook *book,
                       struct error *error);

/* A failure is announced, and `unsaved` has the next tick try again. */
void store_save_session(struct collector *collector, struct session *session);
void store_forget_session(const struct collector *collector, const struct session *session);

/* A daemon's retention also binds a collector that a launcher starts, which has no configuration.
 */
void store_share_retention(struct collector *collector);
