#!/usr/bin/env bash
# The seeded recipe of the two bundled models. Each takes under an hour of one core, and resumes if stopped.
# Usage: examples/train-bundled-models.sh WORK_DIR     then copy each model's card and weights to placvol/models/
set -euo pipefail
work=${1:?Give a folder with 15 GB free.}

[ -f "$work/scans/manifest.csv" ] ||
    placvol simulate -o "$work/scans" --count 1200 --seed 1 --small --wide --without-placenta 0.06
[ -f "$work/default/report.html" ] ||
    placvol train "$work/scans/manifest.csv" -o "$work/default" --pipeline "$(dirname "$0")/bundled-default.toml"

head -n 401 "$work/scans/manifest.csv" > "$work/scans/first-400.csv"
placvol train "$work/scans/first-400.csv" -o "$work/looney-2018" --pipeline "$(dirname "$0")/bundled-oxnnet.toml"
