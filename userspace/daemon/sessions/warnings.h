/*
 * Announcing trouble that can come in floods. Repeats are announced ever more seldom, together,
 * and none is dropped.
 */
#pragma once

/* Notes bits of enum sensor_trouble, and announces those that are due, or all when stopping. */
void warnings_add(unsigned trouble, const char *cause);
