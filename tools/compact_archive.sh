#!/usr/bin/env bash
# usage: compact_archive.sh OUTPUT LIBTENON_C LIBTENON
# Makes the wheel's static library. Linking the objects into one leaves a single copy of each inline
# function, and of its long name.
set -euo pipefail
output=$(realpath "$1") c_api=$(realpath "$2") library=$(realpath "$3")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# An operator library has a registry of its own.
ar x "$c_api"
rm ./*stock*.o
ld -r -o tenon.o ./*.o --whole-archive "$library"
strip --strip-unneeded tenon.o
rm -f "$output"
ar rcsD "$output" tenon.o
