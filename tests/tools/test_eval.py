import pytest


@pytest.mark.parametrize(
    ("code", "reply"),
    [
        ("(list 1\n2)", "=> (1 2)"),
        ("(list\t1\t2)", "=> (1 2)"),
        ("(list 1\r\n2)", "=> (1 2)"),
        ('(length "λ😀あ")', "=> 3"),
        ('"λ\\"\\\\"', '=> "λ\\"\\\\"'),
        ("(string (code-char #xD800))", '=> "\ufffd"'),
        ("#\\(", "=> #\\("),
        ('"a)"', '=> "a)"'),
        ("'|a)b|", "=> |a)b|"),
        ("#| ) |# 1", "=> 1"),
        ("#+nil (x) 1 ; (", "=> 1"),
        ("1 #+nil (x)", "=> 1"),
        ("; nothing", "; no values"),
        ("(values)", "; no values"),
        ("(floor 7 2)", "=> 3\n=> 1"),
        ('(progn (princ "a") (finish-output) (princ "b") 1)', "[stdout]\nab\n=> 1"),
        (
            '(princ "e" *error-output*) (warn "w") (princ "o") 1',
            "[stdout]\no\n[stderr]\ne\n[warnings]\nw\n=> 1",
        ),
        ("(defun early () (late)) (defun late () 1) (early)", "=> 1"),
        ("(let ((x (list 1 2))) (setf (cddr x) x) x)", "=> #1=(1 2 . #1#)"),
        ("(let ((x (list 1))) (setf (car x) x) x)", "=> #1=(#1#)"),
        ('(let ((s "a")) (list s s))', '=> ("a" "a")'),
    ],
)
def test_replies(agent, code, reply):
    assert agent.eval(code) == reply


def test_history_variables(agent):
    agent.eval("(floor 7 2)")
    assert agent.eval("(list * / +)").value == "(3 (3 1) (FLOOR 7 2))"


def test_the_package_follows_in_package_but_not_the_argument(agent):
    agent.eval("(defpackage :p (:use :cl)) (in-package :p)")
    assert agent.eval("*package*").value == '#<PACKAGE "P">'
    assert agent.eval("(cl:package-name cl:*package*)", package=":keyword").value == '"KEYWORD"'
    assert agent.eval("(package-name *package*)").value == '"P"'
    agent.eval("(in-package :cl-user)", package="cl-user")
    assert agent.eval("(package-name *package*)").value == '"COMMON-LISP-USER"'


def test_deleting_the_current_package_is_survived(agent):
    agent.eval("(defpackage :doomed (:use :cl)) (in-package :doomed)")
    agent.eval("(delete-package :doomed)", package="cl-user")
    assert agent.eval("(package-name *package*)").value == '"COMMON-LISP-USER"'


def test_an_unknown_package_evaluates_nothing(agent):
    reply = agent.eval("(defun cl-user::ran ())", package="cl-usr")
    assert reply.code == "unknown-package"
    assert "cl-usr" in reply and "CL-USER" in reply
    assert agent.eval("(fboundp 'ran)").value == "NIL"


@pytest.mark.parametrize(
    ("code", "where"),
    [
        ("(defun ok () 1) (defun bad (x) (+ x 1)", "line 1, column 17"),
        ("(defun ok () 1)\n  )", "line 2, column 3"),
        ('(defun ok () 1) "open', "line 1, column 17"),
    ],
)
def test_unbalanced_code_evaluates_nothing(agent, code, where):
    reply = agent.eval(code)
    assert reply.code == "syntax" and where in reply
    assert agent.eval("(fboundp 'ok)").value == "NIL"


def test_a_reader_error_says_what_ran_and_what_was_meant(agent):
    reply = agent.eval("1\n (cl:lenght nil)")
    assert reply.code == "syntax"
    assert "line 2, column 3" in reply and "Did you mean LENGTH?" in reply
    assert "The form before it was evaluated" in reply


