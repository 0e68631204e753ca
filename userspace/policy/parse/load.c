#include "policy/parse/load.h"

#include "base/mem.h"
#include "base/paths.h"
#include "base/strings.h"
#include "policy/parse/digest.h"
#include "policy/parse/sections.h"
#include "policy/shipped.h"
#include "yaml/document.h"

/* What every policy starts from, whatever it extends. */
#define BASE_PROFILE "none"

struct loader {
    struct policy *policy;
    const struct policy_sources *given; /* null when files are read from disk */
    struct strings open;                /* the documents that are waiting for their `extends` */
    struct strings done;
    size_t budget;
    struct error *error;
};

static void loader_free(struct loader *loader)
{
    policy_free(loader->policy);
    strings_free(&loader->open);
    strings_free(&loader->done);
}

static int apply_file(struct loader *loader, const char *path, const char *shown,
                      const struct doc_node *from);
static int apply_shipped(struct loader *loader, const struct shipped_file *file);

static bool names_a_file(const char *name)
{
    return strpbrk(name, "/.") != NULL;
}

/* `path` is that of the document that has the `extends` key. */
static int apply_base(struct loader *loader, const char *path, const struct doc_node *node)
{
    AUTO_FREE char *text = NULL;
    const struct shipped_file *file;
    const char *name = "";
    int r = doc_string(node, "extends", &name, loader->error);

    if (r < 0)
        return r;
    if (*name == '~')
        return doc_error(
            loader->error, node,
            "extends does not take ~; write the path in full, or from this file's folder");
    if (names_a_file(name)) {
        int folder = *name == '/' ? 0 : (int)(strrchr(path, '/') + 1 - path);

        text = xasprintf("%.*s%s", folder, path, name + (starts_with(name, "./") ? 2 : 0));
        return apply_file(loader, text, text, node);
    }
    if ((file = shipped_find(name)))
        return apply_shipped(loader, file);
    text = shipped_suggest(name);
    return doc_error(loader->error, node,
                     "there is no profile '%.64s' (a file is written ./%.64s); %s", name, name,
                     text);
}

static int check_root(const struct doc_node *root, struct error *error)
{
    static const char *const keys[] = {
        "version", "extends", "mode", "rules", "dns", "egress", "agent", "record_attempts", NULL};
    const struct doc_node *version = doc_get(root, "version");
    const char *text = "1";
    int r;

    if (root->kind == DOC_NULL)
        return doc_error(error, root, "the policy is empty; the shortest one is 'version: 1'");
    if ((r = doc_string(version, "version", &text, error)) < 0)
        return r;
    if (strcmp(text, "1") != 0 && strcmp(text, "1.0") != 0)
        return doc_error(error, version, "this picket reads policies of version 1, not '%.32s'",
                         text);
    return doc_check_map(root, "a policy", keys, error);
}

/* The policy takes over a document's name, since its places point to it. */
static void free_all_but_name(struct document *document)
{
    document->name = NULL;
    document_free(document);
}
DEFINE_CLEANUP(struct document *, free_all_but_name)

/* `path` is null for a shipped document. Only a user's file extends `default` implicitly. */
static int apply_text(struct loader *loader, const char *path, const char *shown, struct text text)
{
    size_t unlimited = SIZE_MAX;
    struct policy *policy = loader->policy;
    struct policy_reader reader = {policy, !path, path ? &loader->budget : &unlimited,
                                   loader->error};
    const struct doc_node *bases;
    CLEANUP(free_all_but_name_p) struct document *document = NULL;
    int r = document_parse(shown, text.data, text.size, &document, loader->error);

    if (r < 0)
        return r;
    *ARRAY_PUSH(policy->place_names.items, policy->place_names.count) = document->name;
    if ((r = check_root(document->root, loader->error)) < 0)
        return r;
    bases = doc_get(document->root, "extends");
    if (path && (!bases || bases->kind == DOC_NULL))
        r = apply_shipped(loader, shipped_find("default"));
    for (size_t i = 0; r == 0 && i < doc_length(bases); i++)
        r = apply_base(loader, path ? path : "/", doc_at(bases, i));
    return r < 0 ? r : read_policy_keys(&reader, document->root);
}

