"""Projects whose libraries come from ocicl, qlot or Quicklisp, and Roswell's SBCL.

SWANK_BRIDGE_TEST_MANAGERS names a folder with checkouts called ocicl, qlot and quicklisp-client,
for the tests that run their code. Those download nothing.
"""

import os
import shutil
from pathlib import Path

import pytest

from swank_bridge.launch.start_files import program_here
from swank_bridge.profile import load_profile
from swank_bridge.source.disk import project_files
from tests.tools.test_clean import build, load, write_system


@pytest.fixture
def clients():
    if not (folder := os.environ.get("SWANK_BRIDGE_TEST_MANAGERS")):
        pytest.skip("SWANK_BRIDGE_TEST_MANAGERS is not set")
    return Path(folder)


def write_library(folder, version):
    write_system(folder, "dep", f"(defun version (&optional unused) {version})")


def write_app(project):
    code = '(format t "built on ~d~%" (dep::version))'
    write_system(project, "app", code, options=':depends-on ("dep")')


def pin(project, version, store="ocicl"):
    line = f"dep, registry.invalid/dep@sha256:00, dep-{version}/dep.asd\r\n"
    (project / f"{store}.csv").write_text(line)


def test_ocicls_pin_is_loaded_and_is_not_the_projects(start_agent, project):
    write_app(project)
    for version in 1, 2, 3:
        write_library(project / f"ocicl/dep-{version}", version)
    pin(project, 4)
    agent = start_agent()
    assert "Run `ocicl install`" in load(agent, "app")
    pin(project, 2)
    reply = agent.call("lisp_system", action="load", timeout=300)
    assert "built on 2" in reply and "1 style-warning in its dependencies not shown" in reply
    assert "The project has 1 system." in agent.call("lisp_system", action="list")
    write_library(project / "ocicl/dep-2", 20)
    agent.call("lisp_system", action="sync")
    assert "=> T" in agent.eval("(= 2 (dep::version))")
    pin(project, 3)
    assert "built on 3" in build(agent, "app")
    assert "dep-3/dep.asd is pinned" in load(agent, "app")
    assert "=> 3" in agent.eval("(dep::version)")
    write_system(project, "more", "", options=':depends-on ("absent")')
    assert "`ocicl install absent`" in load(agent, "more")


@pytest.mark.parametrize("store", ["ocicl", "systems"])
def test_only_a_folder_with_pins_is_left_out_of_the_projects_files(project, store):
    write_library(project / store / "dep-1", 1)
    assert len(list(project_files(project))) == 2
    pin(project, 1, store)
    assert not list(project_files(project))


def test_qlots_set_up_is_loaded_once_it_is_installed(start_agent, project):
    write_app(project)
    (project / "qlfile").write_text("ql dep\n")
    agent = start_agent()
    assert "Run `qlot install`" in load(agent, "app")
    write_library(project / ".qlot/dists/dep", 5)
    (project / ".qlot/setup.lisp").write_text(
        """(defpackage :ql-setup)
           (defvar ql-setup::*quicklisp-home* (uiop:pathname-directory-pathname *load-truename*))
           (push (merge-pathnames "dists/dep/" ql-setup::*quicklisp-home*)
                 asdf:*central-registry*)"""
    )
    assert "built on 5" in load(agent, "app")


def test_roswells_sbcl_is_taken_when_the_path_has_none(tmp_path, monkeypatch):
    programs = [tmp_path / f"impls/x86-64/linux/sbcl-bin/{v}/bin/sbcl" for v in ("2.4.0", "2.5.0")]
    for program in programs:
        program.parent.mkdir(parents=True)
        program.touch(mode=0o755)
    (tmp_path / "config").write_text("sbcl-bin.version\t0\t2.4.0\ndefault.lisp\t0\tsbcl-bin\n")
    monkeypatch.setenv("ROSWELL_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert program_here(load_profile("sbcl").launch) == str(programs[0])


def write_quicklisp(clients, home, version, *, installed=True):
    """Make a Quicklisp whose one dist has the system dep, at an address on loopback."""
    shutil.copytree(clients / "quicklisp-client", home)
    dist = home / "dists/own"
    (dist / "installed/systems").mkdir(parents=True)
    (dist / "enabled.txt").touch()
    (dist / "distinfo.txt").write_text("name: own\nversion: 1\n")
    (dist / "systems.txt").write_text("#\ndep dep dep\n")
    (dist / "releases.txt").write_text("#\ndep http://127.0.0.1:1/dep.tgz 1 0 0 dep-1 dep.asd\n")
    if installed:
        write_library(dist / "software/dep-1", version)
        (dist / "installed/systems/dep.txt").write_text("dists/own/software/dep-1/dep.asd\n")


def test_real_quicklisp_says_what_is_not_downloaded(clients, start_agent, project, tmp_path):
    write_app(project)
    write_quicklisp(clients, tmp_path / "ql", 1, installed=False)
    agent = start_agent("--load", str(tmp_path / "ql/setup.lisp"))
    for attempt in load, build:
        assert "quickload with system=dep" in attempt(agent, "app")


def test_real_qlot_takes_over_from_the_users_quicklisp(clients, start_agent, project, tmp_path):
    write_app(project)
    write_quicklisp(clients, tmp_path / "ql", 1)
    write_quicklisp(clients, project / ".qlot", 2)
    shutil.copytree(clients / "qlot/local-init", project / ".qlot/local-init")
    (project / "qlfile").write_text("ql dep\n")
    agent = start_agent("--load", str(tmp_path / "ql/setup.lisp"))
    for attempt in build, load:
        assert "built on 2" in attempt(agent, "app")


def test_real_ocicl_is_not_asked_to_install(clients, start_agent, project, tmp_path):
    write_app(project)
    for version in 1, 2:
        write_library(project / f"ocicl/dep-{version}", version)
    pin(project, 2)
    (tmp_path / "init.lisp").write_text(
        f"""(handler-bind ((warning #'muffle-warning))
              (load "{clients}/ocicl/runtime/ocicl-runtime.lisp"))
            (defvar *asked* '())
            (defun ocicl-runtime::ocicl-install (name) (push name *asked*))"""
    )
    agent = start_agent("--load", str(tmp_path / "init.lisp"))
    assert "built on 2" in load(agent, "app")
    agent.call("lisp_test", timeout=300)
    assert "finds no system typo" in load(agent, "typo")
    assert "=> NIL" in agent.eval('(swank-bridge-boot::find-installed-system "absent")')
    assert "=> NIL" in agent.eval("cl-user::*asked*")
