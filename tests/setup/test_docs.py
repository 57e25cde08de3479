"""The docs' links lead somewhere, and the docs name everything that a user can type."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest
from pydantic import BaseModel

from swank_bridge.cli import main
from swank_bridge.profile import Capability, schema

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"`([^`]+)`")


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """Yield the file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^\s):]+)\)", CODE.sub("", prose(page))):
        file, _, anchor = target.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub and GitLab make of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def undocumented(names: Iterable[str], *pages: str) -> list[str]:
    """Return the names that are not in backquotes on those pages of docs/."""
    spans = [span for page in pages for span in CODE.findall(prose(ROOT / "docs" / page))]
    wanted = set(names)
    assert wanted
    return sorted(wanted - set(re.findall(r"[\w-]+", " ".join(spans))))


def help_text(capsys: pytest.CaptureFixture[str], *words: str) -> str:
    with pytest.raises(SystemExit):
        main([*words, "--help"])
    return capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page: Path) -> None:
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), f"{file.name} has no heading #{anchor}"


def test_commands_and_flags_are_documented(
    capsys: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("COLUMNS", "1000")  # So that no flag is broken across lines.
    overview = help_text(capsys)
    commands = re.findall(r"^ {4}(\w+)", overview, re.MULTILINE)
    assert not undocumented(commands, "reference/command-line.md")
    text = overview + "".join(help_text(capsys, command) for command in commands)
    flags = re.findall(r"--[a-z][\w-]*", text)
    pages = "reference/command-line.md", "using/containers.md", "using/lisply.md"
    assert not undocumented(flags, *pages)


@pytest.mark.parametrize("section", schema.Section.__subclasses__())
def test_profile_keys_are_documented(section: type[BaseModel]) -> None:
    from_the_file_name = {"name", "path"}
    assert not undocumented(set(section.model_fields) - from_the_file_name, "reference/profiles.md")


def test_capabilities_are_documented() -> None:
    assert not undocumented(Capability, "reference/profiles.md")


def test_environment_variables_are_documented() -> None:
    source = "".join(file.read_text("utf-8") for file in (ROOT / "swank_bridge").rglob("*.py"))
    variables = re.findall(r'"(SWANK_BRIDGE_[A-Z_]+)"', source)
    assert not undocumented(variables, "reference/command-line.md", "using/security.md")


def test_emacs_commands_and_options_are_documented() -> None:
    source = (ROOT / "elisp/lisply-bridge.el").read_text(encoding="utf-8")
    forms = re.split(r"^(?=\()", source, flags=re.MULTILINE)
    commands = [form.split()[1] for form in forms if "\n  (interactive" in form]
    options = [form.split()[1] for form in forms if form.startswith("(defcustom")]
    # The table of commands gives their prefix once, in its heading.
    names = [*(command.removeprefix("lisply-bridge-") for command in commands), *options]
    assert not undocumented(names, "using/pairing.md")
