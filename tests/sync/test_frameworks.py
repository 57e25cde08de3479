"""A test that has left its file is gone for its framework's own runner too."""

import os

from tests.sync.conftest import is_green

# A folder with other versions of the frameworks, which then come before Debian's.
LIBRARIES = os.environ.get("SWANK_BRIDGE_TEST_LIBRARIES")


def test_a_fiveam_suite_forgets_a_deleted_test(make_system, start_agent):
    agent = start_agent(env={"CL_SOURCE_REGISTRY": f"{LIBRARIES}//:"} if LIBRARIES else {})
    old = "(5am:test old (5am:is (= 1 2)))"
    app = make_system(agent=agent, tests=f"(5am:def-suite* all) {old} (5am:test new (5am:pass))")
    assert "1 passed, 1 failed" in app.test()
    app.sed("tests", old, "")
    assert is_green(app.test())
    assert app.eval("(list (length (5am:run 'all)) (5am:get-test 'old))").value == "(1 NIL)"
