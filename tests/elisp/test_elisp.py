"""lisply-bridge.el in a real Emacs: its ERT tests, its style and the ways to install it."""

import shutil
import subprocess
from pathlib import Path

import pytest

from swank_bridge.cli import main
from tests.support.agent import PROGRAM, environment
from tests.support.machine import missing, need
from tests.support.person import IDES, emacs_command, emacs_variables

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PACKAGE = ROOT / "elisp" / "lisply-bridge.el"


@pytest.fixture
def emacs(tmp_path, home):
    def run(*arguments, ide="slime"):
        done = subprocess.run(
            [*emacs_command(), *map(str, arguments)],
            env=environment(home, TMPDIR=str(tmp_path), **emacs_variables(ide)),
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.mark.parametrize("suite", sorted(HERE.glob("*-tests.el")), ids=lambda path: path.stem)
@pytest.mark.parametrize("ide", IDES)
def test_ert(suite, ide, emacs):
    need("sbcl")
    loads = ["-L", PACKAGE.parent, "-l", HERE / "support.el", "-l", suite]
    emacs(*loads, "-f", "ert-run-tests-batch-and-exit", ide=ide)


def test_the_package_carries_the_current_listener(emacs):
    carried = emacs("-l", PACKAGE, "--eval", "(princ lisply-bridge--listener-source)").stdout
    source = (ROOT / "swank_bridge/runtime/listener.lisp").read_text(encoding="utf-8")
    assert carried == source, "run scripts/generate"


def test_checkdoc_finds_nothing(emacs):
    assert PACKAGE.name not in emacs("--eval", f'(checkdoc-file "{PACKAGE}")').stderr


def test_package_lint_finds_nothing(emacs):
    if emacs("--eval", '(princ (locate-library "package-lint"))').stdout == "nil":
        missing("package-lint")
    # It looks for SLIME in the archives. Let it see what is installed instead.
    lint = """(let ((package-archive-contents package-alist))
                (dolist (finding (package-lint-buffer)) (princ (format "%S\\n" finding))))"""
    findings = emacs("-l", "package-lint", PACKAGE, "--eval", lint).stdout.splitlines()
    # Debian's package-lint is older than Emacs 28, and takes that for unreleased.
    assert [each for each in findings if "in all released Emacs versions" not in each] == []


def test_the_file_installs_alone_and_compiles_cleanly(emacs, tmp_path):
    alone = shutil.copy(PACKAGE, tmp_path)
    install = f'(let ((package-user-dir "{tmp_path}/elpa")) (package-install-file "{alone}"))'
    assert "Warning" not in emacs("--eval", install).stderr
    (installed,) = (tmp_path / "elpa").glob("lisply-bridge-*")
    assert (installed / "lisply-bridge.elc").exists()
    use = "(progn (lisply-bridge-status) (princ (buffer-string)))"
    shown = emacs("-L", installed, "-l", "lisply-bridge-autoloads", "--eval", use).stdout
    assert "No image is shared" in shown


def test_config_prints_an_init_file_that_works(emacs, tmp_path):
    state = tmp_path / 'a "quoted" \\ stäte'
    init = tmp_path / "init.el"
    init.write_bytes(subprocess.check_output([PROGRAM, "config", "emacs"], env=environment(state)))
    cookies = PACKAGE.read_text(encoding="utf-8").split(";;;###autoload\n(defun ")[1:]
    assert all(f"(autoload '{each.split()[0]} ".encode() in init.read_bytes() for each in cookies)
    use = """(progn (lisply-bridge-status)
                    (princ (list lisply-bridge-program (lisply-bridge--records-folder))))"""
    assert emacs("-l", init, "--eval", use).stdout == f"({PROGRAM} {state}/images/)"


@pytest.mark.parametrize(
    ("client", "feature", "parts"),
    [
        ("mcp.el", "mcp-hub", "(nth 2 it) (plist-get (nth 6 it) :SWANK_BRIDGE_HOME)"),
        ("agent-shell", "agent-shell", "(alist-get 'command it) (cdadar (alist-get 'env it))"),
    ],
)
def test_config_prints_entries_that_emacs_reads(emacs, tmp_path, client, feature, parts):
    state, init = tmp_path / 'a "quoted" \\ stäte', tmp_path / "init.el"
    init.write_bytes(subprocess.check_output([PROGRAM, "config", client], env=environment(state)))
    servers = "mcp-hub-servers" if client == "mcp.el" else "agent-shell-mcp-servers"
    use = f"""(progn (set '{servers} nil) (provide '{feature})
                     (let ((it (car {servers}))) (princ (list {parts}))))"""
    assert emacs("-l", init, "--eval", use).stdout == f"({PROGRAM} {state})"


def test_config_names_a_copy_if_the_program_runs_from_a_cache(home, monkeypatch, capsys):
    monkeypatch.setenv("SWANK_BRIDGE_HOME", str(home))
    monkeypatch.setattr("sys.prefix", "/cache/uv/archive-v0/abc")
    assert main(["config", "emacs"]) == 0
    assert f'(add-to-list \'load-path "{home}/elisp")' in capsys.readouterr().out
    assert (home / "elisp" / PACKAGE.name).read_bytes() == PACKAGE.read_bytes()


def test_on_windows_the_state_folder_is_where_python_has_it(emacs, tmp_path):
    use = f"""(progn (setenv "SWANK_BRIDGE_HOME") (setenv "HOME" "{tmp_path}/AppData")
                     (setenv "USERPROFILE" "{tmp_path}/user")
                     (defalias 'w32-convert-standard-filename #'identity)
                     (let ((system-type 'windows-nt))
                       (lisply-swank--write-record 1 "secret")
                       (princ (caar (lisply-bridge--records)))))"""
    found = emacs("-L", PACKAGE.parent, "-l", PACKAGE, "-l", "lisply-swank", "--eval", use).stdout
    assert Path(found).parent == tmp_path / "user/.swank-bridge/images"


def test_config_takes_no_flags_for_emacs():
    done = subprocess.run([PROGRAM, "config", "emacs", "--keep"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "lisply-bridge-profile" in done.stderr
