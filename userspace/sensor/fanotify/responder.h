/*
 * The compat responder is a process that alone holds the fanotify descriptor, and asks the kernel's
 * verdict on each open of a marked file. Every opener on the machine waits for it, so it does
 * nothing else.
 */
#pragma once

/* The responder's main(). The program calls it when argv[1] is SENSOR_RESPONDER_COMMAND. */
#define SENSOR_RESPONDER_COMMAND "__responder"
int sensor_responder_main(int argc, char **argv);

#define RESPONDER_SOCKET "responder.sock"

/* The descriptors that the responder starts with. */
enum {
    RESPONDER_LISTENER = 3,
    RESPONDER_PROGRAM,
};

/* What the collector sends to it. Each order is answered with an int. */
enum responder_order {
    ORDER_HELLO = 1, /* with the program to ask from now on, which an upgrade replaces */
    ORDER_MARK_FILE, /* with a descriptor */
    ORDER_MARK_CHILDREN,
    ORDER_FLUSH,
    ORDER_QUIT,
    ORDER_UNMARK, /* with a descriptor */
    ORDER_LIST,   /* the answer has a descriptor, from which to read the marks */
    ORDER_LISTEN, /* with the socket on which to await the next collector */
};
