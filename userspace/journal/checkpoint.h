/* A signed statement of the journal's head. As an event it leaves the host through the sinks. */
#pragma once

#include "base/error.h"
#include "journal/format.h"

/* The file `head` holds the latest checkpoint in exactly this layout. */
struct checkpoint {
    uint8_t journal[JOURNAL_ID_SIZE];
    uint64_t time;
    uint64_t first;          /* retention has removed the blocks before this one */
    uint64_t blocks, events; /* how many it vouches for */
    uint8_t hash[HASH_SIZE]; /* of the last of those blocks */
    uint8_t key[PUBLIC_KEY_SIZE];
    uint8_t signature[SIGNATURE_SIZE];
};
PK_ASSERT_SIZE(struct checkpoint, 176);

struct checkpoint_event {
    struct event event; /* the caller sets its session and sequence */
    struct event_field fields[7];
    char journal[JOURNAL_ID_SIZE * 2 + 1], hash[HASH_SIZE * 2 + 1];
    char key[PUBLIC_KEY_SIZE * 2 + 1], signature[SIGNATURE_SIZE * 2 + 1];
    char message[64];
};

void checkpoint_to_event(const struct checkpoint *checkpoint, struct checkpoint_event *out);
bool checkpoint_from_event(const struct event *event, struct checkpoint *out);
/* Whether it was signed with the key that it names. */
bool checkpoint_is_signed(const struct checkpoint *checkpoint);
/* Reads the file `head`. Returns false if there is none yet. */
bool checkpoint_read_head(int folder, struct checkpoint *out);

struct evp_pkey_st;

/* Reads the private key from `fd`, or makes one and writes it there if the file is empty. */
int signing_key_load(int fd, struct evp_pkey_st **out, struct error *error);
/* Writes the key to an empty file, and syncs it. */
int signing_key_save(int fd, struct evp_pkey_st *key);
void signing_key_free(struct evp_pkey_st *key);
/* Appends the public key as PEM. */
void signing_key_publish(struct evp_pkey_st *key, struct buf *out);
/* Fills in `key` and `signature`. */
int checkpoint_sign(struct checkpoint *checkpoint, struct evp_pkey_st *key);
/* The same for a thinned segment's header. The signature covers its `hash`. */
int thinned_sign(struct thinned_header *header, struct evp_pkey_st *key);
bool thinned_is_signed(const struct thinned_header *header);
/* Accepts PEM, or 64 hex digits as a checkpoint shows them. */
bool public_key_parse(struct text text, uint8_t out[PUBLIC_KEY_SIZE]);
