from tests.support.containers import containers, free_port, lisp_image  # noqa: F401
from tests.support.machine import eventually


def test_three_modes_on_one_lisp(lisply, lisp_image, containers):  # noqa: F811
    flags = ["--http-host-port", free_port(), "--swank-host-port", free_port(), "--pull", "never"]
    flags += ["--image-base-name", lisp_image.rpartition(":")[0], "--lisp-impl", "sbcl"]
    agent = lisply(*flags, "--server-name", "box")
    first = agent.eval("(defparameter *n* 41)", timeout=120)
    assert first.startswith("Result: *N*") and "Started container" in first
    assert "Mode stdio types" in str(agent.portal.call(agent.client.list_tools))
    assert agent.eval("(incf cl-user::*n*)", mode="swank").value == "42"
    assert agent.eval("*n*", mode="stdio").startswith("[stdout]\n42")
    assert ":OK" in agent.eval("ok", mode="stdio", package="keyword")
    stopped = agent.eval('(error "raw")', mode="stdio")
    assert stopped.startswith("[debugger") and "raw" in stopped
    assert "aborted" in agent.debug("abort")
    assert "42" in agent.inspect(code="cl-user::*n*")

    second = lisply(*flags, "--no-use-stdio")
    reply = second.eval("*n*", mode="stdio", timeout=120)
    assert reply.startswith("Result: 42") and "bans it" in reply and "Reused container" in reply
    second.image("stop")

    agent.eval("(sb-ext:exit :abort t)", mode="swank")
    assert agent.eval("(boundp '*n*)", timeout=120).startswith("Result: NIL")
    agent.eval("1", mode="stdio")  # It may only bring the news that the old REPL has ended.
    assert agent.eval("(+ 1 2)", mode="stdio").startswith("[stdout]\n3")
    agent.image("stop", name="box")
    assert "box-stdio" not in agent.image("list")
    eventually(lambda: not containers())
