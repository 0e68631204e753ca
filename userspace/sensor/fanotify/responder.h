/* What the collector and the compat responder say to each other. Each order gets an int back. */
#pragma once

#define RESPONDER_SOCKET "responder.sock"

/* The descriptors that the responder starts with. */
enum {
    RESPONDER_LISTENER = 3,
    RESPONDER_PROGRAM,
};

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
