/*
 * The search for files that a deny pattern with a leading `**` names. The kernel knows them by name
 * anyway; a label adds their older hard links, and gives compat something to mark. It runs at
 * every launch, so it is breadth-first and stops early.
 */
#include "policy/scan/scan.h"

#include <limits.h>

#include "base/clock.h"
#include "base/mem.h"
#include "policy/scan/walk.h"
#include "policy/words.h"

/* For a whole scan. */
#define FINDS_MAX (PK_POLICY_LABELS_MAX * 3 / 4)
#define ENTRIES_MAX 200000

struct search_limits {
    size_t folders;
    size_t entries;
    uint64_t time; /* for a cold disk */
};

/* The limits for each starting folder. They are higher if the user wrote such a pattern. */
static const struct search_limits shipped_limits = {200, 5000, 250 * NS_PER_MS};
static const struct search_limits own_limits = {5000, 100000, 2 * NS_PER_SECOND};

struct waiting {
    char *path; /* below the search's top, with no slash before it */
    struct pk_set nodes;
};

struct queue {
    struct waiting *items;
    size_t count;
    size_t taken;
};

struct search {
    struct scanner *scanner;
    struct path_handle top;
    struct search_limits left;
    struct queue queues[2]; /* the second holds bulky folders, which are searched last */
};

static void search_free(struct search *search)
{
    path_handle_free(&search->top);
    for (size_t i = 0; i < ARRAY_SIZE(search->queues); i++) {
        for (size_t k = 0; k < search->queues[i].count; k++)
            free(search->queues[i].items[k].path);
        free(search->queues[i].items);
    }
}

static const char *const bulky_names[] = {
    ".git",    "node_modules", "site-packages", "__pycache__", ".cache", ".npm", ".cargo",
    ".rustup", ".venv",        ".m2",           ".gradle",     "usr",    NULL};

static bool is_match(const struct scanner *scanner, const struct pk_set *nodes)
{
    const struct tree_node *node;

    for (__u32 i = 0; (node = node_at(scanner, nodes, i)); i++) {
        for (size_t k = 0; leads(scanner, node) && k < node->guard_count; k++) {
            if (node->guards[k].guard.action == PK_ACTION_DENY)
                return true;
        }
    }
    return false;
}

static int visit_match(struct search *search, const struct path_handle *match,
                       const struct pk_set *nodes)
{
    struct visit visit = {.path = match->real, .nodes = *nodes};

    if (!search->scanner->finds_left) {
        search->scanner->report->search_cut = true;
        return 0;
    }
    search->scanner->finds_left--;
    return S_ISLNK(match->mode) ? 0 : scan_visit(search->scanner, match, &visit);
}

static int consider(struct search *search, const struct path_handle *folder,
                    const struct waiting *at, const struct dirent *entry, bool bulk)
{
    struct scanner *scanner = search->scanner;
    struct pk_set nodes = scan_step(scanner, &at->nodes, entry->d_name);
    struct queue *queue = &search->queues[bulk || is_among(entry->d_name, bulky_names)];
    AUTO_HANDLE(match);

    if (is_match(scanner, &nodes)) {
        if (path_handle_entry(&scanner->mounts, folder, entry->d_name, &match) < 0)
            return 0;
        return visit_match(search, &match, &nodes);
    }
    if (entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN)
        return 0;
    if (queue->count - queue->taken >= search->left.folders || strlen(at->path) >= PATH_MAX / 2)
        scanner->report->search_cut = true;
    else
        *ARRAY_PUSH(queue->items, queue->count) = (struct waiting){
            xasprintf("%s%s%s", at->path, *at->path ? "/" : "", entry->d_name), nodes};
    return 0;
}

