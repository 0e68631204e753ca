/* What the redactor knows of secrets: their names, shapes, and the programs that take them. */
#pragma once

#include "base/text.h"

enum secrecy {
    SECRET_NO,
    SECRET_MAYBE, /* the value decides, as with "key" */
    SECRET_YES,
};

enum secrecy secrecy_of(struct text name);
/* Whether the start of `value` looks generated. It reads a bounded number of bytes. */
bool looks_generated(struct text value);
#define TOKEN_MIN 20 /* bytes of the shortest */
/*
 * Returns the length of the token that `word` starts with, or 0. The first `*prefix` bytes only
 * name the token's kind. Unless `dots` is set, the token ends at the first dot.
 */
size_t token_length(struct text word, bool dots, size_t *prefix);

/* A program that takes a secret after an option whose name does not say so. */
struct secret_option {
    const char *programs; /* each between spaces */
    const char *option;
    bool attached, separate; /* -pVALUE, -p VALUE */
    char after;              /* the secret starts after this byte of the value, as in user:secret */
};

/* Returns a bit for each secret_option of the program or subcommand `word`. */
uint32_t secret_options_of(struct text word);

struct secret_match {
    const struct secret_option *option;
    uint32_t bit;
    size_t size; /* of the option, within the word */
};

/* Finds the one of `options` that `word` equals or starts with. `word` starts with a dash. */
bool secret_option_find(uint32_t options, struct text word, struct secret_match *out);

/* Whether `word` is in the list `words`, which has a space around each. It ignores letter case. */
bool word_among(struct text word, const char *words);
