/*
 * /sys/fs/bpf/picket/STATE-HASH/vABI-ENGINE/ holds `maps/` and a folder for each build. That has
 * the build's links and its request program, which is pinned last to show that all else is there.
 */
#pragma once

#include "abi/limits.h"
#include "sensor/sensor.h"

/* The start-up proof's session. Its records are not passed on. */
#define PROOF_SLOT (PK_SESSIONS_MAX - 1)

/* Whether a state folder has sessions in the kernel, of any ABI version. */
bool sensor_holds_sessions(const char *state);

/* The caller frees these two paths. */
char *pins_folder(const char *state);
char *pins_engine_folder(const char *pins, enum engine engine);
/*
 * Returns the engine that is pinned in this ABI version, or ENGINE_AUTO for none. Returns -EPROTO
 * if another version has sessions.
 */
int pins_engine(const char *pins);
bool pins_have_sessions(const char *folder);

int pins_add(int fd, const char *folder, const char *name, struct error *error);
/* Returns a descriptor, or a negative errno. */
int pins_open(const char *folder, const char *name);
/* Returns 1 if the folder was there, 0 if not, or a negative errno. */
int pins_remove(const char *folder);
/* The same for a state folder's pins. What its held sockets need moves to picket/held-ID/. */
int pins_unload(const char *pins, struct error *error);
