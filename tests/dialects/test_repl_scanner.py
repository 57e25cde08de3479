from hypothesis import given
from hypothesis import strategies as st

from swank_bridge.backends.repl.scanner import LONGEST_SIGN, Scanner, Sign
from swank_bridge.backends.repl.script import Script
from swank_bridge.profile import Patterns, Profile
from tests.fuzz.repl import joined


def script_of(**patterns):
    return Script(Profile(name="test", path="test.yaml", patterns=Patterns(**patterns)))


MARKED = script_of(
    prompt="{mark} ready>",
    debugger=r"{mark} level (?P<level>\d+)>",
    value="{mark} value ",
    error=r"{mark} error (?P<type>.*)\n",
)
SIGNS = {
    f"{MARKED.mark} ready>": Sign("prompt", {}),
    f"{MARKED.mark} level 12>": Sign("debugger", {"level": "12"}),
    f"{MARKED.mark} value ": Sign("value", {}),
    f"{MARKED.mark} error OOPS\n": Sign("error", {"type": "OOPS"}),
}
LOOKALIKES = ["\n", "* ", "0] ", "_", "__0 ready>", MARKED.mark[:-1] + "!", "x" * 1500]
TEXTS = st.sampled_from([*SIGNS, *LOOKALIKES]) | st.text("aλ \r\n", min_size=1)


@given(st.lists(TEXTS), st.data())
def test_cuts_and_pauses_change_nothing(texts, data):
    scanner, rest, pieces = Scanner(MARKED), "".join(texts), []
    while rest:
        size = data.draw(st.integers(1, 30) | st.just(1200))
        pieces += scanner.feed(rest[:size]) + (scanner.pause() if data.draw(st.booleans()) else [])
        rest = rest[size:]
    assert joined(pieces + scanner.finish()) == joined(SIGNS.get(text, text) for text in texts)


def test_an_endless_line_is_passed_on():
    scanner = Scanner(MARKED)
    told = sum(len(piece) for _ in range(100) for piece in scanner.feed("x" * 10_000))
    assert told == 1_000_000 - LONGEST_SIGN


def test_a_plain_prompt_must_be_the_last_thing_said():
    scanner = Scanner(script_of(prompt=r"^\* "))
    pieces = scanner.feed("* one\n* ") + scanner.feed("two * ") + scanner.pause()
    assert joined(pieces) == ["* one\n* two * "]
    assert scanner.feed("\n*") + scanner.feed(" ") + scanner.pause() == ["\n", Sign("prompt", {})]
