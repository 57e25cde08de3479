import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.profile import load_profile

ENDLESS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def refusal(name):
    with pytest.raises(BridgeError) as caught:
        load_profile(name)
    assert caught.value.code == "bad-profile"
    return caught.value.message


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("host: a\npackge: b", 2, "packge: unknown key. Did you mean package?"),
        ("launch:\n  comand: x", 2, "launch.comand: unknown key. Did you mean command?"),
        ("extends: sbcl\ntimeout: 3", 2, "timeout: unknown key. It belongs under launch"),
        ("ports:\n  notes: x", 2, "ports.notes: unknown key. It belongs at the top level"),
        ("host: a\n\nhost: b", 3, "host: the key is already set at"),
        ("host: a\nlaunch:\n  timeout: 3", 2, "launch.command: the key is missing"),
        ("launch:\n  command: []", 2, "launch.command: it names no program"),
        ("launch:\n  command: a 'b", 2, "launch.command: a quotation mark"),
        ("launch: sbcl", 1, 'launch: expected indented lines of key: value, but found "sbcl"'),
        ("launch:\n  command: a\n  timeout: 3m", 3, "launch.timeout: expected a number of seconds"),
        ("launch:\n  command: a\n  timeout: nan", 3, "launch.timeout: expected a number"),
        ("launch:\n  command: a\n  env: [A=b]", 3, "launch.env: expected indented lines"),
        ("launch:\n  command: a\n  install: {atp: a}", 3, "Did you mean apt?"),
        ("ports:\n  http: 70000", 2, "ports.http: expected a port number from 1 to 65535"),
        ("patterns:\n  prompt: '* '", 2, "patterns.prompt: not a regular expression"),
        ("transport: stdio", 1, "stdio needs patterns.prompt"),
        ("extends: guile\npatterns:\n  value: x*", 3, "patterns.value: it matches empty text"),
        ("extends: guile\nrepl:\n  evaluate: (run)", 3, "no place for code"),
        ("extends: guile\nrepl:\n  abrot: q", 3, "Did you mean abort?"),
        ('patterns:\n  prompt: "\\d"', 2, "backslashes in 'single quotes'"),
        ("transport: swnak", 1, 'transport: "swnak" is not known. Did you mean swank?'),
        ("capabilities:\n- xref\n- debuger", 3, "Did you mean debugger?"),
        ("package: [a]", 1, "package: expected text"),
        ("name: other", 1, "name: a profile has the name of its file"),
        ("launch:\n\tcommand: a", 2, "tab here. Use spaces."),
        ("notes: 'open\nhost: a\n", 1, "not valid YAML"),
        ("new: key\nformat: 2", 2, "reads format 1. Upgrade swank-bridge."),
        ("format: one", 1, "format: expected a whole number"),
        ("host: a\nextends: sbc", 2, 'extends: No profile is named "sbc". Did you mean sbcl?'),
        ("extends: mine", 1, "extends: the profile extends itself"),
        ("extends: gone.yaml", 1, "extends: there is no file"),
        ("extends: [a, b]", 1, "extends: expected the name or file of one profile"),
        ("# nothing\n", 1, "the file is empty"),
        ("extends:sbcl", 1, "a space after the colon"),
        ("host: a\n---\nhost: b", 3, "a second document"),
        ("host: a\nnotes: é".encode("latin-1"), 2, "Save the file as UTF-8"),
        ("host: a\nnotes: \x1b", 2, "U+001B is not allowed"),
        ("notes: &a [*a]", 1, "nest without end"),
        pytest.param(ENDLESS, 1, "over 10,000 values", id="aliases"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_remedy(save, content, line, words):
    path = save("mine.yaml", content)
    message = refusal("mine")
    assert message.startswith(f"{path}:{line}: ")
    assert words in message


def test_an_inherited_mistake_is_blamed_on_the_file_that_made_it(save):
    base = save("base.yaml", "host: a\nports: {swank: x}")
    save("mine.yaml", "extends: base\nports: {http: 80}")
    assert refusal("mine").startswith(f"{base}:2: ports.swank:")


def test_a_loop_is_spelt_out(save):
    save("a.yaml", "extends: b")
    save("b.yaml", "extends: ./a.yaml")
    assert "a -> b -> a" in refusal("a")


def test_two_files_of_one_name_are_refused(save):
    first, second = save("a.yaml", "host: a"), save("a.yml", "host: b")
    assert refusal("a").startswith(f"{first}: {second} has the same name")


def test_an_unknown_name_or_file(tmp_path):
    assert "Did you mean sbcl?" in refusal("sblc")
    assert refusal(f"{tmp_path}/gone.yaml").startswith(f"{tmp_path}/gone.yaml: cannot be read")
