/* The responder's threads, which ask the kernel's verdict on each open of a marked file. */
#pragma once

#include <stdbool.h>

/* Starts answering the events of a fanotify group. Returns 0 or a negative errno. */
int readers_start(int group);

/* Whether a thread is free for the next event, or has answered an event since the last call. */
bool readers_are_working(void);
