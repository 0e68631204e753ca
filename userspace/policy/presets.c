#include "policy/presets.h"

#include <stddef.h>
#include <strings.h>

/* No cloud's preset includes net.metadata, since that service hands out the host's identity. */
const struct preset presets[] = {
    {"aws", {"cred.aws"}},
    {"azure", {"cred.azure"}},
    {"database", {"cred.database"}},
    {"docker", {"sock.runtime", "cred.docker"}},
    {"gcloud", {"cred.gcloud"}},
    {"github", {"cred.github", "cred.git"}},
    {"kube", {"cred.kube"}},
    {"metadata", {"net.metadata"}},
    {"podman", {"sock.runtime", "cred.docker"}},
    {"publish", {"cred.npm", "cred.pypi", "cred.cargo", "cred.maven"}},
    {"ssh", {"cred.ssh"}},
    {"terraform", {"cred.terraform"}},
    {"vault", {"cred.vault"}},
    {0},
};

const struct preset *preset_find(const char *name)
{
    for (const struct preset *preset = presets; preset->name; preset++) {
        if (strcasecmp(preset->name, name) == 0)
            return preset;
    }
    return NULL;
}
