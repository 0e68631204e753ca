#include "daemon/watch/holding.h"

#include <fcntl.h>

#include "daemon/config/config.h"
#include "daemon/core/collector.h"
#include "daemon/sessions/admit.h"
#include "daemon/sessions/start.h"
#include "sensor/attach.h"
#include "sensor/labels/finds.h"

static int make_draft(struct request *request, struct session_spec *spec)
{
    const char *host = config_host_root(&collector.config);
    AUTO_CLOSE int root = open(host, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r;

    if (root < 0)
        return error_errno(request->error, errno, "cannot open host_root %s", host);
    if ((r = request_load_policy(request)) < 0)
        return r;
    spec->origin = ORIGIN_WATCH;
    spec->caller = spec->uid = request->uid;
    spec->gid = request->uid ? request->gid : 0;
    spec->host_root = xstrdup(host);
    request->draft = start_draft(spec, NULL, request->policy.cached->policy, text_of(""), &root);
    return 0;
}

int holding_new(struct request *request, struct session_spec *spec, unsigned kind,
                struct session **out)
{
    AUTO_CLOSE int self = open("/proc/self", O_PATH | O_CLOEXEC);
    CLEANUP(guard_report_free) struct guard_report report = {0};
    int r;

    if ((!request->draft && (r = make_draft(request, spec)) < 0) ||
        (r = admit_draft(request)) < 0 ||
        (r = start_empty(request->draft, (struct pk_session){.record = (uint8_t)r, .holding = kind},
                         self, request->waiter, &report, request->error)) < 0)
        return r;
    *out = take_ptr(request->draft);
    return 0;
}

void holding_close(struct session *holding)
{
    sensor_watch_remove(collector.sensor, holding->id);
    sensor_unbind(collector.sensor, holding->spec.anchor, holding->id);
    holding->is_watching = false;
    loop_wake_within(0);
}
