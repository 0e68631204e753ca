/* Checks a journal or a bundle: its hashes, chain and signatures, and each session's numbering. */
#pragma once

#include "journal/verification.h"

/* Faults are counted in `verification`. An error means that the check could not be made. */
int verify_journal(const char *path, struct verification *verification, struct error *error);
