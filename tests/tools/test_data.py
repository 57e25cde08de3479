import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swank_bridge.protocol.packing import pack, unpack

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)


def get(agent, code):
    return agent.call("lisp_data", action="get", code=code)


def put(agent, value, name="*data*"):
    return agent.call("lisp_data", action="set", name=name, json=json.dumps(value))


@given(value=JSON)
def test_any_json_survives_the_round_trip(shared_agent, value):
    assert repr(unpack(pack(value))) == repr(value)
    assert not put(shared_agent, value).is_error
    assert repr(json.loads(get(shared_agent, "*data*"))) == repr(value)


def test_what_the_lisp_sees(agent):
    put(agent, [1, 2.5, True, False, None, "#.(quit)", []])
    assert agent.eval("*data*").value == '#(1 2.5d0 T NIL :NULL "#.(quit)" #())'
    put(agent, {"big": -(10**5000)})
    assert agent.eval('(= (gethash "big" *data*) (- (expt 10 5000)))').value == "T"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        (
            "(list 0.1 -0d0 :key 'sym #\\a (expt 2 64))",
            '[0.1,-0.0,"key","sym","a",18446744073709551616]',
        ),
        ("'((:a . 1) (:b 2 3))", '{"a":1,"b":[2,3]}'),
        ("(progn (defstruct point x) (make-point :x 1))", '{"x":1}'),
        ("#2a((1 2) (3 4))", '{"shape":[2,2],"element_type":"t","data":[1,2,3,4]}'),
        ("#*10", '{"shape":[2],"element_type":"bit","data":[1,0]}'),
    ],
)
def test_get(agent, code, text):
    assert get(agent, code) == text


def test_dense_arrays(agent):
    dense = {"shape": [2, 3], "element_type": "(unsigned-byte 8)", "data": [1, 2, 3, 4, 5, 6]}
    put(agent, dense)
    assert agent.eval("(list (type-of *data*) (aref *data* 1 0))").value == (
        "((SIMPLE-ARRAY (UNSIGNED-BYTE 8) (2 3)) 4)"
    )
    assert json.loads(get(agent, "*data*")) == dense
    for wrong in ({"shape": [7]}, {"element_type": "#.(quit)"}, {"data": [1, 2, 3, 4, 5, 256]}):
        assert put(agent, dense | wrong).code == "bad-argument"


def test_a_million_numbers(agent):
    generator = random.Random(1)
    numbers = [generator.random() for _ in range(1_000_000)]
    put(agent, numbers)
    reply = get(agent, "*data*")
    assert len(reply) <= 10_000
    uri = f"swank-bridge://output/{reply.handle}"
    assert (
        json.loads(agent.portal.call(agent.client.read_resource, uri).contents[0].text) == numbers
    )


@pytest.mark.parametrize(
    "code",
    [
        "1/3",
        "#'car",
        "'(1 . 2)",
        "'#1=(1 . #1#)",
        "'#1=(#1#)",
        "sb-ext:double-float-positive-infinity",
    ],
)
def test_what_json_cannot_hold(agent, code):
    assert get(agent, code).code == "bad-argument"


def test_bad_input(agent):
    for text in ("{", "NaN", "1e999"):
        assert agent.call("lisp_data", action="set", name="*x*", json=text).code == "bad-argument"
    for name in ("pi", ":key", "*package*", "nil"):
        assert put(agent, 1, name).code == "bad-argument"
    assert agent.call("lisp_data", action="set", name="*x*", json={"a": 1}).startswith(
        "*X* = #<HASH"
    )
