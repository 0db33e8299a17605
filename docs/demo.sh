#!/bin/sh
# Shows a program failing, the findings, the fix, and the program passing. Run by `make demo`.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
fixture="$(dirname "$0")/../fixtures/unguarded-shared-write/torn-forward/bad/main.py"
sed 's/ *# expect:.*//' "$fixture" > "$scratch/main.py"
cd "$scratch"
echo torchmp-lint > requirements.txt

# Runs a command in view, and stops the demo unless it exits as promised.
show() {
    expected=$1
    printf '\n== %s\n' "$2"
    shift 2
    printf '$ %s\n' "$*"
    status=0
    "$@" 2>&1 || status=$?
    printf '(exit %s)\n' "$status"
    [ "$status" -eq "$expected" ]
}

show 1 "One worker reads a shared model while another is halfway through an update" python main.py
show 1 "The findings" torchmp-lint main.py
show 1 "The fix" torchmp-lint --diff main.py
show 0 "Applying it" torchmp-lint --fix main.py
show 0 "The program now passes" python main.py
