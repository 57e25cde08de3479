import os
import signal

import pytest

from tests.support.machine import wait_for_exit


def refused(reply):
    return reply.code == "unsupported"


def test_several_forms_over_several_lines(lisp):
    assert lisp.eval("(+ 1 1)\r\n(+ 1\n\t2)").value == "3"


def test_text_arrives_whole(lisp, code):
    assert lisp.eval(code["length-of-text"]).value == "4"
    assert lisp.eval('"λ é"').value == '"λ é"'


def test_output_comes_before_the_value(lisp, code):
    assert lisp.eval(code["print-ab"]) == "[stdout]\nab\n=> 1"


def test_much_output_is_cut_and_kept(lisp, code):
    reply = lisp.eval(code["print-5000-lines"], timeout=120)
    assert len(reply) <= 10_000 and "line 4999" in reply
    assert "line 2500" in lisp.call("lisp_output", handle=reply.handle, pattern="line 2500")


def test_unbalanced_code_is_refused(lisp, code):
    assert lisp.eval("(+ 1 (* 2 3)").code == "syntax"
    assert lisp.eval("(+ 1 2))").code == "syntax"
    assert lisp.eval(code["looks-unbalanced"]).value == "1"


def test_a_form_after_an_error_does_not_run(lisp, code):
    reply = lisp.eval(f"{code['fail']} {code['print-ab']}", on_error="abort")
    assert reply.code == "lisp-error" and "boom" in reply and "\nab" not in reply


def test_slow_work_goes_on_as_a_job(lisp, code):
    assert lisp.eval(code["sleep-then-7"], timeout=0).startswith("[running")
    assert lisp.job("wait").value == "7"


def test_cancel(lisp, code, can):
    if not can("interrupt"):
        pytest.skip("it cannot be interrupted")
    lisp.eval(code["define"])
    job = lisp.eval(code["spin"], timeout=0.5).job
    lisp.job("cancel")
    assert "cancelled" in lisp.job("wait", job=job)
    assert lisp.eval("(twice 4)").value == "8"


def test_interrupt(lisp, code, can):
    if not can("interrupt"):
        lisp.eval(code["sleep-then-7"], timeout=0)
        assert refused(lisp.job("interrupt"))
        assert lisp.job("wait").value == "7"
        return
    lisp.eval(code["spin"], timeout=0.5)
    assert ("[debugger" if can("debugger") else "job") in lisp.job("interrupt")


def test_input(lisp, code, can):
    if not can("input"):
        pytest.skip("it takes no input")
    assert "[input" in lisp.eval(code["read-line"])
    assert lisp.job("input", text="a line").value == '"a line"'


def test_an_error_stops_and_others_still_run(lisp, code, can):
    reply = lisp.eval(code["fail"])
    assert reply.is_error and "boom" in reply and len(reply) < 2000
    if not can("debugger"):
        assert reply.code == "lisp-error"
        return
    assert f"[debugger job={reply.job} level=1]" in reply
    assert lisp.eval("(+ 2 2)").value == "4"
    assert "boom" in lisp.debug("show")
    assert "aborted" in lisp.debug("abort")


def test_a_restart_resumes(lisp, code, can):
    if not (can("debugger") and "stop-then-5" in code):
        pytest.skip("it has no restart that goes on")
    lisp.eval(code["stop-then-5"])
    assert lisp.debug("restart", restart="continue").value == "5"


@pytest.mark.parametrize(
    ("capability", "arguments", "words"),
    [
        ("frame-locals", {"action": "frame"}, "= 21"),
        ("frame-eval", {"action": "eval", "code": "(+ n n)", "frame": 0}, "=> 42"),
        ("frame-return", {"action": "return", "code": "9"}, "=> 10"),
        ("frame-retry", {"action": "retry_frame"}, "boom"),
    ],
)
def test_frames(lisp, code, can, capability, arguments, words):
    if not can("debugger"):
        pytest.skip("it has no debugger")
    lisp.eval(code["fail-in-function"])
    reply = lisp.call("lisp_debug", **arguments)
    assert words in reply if can(capability) else refused(reply)


def test_nested_levels(lisp, code, can):
    if not can("frame-eval"):
        pytest.skip("it cannot evaluate in a frame")
    job = lisp.eval(code["fail-in-function"]).job
    assert f"[debugger job={job} level=2]" in lisp.debug("eval", code=code["fail"])
    assert "aborted" in lisp.debug("abort")


def test_stepping(lisp, code, can):
    if not (can("debugger") and "stop-then-5" in code):
        pytest.skip("it has no stop to step from")
    lisp.eval(code["stop-then-5"])
    reply = lisp.debug("step")
    assert "[error" not in reply if can("stepping") else refused(reply)


@pytest.mark.parametrize(
    ("capability", "tool", "arguments", "words"),
    [
        ("inspector", "lisp_inspect", {"code": "(list 10 20)"}, "1: 20"),
        ("describe", "lisp_describe", {"symbol": "twice"}, "doubles"),
        ("describe", "lisp_describe", {"symbol": "twic", "kind": "apropos"}, "twice"),
        ("macroexpand", "lisp_macroexpand", {"code": "(doubled 7)"}, "(twice 7)"),
        ("definitions", "lisp_xref", {"symbol": "in-file"}, "source:2:1"),
        ("callers", "lisp_xref", {"symbol": "in-file", "kind": "callers"}, "calls-in-file"),
        ("threads", "lisp_image", {"action": "threads"}, ": "),
    ],
)
def test_questions(lisp, code, can, tmp_path, capability, tool, arguments, words):
    if not can(capability):
        assert refused(lisp.call(tool, **arguments))
        return
    lisp.eval(code["define"])
    suffix = code["file-suffix"]
    (tmp_path / f"source{suffix}").write_text(code["file"], encoding="utf-8")
    assert not lisp.eval(code["load"].replace("FILE", f"{tmp_path}/source{suffix}")).is_error
    assert words in lisp.call(tool, **arguments).lower().replace(f"{suffix}:", ":")


def test_death_and_replay(lisp, code):
    lisp.eval(code["define"])
    pid = lisp.pid()
    os.kill(pid, signal.SIGKILL)
    wait_for_exit(pid)
    assert lisp.eval("(+ 1 2)").code == "image-died"
    assert "Replayed" in lisp.image("restart", replay=True, timeout=300)
    assert lisp.eval("(twice 4)").value == "8"
