// opencode has plugins in place of hooks. This one passes each call to `picket hook`, in Claude
// Code's format. picket puts the definition of `command` above this text.
import { execFile } from "node:child_process";

// picket run set these for opencode's own start, and tools must not inherit them.
if (process.env.PICKET_NPM_RETRIES) {
  delete process.env.PICKET_NPM_RETRIES;
  delete process.env.npm_config_fetch_retries;
}

function ask(payload, options = "") {
  return new Promise((resolve, reject) => {
    const hook = execFile("/bin/sh", ["-c", command + options], (error, output) =>
      error ? reject(new Error("picket could not judge this call")) : resolve(output),
    );
    hook.stdin.on("error", () => {});
    hook.stdin.end(JSON.stringify(payload));
  }).then((output) => JSON.parse(output || "{}"));
}

export const Picket = async ({ client, directory }) => {
  const open = new Map();

  async function tell(name, fields, options) {
    const reply = await ask({ hook_event_name: name, cwd: directory, ...fields }, options);
    if (reply.systemMessage) {
      const body = { message: reply.systemMessage, variant: "warning", duration: 15000 };
      client.tui.showToast({ body }).catch(() => {});
    }
    return reply.hookSpecificOutput || {};
  }

  async function close(id) {
    const call = open.get(id);
    open.delete(id);
    return call ? tell("PostToolUse", call).catch(() => ({})) : {};
  }

  return {
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const call = { session_id: sessionID, tool_use_id: callID, tool_name: tool, tool_input: args };
      const reply = await tell("PreToolUse", call, " --strict");
      if (reply.permissionDecision === "deny") throw new Error(reply.permissionDecisionReason);
      open.set(callID, call);
    },
    "tool.execute.after": async ({ callID }, result) => {
      const text = (await close(callID)).additionalContext;
      if (text && result && Array.isArray(result.content)) result.content.push({ type: "text", text });
      else if (text && result) result.output += `\n\n${text}`;
    },
    // A tool that fails gets no after-hook.
    event: async ({ event }) => {
      const part = event.type === "message.part.updated" && event.properties.part;
      if (part && part.state && part.state.status === "error") await close(part.callID);
    },
  };
};
