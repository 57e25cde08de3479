import socket
import threading

import pytest

from tests.support.machine import eventually
from tests.support.raw import RawClient
from tests.support.stock import stock_lisp

OUR_THREADS = """(count "swank-bridge" (sb-thread:list-all-threads)
                        :key #'sb-thread:thread-name :test #'search)"""


def test_leaving_ends_our_jobs_and_nothing_else(start_agent, tmp_path, home, project):
    with stock_lisp(tmp_path) as lisp:
        with RawClient(home, "--connect", lisp.address, cwd=project) as client:
            client.call("lisp_eval", code="(defvar *ended* 0)")
            client.call("lisp_eval", code="(unwind-protect (break) (incf *ended*))")
            client.call("lisp_eval", code="(unwind-protect (read-line) (incf *ended*))")
            client.call("lisp_eval", code="(loop)", timeout=0)
            client.process.kill()
        agent = start_agent("--connect", lisp.address)
        eventually(lambda: agent.eval("*ended*").value == "2")
        eventually(lambda: agent.eval(OUR_THREADS).value == "3")  # Dispatcher, ticker, a worker.
        assert agent.eval("swank::*connections*").value == "NIL"
        assert "DEFVAR *ENDED*" in agent.image("changes")
        assert "Reconnected" in agent.image("restart")
        assert "keeps running" in agent.image("stop")
        assert lisp.process.poll() is None


def test_a_connection_that_breaks_in_the_middle_of_a_message_leaves_nothing(start_agent, tmp_path):
    with stock_lisp(tmp_path) as lisp:
        agent = start_agent("--connect", lisp.address)
        reply = agent.eval(
            """(let* ((control (find "control-thread" (sb-thread:list-all-threads)
                                     :key #'sb-thread:thread-name :test #'equal))
                      (link (sb-thread:symbol-value-in-thread 'swank::*emacs-connection* control))
                      (stream (swank::connection.socket-io link)))
                 (write-byte 48 stream)
                 (alien-funcall (extern-alien "shutdown" (function int int int))
                                (sb-sys:fd-stream-fd stream) 2)
                 (sleep 600))"""
        )
        assert reply.code == "connection-lost"
        eventually(lambda: agent.eval(OUR_THREADS) == "=> 3")


def test_a_later_session_that_cannot_open_says_why(start_agent, tmp_path):
    with stock_lisp(tmp_path) as lisp:
        start_agent("--connect", lisp.address).eval(
            """(setf (fdefinition (first (find-all-symbols "DISABLE-NAGLE")))
                     (lambda (stream) (error "No room for ~a." (type-of stream))))"""
        )
        reply = start_agent("--connect", lisp.address).eval("1")
        assert reply.code == "connect-failed" and "No room for FD-STREAM." in reply


def test_a_one_client_listener_is_not_used_up(start_agent, tmp_path):
    with stock_lisp(tmp_path, dont_close=False) as lisp:
        agent = start_agent("--connect", lisp.address)
        for _ in range(2):
            listening = f"(find {lisp.port} swank::*servers* :key #'second)"
            eventually(lambda: agent.eval(f"(not (null {listening}))").value == "T")  # noqa: B023
            agent = start_agent("--connect", lisp.address)
        assert "3 agents" in agent.call("ping_lisp")


@pytest.mark.parametrize("server_wants_it", [True, False])
def test_slime_secret(start_agent, tmp_path, server_wants_it):
    (tmp_path / ".slime-secret").write_text("open sesame\n")
    with stock_lisp(tmp_path if server_wants_it else tmp_path / "project") as lisp:
        agent = start_agent("--connect", lisp.address, env={"HOME": str(tmp_path)})
        assert agent.eval("(+ 1 2)").value == "3"


def test_an_attached_image_that_dies_and_returns(start_agent, tmp_path):
    with stock_lisp(tmp_path) as lisp:
        agent = start_agent("--connect", lisp.address)
        agent.eval("(defun mine () 1)")
        assert agent.eval("(sb-posix:kill (sb-posix:getpid) 9)").code == "image-died"
        assert agent.eval("1").code == "connect-failed"
    with stock_lisp(tmp_path, port=lisp.port):
        assert "fresh image" in agent.eval("1")
        agent.image("restart", replay=True)
        assert agent.eval("(mine)").value == "1"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (None, "Nothing accepts connections"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "does not speak SWANK"),
        (b"0000ff(:return", "does not speak SWANK"),
        (b"", "does not speak SWANK"),
    ],
)
def test_a_port_that_is_not_swank(agent, answer, words):
    def serve():
        with server.accept()[0] as client:
            client.recv(1000)
            client.sendall(answer)

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if answer is not None:
            server.listen()
            threading.Thread(target=serve, daemon=True).start()
        reply = agent.image("attach", address=server.getsockname()[1])
    assert reply.code == "connect-failed" and words in reply
    assert len(agent.image("list").splitlines()) == 1


def test_a_port_that_stays_silent(agent):
    with socket.create_server(("127.0.0.1", 0)) as server:
        reply = agent.image("attach", address=f"127.0.0.1:{server.getsockname()[1]}")
    assert reply.code == "connect-failed" and "does not answer" in reply


def test_a_thread_of_the_images_own_waits_for_the_next_agent(start_agent, tmp_path, home):
    with stock_lisp(tmp_path, before="(setf *break-on-signals* 'warning)") as lisp:
        with RawClient(home, "--connect", lisp.address) as client:
            code = '(defvar *app* (sb-thread:make-thread (lambda () (cerror "On" "x") :done)))'
            client.call("lisp_eval", code=code)
            eventually(lambda: "stopped" in client.call("lisp_job", action="list"))
        agent = start_agent("--connect", lisp.address)
        eventually(lambda: "an error in thread" in agent.eval("1"))
        agent.debug("restart", restart="continue")
        assert agent.eval("(sb-thread:join-thread *app*)").value == ":DONE"
