import re

from tests.support.machine import eventually

LINES = '(dotimes (i 100000) (format t "line ~d é~%" i))'


def test_cut_output_can_be_read_back_whole(agent):
    reply = agent.eval('(dotimes (i 3000) (format t "line ~d é~%" i))')
    assert len(reply) <= 10_000 and "line 0 é" in reply and "line 2999 é\n=> NIL" in reply
    text, offset = "", 0
    while offset is not None:
        page, _, footer = agent.call("lisp_output", handle=reply.handle, offset=offset).rpartition(
            "\n"
        )
        text += page
        offset = (further := re.search(r"offset=(\d+)", footer)) and further[1]
    assert text.splitlines() == [f"line {i} é" for i in range(3000)]


def test_search(agent):
    handle = agent.eval(LINES).handle
    found = agent.call("lisp_output", handle=handle, pattern="^LINE 5432[12] ")
    assert [line.partition(": ")[2] for line in found.splitlines()] == [
        "line 54321 é",
        "line 54322 é",
    ]
    offset = found.partition(":")[0]
    assert agent.call("lisp_output", handle=handle, offset=offset).startswith("line 54321")
    assert "more matches" in agent.call("lisp_output", handle=handle, pattern="line")
    assert agent.call("lisp_output", handle=handle, pattern="*not a regex(") == "; no line matches"


def test_a_runaway_pattern_times_out(agent):
    handle = agent.eval("(princ (make-string 20000 :initial-element #\\a)) 1").handle
    assert agent.call("lisp_output", handle=handle, pattern="(a+)+b", timeout=0.5).code == "timeout"


def test_a_flood_keeps_its_start_and_its_end_and_says_what_fell_out(agent):
    reply = agent.eval(
        """(princ "first") (let ((s (make-string 100000 :initial-element #\\x)))
                             (dotimes (i 200) (write-line s)))
           (princ "last") 1""",
        timeout=120,
    )
    assert reply.startswith("[stdout]\nfirst") and reply.endswith("last\n=> 1")
    assert "characters were not kept" in agent.call(
        "lisp_output", handle=reply.handle, pattern="kept"
    )


def test_the_texts_of_one_reply_give_way_only_to_a_later_reply(agent):
    reply = agent.eval(
        """(princ (code-char #x1F600)) ; so each character is stored in four bytes
           (dotimes (i 70) (write-line (make-string 100000 :initial-element #\\x)))
           (make-string 20000 :initial-element #\\y)""",
        timeout=120,
    )
    output, value = re.findall(r"handle=(o\d+)", reply)
    assert "xxx" in agent.call("lisp_output", handle=output)
    assert "yyy" in agent.call("lisp_output", handle=value)
    agent.eval(LINES)
    assert agent.call("lisp_output", handle=output).code == "stale-handle"


def test_bad_handles_and_offsets(agent):
    assert agent.call("lisp_output", handle="o999").code == "stale-handle"
    handle = agent.eval(LINES).handle
    assert agent.call("lisp_output", handle=handle, offset=10**9).code == "bad-argument"


def test_other_threads_and_children_print_to_the_background(agent, gate):
    agent.eval(
        f"""(let ((ours *standard-output*))
              (sb-thread:make-thread (lambda () {gate} (princ "global") (princ "handed" ours))))"""
    )
    gate.open()
    assert "child" in agent.eval('(sb-ext:run-program "echo" (list "child") :search t :output t)')

    def background():
        return agent.call("lisp_output", handle="background")

    eventually(lambda: all(word in background() for word in ("global", "handed", "child")))
