import pytest


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("'(1 2 . 3)", ["a dotted list of 2 elements", "2: tail = 3"]),
        ("'(0 . #1=(1 2 3 . #1#))", ["a circular list of 4 elements", "3: 3"]),
        ("#2a((1 2) (3 4))", ["2: (1 0) = 3"]),
        ("(let ((h (make-hash-table))) (setf (gethash :k h) 1) h)", ["1 entry", "0: :K = 1"]),
        ("'car", ["function = #<FUNCTION CAR>"]),
        ("(let ((n 5)) (lambda () (incf n)))", ["closed over = 5"]),
        ("255", ["#xFF"]),
        ("1/2", ["denominator = 2"]),
        ("#\\λ", ["code = 955"]),
        ('#p"/a/b.c"', ['type = "c"']),
        ("(find-package :keyword)", ['name = "KEYWORD"']),
        ("nil", ["a symbol"]),
        ("1.5", ["SINGLE-FLOAT"]),
    ],
)
def test_kinds_of_object(agent, code, lines):
    reply = agent.inspect(code=code)
    assert all(line in reply for line in lines), reply


def test_walking_into_parts(agent):
    agent.eval("(defclass box () ((label) (items :initform (vector :a (list :deep)))))")
    box = agent.inspect(code="(make-instance 'box)")
    assert "0: LABEL = <unbound>" in box
    items = agent.inspect(handle=box.handle, part="items")
    assert "0: :DEEP" in agent.inspect(handle=items.handle, part=1)
    assert agent.inspect(handle=box.handle, part=0).code == "bad-argument"
    assert agent.inspect(handle=box.handle, part=7).code == "bad-argument"
    assert agent.inspect(handle=box.handle).handle == box.handle


def test_pages(agent):
    first = agent.inspect(code="(loop for i below 120 collect (- i))")
    assert "Page 1 of 3" in first
    assert "119: -119" in agent.inspect(handle=first.handle, page="3")
    assert agent.inspect(handle=first.handle, page=4).code == "bad-argument"


def test_inside_a_stopped_job(agent):
    job = agent.eval("(defun take (items) (+ (first items) 1)) (take (list :a))").job
    assert "DATUM = :A" in agent.inspect(job=job)
    assert "ITEMS = (:A)" in agent.inspect(job=job, frame=0)
    assert "0: :A" in agent.inspect(job=job, frame=0, code="items")


def test_an_object_on_a_stack_that_is_gone_is_let_go(agent):
    agent.eval("(let ((v (list 1 2))) (declare (dynamic-extent v)) (break) (print v) 1)")
    handle = agent.inspect(frame=0, code="v").handle
    agent.debug("abort")
    assert agent.inspect(handle=handle).code == "stale-handle"


def test_bad_requests(agent):
    assert agent.inspect(handle="i9.9").code == "stale-handle"
    assert agent.inspect().code == "bad-argument"
    assert agent.inspect(code="1", handle="i1.1").code == "bad-argument"
    assert agent.inspect(code="(/ 1 0)").startswith("[debugger")
