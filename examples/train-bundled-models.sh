#!/usr/bin/env bash
# The seeded recipe of the two bundled models. It takes about three hours of one core, and resumes if stopped.
# Usage: examples/train-bundled-models.sh WORK_DIR     then copy each model's card and weights to placvol/models/
set -euo pipefail
work=${1:?Give a folder with 15 GB free.}
recipes=$(dirname "$0")

[ -f "$work/scans/manifest.csv" ] ||
    placvol simulate -o "$work/scans" --count 1200 --seed 1 --small --wide --without-placenta 0.06
[ -f "$work/first-leg/report.html" ] ||
    placvol train "$work/scans/manifest.csv" -o "$work/first-leg" --pipeline "$recipes/bundled-default.toml"
[ -f "$work/default/report.html" ] ||
    placvol train "$work/scans/manifest.csv" -o "$work/default" --from "$work/first-leg" \
        --pipeline "$recipes/bundled-default-continued.toml"

head -n 401 "$work/scans/manifest.csv" > "$work/scans/first-400.csv"
placvol train "$work/scans/first-400.csv" -o "$work/looney-2018" --pipeline "$recipes/bundled-oxnnet.toml"
