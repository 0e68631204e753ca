#include "exporters/format/encoder.h"

#include "base/mem.h"
#include "event/describe.h"
#include "exporters/format/ecs.h"
#include "exporters/format/ocsf.h"

static const struct encoder encoders[] = {
    {"ocsf", ocsf_encode, ocsf_encode_cached},
    {"ecs", ecs_encode, NULL},
    {"text", describe_line, NULL},
};

int encoder_find(const char *name, const struct encoder **out, struct error *error)
{
    AUTO_BUF struct buf known = {0};

    for (size_t i = 0; i < ARRAY_SIZE(encoders); i++) {
        *out = &encoders[i];
        if (!name || strcasecmp(name, encoders[i].name) == 0)
            return 0;
        buf_printf(&known, "%s%s", i ? ", " : "", encoders[i].name);
    }
    return error_set(error, EINVAL, "there is no format '%s'; there are %s", name,
                     buf_string(&known));
}
