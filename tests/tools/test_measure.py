import re

import pytest


@pytest.fixture
def measure(agent):
    agent.call(
        "lisp_compile",
        code="""(defun fib (n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))
                (defun conses (n) (loop for i below n collect i))
                (defun nest (n) (and (plusp n) (cons (make-array 100) (nest (1- n)))))
                (defun burn () (loop with end = (+ (get-internal-run-time) 200000)
                                     do (fib 20) until (> (get-internal-run-time) end)))""",
    )
    return lambda kind, **more: agent.call("lisp_measure", kind=kind, **more)


def test_time(measure):
    reply = measure("time", code="(length (conses 100000))")
    assert re.fullmatch(
        r"real \S+ s, run \S+ s, GC \S+ s, [\d,]+ bytes allocated\n=> 100000", reply
    )
    assert int(reply.find_one(r"([\d,]+) bytes").replace(",", "")) > 1_500_000


def test_profiles(measure):
    assert re.search(r"^ +[\d.]+ +[\d.]+  FIB$", measure("cpu", code="(burn)"), re.M)
    allocation = measure("alloc", code="(dotimes (i 50) (princ (car (conses 50000))))")
    assert float(allocation.find_one(r"function\n +([\d.]+) +[\d.]+  CONSES$")) > 90
    assert "Too little" in measure("alloc", code="(length (conses 8000))")
    assert "Too little" in measure("cpu", code="1")


def test_a_profile_says_who_called_the_hot_function(measure, agent):
    agent.call("lisp_compile", code="(defun much () (car (conses 90000)))")
    assert "\nFIB is called from BURN 100%\n" in measure("cpu", code="(burn)")
    assert "CONSES is called from MUCH" in measure("alloc", code="(dotimes (i 50) (much))")


def test_a_recursive_function_is_charged_its_allocation(measure):
    allocation = measure("alloc", code="(dotimes (i 500) (nest 100))")
    assert float(allocation.find_one(r"function\n +([\d.]+) +[\d.]+  NEST$")) > 90


def test_trace(measure):
    assert measure("trace", code="(fib 2)", functions=["fib"]) == (
        "[stdout]\n(FIB 2)\n  (FIB 1)\n  FIB returned 1\n  (FIB 0)\n  FIB returned 0\n"
        "FIB returned 1\n3 calls traced\n=> 1"
    )
    assert "21,891 calls traced, and the first 300" in measure(
        "trace", code="(fib 20)", functions="fib"
    )


def test_a_trace_is_undone_however_it_ends_and_sees_only_its_own_job(measure, agent):
    encapsulated = "(not (eq (symbol-function 'fib) (fdefinition 'fib)))"
    assert "[debugger" in measure("trace", code="(fib :x)", functions="fib, conses")
    assert "FIB" not in agent.eval("(fib 1)") and agent.eval(encapsulated).value == "T"
    assert "FIB was unwound" in agent.debug("abort")
    assert agent.eval(encapsulated).value == "NIL"


def test_memory(measure):
    assert "MiB in use" in measure("memory")
    retained = measure("memory", code="(make-array 1000000)").find_one(r"retain ([\d,]+)")
    assert 6_000_000 < int(retained.replace(",", "")) < 10_000_000


def test_bad_requests(measure):
    assert measure("time").code == measure("trace", code="1").code == "bad-argument"
    assert measure("trace", code="1", functions="fibb").code == "not-found"
    assert measure("trace", code="1", functions="car").code == "bad-argument"
