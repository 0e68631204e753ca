/*
 * A session's container is `device.container`, the one place that every class has. OCSF has none
 * for a unit or for a pod's name.
 */
#include <ctype.h>

#include "exporters/format/ocsf_parts.h"

/* A static pod's uid is a bare hash, which the schema would refuse. */
static bool is_uuid(struct text text)
{
    static const char form[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

    if (text.size != sizeof(form) - 1)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        if (form[i] == '-' ? text.data[i] != '-' : !isxdigit((unsigned char)text.data[i]))
            return false;
    }
    return true;
}

void ocsf_put_container(struct buf *out, const struct workload *workload)
{
    if (!workload->container_id.size)
        return;
    json_begin(out, "container");
    json_put_text(out, "uid", workload->container_id);
    json_put_optional(out, "name", workload->container_name);
    if (workload->image.size || workload->image_id.size) {
        json_begin(out, "image");
        json_put_text(out, "uid", workload->image_id.size ? workload->image_id : workload->image);
        json_put_optional(out, "name", workload->image);
        json_end(out);
    }
    json_put_optional(out, "runtime", workload->runtime);
    if (workload->pod_uid.size)
        json_put_string(out, "orchestrator", "kubernetes");
    if (is_uuid(workload->pod_uid))
        json_put_text(out, "pod_uuid", workload->pod_uid);
    json_end(out);
}

void ocsf_put_unit_and_pod(struct buf *out, const struct workload *workload)
{
    json_put_optional(out, "unit", workload->unit);
    if (!workload->pod_name.size && !workload->pod_namespace.size && !workload->pod_uid.size)
        return;
    json_begin(out, "pod");
    json_put_optional(out, "name", workload->pod_name);
    json_put_optional(out, "namespace", workload->pod_namespace);
    json_put_optional(out, "uid", workload->pod_uid);
    json_end(out);
}
