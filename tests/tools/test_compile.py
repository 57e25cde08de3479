def test_notes_have_a_place_a_severity_and_the_form(agent):
    reply = agent.call("lisp_compile", code='(defun noted ()\n  (list "λ" (car 1 2)))')
    assert "<code>:2:13: warning: " in reply and '    (list "λ" (car 1 2)))' in reply
    assert "Compiled and loaded: " in reply
    assert "DEFUN NOTED" in agent.image("changes")


def test_code_with_errors_is_not_loaded(agent):
    for code in ("(defun unsound () (let x))", "(defun unsound ()) (no-such:name)"):
        assert agent.call("lisp_compile", code=code).code == "compile-failed"
    assert agent.call("lisp_compile", code="(defun unsound ()").code == "syntax"
    assert agent.eval("(fboundp 'unsound)").value == "NIL"


def test_a_file_with_and_without_loading(agent, tmp_path):
    file = tmp_path / "a [1].lisp"
    file.write_text(";; café\n(defun from-file (x) 1)", encoding="latin-1")
    reply = agent.call("lisp_compile", file=str(file), load="false")
    assert "style-warning: The variable X" in reply and "not loaded" in reply
    assert agent.eval("(fboundp 'from-file)").value == "NIL"
    agent.call("lisp_compile", file=str(file))
    assert agent.eval("(from-file 0)").value == "1"
    assert list(tmp_path.iterdir()) == [file]


def test_bad_requests(agent):
    assert agent.call("lisp_compile").code == "bad-argument"
    assert agent.call("lisp_compile", file="no-such.lisp").code == "bad-argument"
    assert agent.call("lisp_compile", file="~no-such-user.lisp").code == "bad-argument"
    assert "[debugger" in agent.call("lisp_compile", code='(error "at load time")')


def test_missed_optimizations_are_one_note_a_place(agent):
    code = """(defun vague (a b) (declare (optimize speed))
                (list (* a b) (- a b) (when (and a (not a)) (print :never))))"""
    reply = agent.call("lisp_compile", code=code)
    assert reply.count("<code>:2:23: ") == reply.count("<code>:2:31: ") == 1
    assert "note: forced to do GENERIC-*" in reply
    assert "note: deleting unreachable code" in reply
    assert len(reply) < 1500
