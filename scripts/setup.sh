# shellcheck shell=bash
# Sourced by scripts/run, scripts/test and .ci/run: makes .venv and installs what is missing.
# Written for the bash 3.2 that macOS has.

root=$(CDPATH='' cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
lock=$root/requirements.lock

# An MCP client's PATH may lack even these.
for folder in /opt/homebrew/bin /usr/local/bin /usr/bin /bin; do
    [[ ! -d $folder || :$PATH: == *:$folder:* ]] || PATH=$PATH:$folder
done
export PATH

say() { printf 'swank-bridge: %s\n' "$*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# System packages

uses_apt() { [[ $OSTYPE != darwin* ]] && have apt-get; }

as_root() {
    if [[ $(id -u) == 0 ]]; then
        "$@"
    elif [[ -t 2 ]]; then
        sudo "$@"
    else
        sudo -n "$@" # Nobody is there to type a password.
    fi
}

# Install packages, named as this system's package manager names them.
install_packages() {
    if uses_apt; then
        say "installing with apt-get: $*"
        # One unreachable source fails the update, though the others may have all we need.
        as_root apt-get update -qq || true
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=120 "$@" && return
        say "that failed. Run it yourself: sudo apt-get install $*"
    elif have brew; then
        say "installing with Homebrew: $*"
        brew install "$@" && return
        say "that failed. Run it yourself: brew install $*"
    else
        say "found neither apt-get nor Homebrew. Please install: $*"
    fi
    return 1
}

# Homebrew has no SLIME. Emacs's package of it includes SWANK.
install_slime_in_emacs() {
    have emacs || install_packages emacs || return
    say "installing SLIME with Emacs's package manager"
    emacs --batch --eval "(progn (package-initialize) (package-refresh-contents)
                                 (package-install 'slime))"
}

# Python

is_new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

find_python() {
    local python
    for python in python3 python3.{15,14,13,12,11}; do
        is_new_enough "$python" && echo "$python" && return
    done
}

make_venv() {
    local python
    if ! find_python >/dev/null; then
        if uses_apt; then
            have python3 || install_packages python3 python3-venv || true
        elif have brew; then
            install_packages python || true
        fi
    fi
    python=$(find_python) || die "Python 3.11 or newer is needed, and this machine has" \
        "$(python3 --version 2>/dev/null || echo none). Install a newer one and run this again."
    "$python" -c 'import ensurepip' 2>/dev/null || install_packages "$python-venv" || exit 1
    say "making $venv"
    "$python" -m venv --clear "$venv" || exit 1
    echo "$root" >"$venv/root"
}

# A virtual environment survives neither a move nor the loss of the Python that made it.
venv_works() { [[ -x $venv/bin/python && -f $venv/root && $(<"$venv/root") == "$root" ]]; }

inputs() { cat "$lock" "$root/pyproject.toml" | cksum; }
is_current() { venv_works && [[ -f $venv/$1.stamp && $(<"$venv/$1.stamp") == "$(inputs)" ]]; }

# ensure_venv NAME PIP-OPTION: install the project, unless NAME's stamp says that this is done.
ensure_venv() {
    is_current "$1" && return
    (
        # Several MCP clients may start us at the same moment.
        if have flock; then flock 9; fi
        is_current "$1" && exit
        venv_works || make_venv
        say "installing Python packages from requirements.lock"
        cd "$root" || exit
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-input \
            "$2" requirements.lock --editable . ||
            die "pip failed. Mend what it reports, or delete $venv, and run this again."
        inputs >"$venv/$1.stamp"
    ) 9<"$lock" || exit
}

# Lisp

swank_folder() {
    "$venv/bin/python" -I -c 'from swank_bridge.launch.find_swank import find_swank
print(find_swank(None) or "")' 2>/dev/null
}

# Starting Python is slow, so its last answer is kept.
have_swank() {
    local note=$venv/swank-folder
    [[ -n ${SWANK_BRIDGE_SWANK:-} ]] && return
    [[ -f $note && -f $(<"$note")/swank-loader.lisp ]] && return
    swank_folder >"$note" && [[ -n $(<"$note") ]]
}

ensure_lisp() {
    local missing=()
    have sbcl || missing+=(sbcl)
    if uses_apt; then have_swank || missing+=(cl-swank); fi
    [[ ${#missing[@]} == 0 ]] || install_packages "${missing[@]}" || return
    have_swank || install_slime_in_emacs
}

ensure_debian_test_packages() {
    local package missing=()
    have sbcl || missing+=(sbcl)
    have emacs || missing+=(emacs-nox)
    for package in cl-swank slime elpa-package-lint ecl clisp guile-3.0 \
        cl-ppcre cl-alexandria cl-fiveam cl-rt cl-fiasco \
        cl-iterate cl-esrap cl-interpol cl-hunchentoot \
        bubblewrap openssh-client openssh-server; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    [[ ${#missing[@]} == 0 ]] || install_packages "${missing[@]}"
}

ensure_other_test_packages() {
    have sbcl || install_packages sbcl || return
    emacs --batch -f package-initialize -l slime 2>/dev/null || install_slime_in_emacs || return
    sbcl --noinform --non-interactive --eval '(require :asdf)' \
        --eval '(asdf:find-system "cl-ppcre")' >/dev/null 2>&1 && return
    say "cloning cl-ppcre into ~/common-lisp"
    git clone --quiet --depth 1 https://github.com/edicl/cl-ppcre ~/common-lisp/cl-ppcre
}

# Entry points

prepare_to_run() { is_current test || ensure_venv run --constraint; } # The tests need all of that.

prepare_to_test() {
    ensure_venv test --requirement
    if uses_apt; then ensure_debian_test_packages; else ensure_other_test_packages; fi
}
