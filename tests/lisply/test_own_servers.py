"""http_request reaches what the image itself listens on, and nothing else."""

import select
import socket

import pytest

from tests.support.machine import eventually

SERVER = """
(defun page (request) request)
(defun serve (address)
  (let ((socket (make-instance 'sb-bsd-sockets:inet-socket :type :stream :protocol :tcp)))
    (sb-bsd-sockets:socket-bind socket address 0)
    (sb-bsd-sockets:socket-listen socket 5)
    (push (sb-thread:make-thread
           (lambda ()
             (unwind-protect (loop (answer (sb-bsd-sockets:socket-accept socket)))
               (sb-bsd-sockets:socket-close socket))))
          *servers*)
    (nth-value 1 (sb-bsd-sockets:socket-name socket))))
(defun answer (client)
  (with-open-stream (stream (sb-bsd-sockets:socket-make-stream client :input t :output t))
    (let ((lines (loop for line = (read-line stream) while (> (length line) 1) collect line)))
      (format stream "HTTP/1.0 200 OK~c~%~:*~c~%~{~a~%~}" #\\Return (page lines)))))
"""


@pytest.fixture
def agent(start_agent):
    agent = start_agent(env={"GENDL_LISPLY_SECRET": "hush"})
    agent.eval(f"(defvar *servers* '()) {SERVER}", timeout=300)
    return agent


def test_only_the_images_own_servers_are_reached(agent):
    def request(path):
        return agent.call("http_request", path=path)

    swank = agent.eval("(swank:create-server :port 0 :dont-close t)").value
    assert request("/").code == request(f"http://127.0.0.1:{swank}/").code == "unsupported"
    first = agent.eval("(serve #(127 0 0 1))").value
    reply = request("/a b?x=1")
    assert reply.startswith("GET /a%20b?x=1 HTTP/1.1") and "hush" not in reply

    with socket.create_server(("127.0.0.1", 0)) as other:
        for port in (other.getsockname()[1], swank):
            assert request(f"http://127.0.0.1:{port}/").code == "bad-argument"
        assert not select.select([other], [], [], 0)[0]

    second = agent.eval("(serve #(127 0 0 1))").value
    assert all(f"127.0.0.1:{port}" in request("/") for port in (first, second))
    assert f"127.0.0.1:{second}" in request(f"http://localhost:{second}/b")

    agent.call("lisp_probe", action="add", symbol="page", timeout=300)
    assert '[note] Probe: hit=1 (PAGE ("GET /n ' in request(f"http://localhost:{first}/n")
    agent.call("lisp_probe", action="add", symbol="page", stop=True, timeout=300)
    waiting = agent.call("http_request", path=f"http://localhost:{first}/c", timeout=300)
    assert "a thread has stopped as job" in waiting
    agent.debug("return", code='(list "changed")')
    assert agent.job("wait", job=waiting.job).strip() == "changed"

    agent.eval("(mapc 'sb-thread:terminate-thread *servers*)")
    eventually(lambda: request("/").code == "unsupported")
