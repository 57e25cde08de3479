"""Names, reasons, parts lists and hints in real Gendl, at SWANK_BRIDGE_TEST_GENDL (HOST:PORT)."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.agent import open_agent

# How many slots have a value in the object `*s*` and in its treads.
COMPUTED = """(loop for object in (cons *s* *treads*)
                    sum (loop for name in '(mass treads stringer rails steps root-path index volume)
                              for slot = (find-symbol (string name) :gdl-acc)
                              count (and (slot-exists-p object slot)
                                         (consp (slot-value object slot)))))"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight")
    shutil.copy(Path(__file__).with_name("flight.lisp"), folder)
    return folder


@pytest.fixture(scope="module")
def loaded(tmp_path_factory, project):
    if not (address := os.environ.get("SWANK_BRIDGE_TEST_GENDL")):
        pytest.skip("needs Gendl: set SWANK_BRIDGE_TEST_GENDL to its SWANK's HOST:PORT")
    flags = ("--profile", "gendl", "--connect", address)
    with open_agent(tmp_path_factory.mktemp("state"), *flags, cwd=project) as agent:
        reply = agent.call("lisp_compile", file="flight.lisp", timeout=300)
        assert not reply.is_error, reply
        yield agent


@pytest.fixture
def gendl(loaded):
    assert loaded.eval("(defparameter *s* (make-object 'flight :rise 15))").value
    yield loaded
    loaded.tidy()


def why(gendl, part, of=""):
    return gendl.inspect(code=f"(theo *s* {of})", view="why", part=part)


def test_values_and_lists_have_names(gendl):
    assert gendl.eval("*s*").value == "#<FLIGHT root>"
    reply = gendl.eval("(vector (theo *s* (rails :left) (posts 1)) (theo *s* treads))")
    assert reply.value == "#(#<PLANK (the (rails :left) (posts 1))> #<sequence (the treads)>)"


def test_code_prints_objects_as_it_did(gendl):
    assert gendl.eval("(let ((*print-pretty* t)) (prin1-to-string *s*))").value[:11] == (
        '"#<FLIGHT {'
    )
    gendl.eval(
        """(define-object tagged (base-object))
           (defmethod print-object ((one tagged) out) (princ "<tag>" out))"""
    )
    assert gendl.eval("(list (make-object 'tagged))").value == "(<tag>)"


def test_naming_and_listing_compute_nothing(gendl):
    gendl.eval("(defparameter *treads* (list (theo *s* (treads 0))))")
    before = gendl.eval(COMPUTED).value
    assert "(the (treads 0))" in gendl.eval("*treads*")
    for view in ("parts", "tree"):
        assert not gendl.inspect(code="*s*", view=view).is_error
    assert gendl.eval(COMPUTED).value == before


def test_an_error_says_which_member(gendl):
    stop = gendl.eval("(theo *s* margins)")
    assert "0: (MARGIN #<PLANK (the (treads 2))>)" in stop
    assert "1: (MARGINS #<FLIGHT root>)" in stop
    assert "GDL-" not in stop and "+NEED" not in stop
    assert gendl.debug("eval", code="(the load-limit)").value == "0"


def test_an_error_in_a_passed_input_says_for_whom(gendl):
    stop = gendl.eval("(theo (make-object 'flight :rise :high) (treads 1) center)")
    assert "((:CENTER for TREADS) #<FLIGHT root> #<PLANK (the (treads 1))>)" in stop


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("(the mass)", "Elsewhere write (theo object ...)"),
        ("(defun selfless () (the mass))", "Elsewhere write (theo object ...)"),
        ("(mass *s*)", "mass is a message"),
        ("(theo *s* mas)", "No type has a message mas. Did you mean mass?"),
        ("(theo *s* grip)", "FLIGHT has no message grip"),
        ("(theo nil mass)", "sent to NIL, which is not a Gendl object"),
        ("(theo *s* treads mass)", "(the treads) is a sequence"),
        ("(theo *s* (rails :left) grip)", "Pass it where FLIGHT declares rails"),
        ("(make-object 'flight :rize 3)", "FLIGHT has no input :rize. Did you mean :rise?"),
        ("(theo *s* (set-slot! :rize 3))", "FLIGHT has no input :rize. Did you mean :rise?"),
        ("(define-object odd () :objects ((b :type 'box :lenght 3)))", "Did you mean :length?"),
        ("(theo *s* going)", "(the going) needs (the pitch)"),
    ],
)
def test_mistakes_get_their_hint(gendl, code, hint):
    reply = gendl.eval(code)
    assert hint in reply
    assert not [line for line in reply.splitlines() if "Did you mean" in line and "GDL-" in line]


def test_a_good_input_gets_no_warning(gendl):
    assert gendl.eval("(make-object 'flight :steps 3 :riser 1)") == "=> #<FLIGHT root>"


def test_why_shows_formula_place_uses_and_dependants(gendl):
    gendl.eval("(theo *s* cost)")
    reply = why(gendl, "mass")
    for words in (
        "(the mass) = 11130\n",
        "flight.lisp:24:21:\n  (+ (sum-elements (the treads)",
        "(the (treads *) mass) = 1890, in 5 members",
        "(the stringer mass) = 1680",
        "so far:\n  (the cost) = 22260",
    ):
        assert words in reply
    assert "And through those: (the mass), (the cost)" in why(gendl, "steps")