def test_the_images_reader_has_the_last_word(start_agent):
    agent = start_agent()
    agent.eval("(set-macro-character #\\! (lambda (s c) (declare (ignore c)) (read-char s)))")
    assert agent.eval("(list !( )").value == "(#\\()"
    assert agent.eval("(list !))").value == "(#\\))"
    assert agent.eval("(defun ok ()) (list 1))").code == "syntax"
    assert agent.eval("(defun ok ()) (list 1").code == "syntax"
    assert agent.eval("(fboundp 'ok)").value == "NIL"


def test_printer_settings_are_the_agents_alone(agent):
    agent.eval("(setf *print-base* 16 *print-case* :downcase)")
    try:
        assert agent.eval("(list 255 'x)").value == "(FF x)"
        assert agent.eval("(sb-ext:symbol-global-value '*print-case*)").value == ":upcase"
        assert agent.eval("(/ 1 0)").job > 0
    finally:
        agent.eval("(setf *print-base* 10 *print-case* :upcase)")


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("signals", '(error "no")'),
        ("spins", "(loop)"),
        ("breaks", "(break)"),
        ("recurses", "(1+ (print-object x s))"),
    ],
)
def test_a_broken_printer_gives_a_placeholder(agent, name, body):
    agent.eval(f"(defclass {name} () ()) (defmethod print-object ((x {name}) s) {body})")
    assert f"(1 #<{name.upper()}: printing it" in agent.eval(f"(list 1 (make-instance '{name}))")


@pytest.mark.parametrize("body", ['(error "no")', "(loop (princ 1 s))", "(loop)"])
def test_a_broken_report_still_reaches_the_debugger(agent, body):
    agent.eval(f"(define-condition mute (error) () (:report (lambda (c s) c s {body})))")
    reply = agent.eval("(error 'mute)")
    assert reply.startswith("[debugger") and "MUTE" in reply and len(reply) < 2000


def test_a_huge_string(agent):
    reply = agent.eval(
        '(let ((s (make-string 17000000 :initial-element #\\a))) (replace s "yz" :start1 16999998))'
    )
    assert len(reply) <= 10_000
    assert reply.startswith('=> "aaa') and reply.endswith('aayz"')
    assert "17,000,000 characters" in reply
    handle = reply.find_one(r"lisp_inspect handle=([\w.]+)")
    assert 'yz"' in agent.inspect(handle=handle, page=3400)


def test_a_huge_list(agent):
    reply = agent.eval("(loop for i below 5000000 collect i)")
    assert reply.startswith("=> (0 1 2 ") and reply.endswith("4999999)")
    assert "5,000,000 elements" in reply
    handle = reply.find_one(r"lisp_inspect handle=([\w.]+)")
    assert "] 2500000" in agent.inspect(handle=handle, part=2_500_000)


def test_code_past_the_limits_is_refused(agent):
    assert agent.eval("1 " * 500_001).code == "limit"
    assert agent.eval("(" * 1001 + ")" * 1001).code == "limit"
    assert agent.eval("(length '" + "(" * 900 + ")" * 901).value == "1"


def test_a_failed_file_compilation_is_still_seen_to_fail(agent, tmp_path):
    (tmp_path / "bad.lisp").write_text('(defun bad-sum () (+ 1 "a"))')
    assert agent.eval(f'(nth-value 2 (compile-file "{tmp_path}/bad.lisp"))').value == "T"


def test_another_transport_is_unsupported(agent):
    assert agent.eval("1", mode="HTTP").code == "unsupported"
    assert agent.eval("1", mode="swank").value == "1"


def test_compile_still_reports_failure(agent):
    assert agent.eval("""(nth-value 2 (compile nil '(lambda () (+ 1 "a"))))""").value == "T"


def test_a_compiler_warning_names_its_function(agent):
    assert "in DEFUN IDLE: The variable X is" in agent.eval("(defun idle (x) 1)")
