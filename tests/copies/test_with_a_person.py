"""A person's image can be copied and saved, and is never ended or saved unasked."""

import json

from tests.support.person import open_person


def test_a_persons_image(home, project, start_agent):
    with open_person(home, project) as person:
        person("(test-slime) (test-share)")
        person.repl("(defvar *theirs* (list 1 2))")
        agent = start_agent("--checkpoint-every", "0.002")
        agent.eval("(defun mine () :mine)", timeout=300)

        assert "a copy of" in agent.image("copy", name="try", timeout=300)
        aside = '(sb-thread:join-thread (sb-thread:make-thread (lambda () (print "in the copy"))))'
        assert agent.eval(f"{aside} (pop *theirs*)", image="try").value == "1"
        assert "a person" not in agent.call("ping_lisp", image="try")
        agent.image("stop", name="try")
        assert "(1 2)" in person.repl("*theirs*")
        assert "in the copy" not in person("(test-text (test-repl))")

        assert "Saved" in agent.image("checkpoint", label="theirs", timeout=300)
        person.repl("(push 0 *theirs*)")
        assert "auto" not in agent.image("list")
        assert "is left as it is" in agent.image("restore", label="theirs")
        assert agent.eval("(list *theirs* (mine))").value == "((1 2) :MINE)"
        assert "a person" not in agent.call("ping_lisp")
        assert "(0 1 2)" in person.repl("*theirs*")

        (record,) = [r for r in home.glob("images/*.json") if '"shared"' in r.read_text()]
        secret = json.loads(record.read_text())["secret"]
        content = next(home.glob("checkpoints/*/*.core")).read_bytes()
        assert secret.encode() not in content
        assert secret.encode("utf-32-le") not in content
