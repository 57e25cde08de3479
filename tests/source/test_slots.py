"""One slot or child of a define-object is outlined, read and edited by itself."""

import pytest

from swank_bridge.errors import BridgeError
from swank_bridge.source import COMMON_LISP
from swank_bridge.source.definitions import find, outline
from swank_bridge.source.edits import edit
from swank_bridge.source.patching import patch
from swank_bridge.source.slots import with_slots
from tests.support.agent import open_ready_agent

STAIR = """\
(defun width () 1)
(gdl:define-object STAIR (base-object)
  :documentation (:description "Steps.")
  :input-slots ("Who pays." owner site
                ("Number." Density 2 :settable) ; Oak.
                (width 9))
  :computed-slots ((mass (* 2 (the density))))
  :objects ((treads :type 'box
                    :width 2)
            #+rails (rail :type 'box))
  :computed-slots ((cost 2))
  :functions ((area (n) n)))
(define-object ramp () :computed-slots ((mass 1)))
"""


def text_of(name):
    return find(outline(STAIR, COMMON_LISP), name, COMMON_LISP).node.text


def edited(action, name, code="", text=STAIR):
    return edit(text, COMMON_LISP, "a.lisp", action, name, code).text


def test_each_label_in_the_outline_names_its_form():
    forms = list(with_slots(outline(STAIR, COMMON_LISP), COMMON_LISP))
    assert [form.name for form in forms if form.section] == [
        *("owner", "site", "density", "width", "mass", "treads", "rail", "cost", "area", "mass")
    ]
    assert all(text_of(form.label) == form.node.text for form in forms)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("density", '("Number." Density 2 :settable)'),
        ("Stair :DENSITY", '("Number." Density 2 :settable)'),
        ("define-object ramp mass", "(mass 1)"),
        ("mass @13", "(mass 1)"),
        ("owner", '"Who pays." owner'),
        ("width", "(defun width () 1)"),
        ("stair width", "(width 9)"),
    ],
)
def test_names(name, text):
    assert text_of(name) == text


def test_a_line_alone_names_the_whole_type():
    assert text_of("@7") == text_of("stair")


@pytest.mark.parametrize(
    ("name", "words"),
    [("mass", "stair mass @7\n  ramp mass @13"), ("stair densty", "Did you mean density")],
)
def test_a_doubtful_name_gets_the_choices(name, words):
    with pytest.raises(BridgeError, match=words):
        text_of(name)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("action", "name", "code", "old", "new"),
    [
        ("replace", "ramp mass", "(mass 3)", "(mass 1)", "(mass 3)"),
        ("replace", "owner", "(owner :me)", '"Who pays." owner', "(owner :me)"),
        ("replace", "rail", "(rail :type 'cone)", "(rail :type 'box)", "(rail :type 'cone)"),
        ("replace", "cost", '(cost\n "a\nb")', "(cost 2)", f'(cost\n{" " * 20}"a\nb")'),
        ("insert_after", "cost", "(tax 1)", "(cost 2)", f"(cost 2)\n{' ' * 19}(tax 1)"),
        ("insert_after", "density", "rise", "; Oak.", f"; Oak.\n{' ' * 16}rise"),
        ("insert_before", "cost", "(tax 1)", "(cost 2)", f"(tax 1)\n{' ' * 19}(cost 2)"),
        ("delete", "owner", "", '"Who pays." owner ', ""),
        ("delete", "cost", "", "(cost 2)", ""),
        ("delete", "rail", "", "\n            #+rails (rail :type 'box)", ""),
        ("delete", "stair width", "", "(width 9)", ""),
    ],
)
def test_edits_change_only_the_slot(action, name, code, old, new, newline):
    after = edited(action, name, code, STAIR.replace("\n", newline))
    assert after == STAIR.replace(old, new).replace("\n", newline)


def test_patch_looks_only_in_the_slot():
    done = patch(STAIR, COMMON_LISP, "a.lisp", "density", "2", "7")
    assert done.text == STAIR.replace("Density 2", "Density 7")


@pytest.mark.parametrize(
    "code", ["7850", "cost", "(the density)", "(* 2 (the density))", "(define-object stair ())"]
)
def test_a_formula_is_not_taken_for_a_slot(code):
    with pytest.raises(BridgeError, match=r"must be like \(name formula"):
        edited("replace", "cost", code)


def test_through_the_tools(tmp_path_factory, tmp_path):
    file = tmp_path / "stair.gendl"
    file.write_text(STAIR)
    with open_ready_agent(tmp_path_factory, "sbcl", cwd=tmp_path) as agent:

        def replace(name, code):
            return agent.call("lisp_edit", action="replace", name=name, code=code, compile=False)

        listed = agent.call("lisp_source", action="outline", file=file.name)
        assert "\n10:   stair rail    :objects #+rails\n" in listed
        assert agent.call("lisp_source", action="read", name="cost").endswith(":11:20\n(cost 2)")
        file.write_text(theirs := STAIR.replace("(cost 2)", "(cost 3)"))
        assert not replace("stair width", "(width 8)").is_error
        assert replace("cost", "(cost 4)").code == "busy"
        agent.image("undo")
        assert file.read_text() == theirs
