#include "forensics/advise/aliases.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "base/mem.h"
#include "base/strings.h"
#include "policy/scan/scan.h"

#define ALIASES_MAX 32

struct search {
    const char *path;
    struct stat file;
    struct strings *names;
};

static void add_name(const struct search *search, const char *name)
{
    if (strcmp(name, search->path) != 0 && search->names->count < ALIASES_MAX)
        strings_add(search->names, name);
}

static int note_find(const struct scan_find *find, void *context)
{
    const struct search *search = context;

    if (find->device == search->file.st_dev && find->inode == search->file.st_ino &&
        find->denied_access) {
        add_name(search, find->path);
        add_name(search, find->real);
    }
    return 0;
}

static bool is_local(const struct event_session *session)
{
    struct utsname host;

    return uname(&host) == 0 && text_equal(session->hostname, text_of(host.nodename));
}

static void scan(const struct image *image, const struct event *event, const char *home,
                 struct search *search)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    CLEANUP(user_free) struct user user = {0};
    struct scan_request request = {
        .image = image, .user = &user, .root = root, .found = note_find, .context = search};
    struct scan_report report;
    struct error error;

    user_by_uid(event->session->uid, event->session->uid, &user);
    /* Patterns that start with `**` can name it elsewhere only by a hard link. */
    if (search->file.st_nlink > 1)
        request.search[0] = home;
    policy_scan(&request, &report, &error);
}

bool aliases_add(const struct image *image, const struct event *event, const char *home,
                 struct strings *names)
{
    AUTO_FREE char *path = xmemdup(event->target.data ?: "", event->target.size);
    AUTO_FREE char *below_var = xasprintf("/var%s", path);
    struct search search = {.path = path, .names = names};
    size_t known = names->count;

    if ((event->type != EVENT_FILE && event->type != EVENT_UNIX) || *path != '/' ||
        event->target_cut)
        return false;
    if (starts_with(path, "/run/"))
        add_name(&search, below_var);
    else if (starts_with(path, "/var/run/"))
        add_name(&search, path + strlen("/var"));
    /* A socket's name may be as the program spelled it. A file's is the entry that was judged. */
    if (is_local(event->session) &&
        fstatat(AT_FDCWD, path, &search.file,
                event->type == EVENT_FILE ? AT_SYMLINK_NOFOLLOW : 0) == 0 &&
        !S_ISDIR(search.file.st_mode))
        scan(image, event, home, &search);
    return names->count > known;
}
