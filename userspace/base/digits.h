#pragma once

#include <stddef.h>

/* The two decimal digits of a number below 100, with no terminator. */
static inline const char *digit_pair(size_t number)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";

    return pairs + 2 * number;
}
