import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.images.settings import Settings
from swank_bridge.lisply.flags import read_flags
from swank_bridge.lisply.settings import lisply_settings, make_plan


def plan(words="", **environment):
    return make_plan(read_flags(words.split(), environment), None)


def settings(words="", **environment):
    return lisply_settings(
        read_flags(words.split(), environment), plan(words, **environment), Settings()
    )


def test_the_defaults():
    usual = plan()
    assert (usual.name, usual.profile.name) == ("gendl", "gendl")
    assert [*map(str, usual.http), str(usual.swank)] == ["http://127.0.0.1:9081", "127.0.0.1:4201"]
    options = settings().container
    assert options.host_ports == {"http": 9081, "https": 9444, "swank": 4201, "telnet": 4024}
    assert options.start == {"http": True, "https": False, "swank": True, "telnet": False}


def test_a_flag_wins_then_the_bare_variable():
    assert plan(LISPLY_HTTP_PORT="2000").http[0].port == 2001
    assert plan(LISPLY_HTTP_PORT="2000", HTTP_PORT="3000").http[0].port == 3001
    assert plan("--http-port 4000", HTTP_PORT="3000").http[0].port == 4001
    mounted = settings("--mount a:b c:d --mount e:f", LISPLY_MOUNTS="g:h, i:j,")
    assert mounted.container.mounts == ("a:b", "c:d", "e:f", "g:h", "i:j")
    assert settings(EVAL_TIMEOUT="1500").eval_timeout == 1.5


def test_another_host_is_reached_at_the_inner_ports_and_never_started():
    far = plan("-H lisp.invalid")
    assert (far.http[0].port, far.swank.port) == (9080, 4200) and not far.is_local


def test_the_usual_swank_port_is_not_paired_with_another_http_port():
    emacs = plan("--http-host-port 7080")
    assert (emacs.name, emacs.profile.name, emacs.swank) == ("emacs", "skewed-emacs", None)


@pytest.mark.parametrize(
    ("words", "prefix"),
    [("--http-port 2000", "lisply-mcp"), ("--server-name mcp-a.b", "a-b"), ("", "gendl")],
)
def test_prefixes(words, prefix):
    assert settings(words).tool_prefix == prefix


def test_the_prompt_is_text():
    prompt = plan("--repl-prompt $").repl.patterns.prompt
    assert prompt.fullmatch("user$ ") and not prompt.search("? ")


def test_a_bad_value_names_its_source():
    with pytest.raises(BridgeError, match="LISPLY_SWANK_PORT cannot be 'x'"):
        plan(LISPLY_SWANK_PORT="x")
