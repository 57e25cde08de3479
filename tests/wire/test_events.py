import pytest

from swank_bridge import wire
from swank_bridge.wire import Keyword, ProtocolError, parse_event

DEBUG = """(:debug 5 1 ("Oops." "   [Condition of type SIMPLE-ERROR]" nil)
  (("*ABORT" "Return to top level.")) ((0 "(F)" (:restartable t)) (1 "(G)")) (7 3))"""

SAMPLES = {
    "(:return (:ok (1)) 7)": wire.Return(7, [1]),
    '(:return (:abort "NIL") 7)': wire.Abort(7, "NIL"),
    "(:return (:abort) 7)": wire.Abort(7, ""),
    '(:invalid-rpc 7 "m")': wire.InvalidRpc(7, "m"),
    '(:reader-error "(:emacs-rex a:b t 7)" "m")': wire.ReaderError("(:emacs-rex a:b t 7)", "m", 7),
    '(:reader-error "(:other a:b 7)" "m")': wire.ReaderError("(:other a:b 7)", "m"),
    "(:ping 5 2)": wire.Ping(5, 2),
    '(:write-string "a")': wire.WriteString("a"),
    '(:write-string "a" :repl-result)': wire.WriteString("a", Keyword("repl-result")),
    '(:write-string "a" nil 5)': wire.WriteString("a", None, 5),
    '(:write-string "a" 0 nil)': wire.WriteString("a", 0),
    '(:write-image (1) "a")': wire.WriteImage([1], "a"),
    "(:new-repl-output)": wire.NewReplOutput(),
    "(:presentation-start 1 :repl-result)": wire.PresentationStart(1, Keyword("repl-result")),
    "(:presentation-end 1 nil)": wire.PresentationEnd(1),
    "(:channel-send 1 (:prompt))": wire.ChannelSend(1, [Keyword("prompt")]),
    '(:invalid-channel 1 "m")': wire.InvalidChannel(1, "m"),
    DEBUG: wire.Debug(
        thread=5,
        level=1,
        message="Oops.",
        condition_type="SIMPLE-ERROR",
        extras=[],
        restarts=(wire.Restart("*ABORT", "Return to top level."),),
        frames=(wire.StackFrame(0, "(F)", restartable=True), wire.StackFrame(1, "(G)")),
        pending=(7, 3),
    ),
    "(:debug-activate 5 1 t)": wire.DebugActivate(5, 1, select=True),
    "(:debug-activate 5 1)": wire.DebugActivate(5, 1),
    "(:debug-return 5 1 nil)": wire.DebugReturn(5, 1),
    '(:debug-condition 5 "m")': wire.DebugCondition(5, "m"),
    "(:read-string 5 2)": wire.ReadString(5, 2),
    "(:read-aborted 5 2)": wire.ReadAborted(5, 2),
    '(:y-or-n-p 5 2 "q")': wire.YOrNP(5, 2, "q"),
    '(:read-from-minibuffer 5 2 "p" nil)': wire.ReadFromMinibuffer(5, 2, "p"),
    '(:read-from-minibuffer 5 2 "p" "i")': wire.ReadFromMinibuffer(5, 2, "p", "i"),
    '(:eval 5 2 "(f)")': wire.Eval(5, 2, "(f)"),
    '(:ed-rpc 5 2 "f" 1 2)': wire.EdRpc(5, 2, "f", (1, 2)),
    "(:inspect (1) nil nil)": wire.Inspect([1]),
    "(:inspect (1) 5 2)": wire.Inspect([1], 5, 2),
    '(:eval-no-wait "(f)")': wire.EvalNoWait("(f)"),
    '(:ed-rpc-no-wait "f" 1)': wire.EdRpcNoWait("f", (1,)),
    "(:ed nil)": wire.Ed([]),
    '(:background-message "m")': wire.BackgroundMessage("m"),
    '(:new-package "COMMON-LISP" "CL")': wire.NewPackage("COMMON-LISP", "CL"),
    "(:new-features (:x86-64))": wire.NewFeatures([Keyword("x86-64")]),
    '(:indentation-update (("m" 1)))': wire.IndentationUpdate([["m", 1]]),
    "(:test-delay 0.5)": wire.Delay(0.5),
    "(:novel 1)": wire.Unknown("novel", (1,)),
    "(:write-string 1)": wire.Unknown("write-string", (1,)),
}


@pytest.mark.parametrize(("payload", "event"), SAMPLES.items())
def test_events(payload, event):
    assert parse_event(payload) == event


def test_every_event_has_a_sample():
    sampled = {type(event).__name__ for event in SAMPLES.values()} | {"UnreadableReturn"}
    assert sampled == {event.__name__ for event in wire.Event.__subclasses__()}


def test_an_unreadable_value_keeps_its_request_number():
    event = parse_event('(:return (:ok #<PACKAGE "A">) 7)')
    assert isinstance(event, wire.UnreadableReturn)
    assert event.id == 7


@pytest.mark.parametrize(
    "payload",
    ["nil", '"text"', "(ping 1 2)", "(:return 1)", "(:ping", "(:debug 1 1 (1 2) (3) () ())"],
)
def test_what_is_no_event_is_a_protocol_error(payload):
    with pytest.raises(ProtocolError):
        parse_event(payload)
