#!/usr/bin/env bash
# The seeded recipe of the two bundled models. It takes about four hours of one core, and resumes if stopped.
# Usage: examples/train-bundled-models.sh WORK_DIR     then copy the cards and weights of default-3 and looney-2018
set -euo pipefail
recipes=$(cd "$(dirname "$0")" && pwd)
cd "${1:?Give a folder with 20 GB free.}"

simulate() { [ -f "$1/manifest.csv" ] || placvol simulate --small --wide --without-placenta 0.06 -o "$@"; }
train() { [ -f "$1/report.html" ] || placvol train --pipeline "$recipes/bundled-$1.toml" -o "$@"; }

simulate plain --count 1200 --seed 1
simulate hard --count 900 --seed 2 --hard
train default-1 plain/manifest.csv
train default-2 plain/manifest.csv --from default-1
train default-3 hard/manifest.csv --from default-2

head -n 401 plain/manifest.csv > plain/first-400.csv
train looney-2018 plain/first-400.csv
