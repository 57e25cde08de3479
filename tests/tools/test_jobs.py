import queue

import pytest

from tests.support.machine import PATIENCE, eventually


def test_slow_work_goes_on_as_a_job(agent, gate):
    job = agent.eval(f"(progn {gate} :old)", timeout=0.1).job
    assert agent.eval(":new").value == ":NEW"
    assert f"[running job={job}]" in agent.job("wait", timeout=0)
    gate.open()
    eventually(lambda: f"Job {job} has finished" in agent.eval("1"))
    assert agent.job("wait") == "=> :OLD"


@pytest.mark.parametrize("code", ["(loop)", "(loop (print 1))", "(sleep 1000)", "(read-line)"])
def test_cancel_unwinds_and_keeps_definitions(agent, code):
    agent.eval("(defparameter *state* :new)")
    job = agent.eval(
        f"(unwind-protect (progn (setf *state* :in) {code}) (setf *state* :out))", timeout=0.1
    ).job
    eventually(lambda: agent.eval("*state*").value == ":IN")
    assert agent.job("cancel").endswith(f"; job {job} cancelled")
    assert agent.eval("*state*").value == ":OUT"


def test_a_cancellation_right_behind_the_request_is_not_missed(agent):
    for _ in range(30):
        assert agent.eval("(loop)", timeout=0, on_timeout="cancel").code == "timeout"


def test_interrupt_shows_the_stack_and_can_go_on(agent):
    agent.eval(
        "(defvar *spins* 0) (defvar *go* t) (defun spin () (loop while *go* do (incf *spins*)))"
    )
    agent.eval("(spin) :done", timeout=0)
    eventually(lambda: agent.eval("(plusp *spins*)").value == "T")
    for _ in range(20):  # Wherever it lands.
        assert "0: (SPIN)" in agent.job("interrupt")
        agent.debug("restart", restart="continue", timeout=0.01)
    assert "INTERRUPT" in agent.job("interrupt")
    agent.debug("eval", code="(setf *go* nil)")
    assert agent.debug("restart", restart="continue") == "=> :DONE"


def test_input(agent):
    assert agent.eval("(list (read-line) (read))").startswith("[input")
    assert agent.job("input", text="λ one").startswith("[input")
    assert agent.job("input", text="(2\n3)") == '=> ("λ one" (2 3))'


def test_a_prompt_is_shown(agent):
    reply = agent.eval('(y-or-n-p "Go?")')
    assert "Go?" in reply and "[input" in reply
    assert agent.job("input", text="y").value == "T"


def test_an_empty_line_and_the_end_of_input(agent):
    agent.eval("(list (read-line) (read-line *standard-input* nil :eof))")
    agent.job("input", text="")
    assert agent.job("input").value == '("" :EOF)'


def test_a_job_that_waits_for_input_can_be_interrupted(agent):
    agent.eval("(read-line)")
    assert "[debugger" in agent.job("interrupt")
    assert "[input" in agent.debug("restart", restart="continue")
    assert agent.job("input", text="x").value == '"x"'


def test_progress_carries_live_output(agent, gate):
    lines = queue.Queue()

    async def hear(_progress, _total, message):
        lines.put(message)

    call = agent.begin("lisp_eval", progress=hear, code=f'(princ "so far") {gate} 1')
    while lines.get(timeout=PATIENCE) != "so far":
        pass
    gate.open()
    assert call.result() == "[stdout]\nso far\n=> 1"


def test_concurrent_calls_get_their_own_output(agent):
    calls = [agent.begin("lisp_eval", code=f"(princ {n}) (sleep 0.01) {n}") for n in range(20)]
    assert [call.result() for call in calls] == [f"[stdout]\n{n}\n=> {n}" for n in range(20)]


def test_too_many_jobs_are_refused(agent):
    for _ in range(32):
        agent.eval("(sleep 1000)", timeout=0)
    assert agent.eval("1").code == "limit"
    assert agent.call("ping_lisp").startswith("pong")


@pytest.mark.parametrize("code", ["(abort)", "(sb-thread:abort-thread)"])
def test_code_that_ends_its_own_job_or_thread(agent, code):
    assert agent.eval(code).endswith("aborted")


def test_stale_jobs(agent):
    assert agent.job("wait", job=99999).code == "stale-job"
    assert agent.job("cancel").code == "stale-job"
    assert agent.job("input", job=agent.eval("(break)").job, text="x").code == "stale-job"
