"""The Claude Code plugin, the .mcpb bundle and server.json, all made from pyproject.toml."""

import json
import re
import tomllib
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

ROOT = Path(__file__).parents[1]
_PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
_PROJECT = _PYPROJECT["project"]
_NAME, _VERSION = _PROJECT["name"], _PROJECT["version"]
_ADDRESS = _PYPROJECT["tool"][_NAME]["address"]
_IDENTITY = {"name": _NAME, "version": _VERSION, "description": _PROJECT["description"]}
_AUTHOR = {"name": f"The {_NAME} authors"}
_ABOUT = _IDENTITY | {"author": _AUTHOR, "homepage": _ADDRESS}
_ABOUT |= {"license": _PROJECT["license"]} if "license" in _PROJECT else {}

_REGISTRY_SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
_FOLDER = "The folder of your Lisp project"
_PROFILE = "Which Lisp: sbcl, ecl, gendl, or another profile's name"


def _plugin() -> Json:
    """The whole repository is the plugin, so it runs the code that came with it."""
    root = "${CLAUDE_PLUGIN_ROOT}"
    python = f'--no-project --python "{_PROJECT["requires-python"]}" --directory "{root}" python'
    hook = {"type": "command", "command": f"uv run --quiet {python} -m swank_bridge hook"}
    return _ABOUT | {
        "skills": "./packaging/skills",
        "mcpServers": {"lisp": {"command": "uvx", "args": ["--from", root, _NAME]}},
        "hooks": {"PostToolUse": [{"matcher": "Edit|Write", "hooks": [hook]}]},
    }


def _marketplace() -> Json:
    plugins = [_IDENTITY | {"source": "./"}]
    about = {"description": _PROJECT["description"]}
    return {"name": _NAME, "owner": _AUTHOR, "metadata": about, "plugins": plugins}


def _bundle_manifest() -> Json:
    run = ["run", "--no-dev", "--directory", "${__dirname}", _NAME]
    flags = ["--project", "${user_config.project}", "--profile", "${user_config.profile}"]
    flags += ["--answer-within", "50"]  # Claude Desktop may cancel a call after 60 seconds.
    project = {"type": "directory", "title": "Project", "description": _FOLDER, "required": True}
    profile = {"type": "string", "title": "Lisp", "description": _PROFILE, "default": "sbcl"}
    return {
        "manifest_version": "0.4",
        **_ABOUT,
        "server": {
            "type": "uv",
            "entry_point": "swank_bridge/__main__.py",
            "mcp_config": {"command": "uv", "args": run + flags},
        },
        "user_config": {"project": project, "profile": profile},
        "tools_generated": True,
        "compatibility": {"runtimes": {"python": _PROJECT["requires-python"]}},
    }


def registry_name(address: str) -> str:
    """The registry gives a name to whoever owns the GitHub account, or else the domain."""
    url = urlsplit(address)
    host = (url.hostname or "").removeprefix("www.")
    if host == "github.com":
        return f"io.github.{url.path.split('/')[1]}/{_NAME}"
    return f"{'.'.join(reversed(host.split('.')))}/{_NAME}"


def _registry_entry() -> Json:
    package = {
        "registryType": "pypi",
        "identifier": _NAME,
        "version": _VERSION,
        "runtimeHint": "uvx",
        "transport": {"type": "stdio"},
        "packageArguments": [
            {"type": "named", "name": "--project", "description": _FOLDER, "format": "filepath"},
            {"type": "named", "name": "--profile", "description": _PROFILE, "default": "sbcl"},
        ],
    }
    own = {"name": registry_name(_ADDRESS), "websiteUrl": _ADDRESS, "packages": [package]}
    return {"$schema": _REGISTRY_SCHEMA} | _IDENTITY | own


def generated() -> dict[Path, str]:
    """Return what each file that depends on pyproject.toml should hold."""
    manifests = {
        ".claude-plugin/plugin.json": _plugin(),
        ".claude-plugin/marketplace.json": _marketplace(),
        "packaging/manifest.json": _bundle_manifest(),
        "packaging/server.json": _registry_entry(),
    }
    texts = {ROOT / name: json.dumps(one, indent=2) + "\n" for name, one in manifests.items()}
    for file in ROOT.glob("elisp/*.el"):
        texts[file] = re.sub(r"(?m)^;; URL: .*", f";; URL: {_ADDRESS}", file.read_text("utf-8"))
    return texts


def write_bundle(folder: Path) -> Path:
    """Zip the manifest with all that uv needs to build the program."""
    wheel = _PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]
    files = [ROOT / "pyproject.toml", ROOT / _PROJECT["readme"], *ROOT.glob("LICEN[CS]E*")]
    for source in (*wheel["packages"], *wheel["force-include"]):
        files += (ROOT / source).rglob("[!.#]*[!~]")
    folder.mkdir(parents=True, exist_ok=True)
    bundle = folder / f"{_NAME}-{_VERSION}.mcpb"
    with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.write(ROOT / "packaging/manifest.json", "manifest.json")
        for file in sorted(files):
            if file.is_file() and file.suffix not in (".pyc", ".elc", ".fasl"):
                archive.write(file, file.relative_to(ROOT))
    return bundle


if __name__ == "__main__":
    print(write_bundle(ROOT / "dist"))
