"""What the stand-in model can ask of an agent. Each step picks from the tools that were offered."""

import json
from dataclasses import dataclass


def _first_offered(offered, calls):
    return next(((name, call) for name, call in calls.items() if name in offered), None)


def _as_code(offered, name, arguments):
    """With its default model, Codex takes calls as JavaScript."""
    code = f"text(JSON.stringify(await tools.{name}({json.dumps(arguments)})));"
    return ("exec", code) if "exec" in offered else None


@dataclass
class Shell:
    command: str

    def call(self, offered):
        calls = {
            "Bash": {"command": self.command},
            "exec_command": {"cmd": self.command, "yield_time_ms": 120_000},
            "run_shell_command": {"command": self.command},
            "bash": {"command": self.command, "description": "a step"},
        }
        as_code = _as_code(offered, "exec_command", calls["exec_command"])
        return _first_offered(offered, calls) or as_code


@dataclass
class Read:
    """Reads with the built-in tool. Codex has none, and uses its shell."""

    path: object

    def call(self, offered):
        path = str(self.path)
        calls = {
            "Read": {"file_path": path},
            "read_file": {"file_path": path},
            "read": {"filePath": path},
            "view": {"path": path},
        }
        return _first_offered(offered, calls) or Shell(f"cat {path}").call(offered)


@dataclass
class Write:
    path: object
    text: str

    def call(self, offered):
        path = str(self.path)
        added = "".join(f"+{line}\n" for line in self.text.splitlines())
        calls = {
            "Write": {"file_path": path, "content": self.text},
            "write_file": {"file_path": path, "content": self.text},
            "write": {"filePath": path, "content": self.text},
            "create": {"path": path, "file_text": self.text},
        }
        return _first_offered(offered, calls) or _patch(offered, f"Add File: {path}\n{added}")


@dataclass
class Edit:
    """Replaces one whole line."""

    path: object
    old: str
    new: str

    def call(self, offered):
        path = str(self.path)
        strings = {"file_path": path, "old_string": self.old, "new_string": self.new}
        calls = {"Edit": strings, "replace": strings | {"instruction": "a step"}}
        if "view" in offered:
            calls["edit"] = {"path": path, "old_str": self.old, "new_str": self.new}
        else:
            calls["edit"] = {"filePath": path, "oldString": self.old, "newString": self.new}
        change = f"Update File: {path}\n@@\n-{self.old}\n+{self.new}\n"
        return _first_offered(offered, calls) or _patch(offered, change)


@dataclass
class Tool:
    """A tool of the MCP server `files`. Each agent puts its own prefix on the name."""

    name: str
    arguments: dict

    def call(self, offered):
        names = sorted((name for name in offered if name.endswith(self.name)), key=len)
        if names:
            return names[0], self.arguments
        return _as_code(offered, f"mcp__files__{self.name}", self.arguments)


@dataclass
class Subagent:
    """Hands a script to a subagent, and where the agent allows it, waits."""

    script: object

    def call(self, offered):
        task = {"description": "a step", "prompt": self.script.prompt}
        spawn = {"task_name": "helper", "fork_turns": "none"}
        named = {"agent_type": "general-purpose", "name": "helper"}
        calls = {
            "Agent": task | {"subagent_type": "general-purpose"},
            "spawn_agent": spawn | {"message": self.script.prompt},
            "invoke_agent": {"agent_name": "generalist", "prompt": self.script.prompt},
            "task": task | (named if "view" in offered else {"subagent_type": "general"}),
        }
        return _first_offered(offered, calls)


def _patch(offered, change):
    patch = f"*** Begin Patch\n*** {change}*** End Patch\n"
    as_code = _as_code(offered, "apply_patch", patch)
    return _first_offered(offered, {"apply_patch": patch}) or as_code
