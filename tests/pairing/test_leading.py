"""The person hands the agent a task, and nothing that the agent does takes their keyboard."""

import json

import pytest

from tests.support.agent import open_agent
from tests.support.machine import PATIENCE, eventually
from tests.support.raw import RawClient

SELECTED = "(list (selected-window) (window-buffer) (window-point))"


def wait(agent, timeout=PATIENCE):
    return agent.call("lisp_editor", action="wait", timeout=timeout)


@pytest.fixture
def typing(lead):
    """The person's window, with a file in it, which must be as it was after the test."""
    lead.person(f'(delete-other-windows) (find-file "{lead.project}/notes.lisp")')
    before = lead.person(SELECTED)
    return lambda: lead.person(SELECTED) == before


def test_one_key_has_the_agent_mend_the_live_stack(lead):
    person, agent = lead.person, lead.agent
    person.repl('(defun cost (item) (error "No cost for ~s." item))')
    waiting = agent.begin("lisp_editor", action="wait", timeout=PATIENCE)
    person.type("(list :total (cost :jam))")
    person.press("F", "(test-debugger)")
    request = waiting.result()
    assert request.startswith("[request] Fix this.\ndebugger: No cost for :JAM.")
    assert "(COST :JAM)" in request
    person.sees("you ask [taken]")
    person("(select-window (display-buffer (test-debugger)))")
    window = person("(window-parameter nil (set-window-parameter nil 'mine 'mine))")
    assert "[debugger" in agent.debug("take_over", job=request.find_one(r"take_over job=(\d+)"))
    person("(test-await (null (ide sldb-buffers)))")
    assert person("(window-parameter nil 'mine)") == window
    agent.eval("(defun cost (item) (declare (ignore item)) :mended)")
    agent.debug("retry_frame")
    person.sees("(:TOTAL :MENDED)", "(test-repl)")


def test_a_request_comes_with_the_next_reply_and_only_once(lead):
    (lead.project / "a.lisp").write_text('(in-package :cl-user)\n\n(defun greet () "λ ~a \\"")\n')
    lead.person(f'(find-file "{lead.project}/a.lisp") (search-forward "greet")')
    lead.person(
        '(set-buffer "a.lisp") (lisply-bridge-send "Say \\"it\\" 100% louder, λ") (test-settle)'
    )
    lead.person.sees("no agent has taken it yet")
    reply = lead.agent.eval("(+ 1 2)")
    assert reply.startswith('=> 3\n[request] Say "it" 100% louder, λ\npoint: ')
    assert '(defun greet () "λ ~a \\"")' in reply
    assert "[request]" not in lead.agent.eval("1")
    assert wait(lead.agent, timeout=0).startswith("; nothing came")


def test_many_long_requests_all_arrive_whole(lead):
    for number in range(4):
        lead.person(f'(lisply-bridge-send "{number}{"x" * 2_400}.") (test-settle)')
    replies = wait(lead.agent) + wait(lead.agent)
    assert all(f"[request] {number}{'x' * 2_400}." in replies for number in range(4))


def test_a_request_can_be_withdrawn(lead):
    lead.person('(lisply-bridge-send "Never mind") (test-settle)')
    lead.person.press("k")
    lead.person.sees("[withdrawn]")
    assert "[request]" not in lead.agent.eval("1")


def test_objects_are_sent_live(lead):
    person, agent = lead.person, lead.agent
    person.repl("(defparameter *sent* (vector :first (list :second)))")
    person.repl("*sent*")
    person('(set-buffer (test-repl)) (search-backward ":FIRST") (lisply-bridge-send "This")')
    assert "(:SECOND)" in agent.inspect(handle=wait(agent).handle)
    person('(ide slime-inspect "*sent*") (test-settle)')
    person('(set-buffer (window-buffer)) (goto-char 1) (lisply-bridge-send "The whole")')
    assert ":FIRST" in agent.inspect(handle=wait(agent).handle)
    person('(set-buffer (window-buffer)) (goto-char (point-max)) (search-backward ":SECOND")'
           '(lisply-bridge-send "A part")')  # fmt: skip
    part = agent.inspect(handle=wait(agent).handle)
    assert ":SECOND" in part and ":FIRST" not in part


def test_compiler_notes_and_the_debugger_are_in_the_context(lead):
    person, agent = lead.person, lead.agent
    (file := lead.project / "noted.lisp").write_text("\n(defun noted (idle) 1)\n")
    person(f'(find-file "{file}") (ide slime-compile-and-load-file)')
    person("(test-await (ide slime-compiler-notes)) (test-settle)")
    person.type('(error "Mine alone")')
    person.sldb()
    context = agent.call("lisp_editor", action="context")
    assert f"compiler note: {file}:2: style-warning: The variable IDLE" in context
    assert "debugger: Mine alone" in context
    person("(with-current-buffer (test-debugger) (ide sldb-quit))")
    person(f'(find-file "{file}") (goto-char 3) (lisply-bridge-send "Why?")')
    assert "The variable IDLE" in wait(agent)


def test_waking_functions_get_the_words_though_one_fails(lead):
    lead.person("""(setq lisply-bridge-send-functions
                         (list #'lisply-bridge-wake-gptel (lambda (text) (setq test-woken text))))
                   (lisply-bridge-send "Wake up") (test-settle)
                   (setq lisply-bridge-send-functions nil)""")
    assert "[request] Wake up" in lead.person("test-woken")
    assert "[request] Wake up" in wait(lead.agent)


