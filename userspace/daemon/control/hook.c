#include "daemon/control/hook.h"

#include <ftw.h>
#include <inttypes.h>

#include "daemon/core/intake.h"
#include "launcher/agent_hooks.h"
#include "sensor/engine/sessions.h"

static int take_claim(struct request *request)
{
    struct text claim = message_text(&request->message, TAG_TEXT);
    AUTO_BUF struct buf answer = {0};
    int r = 0;

    if (claim.size > INGEST_HOOK_MAX)
        return error_set(request->error, E2BIG, "a claim may have %d bytes", INGEST_HOOK_MAX);
    if (request->within) {
        intake_store();
        r = ingest_tool_call(request->within->ingest, request->pid, claim, &answer);
        intake_read_soon();
    }
    if (r < 0)
        return error_set(request->error, r, "%s",
                         r == -EAGAIN ? "the session makes too many claims" : "malformed claim");
    message_put(&request->reply, TAG_TEXT, answer.data, answer.size);
    return 0;
}

/*
 * The rate limit on claims does not apply, so a flood of claims cannot get a file tool past this.
 */
static int evaluate_access(struct request *request)
{
    const struct client *client = request->client;
    int r = sensor_tool_access(collector.sensor, client->source.fd, client->passed,
                               message_string(&request->message, TAG_TARGET) ?: "",
                               (uint8_t)message_number(&request->message, TAG_HOOK_ACCESS, 0));

    if (r < 0 && r != -EPERM)
        return error_errno(request->error, r, "cannot judge the file");
    message_put_number(&request->reply, TAG_STATUS, r == -EPERM);
    return 0;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place)
{
    (void)info, (void)type, (void)place;
    remove(path);
    return 0;
}

static void remove_ended(const char *folder)
{
    AUTO_CLOSEDIR DIR *all = opendir(folder);
    uint64_t id;

    for (const struct dirent *entry; all && (entry = readdir(all));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->d_name);

        if (session_id_parse(entry->d_name, &id) && !session_find(id))
            nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    }
}

/* The files are root's, so that no tool can change them and Gemini CLI accepts them. */
static int supply_hooks(struct request *request)
{
    const char *state = collector.state.path;
    const struct session *session = session_find(message_number(&request->message, TAG_SESSION, 0));
    uint64_t token = message_number(&request->message, TAG_TOKEN, 0);
    AUTO_FREE char *all =
        xasprintf(AGENT_HOOKS_FOLDER "/%016" PRIx64, table_key(0, state, strlen(state)));
    AUTO_FREE char *command = NULL;
    AUTO_FREE char *folder = NULL;
    struct error error;
    const char *agent;

    if (!session || !token || token != session->spec.token)
        return error_set(request->error, EPERM, "only a session's launcher can ask for its hooks");
    agent = session_agent(session);
    if (!agent_has_hooks(agent))
        return 0;
    remove_ended(all);
    command = agent_hook_command(agent, collector.binary, state);
    folder = xasprintf("%s/%s", all, session->name);
    message_put_string(&request->reply, TAG_PROFILE, agent);
    message_put_string(&request->reply, TAG_COMMAND, command);
    if (agent_hooks_write(agent, command, folder, &error) < 0)
        message_put_string(&request->reply, TAG_TEXT, error.message);
    else
        message_put_string(&request->reply, TAG_TARGET, folder);
    return 0;
}

int request_hook(struct request *request)
{
    if (message_text(&request->message, TAG_TOKEN).data)
        return supply_hooks(request);
    if (message_text(&request->message, TAG_HOOK_ACCESS).data)
        return evaluate_access(request);
    return take_claim(request);
}
