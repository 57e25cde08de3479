"""A profile's patterns and commands, with one REPL's random mark filled in."""

import re
import secrets

from swank_bridge.profile import Profile

MARK = "{mark}"


class Script:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.commands = profile.repl
        # No program prints this by accident, so a prompt that contains it is a real prompt.
        self.mark = f"__{secrets.token_hex(6)}"
        self.patterns = {
            name: re.compile(pattern.pattern.replace(MARK, self.mark), re.MULTILINE)
            for name, pattern in profile.patterns
            if pattern
        }

    def find_all(self, name: str, text: str) -> list[re.Match[str]]:
        return list(self.patterns[name].finditer(text)) if name in self.patterns else []

    def fill(self, command: str, **fields: str) -> str:
        """Return the line to type. Braces that name no field are left as they are."""
        fields["mark"] = self.mark
        return re.sub(r"\{(\w+)\}", lambda at: fields.get(at[1], at[0]), command.rstrip()) + "\n"

    def definition(self, form: str) -> str | None:
        """Return the journal's name for `form`, if it is worth replaying."""
        match = self.patterns["definition"].match(form) if "definition" in self.patterns else None
        return match and " ".join(" ".join(filter(None, match.groups() or [match[0]])).split())


def quoted(text: str) -> str:
    """Return `text` as a string literal, which all the dialects write alike."""
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))
