#include "ingest/hook_files.h"

#include <strings.h>

#include "base/mem.h"
#include "ingest/hook.h"

/* Names match in any letter case. An unlisted tool that names a file is taken to read it. */
static const struct {
    const char *name;
    enum hook_use use;
} tools[] = {
    {"write", HOOK_WRITES},         {"write_file", HOOK_WRITES},
    {"create", HOOK_WRITES},        {"edit", HOOK_EDITS},
    {"multiedit", HOOK_EDITS},      {"notebookedit", HOOK_EDITS},
    {"replace", HOOK_EDITS},        {"str_replace", HOOK_EDITS},
    {"insert", HOOK_EDITS},         {"grep", HOOK_SEARCHES},
    {"grep_search", HOOK_SEARCHES}, {"search_file_content", HOOK_SEARCHES},
    {"rg", HOOK_SEARCHES},          {"read_many_files", HOOK_SEARCHES},
};

static enum hook_use use_of(const char *tool, const json_t *input)
{
    const char *action = json_string_value(json_object_get(input, "command"));

    /* An editor with several actions names the one that it takes. */
    if (action && !strcmp(tool, "str_replace_editor"))
        tool = action;
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
        if (strcasecmp(tools[i].name, tool) == 0)
            return tools[i].use;
    }
    return HOOK_READS;
}

/* Gemini CLI drops the NULs in a path, and the others refuse it. */
static void add_string(struct buf *out, enum hook_use use, const json_t *path)
{
    const char *bytes = json_string_value(path);

    if (!bytes || !json_string_length(path))
        return;
    buf_putc(out, (char)use);
    for (size_t i = 0; i < json_string_length(path); i++)
        buf_append(out, bytes + i, bytes[i] != '\0');
    buf_putc(out, '\0');
}

static void add_patch(struct buf *out, const char *patch, struct text folder)
{
    static const struct {
        const char *header;
        enum hook_use use;
    } headers[] = {
        {"*** Add File:", HOOK_WRITES},
        {"*** Update File:", HOOK_EDITS},
        {"*** Delete File:", HOOK_DELETES},
        {"*** Move to:", HOOK_WRITES},
    };

    for (const char *line = patch; *(line += strspn(line, " \t\r\n"));
         line += strcspn(line, "\n")) {
        for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
            const char *path = line;

            if (!starts_with(line, headers[i].header))
                continue;
            path += strlen(headers[i].header);
            path += strspn(path, " \t");
            buf_putc(out, (char)headers[i].use);
            if (folder.size && *path != '/')
                buf_printf(out, "%.*s/", (int)folder.size, folder.data);
            buf_printf(out, "%.*s%c", (int)strcspn(path, "\r\n"), path, '\0');
        }
    }
}

const char *hook_patch_text(const char *tool, const json_t *input)
{
    static const char *const keys[] = {"command", "patchText", "patch", "input"};
    const char *text = json_string_value(input);

    if (strcmp(tool, "apply_patch") != 0 && strcmp(tool, "patch") != 0 && strcmp(tool, "Edit") != 0)
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(keys) && !text; i++)
        text = json_string_value(json_object_get(input, keys[i]));
    return text;
}

/* Codex applies a shell command of the form `[cd FOLDER &&] apply_patch <<EOF` by itself. */
static void add_shell_patch(struct buf *out, const char *command)
{
    struct text folder = {0};

    command += strspn(command, " \t\n");
    if (starts_with(command, "cd ") && strstr(command, "&&")) {
        folder.data = command + 2 + strspn(command + 2, " '\"");
        command = strstr(command, "&&");
        for (folder.size = (size_t)(command - folder.data);
             folder.size && strchr(" '\"", folder.data[folder.size - 1]);)
            folder.size--;
        command += strspn(command, "& ");
    }
    if (starts_with(command, "apply_patch") || starts_with(command, "applypatch"))
        add_patch(out, command, folder);
}

void hook_list_files(const char *tool, const json_t *input, struct buf *out)
{
    static const char *const keys[] = {"file_path", "absolute_path", "notebook_path", "filePath",
                                       "path",      "dir_path",      "paths",         "files"};
    const char *command = json_string_value(json_object_get(input, "command"));
    const char *patch = hook_patch_text(tool, input);
    enum hook_use use = use_of(tool, input);
    const json_t *include = json_object_get(input, "include");

    /* An MCP server opens the files itself, either as a tool process or on another host. */
    if (starts_with(tool, "mcp_"))
        return;
    if (patch)
        add_patch(out, patch, (struct text){0});
    else if (command)
        add_shell_patch(out, command);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const json_t *value = json_object_get(input, keys[i]);

        add_string(out, use, value);
        for (size_t j = 0; j < json_array_size(value); j++)
            add_string(out, use, json_array_get(value, j));
    }
    for (size_t i = 0; use == HOOK_SEARCHES && i < json_array_size(include); i++)
        add_string(out, use, json_array_get(include, i));
    if (use == HOOK_SEARCHES && !out->size)
        buf_printf(out, "%c.%c", use, '\0');
}
