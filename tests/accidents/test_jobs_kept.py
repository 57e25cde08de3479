"""Neither other threads nor an impatient client take the agent's jobs away unseen."""

import json
import re

from tests.support.machine import eventually, need
from tests.support.raw import RawClient


def test_a_storm_of_thread_errors_drops_only_the_threads_jobs(agent, gate):
    stopped = agent.eval('(cerror "Go on." "mine") :went-on').job
    uncollected = agent.eval(f"{gate} :collected", timeout=0).job
    gate.open()
    eventually(lambda: "not collected" in agent.job("list"))
    told = agent.eval(
        """(defparameter *failing*
             (loop repeat 70 collect (sb-thread:make-thread (lambda () (error "theirs")))))
           (loop while (> (count-if #'sb-thread:thread-alive-p *failing*) 7) do (sleep 0.01))""",
        timeout=300,
    )
    assert re.search(r"63 jobs from \d+ to \d+ \(SIMPLE-ERROR\) were aborted", told), told
    assert agent.job("wait", job=uncollected).value == ":COLLECTED"
    assert agent.debug("restart", restart="continue", job=stopped).value == ":WENT-ON"


def test_a_job_that_the_client_gave_up_is_called_cancelled(home):
    need("sbcl")
    with RawClient(home) as client:
        client.call("ping_lisp", timeout=300)
        arguments = {"code": "(sleep 600)", "timeout": 300}
        number = client.send("tools/call", {"name": "lisp_eval", "arguments": arguments})
        eventually(lambda: "job=1 running" in client.call("lisp_job", action="list"))
        client.notify("notifications/cancelled", {"requestId": number})
        note = "Job 1 was cancelled when the client gave up"
        eventually(lambda: note in client.call("lisp_job", action="list"))
        eventually(lambda: "job=1 cancelled: (sleep 600)" in client.call("lisp_job", action="list"))
        assert "is cancelled" in client.call("lisp_job", action="interrupt", job=1)

        breaks = "(map 'string #'code-char '(#x85 #x2028 #x2029))"
        client.send("tools/call", {"name": "lisp_eval", "arguments": {"code": breaks}})
        line = client.process.stdout.readline()
        assert line.isascii()
        assert json.loads(line)["result"]["content"][0]["text"] == '=> "\x85\u2028\u2029"'


def settled(agent, reply):
    """Wait for as many calls as it takes."""
    while "[running" in reply:
        reply = agent.job("wait", job=reply.job, timeout=0.1)
    return reply


def test_answer_within(start_agent, gate):
    agent = start_agent("--answer-within", "0.2")
    running = agent.eval(f"{gate} :done", timeout=3600)
    assert agent.job("wait", timeout=3600).job == running.job
    gate.open()
    assert settled(agent, running).value == ":DONE"

    patient = agent.eval(f"{gate} :done", timeout=3600, on_timeout="cancel")
    gate.open()
    assert "[running" in patient and settled(agent, patient).value == ":DONE"
    late = settled(agent, agent.eval("(sleep 600)", timeout=0.6, on_timeout="cancel"))
    assert late.code == "timeout" and "cancelled after 0.6 s" in late
