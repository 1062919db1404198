#!/bin/sh
# Installs this checkout on a node, at the versions in constraints.txt. `ray up` runs it.
set -eu
checkout=$(dirname "$0")/..
[ -x ~/landrace-env/bin/pip ] || python3 -m venv ~/landrace-env
~/landrace-env/bin/pip install --quiet --constraint "$checkout/constraints.txt" "$checkout"
grep -qs landrace-env ~/.bashrc || echo 'export PATH="$HOME/landrace-env/bin:$PATH"' >>~/.bashrc
