#include "policy/variables.h"

#include <limits.h>

#include "base/mem.h"
#include "base/paths.h"
#include "policy/pattern.h"

/* Later entries are ignored, since each one adds nodes for every pattern that uses the list. */
#define LIST_ENTRIES_MAX 64

struct variable {
    const char *name;
    const char *usual; /* its default below the home, which is covered even when it is set */
    bool list;         /* separated by colons */
};

static const struct variable variables[] = {
    {"HOME", "", false},
    {"PATH", NULL, true},
    {"XDG_CONFIG_HOME", ".config", false},
    {"XDG_DATA_HOME", ".local/share", false},
    {"XDG_RUNTIME_DIR", NULL, false},
    {"ZDOTDIR", "", false},
    {"CLAUDE_CONFIG_DIR", ".claude", false},
    {"CODEX_HOME", ".codex", false},
    {"COPILOT_HOME", ".copilot", false},
    {"GEMINI_CLI_HOME", "", false},
    {"AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", false},
    {"AWS_WEB_IDENTITY_TOKEN_FILE", NULL, false},
    {"AZURE_CONFIG_DIR", ".azure", false},
    {"CLOUDSDK_CONFIG", ".config/gcloud", false},
    {"GOOGLE_APPLICATION_CREDENTIALS", NULL, false},
    {"KUBECONFIG", ".kube/config", true},
    {"DOCKER_CONFIG", ".docker", false},
    {"GNUPGHOME", ".gnupg", false},
    {"PASSWORD_STORE_DIR", ".password-store", false},
    {"GH_CONFIG_DIR", ".config/gh", false},
    {"CARGO_HOME", ".cargo", false},
    {"RUSTUP_HOME", ".rustup", false},
    {"PYENV_ROOT", ".pyenv", false},
    {"SSH_AUTH_SOCK", NULL, false},
    {"TMUX_TMPDIR", NULL, false},
    {"SCREENDIR", ".screen", false},
};

static const struct variable *find_variable(struct text name)
{
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        if (text_equal(name, text_of(variables[i].name)))
            return &variables[i];
    }
    return NULL;
}

bool policy_reads_variable(const char *name)
{
    return find_variable(text_of(name)) != NULL;
}

bool variable_exists(const char *name)
{
    return policy_reads_variable(name) || !strcmp(name, &VARIABLE_OWN_FILES[1]) ||
           !strcmp(name, &VARIABLE_OWN_STATE[1]);
}

const char *variable_nearest(const char *name)
{
    const char *names[ARRAY_SIZE(variables) + 1] = {0};

    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        names[i] = variables[i].name;
    return nearest_word(name, names);
}

/* A variable may name /dev/null, /dev/stdin or /dev/fd/N, which must not be guarded. */
static bool is_special_file(const char *path)
{
    return (starts_with(path, "/dev/") && !starts_with(path, "/dev/shm/")) ||
           starts_with(path, "/proc/");
}

static void add_path(struct strings *out, const char *path)
{
    AUTO_FREE char *plain = NULL;

    if (!path || *path != '/' || strlen(path) >= PATH_MAX)
        return;
    plain = path_plain(path);
    if (!is_special_file(plain))
        strings_add(out, plain);
}

bool context_has_every_home(const struct policy_context *context)
{
    return context->every_home || context->uid == 0;
}

static void add_below_homes(struct strings *out, const struct policy_context *context,
                            const char *rest)
{
    static const char *const usual[] = {"/root", "/home/" VARIABLE_ANY_NAME};
    const size_t own = ARRAY_SIZE(context->homes);

    for (size_t i = 0; i < own + (context_has_every_home(context) ? ARRAY_SIZE(usual) : 0); i++) {
        const char *home = i < own ? context->homes[i] : usual[i - own];
        AUTO_FREE char *path = home && *home ? path_join(home, rest) : NULL;

        add_path(out, path);
    }
}

static const char *value_of(const struct policy_context *context, const char *name)
{
    for (char *const *entry = context->environment; entry && *entry; entry++) {
        if (starts_with(*entry, name) && (*entry)[strlen(name)] == '=')
            return *entry + strlen(name) + 1;
    }
    return NULL;
}

static void add_value(struct strings *out, const struct policy_context *context,
                      const struct variable *variable, const char *value)
{
    AUTO_FREE char *copy = xstrdup(value);
    char *rest = copy;

    for (int i = 0; rest && i < LIST_ENTRIES_MAX; i++) {
        const char *entry = strsep(&rest, variable->list ? ":" : "");

        if (starts_with(entry, "~/"))
            add_below_homes(out, context, entry + 2);
        else
            add_path(out, entry);
    }
}

/* Adds the distinct absolute paths, in plain form, that `start` ("~" or "$NAME") stands for. */
static void variable_expand(struct text start, const struct policy_context *context,
                            struct strings *out)
{
    const struct variable *variable = find_variable((struct text){start.data + 1, start.size - 1});
    char *const *own = NULL;
    const char *value;

    if (text_equal(start, text_of("~")))
        add_below_homes(out, context, "");
    else if (text_equal(start, text_of(VARIABLE_OWN_FILES)))
        own = context->own_files;
    else if (text_equal(start, text_of(VARIABLE_OWN_STATE)))
        own = context->own_secrets;
    for (; own && *own; own++)
        add_path(out, *own);
    if (!variable)
        return;
    if (variable->usual)
        add_below_homes(out, context, variable->usual);
    if (strcmp(variable->name, "XDG_RUNTIME_DIR") == 0) {
        AUTO_FREE char *usual = xasprintf("/run/user/%u", context->uid);

        add_path(out, usual);
    }
    if ((value = value_of(context, variable->name)))
        add_value(out, context, variable, value);
}

/* GNUPGHOME=$HOME must not put the whole home out of reach. */
static bool is_too_wide(const char *start, const struct policy_context *context)
{
    CLEANUP(strings_free) struct strings homes = {0};

    variable_expand(text_of("~"), context, &homes);
    return strcmp(start, "/") == 0 || strings_have(&homes, start);
}

static bool covers_whole_variable(const char *pattern)
{
    return *pattern == '$' && strcmp(pattern + pattern_start(pattern).size, "/**") == 0;
}

bool variable_same_start(const char *a, const char *b)
{
    return text_equal(pattern_start(a), pattern_start(b)) &&
           covers_whole_variable(a) == covers_whole_variable(b);
}

void variable_expand_start(const char *pattern, const struct policy_context *context,
                           struct strings *out)
{
    struct text start = pattern_start(pattern);

    if (!start.size) {
        strings_add(out, "/");
        return;
    }
    variable_expand(start, context, out);
    if (!covers_whole_variable(pattern))
        return;
    for (size_t i = out->count; i-- > 0;) {
        if (is_too_wide(out->items[i], context)) {
            free(out->items[i]);
            out->items[i] = out->items[--out->count];
        }
    }
}
