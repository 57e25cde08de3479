# shellcheck shell=sh
# The other machine's half of origin.py. The bridge types this into `sh`, and then calls these
# functions. Lines for the bridge begin with "swank-bridge-keeper:".
#
# The Lisp does not depend on any one connection. It has a private temporary folder, and a keeper
# that ends it and removes the folder once the bridge has stopped renewing its lease.

tell() { printf '\nswank-bridge-keeper: %s\n' "$*"; }
fail() { tell "failed $*"; exit 1; }

# enter FOLDER, or else fail. try_to_enter FOLDER, or else stay at home.
enter() { cd "$1" 2>/dev/null || fail "There is no folder $1. Check --ssh-path."; }
try_to_enter() { cd "$1" 2>/dev/null || :; }

# prepare PROGRAM [SWANK]
prepare() {
    command -v "$1" >/dev/null || fail "$1 is not on the PATH that ssh gives commands: $PATH"
    swank=$2
    if [ -n "$swank" ]; then
        [ -r "$swank/swank-loader.lisp" ] || fail "$swank has no swank-loader.lisp. Check --swank."
    else # The last is the best.
        for each in /usr/share/common-lisp/source/slime* \
            /usr/local/share/common-lisp/source/slime* ~/common-lisp/slime* \
            ~/quicklisp/dists/*/software/slime-* ~/.emacs.d/elpa/slime-[0-9]*; do
            [ ! -r "$each/swank-loader.lisp" ] || swank=$each
        done
    fi
    folder=$(mktemp -d "${TMPDIR:-/tmp}/swank-bridge.XXXXXXXX") || fail "mktemp failed."
    trap 'rm -rf "$folder"' EXIT
    tell "swank $swank"
    tell "folder $folder"
}

# put NAME TEXT
put() { printf '%s' "$2" >"$folder/$1"; }

# keep GRACE SETTINGS. Its output is the Lisp's input, whose end lets a Lisp with no clients go.
keep() {
    trap '' PIPE TERM
    printf '%s\n' "$2"
    silent=0
    while [ "$silent" -le "$1" ] && [ ! -e "$folder/stop" ]; do
        if [ -e "$folder/leave" ]; then
            exec >/dev/null
            [ ! -e "$folder/ended" ] || break
        elif [ -e "$folder/lease" ]; then
            rm -f "$folder/lease"
            silent=0
        else
            silent=$((silent + 1))
        fi
        [ "$(size_of_log)" -lt 8000000 ] || : >"$folder/log"
        sleep 1
    done
    end_lisp
    rm -rf "$folder"
    kill -s KILL 0 # What the Lisp started, and ourselves.
}

size_of_log() { echo $(($(wc -c <"$folder/log"))); }

end_lisp() {
    for signal in TERM 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 KILL; do
        [ -d "$folder" ] && [ ! -e "$folder/ended" ] || break
        kill -s "$signal" "$(cat "$folder/pid")" 2>/dev/null
        sleep 0.1
    done
}

# launch GRACE SETTINGS COMMAND...
launch() {
    grace=$1 settings=$2
    shift 2
    : >"$folder/log"
    trap - EXIT
    (
        trap '' HUP
        keep "$grace" "$settings" | {
            trap : TERM
            # shellcheck disable=SC2016
            sh -c 'echo $$ >"$0"; exec env "$@"' "$folder/pid" "$@" >>"$folder/log" 2>&1
            tell "ended $?" >>"$folder/log"
            : >"$folder/ended"
        }
    ) </dev/null >/dev/null 2>&1 &
}

# follow FOLDER BYTES: send the log, but for the bytes that the bridge has.
follow() {
    folder=$1 seen=$2
    [ -f "$folder/log" ] || fail "It was ended while the connection was down."
    [ "$seen" -le "$(size_of_log)" ] || seen=0
    tell "log $seen"
    tail -c "+$((seen + 1))" -f "$folder/log" </dev/null 2>/dev/null &
    follower=$!
    trap 'kill "$follower"' EXIT
}

renew() { put lease ""; }
leave() { put leave ""; exit; }
stop() { end_lisp; put stop ""; exit; }