static int apply_shipped(struct loader *loader, const struct shipped_file *file)
{
    if (strings_have(&loader->done, file->name))
        return 0;
    strings_add(&loader->done, file->name);
    return apply_text(loader, NULL, file->path,
                      (struct text){(const char *)file->text, file->size});
}

static int fetch(struct loader *loader, const char *path, struct buf *out, struct error *error)
{
    const struct buf *text;

    if (!loader->given)
        return document_read(path, out, error);
    if (!(text = policy_sources_find(loader->given, path)))
        return error_set(error, ENOENT, "%s is not among the files that were sent", path);
    buf_append(out, text->data, text->size);
    return 0;
}

/* `from` is the `extends` entry that names the file, or null. */
static int apply_file(struct loader *loader, const char *path, const char *shown,
                      const struct doc_node *from)
{
    struct policy_sources *sources = &loader->policy->sources;
    AUTO_FREE char *identity = path_plain(path);
    struct policy_source *source;
    struct error cause;
    int r;

    if (strings_have(&loader->done, identity))
        return 0;
    if (from && strings_have(&loader->open, identity))
        return doc_error(loader->error, from, "extends makes a cycle: %s leads back to this file",
                         identity);
    if (from && sources->count == POLICY_FILES_MAX)
        return doc_error(loader->error, from,
                         "extends is past the limit of %d files, or makes a cycle",
                         POLICY_FILES_MAX);
    source = ARRAY_PUSH(sources->items, sources->count);
    source->name = xstrdup(path);
    if ((r = fetch(loader, path, &source->text, &cause)) < 0)
        return from ? doc_error(loader->error, from, "%s", cause.message)
                    : error_set(loader->error, r, "%s", cause.message);
    strings_add(&loader->open, identity);
    r = apply_text(loader, path, shown, (struct text){source->text.data, source->text.size});
    strings_add(&loader->done, identity);
    return r;
}

static int begin(struct loader *loader, const char *name, struct error *error)
{
    loader->policy = xcalloc(1, sizeof(*loader->policy));
    loader->policy->name = xstrdup(name);
    loader->budget = POLICY_PATTERNS_MAX;
    loader->error = error;
    return apply_shipped(loader, shipped_find(BASE_PROFILE));
}

static int finish(struct loader *loader, struct policy **out)
{
    settle_policy(loader->policy);
    policy_digest(loader->policy);
    *out = take_ptr(loader->policy);
    return 0;
}

int policy_load_file(const char *path, struct policy **out, struct error *error)
{
    CLEANUP(loader_free) struct loader loader = {0};
    AUTO_FREE char *folder = NULL;
    AUTO_FREE char *absolute = NULL;
    int r;

    if (*path != '/' && !(folder = realpath(".", NULL)))
        return error_errno(error, errno, "cannot find the folder of %s", path);
    absolute = folder ? xasprintf("%s/%s", strcmp(folder, "/") ? folder : "",
                                  path + (starts_with(path, "./") ? 2 : 0))
                      : xstrdup(path);
    if ((r = begin(&loader, absolute, error)) < 0 ||
        (r = apply_file(&loader, absolute, path, NULL)) < 0)
        return r;
    return finish(&loader, out);
}

int policy_load_sources(const struct policy_sources *sources, struct policy **out,
                        struct error *error)
{
    CLEANUP(loader_free) struct loader loader = {.given = sources};
    const char *path = sources->count ? sources->items[0].name : "";
    int r;

    if (*path != '/')
        return error_set(error, EINVAL, "a policy's first source needs an absolute path");
    if ((r = begin(&loader, path, error)) < 0 || (r = apply_file(&loader, path, path, NULL)) < 0)
        return r;
    return finish(&loader, out);
}

int policy_load_profile(const char *name, struct policy **out, struct error *error)
{
    CLEANUP(loader_free) struct loader loader = {0};
    const struct shipped_file *file = shipped_find(name);
    int r;

    if (!file || !file->profile) {
        AUTO_FREE char *hint = names_a_file(name) ? xstrdup("a file goes with --policy")
                                                  : shipped_suggest(file ? "" : name);

        return error_set(error, ENOENT, "there is no profile '%.64s'; %s", name, hint);
    }
    if ((r = begin(&loader, file->name, error)) < 0 || (r = apply_shipped(&loader, file)) < 0)
        return r;
    return finish(&loader, out);
}