def test_a_client_with_a_channel_is_woken(lead):
    with RawClient(lead.home, "--project", lead.project) as client:
        client.send("tools/call", {"name": "lisp_eval", "arguments": {"code": "1"}})
        assert "=> 1" in client.process.stdout.readline().decode()
        lead.person('(lisply-bridge-send "Over the channel")')
        pushed = json.loads(client.process.stdout.readline())
    assert pushed["method"] == "notifications/claude/channel"
    assert "[request] Over the channel" in pushed["params"]["content"]
    assert "[request] Over the channel" in wait(lead.agent)  # A push is no proof that it was read.


def test_a_request_waits_for_an_agent_and_outlasts_the_person(person, home, project):
    person('(test-slime) (test-share) (lisply-bridge-send "For later") (test-settle)')
    person.sees("it waits for an agent to join", "(messages-buffer)")
    person.disconnect()
    with open_agent(home, cwd=project) as agent:
        assert "[request] For later" in agent.eval("1", timeout=300)


def test_a_wait_ends_when_a_thread_stops_with_nobody_there(start_agent, gate):
    agent = start_agent()
    agent.eval(f'(sb-thread:make-thread (lambda () {gate} (error "alone")))', timeout=300)
    waiting = agent.begin("lisp_editor", action="wait", timeout=PATIENCE)
    gate.open()
    assert "alone" in agent.debug("show", job=waiting.result().find_one(r"show job=(\d+)"))
    assert "No person's Emacs" in wait(agent, timeout=0)


def test_a_failing_thread_is_shown_but_not_selected_and_ends_a_wait(lead, typing):
    lead.agent.eval('(sb-thread:make-thread (lambda () (error "of the agent")) :name "helper")')
    assert "of the agent" in lead.person.sldb()
    assert typing() and lead.person("(windowp (get-buffer-window (test-debugger)))") == "t"
    assert "Thread helper has stopped" in wait(lead.agent)
    lead.person("(with-current-buffer (test-debugger) (ide sldb-abort))")


def test_a_thread_that_reads_does_not_select_the_repl(lead, typing):
    if lead.ide == "sly":
        pytest.skip("SLY does not give other threads its REPL's input")
    lead.agent.eval("(defparameter *reader* (sb-thread:make-thread (lambda () (read *query-io*))))")
    lead.person("(test-await-reading)")
    assert typing()
    lead.person.type(":answer ")
    assert lead.agent.eval("(sb-thread:join-thread *reader*)").value == ":ANSWER"


def test_a_hand_over_is_announced_but_not_selected_and_o_hands_it_back(lead, typing):
    person, agent = lead.person, lead.agent
    person("(add-hook 'lisply-bridge-attention-functions (lambda (why) (setq test-why why)))")
    job = agent.eval('(error "Yours")').job
    call = agent.begin("lisp_debug", action="hand_over")
    assert "Yours" in person.sldb() and typing()
    assert "hands you its debugger" in person("test-why")
    person.press("O", "(test-debugger)")
    assert f"handed job {job} back" in call.result() and "offers" not in call.result()
    person("(test-await (null (ide sldb-buffers)))")
    call = agent.begin("lisp_debug", action="hand_over")
    person.press("F", "(test-debugger)")
    assert f"your job {job}" in call.result() + agent.eval("1")
    assert typing()


def test_the_persons_own_error_is_selected_as_ever(lead, typing):
    lead.person.type('(error "Typed")')
    assert "Typed" in lead.person.sldb() and not typing()
    lead.person("(with-current-buffer (test-debugger) (ide sldb-quit))")


def test_taking_over_a_second_level_leaves_no_error_behind(lead):
    person, agent = lead.person, lead.agent
    person.type('(error "First")')
    person("""(with-current-buffer (test-debugger)
                (ide sldb-eval-in-frame 0 "(error \\"Second\\")" "CL-USER"))""")
    eventually(lambda: "Second" in person.sldb())
    person.press("O", "(test-debugger)")
    assert "offers you their debugger" in wait(agent)
    assert "Second" in agent.debug("take_over")
    agent.debug("abort")
    eventually(lambda: "(2)" in person.repl("(list 2)"))


def test_the_agents_values_can_be_inspected_and_its_definitions_visited(lead):
    person, agent = lead.person, lead.agent
    agent.eval('(defun spoken (n)\n  ;; Only the text has this.\n  (error "~a" n))')
    person('(ide slime-edit-definition "spoken")')
    assert "Only the text has this" in person("(test-text (window-buffer))")
    person("(kill-buffer (window-buffer))")
    person.type("(list (spoken 1))")
    person.press("v", "(test-debugger)", at="0: (SPOKEN")
    source = person("(test-text (test-await (get-buffer (ide slime-buffer-name :source))))")
    person("(with-current-buffer (test-debugger) (ide sldb-quit)) (test-settle)")
    assert "(error" in source.lower()
    person.sees("=> SPOKEN")
    person.press("v")
    assert "Only the text has this" in person("(test-text (window-buffer))")
    agent.eval("(make-array 2 :initial-element :inspected)")
    person.sees("=> #(")
    person.press("I")
    eventually(lambda: "Adjustable" in person("(test-text (window-buffer))"))
    assert ":INSPECTED" in person("(test-text (window-buffer))")
