"""What each MCP client needs in its entry for this server, and how it wants that written."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from swank_bridge.cli.shells import command_line

NAME = "swank-bridge"
_AUTOLOADS = ("start", "switch-profile", "status", "activity", "changes", "send", "fix")
# Codex passes on only the variables that are named. --ssh, containers and some Lisps need these.
_WITHHELD_BY_CODEX = ["SSH_AUTH_SOCK", "DOCKER_HOST", "XDG_RUNTIME_DIR", "LD_LIBRARY_PATH"]


class Entry(TypedDict):
    command: str
    args: list[str]
    env: dict[str, str]


@dataclass(frozen=True)
class Client:
    render: Callable[[Entry], str]
    destination: str
    impatient: bool = False  # Whether it may cancel a call after 60 seconds.
    project: str | None = None  # Its variable for the open folder, which it expands itself.


def _json(section: str, **extra: str) -> Callable[[Entry], str]:
    def render(entry: Entry) -> str:
        server = extra | {key: value for key, value in entry.items() if value or key == "args"}
        return json.dumps({section: {NAME: server}}, indent=2, ensure_ascii=False)

    return render


def _claude_command(entry: Entry) -> str:
    words = ["claude", "mcp", "add", "--scope", "user", NAME]
    for name, value in entry["env"].items():
        words += ["--env", f"{name}={value}"]
    return command_line([*words, "--", entry["command"], *entry["args"]])


def _toml(entry: Entry) -> str:
    def quote(value: str | list[str]) -> str:
        # TOML's strings are JSON's, less surrogate pairs and a bare DEL.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    lines = [
        f"[mcp_servers.{NAME}]",
        f"command = {quote(entry['command'])}",
        f"args = {quote(entry['args'])}",
        f"env_vars = {quote(_WITHHELD_BY_CODEX)}",
        "startup_timeout_sec = 60",  # A runner such as uvx may have to install us first.
    ]
    lines += [f"env.{name} = {quote(value)}" for name, value in entry["env"].items()]
    return "\n".join(lines)


def _lisp_string(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _mcp_el(entry: Entry) -> str:
    arguments = " ".join(map(_lisp_string, entry["args"]))
    variables = " ".join(f":{name} {_lisp_string(v)}" for name, v in entry["env"].items())
    return f"""\
(with-eval-after-load 'mcp-hub
  (add-to-list 'mcp-hub-servers
               '("{NAME}" :command {_lisp_string(entry["command"])}
                 :args ({arguments}) :env ({variables}) :timeout 60)))"""


def _agent_shell(entry: Entry) -> str:
    arguments = " ".join(map(_lisp_string, entry["args"]))
    variables = " ".join(
        f'((name . "{name}") (value . {_lisp_string(v)}))' for name, v in entry["env"].items()
    )
    return f"""\
(with-eval-after-load 'agent-shell
  (add-to-list 'agent-shell-mcp-servers
               '((name . "{NAME}") (command . {_lisp_string(entry["command"])})
                 (args . ({arguments})) (env . ({variables})))))"""


def emacs_init(entry: Entry, elisp: Path) -> str:
    words = [_lisp_string(word) for word in (entry["command"], *entry["args"])]
    program = f"'({' '.join(words)})" if entry["args"] else words[0]
    lines = [f"(add-to-list 'load-path {_lisp_string(str(elisp))})"]
    lines += [f'(autoload \'lisply-bridge-{name} "lisply-bridge" nil t)' for name in _AUTOLOADS]
    lines.append("(autoload 'lisply-bridge-prefix-map \"lisply-bridge\" nil t 'keymap)")
    lines.append(f"(setq lisply-bridge-program {program})")
    # Emacs has a PATH of its own, which ours must not replace.
    variables = {name: value for name, value in entry["env"].items() if name != "PATH"}
    lines += [
        f"(setenv {_lisp_string(name)} {_lisp_string(value)})" for name, value in variables.items()
    ]
    return "\n".join(lines)


CLIENTS = {
    "agent-shell": Client(_agent_shell, "Add this to your Emacs init file:", impatient=True),
    "claude-code": Client(_claude_command, "Run this command:"),
    "claude-desktop": Client(
        _json("mcpServers"),
        "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), "
        "then restart Claude Desktop. It has no project: name a folder to the agent.",
        impatient=True,
    ),
    "codex": Client(
        _toml,
        "Add this to ~/.codex/config.toml. `codex exec` refuses tools that run code, unless you "
        "also choose a default_tools_approval_mode for this server.",
        impatient=True,
    ),
    "cursor": Client(
        _json("mcpServers"),
        "Merge this into ~/.cursor/mcp.json, or into a project's .cursor/mcp.json:",
        project="${workspaceFolder}",
    ),
    "eca": Client(
        _json("mcpServers"), "Merge this into ~/.config/eca/config.json:", impatient=True
    ),
    "mcp.el": Client(
        _mcp_el,
        'Add this to your Emacs init file. To name the project, add :roots ("FOLDER").',
        impatient=True,
    ),
    "vscode": Client(
        _json("servers", type="stdio"),
        "Merge this into a project's .vscode/mcp.json. In the user configuration, "
        "leave out --project and its value.",
        project="${workspaceFolder}",
    ),
}
