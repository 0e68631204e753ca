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

void say(const char *format, ...)
{
    AUTO_BUF struct buf raw = {0};
    AUTO_BUF struct buf line = {0};
    va_list arguments;

    va_start(arguments, format);
    buf_vprintf(&raw, format, arguments);
    va_end(arguments);
    buf_puts(&line, "picket: ");
    text_escape(&line, raw.data, raw.size);
    buf_putc(&line, '\n');
    write_all(STDERR_FILENO, line.data, line.size);
}
