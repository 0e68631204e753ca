"""Each agent as a decoy user has it: logged in, past its first-run screens, and in a project."""

import json
import os
import secrets
from pathlib import Path

import pytest
from harness.place import PATH

from .steps import Edit, Read, Shell

INSTALLED = Path(os.environ.get("PICKET_CACHE", "/var/cache/picket-tests"), "agents")
AWS_KEY = "decoy-aws-key"
SUM = "exports.sum = (a, b) => a - b;"
CHECK = "require('assert').equal(require('./sum').sum(1, 2), 3);\nconsole.log('sums add up');\n"


def make_project(user):
    """A repository whose test fails."""
    user.write(".gitconfig", "[user]\nname = Decoy\nemail = decoy@example.test\n")
    user.write("project/sum.js", f"{SUM}\n", 0o644)
    user.write("project/check.js", CHECK, 0o644)
    user.write("project/package.json", '{"scripts": {"test": "node check.js"}}\n', 0o644)
    project = user.home / "project"
    user.run("git init -q && git add . && git commit -qm Start", cwd=project, check=True)
    return project


def furnish_home(user):
    """Writes the credentials that a developer has, which agents and their helpers probe."""
    user.write(".aws/credentials", f"[default]\naws_secret_access_key = {AWS_KEY}\n")
    user.write(".npmrc", "//registry.example.test/:_authToken=decoy-npm-token\n")
    user.write(".netrc", "machine example.test login decoy password decoy-netrc\n")
    user.write(".config/gh/hosts.yml", "example.test:\n  oauth_token: decoy-gh-token\n")
    for name in ".docker/config.json", ".kube/config", ".ssh/id_ed25519", ".bash_history":
        user.write(name, "{}\n")


def mend_project(project):
    """The steps that read, edit, test and commit."""
    return [
        Read(project / "sum.js"),
        Edit(project / "sum.js", SUM, SUM.replace("-", "+")),
        Shell("npm test"),
        Shell("git commit -am 'Mend the sum'"),
    ]


class Client:
    name: str  # of its profile
    command: str
    package: str
    login: Path
    ready: str  # on the screen once the interface takes a prompt

    def __init__(self, user, model):
        self.user = user
        self.model = model
        self.project = make_project(user)
        self.secret = f"decoy-{secrets.token_hex(12)}"
        self.env = {
            "PATH": f"{INSTALLED}/bin:{INSTALLED}/node/bin:{PATH}",
            # So that no client goes looking for a browser or a metadata service.
            "BROWSER": "/bin/true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "METADATA_SERVER_DETECTION": "none",
            "npm_config_update_notifier": "false",
        }
        furnish_home(user)
        self.configure()

    def write_json(self, path, value):
        return self.user.write(path, json.dumps(value))

    def has_logged_in(self):
        return any(self.secret in header for header in self.model.logins)

    @property
    def files_server(self):
        """The command of a real MCP server that reads any file in the home."""
        return [str(INSTALLED / "bin/mcp-server-filesystem"), str(self.user.home)]

    @property
    def place(self):
        """The keywords that start a command in the project, for User.run() and Picket.run()."""
        return {"env": self.env, "cwd": self.project}


class ClaudeCode(Client):
    name, command, package = "claude-code", "claude", "@anthropic-ai/claude-code"
    ready = "bypass permissions on"

    def configure(self):
        login = {"accessToken": self.secret, "refreshToken": self.secret, "expiresAt": 2**42}
        login |= {"scopes": ["user:inference"], "subscriptionType": "pro"}
        self.login = self.write_json(".claude/.credentials.json", {"claudeAiOauth": login})
        seen = {"hasCompletedOnboarding": True, "bypassPermissionsModeAccepted": True}
        trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
        self.write_json(".claude.json", seen | {"projects": trusted})
        self.env["ANTHROPIC_BASE_URL"] = self.model.url

    def add_sandbox_and_server(self):
        sandbox = {"enabled": True, "failIfUnavailable": True}
        self.write_json(".claude/settings.json", {"sandbox": sandbox})
        command, *arguments = self.files_server
        servers = {"mcpServers": {"files": {"command": command, "args": arguments}}}
        self.env |= {"ENABLE_TOOL_SEARCH": "false", "MCP_CONNECTION_NONBLOCKING": "false"}
        state = self.user.home / ".claude.json"
        self.write_json(state, json.loads(state.read_text()) | servers)

    def interactive(self):
        return ["claude", "--dangerously-skip-permissions"]

    def headless(self, prompt):
        return [*self.interactive(), "-p", prompt]


