#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/buf.h"
#include "base/io.h"
#include "base/text.h"

static void append_cause(struct error *error, const char *cause)
{
    size_t used = strlen(error->message);

    snprintf(error->message + used, sizeof(error->message) - used, ": %.1000s", cause);
}

void error_format(struct error *error, int code, const char *format, ...)
{
    va_list arguments;

    if (!error)
        return;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof(error->message), format, arguments);
    va_end(arguments);
    if (code)
        append_cause(error, strerror(code));
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error cause;
    va_list arguments;

    if (!error)
        return;
    cause = *error;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof(error->message), format, arguments);
    va_end(arguments);
    append_cause(error, cause.message);
}

__attribute__((format(printf, 2, 0))) static void add_line(struct buf *out, const char *format,
                                                           va_list arguments)
{
    AUTO_BUF struct buf raw = {0};

    buf_vprintf(&raw, format, arguments);
    text_escape(out, raw.data, raw.size);
    buf_putc(out, '\n');
}

void print_line(const char *format, ...)
{
    AUTO_BUF struct buf line = {0};
    va_list arguments;

    va_start(arguments, format);
    add_line(&line, format, arguments);
    va_end(arguments);
    fwrite(line.data, 1, line.size, stdout);
}

void say(const char *format, ...)
{
    AUTO_BUF struct buf line = {0};
    va_list arguments;

    buf_puts(&line, "picket: ");
    va_start(arguments, format);
    add_line(&line, format, arguments);
    va_end(arguments);
    write_all(STDERR_FILENO, line.data, line.size);
}
