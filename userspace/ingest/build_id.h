/*
 * The GNU build ids of the programs that members run. A fetch finds the file and, unless its id is
 * cached, opens it for the worker of ingest/elf_note.h.
 */
#pragma once

#include "base/text.h"
#include "ingest/fetch.h"

/* `proc` is borrowed, also by threads that hang. Call fetches_free() before build_ids_free(). */
struct build_ids *build_ids_new(struct fetches *fetches, const char *proc, uint64_t seed);
void build_ids_free(struct build_ids *ids);

struct executable {
    uint32_t pid;
    uint64_t inode;
    uint64_t time; /* of the exec, since 1970 */
    struct text path;
    uint64_t session; /* each session may have mounts of its own */
    uint32_t owner;   /* of the session */
};

/* Call it as soon as the exec is known, while its process or its file may still exist. */
struct build_id *build_id_start(struct build_ids *ids, const struct executable *executable);
bool build_id_is_pending(const struct build_id *lookup);
/*
 * Returns the id in hex. Execs can share a look-up, so `time` says which exec is meant. The id is
 * empty while the look-up is pending, and if the file could not be read or has changed since.
 */
struct text build_id_text(const struct build_id *lookup, uint64_t time);
/* `lookup` may be null. */
void build_id_unref(struct build_id *lookup);