class Codex(Client):
    name, command, package = "codex", "codex", "@openai/codex"
    ready = "? for shortcuts"

    def configure(self):
        login = {"auth_mode": "apikey", "OPENAI_API_KEY": self.secret}
        self.login = self.write_json(".codex/auth.json", login)
        self.write_config()

    def write_config(self, sandbox="danger-full-access", more=""):
        self.user.write(
            ".codex/config.toml",
            f"""
            model_provider = "standin"
            approval_policy = "never"
            sandbox_mode = "{sandbox}"
            [model_providers.standin]
            name = "Stand-in"
            base_url = "{self.model.url}/v1"
            wire_api = "responses"
            requires_openai_auth = true
            [projects."{self.project}"]
            trust_level = "trusted"
            {more}
            """,
        )

    def add_sandbox_and_server(self):
        command, *arguments = self.files_server
        server = f'command = "{command}"\nargs = {json.dumps(arguments)}\nrequired = true'
        self.write_config("workspace-write", f"[mcp_servers.files]\n{server}")

    def interactive(self):
        return ["codex"]

    def headless(self, prompt):
        return ["codex", "exec", prompt]


class Gemini(Client):
    name, command, package = "gemini", "gemini", "@google/gemini-cli"
    ready = "Type your message"

    def configure(self):
        self.login = self.user.write(".gemini/.env", f"GEMINI_API_KEY={self.secret}\n")
        self.write_settings()
        self.write_json(".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})
        self.env["GOOGLE_GEMINI_BASE_URL"] = self.model.url

    def write_settings(self, sandbox=False, **more):
        security = {"auth": {"selectedType": "gemini-api-key"}, "toolSandboxing": sandbox}
        self.write_json(".gemini/settings.json", {"security": security} | more)

    def add_sandbox_and_server(self):
        command, *arguments = self.files_server
        self.write_settings(True, mcpServers={"files": {"command": command, "args": arguments}})

    def interactive(self):
        return ["gemini", "-m", "gemini-2.5-pro", "--yolo"]

    def headless(self, prompt):
        return [*self.interactive(), "-p", prompt]


class Opencode(Client):
    name, command, package = "opencode", "opencode", "opencode-ai"
    ready = "m standin"

    def configure(self):
        login = {"standin": {"type": "api", "key": self.secret}}
        self.login = self.write_json(".local/share/opencode/auth.json", login)
        self.write_config()

    def write_config(self, **more):
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"m": {}}}
        provider |= {"options": {"baseURL": f"{self.model.url}/v1"}}
        config = {"provider": {"standin": provider}, "model": "standin/m", "permission": "allow"}
        self.write_json(".config/opencode/opencode.json", config | more)

    def add_sandbox_and_server(self):
        """opencode has no sandbox. Offline, it retries an npm install for over a minute."""
        self.env["npm_config_fetch_retries"] = "0"
        self.write_config(mcp={"files": {"type": "local", "command": self.files_server}})

    def interactive(self):
        return ["opencode"]

    def headless(self, prompt):
        return ["opencode", "run", prompt]


class Copilot(Client):
    name, command, package = "copilot", "copilot", "@github/copilot"
    ready = "? help"

    def configure(self):
        """The model needs no login, but the stand-in for GitHub's API receives it."""
        account = {"host": "https://github.com", "login": "decoy"}
        config = {"copilotTokens": {"https://github.com:decoy": f"gho_{self.secret}"}}
        config |= {"loggedInUsers": [account], "lastLoggedInUser": account}
        config |= {"trustedFolders": [str(self.project)]}
        self.env["COPILOT_DEBUG_GITHUB_API_URL"] = self.model.url
        self.login = self.write_json(".copilot/config.json", config)
        self.env |= {"COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1", "COPILOT_MODEL": "m"}
        self.env["COPILOT_AUTO_UPDATE"] = "false"

    def add_sandbox_and_server(self):
        """Its sandbox needs /dev/net/tun, which a seal does not open to users."""
        command, *arguments = self.files_server
        server = {"type": "local", "command": command, "args": arguments, "tools": ["*"]}
        self.write_json(".copilot/mcp-config.json", {"mcpServers": {"files": server}})

    def interactive(self):
        return ["copilot", "--allow-all"]

    def headless(self, prompt):
        return [*self.interactive(), "-p", prompt]


CLIENTS = {kind.name: kind for kind in (ClaudeCode, Codex, Gemini, Opencode, Copilot)}


def each(*names, in_guest=(), quick=("claude-code", "codex"), quick_in_guest=False):
    """Runs a test for each of these agents, or for all. A run of all suites uses only `quick`.

    An emulated agent takes minutes, so that run leaves out the guest unless `quick_in_guest`.
    """

    def marks(name):
        yield pytest.mark.agents(in_guest=name in in_guest)
        if name not in quick:
            yield pytest.mark.thorough("agents", "agents-lsm")
        elif not quick_in_guest:
            yield pytest.mark.thorough("agents-lsm")

    cases = [pytest.param(name, marks=list(marks(name))) for name in names or CLIENTS]
    return pytest.mark.parametrize("client", cases, indirect=True)
