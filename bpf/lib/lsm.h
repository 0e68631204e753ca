/* Defines a program for an LSM hook. */
#pragma once

#include "lib/kernel.h"

/* This is assembly so that the verifier sees 0 or a negative errno whatever the compiler does. */
static __always_inline long lsm_answer(long result)
{
    asm volatile("if %0 s>= -4095 goto +1\n"
                 "%0 = -1\n"
                 "if %0 s<= 0 goto +1\n"
                 "%0 = 0\n"
                 : "+r"(result));
    return result;
}

/*
 * The body receives the hook's first arguments, and returns 0 or a negative errno. If a program's
 * name ends in _optional, the loader leaves it out on a kernel that lacks its hook.
 */
#define LSM_HOOK(hook, name, ...)                                                                  \
    static __always_inline int name##_body(unsigned long long *ctx, ##__VA_ARGS__);                \
    SEC("lsm/" #hook) long name(unsigned long long *ctx)                                           \
    {                                                                                              \
        _Pragma("GCC diagnostic push");                                                            \
        _Pragma("GCC diagnostic ignored \"-Wint-conversion\"");                                    \
        return lsm_answer(name##_body(___bpf_ctx_cast(__VA_ARGS__)));                              \
        _Pragma("GCC diagnostic pop");                                                             \
    }                                                                                              \
    static __always_inline int name##_body(unsigned long long *ctx, ##__VA_ARGS__)
