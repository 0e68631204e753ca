#include <ctype.h>

#include "base/clock.h"
#include "base/digits.h"
#include "event/names.h"

char *time_format(uint64_t time, char out[TIME_TEXT_SIZE])
{
    /* Events come in runs within one second, and the calendar is the slow part. */
    static _Thread_local char known_text[20];
    static _Thread_local time_t known = -1;
    time_t seconds = (time_t)(time / NS_PER_SECOND);
    uint32_t fraction = (uint32_t)(time % NS_PER_SECOND);
    struct tm parts;

    if (seconds != known) {
        strftime(known_text, sizeof(known_text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
        known = seconds;
    }
    memcpy(out, known_text, 19);
    out[19] = '.';
    for (size_t at = 27; at > 20; at -= 2, fraction /= 100)
        memcpy(out + at, digit_pair(fraction % 100), 2);
    out[20] = (char)('0' + fraction);
    memcpy(out + 29, "Z", 2);
    return out;
}

static uint64_t take_fraction(const char **text)
{
    uint64_t fraction = 0;

    if (**text != '.' || !isdigit((unsigned char)(*text)[1]))
        return 0;
    ++*text;
    for (uint64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)**text); ++*text, unit /= 10)
        fraction += unit * (uint64_t)(**text - '0');
    return fraction;
}

static bool join(uint64_t seconds, uint64_t fraction, uint64_t *time)
{
    return !__builtin_mul_overflow(seconds, NS_PER_SECOND, time) &&
           !__builtin_add_overflow(*time, fraction, time);
}

static bool parse_epoch(const char *text, uint64_t *time)
{
    char *end;
    uint64_t seconds = strtoull(text, &end, 10);
    const char *rest = end;
    uint64_t fraction = take_fraction(&rest);

    return isdigit((unsigned char)*text) && !*rest && join(seconds, fraction, time);
}

static bool parse_ago(const char *text, uint64_t now, uint64_t *time)
{
    static const char units[] = "smhdw";
    static const uint64_t seconds[] = {1, 60, 3600, 86400, 604800};
    char *end;
    uint64_t count = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
    uint64_t span;

    if (!isdigit((unsigned char)*text) || !unit || (end[1] && strcasecmp(end + 1, " ago") != 0))
        return false;
    if (__builtin_mul_overflow(count, seconds[unit - units] * NS_PER_SECOND, &span) || span > now)
        span = now;
    *time = now - span;
    return true;
}

/* strptime() changes its fields even when it fails. */
static bool take(const char **text, const char *format, struct tm *parts)
{
    struct tm attempt = *parts;
    const char *rest = strptime(*text, format, &attempt);

    if (!rest)
        return false;
    *text = rest;
    *parts = attempt;
    return true;
}

static bool parse_calendar(const char *text, uint64_t now, uint64_t *time)
{
    time_t seconds = (time_t)(now / NS_PER_SECOND);
    struct tm parts, zone = {0};
    uint64_t fraction;
    bool dated, local;
    int day;

    localtime_r(&seconds, &parts);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
    parts.tm_isdst = -1;
    dated = take(&text, "%Y-%m-%d", &parts);
    if (dated && *text && strchr("Tt ", *text))
        text++;
    if (!take(&text, "%H:%M:%S", &parts) && !take(&text, "%H:%M", &parts) && !dated)
        return false;
    fraction = take_fraction(&text);
    local = !*text;
    if (!local && strcasecmp(text, "z") != 0 && (!take(&text, "%z", &zone) || *text))
        return false;
    day = parts.tm_mday;
    seconds = local ? mktime(&parts) : timegm(&parts) - zone.tm_gmtoff;
    return seconds >= 0 && parts.tm_mday == day && join((uint64_t)seconds, fraction, time);
}

bool time_parse(const char *text, uint64_t now, uint64_t *time)
{
    if (*text == '@')
        return parse_epoch(text + 1, time);
    return parse_ago(text, now, time) || parse_calendar(text, now, time);
}
