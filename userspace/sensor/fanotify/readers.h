/* The responder's threads, which put each open of a marked file to the kernel's verdict. */
#pragma once

#include <stdbool.h>

/* Starts answering the events of a fanotify group. Gives 0 or a negative errno. */
int readers_start(int group);

/* Whether one is free for the next event, or has answered an event since the last call. */
bool readers_are_working(void);
