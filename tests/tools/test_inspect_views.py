"""The inspector's tree, and what a library's conventions change. Gendl itself is in tests/gendl."""

# Just enough of a library for its conventions to answer: the bridge's package is found by its name.
TEACH = """
(defclass crate () ((label :initarg :label)))
(defvar *conventions*
  (find-symbol "*CONVENTIONS*"
               (find-if (lambda (package) (and (search "SWANK-BRIDGE-" (package-name package))
                                               (find-symbol "*CONVENTIONS*" package)))
                        (list-all-packages))))
(defun unload-crate (crate) (let ((strap (list crate))) (error "Stuck: ~s" strap)))
(set *conventions*
     (list (cons :title (lambda (object) (error "Another version: ~a" (type-of object))))
           (cons :title (lambda (object) (format nil "#<crate ~a>" (slot-value object 'label))))
           (cons :hint (lambda (condition) (and (typep condition 'simple-error) "Cut the strap.")))
           (cons :internal (lambda (symbol) (eq symbol 'strap)))
           (cons :function (lambda (text) (and (equal text "unload") 'unload-crate)))))
"""


def test_a_tree_shows_nested_data_and_marks_cycles(agent):
    agent.eval("(defstruct twig name next)")
    reply = agent.inspect(
        code="""(let ((twig (make-twig :name '(1 2))))
                  (setf (twig-next twig) (list twig (make-hash-table)))
                  twig)""",
        view="tree",
    )
    assert reply.splitlines()[1:] == [
        "TWIG",
        "  0: NAME = (1 2)",
        "  1: NEXT = a proper list of 2 elements",
        "    0: <cycle: 2 levels up>",
        "    1: an EQL hash table of 0 entries",
    ]
    assert "0: 1" in agent.inspect(handle=reply.handle, part="name", view="tree")


def test_a_tree_is_bounded(agent):
    wide = "(let ((x 0)) (dotimes (i 9 x) (setf x (make-list 1000 :initial-element x))))"
    reply = agent.inspect(code=wide, view="tree")
    assert "... 988 more" in reply
    assert len(reply) < 20_000


def test_anything_has_a_tree(agent):
    for code in ("1.5", "nil", "#'car", "'#1=(1 . #1#)", "*package*", "(make-condition 'error)"):
        assert agent.inspect(code=code, view="tree").handle


def test_why_says_what_it_needs(agent):
    reply = agent.inspect(code="(list 1)", view="why", part="0")
    assert reply.code == "unsupported" and "Gendl" in reply


def test_conventions_change_only_what_the_bridge_prints(start_agent):
    agent = start_agent()
    assert not agent.eval(TEACH, timeout=300).is_error
    agent.eval("(defparameter *crate* (make-instance 'crate :label 7))")
    assert agent.eval("(list *crate* (vector *crate*))").value == "(#<crate 7> #(#<crate 7>))"
    assert agent.eval("(prin1-to-string *crate*)").value.startswith('"#<CRATE {')
    stop = agent.eval("(unload-crate *crate*)")
    assert "Stuck: (#<crate 7>)\nHint: Cut the strap." in stop
    assert "0: (UNLOAD-CRATE #<crate 7>)" in stop and "STRAP =" not in stop
    code = "(ignore-errors (unload-crate 1))"
    assert "1 call traced" in agent.call(
        "lisp_measure", kind="trace", functions=["unload"], code=code
    )