static int search_folder(struct search *search, struct waiting at, bool bulk)
{
    struct scanner *scanner = search->scanner;
    const struct path_handle *folder = &search->top;
    AUTO_CLOSEDIR DIR *listing = NULL;
    const struct dirent *entry;
    AUTO_HANDLE(below);
    int r = 0;

    if (*at.path) {
        if (path_handle_entry(&scanner->mounts, &search->top, at.path, &below) < 0)
            return 0;
        folder = &below;
    }
    uint64_t identity[] = {folder->device, folder->inode};

    if (!S_ISDIR(folder->mode) ||
        table_put(&scanner->visited, table_key(2, identity, sizeof(identity)), scanner) ||
        !(listing = path_handle_list(folder)))
        return 0;
    search->left.folders--;
    while (r == 0 && (entry = next_dirent(listing))) {
        if (!search->left.entries) {
            scanner->report->search_cut = true;
            break;
        }
        search->left.entries--;
        r = consider(search, folder, &at, entry, bulk);
    }
    return r;
}

static int search_from(struct scanner *scanner, const char *path)
{
    CLEANUP(search_free) struct search search = {.scanner = scanner, .top.fd = -1};
    struct queue *first = &search.queues[0];
    struct pk_set nodes;
    uint64_t deadline;
    AUTO_HANDLE(holder);
    int r = path_handle_resolve(&scanner->mounts, &scanner->root, path, &search.top, &holder, NULL);

    scanner->report->search_cut |= r == -EREMOTE;
    if (r < 0)
        return 0;
    nodes = scan_nodes_of(scanner, search.top.real);
    if (is_match(scanner, &nodes))
        return visit_match(&search, &search.top, &nodes);
    search.left = scanner->tree->has_own_search ? own_limits : shipped_limits;
    deadline = clock_ns(CLOCK_MONOTONIC) + search.left.time;
    *ARRAY_PUSH(first->items, first->count) = (struct waiting){xstrdup(""), nodes};
    while (r == 0) {
        bool bulk = first->taken == first->count;
        struct queue *queue = &search.queues[bulk];

        if (queue->taken == queue->count)
            break;
        if (!search.left.folders || !search.left.entries || clock_ns(CLOCK_MONOTONIC) > deadline) {
            scanner->report->search_cut = true;
            break;
        }
        r = search_folder(&search, queue->items[queue->taken++], bulk);
    }
    return r;
}

static int scan_search(struct scanner *scanner)
{
    const struct tree_node *anywhere = tree_find(scanner->tree, pk_anywhere_key());
    const char *const *paths = scanner->request->search;
    int r = 0;

    if (!anywhere || !(anywhere->flags & PK_NODE_TO_DENY))
        return 0;
    scanner->searching = true;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(scanner->request->search); i++) {
        if (paths[i])
            r = search_from(scanner, paths[i]);
    }
    return r;
}

static void scanner_free(struct scanner *scanner)
{
    mounts_free(&scanner->mounts);
    path_handle_free(&scanner->root);
    table_free(&scanner->visited);
    table_free(&scanner->programs);
}

int policy_scan(const struct scan_request *request, struct scan_report *report, struct error *error)
{
    CLEANUP(scanner_free)
    struct scanner scanner = {.request = request,
                              .tree = request->tables->tree,
                              .report = report,
                              .error = error,
                              .root.fd = -1,
                              .finds_left = FINDS_MAX,
                              .entries_left = ENTRIES_MAX};
    struct visit visit = {.path = ""};
    int r;

    *report = (struct scan_report){0};
    mounts_read(&scanner.mounts);
    pk_match_open(&scanner.match, request->tables->cells);
    visit.nodes = scan_nodes_of(&scanner, "");
    r = path_handle_root(&scanner.mounts, request->root, &scanner.root);
    if (r == -EREMOTE)
        return scan_note_failure(&scanner, r, &scanner.root, &visit.nodes);
    if (r < 0)
        return error_errno(error, r, "cannot scan the root folder");
    r = scan_visit(&scanner, &scanner.root, &visit);
    return r < 0 ? r : scan_search(&scanner);
}
