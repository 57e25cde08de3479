"""The main job, on a real library."""

import re
from pathlib import Path

from tests.support.machine import missing


def test_load_cross_reference_stop_inspect_and_resume(start_agent):
    agent = start_agent()
    if agent.eval('(require :asdf) (asdf:find-system "cl-ppcre" nil)').value == "NIL":
        missing("cl-ppcre where ASDF finds it")
    assert agent.eval('(asdf:load-system "cl-ppcre")', timeout=300).value == "T"

    callers = agent.xref("cl-ppcre:scan", "callers")
    places = re.findall(r"^(/\S+):(\d+):(\d+) .*\n +(.*)", callers, re.M)
    assert len(places) == len(set(places)) >= 5
    for file, line, column, source in places:
        text = Path(file).read_text().splitlines()[int(line) - 1]
        assert source == " ".join(text.split())
        # The call itself, or the macro call that it was expanded from.
        assert re.match(
            r"\((scan|do-|register-groups|regex-apropos-aux)", text[int(column) - 1 :]
        ), text

    stop = agent.eval('(cl-ppcre:scan "a(b" "ab")')
    assert "PPCRE-SYNTAX-ERROR" in stop and re.search(r"cl-ppcre/\w+\.lisp:\d+:\d+", stop)
    assert len(stop) < 2000
    assert re.search(r"LEXER = #S\(", agent.debug("frame", frame=1))
    assert agent.debug("eval", code="(cl-ppcre::lexer-str lexer)", frame=1).value == '"a(b"'
    assert 'STRING = "a(b"' in agent.inspect(job=stop.job)
    agent.debug("abort")

    agent.eval('(cl-ppcre:scan-to-strings pattern "abbc")')
    assert agent.debug("restart", restart="USE-VALUE", code='"b+"').value == '"bb"'
