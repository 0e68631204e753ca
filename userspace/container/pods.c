#include "container/pods.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "container/values.h"

enum {
    LOG_FOLDERS_MAX = 65536,
};

/* NAMESPACE_NAME_UID. Kubernetes allows an underscore in neither name. */
static bool read_log_folder(struct workload *workload, const char *folder)
{
    const char *first = strchr(folder, '_'), *last = strrchr(folder, '_');

    if (first == last || !text_equal(text_of(last + 1), workload->pod_uid))
        return false;
    name_set(&workload->pod_namespace, (struct text){folder, (size_t)(first - folder)});
    name_set(&workload->pod_name, (struct text){first + 1, (size_t)(last - first - 1)});
    return true;
}

/* The kubelet makes a pod's log folder before it asks any runtime for the pod's sandbox. */
void read_pod_logs(struct container *out, int root)
{
    AUTO_CLOSE int found = -1, fd = -1;
    AUTO_CLOSEDIR DIR *folders = NULL;
    const struct dirent *entry;

    if (!out->workload.pod_uid.size)
        return;
    found = rooted_find(root, "/var/log/pods");
    fd = found < 0 ? -1 : openat(found, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || !(folders = fdopendir(fd)))
        return;
    take_fd(&fd);
    for (size_t seen = 0; seen < LOG_FOLDERS_MAX && (entry = readdir(folders)); seen++) {
        if (read_log_folder(&out->workload, entry->d_name))
            return;
    }
}

int pod_pattern_check(const char *pattern, struct error *error)
{
    const char *slash = strchr(pattern, '/');
    size_t valid = strspn(pattern, "abcdefghijklmnopqrstuvwxyz0123456789-./*?[]!");

    if (strlen(pattern) > CONTAINER_NAME_MAX)
        return error_set(error, EINVAL, "a pod's pattern may have %d bytes", CONTAINER_NAME_MAX);
    if (!slash || slash == pattern || !slash[1] || strchr(slash + 1, '/'))
        return error_set(error, EINVAL, "'%s' is not NAMESPACE/NAME, such as agents/*", pattern);
    if (pattern[valid])
        return error_set(error, EINVAL,
                         "'%s' would match no pod: names have only a-z, 0-9, '-' and '.'", pattern);
    return 0;
}

bool pod_matches(const struct workload *workload, const char *pattern)
{
    AUTO_BUF struct buf name = {0};

    if (!workload->pod_namespace.size || !workload->pod_name.size)
        return workload->pod_uid.size;
    buf_append(&name, workload->pod_namespace.data, workload->pod_namespace.size);
    buf_putc(&name, '/');
    buf_append(&name, workload->pod_name.data, workload->pod_name.size);
    return fnmatch(pattern, buf_string(&name), 0) == 0;
}
