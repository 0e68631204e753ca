/* The last few launch scans, so that a launch that would find the same need not scan. */
#include <sys/stat.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/strings.h"
#include "sensor/state.h"

/* One launch asks twice: whether its policy can be used again, and what its scan found. */
#define SAME_LAUNCH_NS (2 * NS_PER_MS)

/* All that a scan's result depends on, but for the image and what the trail covers. */
static void describe_request(const struct guard_request *request, struct buf *out)
{
    const struct user *user = request->user;

    buf_printf(out, "%u %u", user->uid, user->gid);
    for (size_t i = 0; i < user->group_count; i++)
        buf_printf(out, " %u", user->groups[i]);
    buf_printf(out, " root %lld", (long long)spot_fact(request->root, "", NULL));
    for (size_t i = 0; i < ARRAY_SIZE(request->search); i++) {
        buf_putc(out, '\0');
        buf_printf(out, "%s", request->search[i] ?: "");
    }
}

static void recent_free(struct recent *recent)
{
    buf_free(&recent->request);
    trail_free(&recent->trail);
    guard_report_free(&recent->report);
    *recent = (struct recent){0};
}

static struct recent *recent_of(struct sensor *sensor, uint32_t slot)
{
    for (size_t i = 0; i < RECENT_MAX; i++) {
        if (sensor->recent[i].used_at && sensor->recent[i].slot == slot)
            return &sensor->recent[i];
    }
    return NULL;
}

void recent_forget(struct sensor *sensor, uint32_t slot)
{
    struct recent *recent = recent_of(sensor, slot);

    if (recent)
        recent_free(recent);
}

static void report_copy(struct guard_report *to, const struct guard_report *from)
{
    for (size_t i = 0; i < from->masks.count; i++)
        strings_add(&to->masks, from->masks.items[i]);
    for (size_t i = 0; i < from->gaps.count; i++)
        strings_add(&to->gaps, from->gaps.items[i]);
}

/* A policy holds its sessions' root folders open, which would keep any other from unmounting. */
static bool is_own_root(int root)
{
    struct stat its, own;

    return fstat(root, &its) == 0 && stat("/", &own) == 0 && its.st_dev == own.st_dev &&
           its.st_ino == own.st_ino;
}

void recent_keep(struct sensor *sensor, uint32_t slot, const struct guard_request *request,
                 struct trail *trail, const struct guard_report *report, bool first)
{
    struct recent *oldest = sensor->recent;

    for (size_t i = 1; i < RECENT_MAX; i++) {
        if (sensor->recent[i].used_at < oldest->used_at)
            oldest = &sensor->recent[i];
    }
    recent_free(oldest);
    oldest->slot = slot;
    oldest->used_at = clock_ns(CLOCK_MONOTONIC);
    oldest->may_rest = first && is_own_root(request->root);
    oldest->labels = sensor->globals->labels[slot];
    oldest->trail = *trail;
    *trail = (struct trail){0};
    describe_request(request, &oldest->request);
    report_copy(&oldest->report, report);
}

bool recent_recall(struct sensor *sensor, uint32_t slot, const struct guard_request *request,
                   struct guard_report *report)
{
    struct recent *recent = recent_of(sensor, slot);
    AUTO_BUF struct buf asked = {0};
    bool checked;

    if (!recent)
        return false;
    describe_request(request, &asked);
    checked = report && clock_ns(CLOCK_MONOTONIC) - recent->checked_at < SAME_LAUNCH_NS;
    if (asked.size != recent->request.size ||
        memcmp(asked.data, recent->request.data, asked.size) != 0 ||
        !(checked || trail_holds(&recent->trail, request->user, request->root))) {
        recent_free(recent);
        return false;
    }
    recent->used_at = clock_ns(CLOCK_MONOTONIC);
    recent->checked_at = report ? 0 : recent->used_at;
    if (report)
        report_copy(report, &recent->report);
    return true;
}

bool sensor_policy_may_rest(struct sensor *sensor, uint32_t slot)
{
    const struct recent *recent = recent_of(sensor, slot);

    return recent && recent->may_rest && recent->labels == sensor->globals->labels[slot];
}

bool sensor_policy_is_fresh(struct sensor *sensor, uint32_t slot,
                            const struct guard_request *request)
{
    return sensor_policy_may_rest(sensor, slot) && recent_recall(sensor, slot, request, NULL);
}
