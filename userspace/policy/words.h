/* The policy language's keywords. Each list ends with a null pointer. */
#pragma once

#include <stdbool.h>

extern const char *const action_words[];    /* by enum pk_action */
extern const char *const access_words[];    /* by bit of enum pk_access, for files */
extern const char *const role_words[];      /* by bit of enum pk_role */
extern const char *const severity_words[];  /* from 1 */
extern const char *const operation_words[]; /* by enum pk_operation, from 1 */

/* Whether the word is in a list that ends with a null pointer. */
bool is_among(const char *word, const char *const *words);
