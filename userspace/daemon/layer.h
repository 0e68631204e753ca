/* The policies of sessions: in the kernel once for equal images. */
#pragma once

#include "daemon/rulebook.h"

struct session;

struct compiled {
    struct compiled *next;
    unsigned users;

    struct rulebook *book; /* with `setting`, all that the image was made from */
    struct buf setting;
    uid_t uid;
    /* A container's session, which shares it with none: its labels and mounts must go with it. */
    uint64_t enclosure;
    uint32_t slot;
    struct image image;
};

struct layer {
    struct rulebook *book;
    struct compiled *compiled; /* null if the kernel holds an image that is not known here */
    enum mode_choice mode;
    bool governing; /* it follows the administrator's policy */
    bool unknown;   /* it was adopted without its sources, and `book` only names its rules */
};

/*
 * Compiles the layer's policy for the session and puts it in the kernel. If the image in `*held` is
 * the same, it is taken over; `held` may be null.
 */
int layer_compile(struct collector *collector, const struct session *session, struct layer *layer,
                  const uint32_t *held, struct error *error);
/* Labels the files that it names, and the session's log. Adds to `report`. */
int layer_guard(struct collector *collector, const struct session *session,
                const struct layer *layer, struct guard_report *report, struct error *error);
bool layer_audits(const struct layer *layer);
const char *layer_mode_name(const struct layer *layer);
/* For struct pk_session. */
uint32_t layer_word(const struct layer *layer);
size_t layer_bytes(const struct layer *layer);
void layer_release(struct layer *layer);

/* Frees what no session uses, nor is likely to soon. */
void layers_sweep(struct collector *collector);
/* Frees everything, after sensor_close(). */
void layers_free(struct collector *collector);
