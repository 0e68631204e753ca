/* A function that can fail returns a negative errno, and says why in a struct error. */
#pragma once

/* The exit status of picket's own failures, as in env(1). */
#define EXIT_PICKET_FAILED 125

struct error {
    char message[1024];
};

__attribute__((format(printf, 3, 4))) void error_format(struct error *error, int code,
                                                        const char *format, ...);
/* Puts "CONTEXT: " before the message. */
__attribute__((format(printf, 2, 3))) void error_prefix(struct error *error, const char *format,
                                                        ...);

static inline int error_negative(int code)
{
    if (code < 0)
        return code;
    return code > 0 ? -code : -1;
}

/* Sets the message and returns -code. `code` may have either sign, and `error` may be null. */
#define error_set(error, code, ...) (error_format((error), 0, __VA_ARGS__), error_negative(code))

/* Like error_set(), but appends ": " and the text of `code` to the message. */
#define error_errno(error, code, ...)                                                              \
    ({                                                                                             \
        int code_ = error_negative(code);                                                          \
        error_format((error), -code_, __VA_ARGS__);                                                \
        code_;                                                                                     \
    })

/* Prints one line on standard error, after "picket: ", escaped for a terminal. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
/* Like say(), but on standard output and with no prefix. */
__attribute__((format(printf, 1, 2))) void print_line(const char *format, ...);