@pytest.mark.parametrize(
    ("of", "part", "origin", "line"),
    [
        ("", "rise", "15, passed to make-object", 17),
        ("", ":STEPS", "5, the default", 19),
        ("(treads 2)", "density", "700, inherited from #<FLIGHT root>", 18),
        ("(rails :left) (posts 0)", "density", "700, inherited from #<FLIGHT root>", 18),
        ("(treads 2)", "load-limit", "0, passed by its parent", 34),
        ("(treads 2)", "finish", ":OILED, the default", 7),
        ("stringer", "finish", ":PAINTED, passed by its parent, in :parameters", 37),
        ("(rails :left)", "grip", "required, and not given", 13),
        ("treads", "number-of-elements", "(:size (the steps))", 32),
        ("", "now", "It is not cached", 30),
        ("", "margins", "It signals DIVISION-BY-ZERO", 27),
        ("", "going", "A cycle of slots", 28),
    ],
)
def test_why_says_where_a_value_comes_from(gendl, of, part, origin, line):
    reply = why(gendl, part, of)
    assert origin in reply and f"flight.lisp:{line}:" in reply


def test_why_follows_a_changed_model(gendl):
    gendl.eval("(theo *s* mass) (theo *s* (set-slot! :steps 2))")
    assert "2, set by set-slot!" in why(gendl, "steps")
    assert "in 2 members" in why(gendl, "mass")
    assert "(the (treads *) density) = 700, in 2 members" in why(gendl, "density")


def test_why_owns_up_to_a_branch_that_is_no_longer_taken(gendl):
    gendl.eval(
        """(define-object fork () :input-slots ((left? t :settable) (a 1) (b 2))
             :computed-slots ((way (if (the left?) (the a) (the b)))))"""
    )
    reply = gendl.inspect(code="(make-object 'fork)", view="why", part="way")
    assert "this time or an earlier one" in reply and "(the a) = 1" in reply


def test_why_refuses_what_it_cannot_explain(gendl):
    assert "Did you mean mass?" in why(gendl, "mas")
    assert "is a function" in why(gendl, "mass-of")
    assert "needs part" in gendl.inspect(code="*s*", view="why")


def test_a_parts_list(gendl):
    fresh = gendl.inspect(code="*s*", view="tree")
    assert "treads: ? x PLANK, not made yet" in fresh and "(theo object leaves)" in fresh
    gendl.eval("(theo *s* leaves)")
    assert gendl.inspect(code="*s*", view="tree").splitlines()[1:] == [
        "  stringer: 1 x PLANK",
        "  treads: 5 x PLANK",
        "  rails: 2 x RAIL",
        "    posts: 2 x PLANK",
        "  gauge: 1 x BOX, hidden, not made yet",
        "The leaves are 10 x PLANK.",
    ]


def test_a_sequence_shows_its_members_however_reached(gendl):
    held = gendl.inspect(code="(list (theo *s* rails))").handle
    assert "1: :right = #<RAIL (the (rails :right))>" in gendl.inspect(handle=held, part="0")
    by_code = gendl.inspect(code="(theo *s* treads)")
    assert "4: #<PLANK (the (treads 4))>" in by_code
    assert gendl.inspect(code="*s*", part="treads") == by_code


@pytest.mark.parametrize(
    ("name", "kind", "found"),
    [
        ("mass", "definitions", "flight.lisp:24:21 mass, among the computed slots of FLIGHT"),
        ("grip", "definitions", "flight.lisp:13:17 grip"),
        ("mass", "callers", "flight.lisp:26:31 cost of FLIGHT"),
        ("riser", "references", "flight.lisp:35:64 :center for treads, in FLIGHT"),
        ("mass", "callees", "volume, among the computed slots of BOX"),
        (":load-limit", "binds", "flight.lisp:34:21 :load-limit for treads"),
        ("load-limit", "sets", "flight.lisp:34:21 :load-limit for treads"),
        ("steps", "sets", "flight.lisp:43:3 SHORTEN-FLIGHT"),
        ("density", "specializes", "density, among the inputs of PLANK"),
        ("mass", "macroexpands", "none"),
        ("load-limit", "uses", "flight.lisp:34:21 :load-limit for treads"),
        ("mas", "callers", "Did you mean MASS"),
    ],
)
def test_every_kind_of_xref_takes_a_bare_message(gendl, name, kind, found):
    assert found in gendl.xref(name, kind)


def test_a_slot_is_found_in_a_file_as_people_save_it(gendl, project):
    (project / "saved.lisp").write_text(
        "\ufeff(in-package :gdl-user)\n;; é (x\n(GDL:DEFINE-OBJECT Saved (base-object)\n"
        ' :Computed-Slots (#+nil (gloss 0)\n  #| (gloss |# (paren #\\( )\n ("é (" :GLOSS 1)))\n',
        encoding="utf-8",
        newline="\r\n",
    )
    gendl.call("lisp_compile", file="saved.lisp")
    assert "saved.lisp:6:9 gloss" in gendl.xref("gloss")


def test_a_probed_slot_can_be_stepped(gendl):
    gendl.call("lisp_probe", action="add", symbol="riser", stop=True, debug=True)
    try:
        assert "PROBE-STOP" in gendl.eval("(theo *s* riser)")
        assert "0: (RISER #<FLIGHT root>)" in gendl.debug("step")
    finally:
        gendl.call("lisp_probe", action="remove")


def test_trace_and_probes_take_a_bare_message(gendl):
    traced = gendl.call(
        "lisp_measure", kind="trace", functions=["mass", "length"], code="(theo *s* cost)"
    )
    assert "(LENGTH #<PLANK (the (treads 3))>)" in traced and "MASS returned 11130" in traced
    gendl.call("lisp_probe", action="add", symbol="mass", when="(eql result 1680)")
    try:
        assert "(MASS #<PLANK (the stringer)>) => 1680" in gendl.eval("(theo *s* stringer mass)")
    finally:
        assert "MASS" in gendl.call("lisp_probe", action="remove", symbol=":mass")
