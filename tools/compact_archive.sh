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
# Sections are joined too, since each has a long name. An operator library needs nearly all of them.
echo 'SECTIONS {
  .text : { *(.text .text.*) }
  .rodata : { *(.rodata .rodata._Z*) }
  .gcc_except_table : { *(.gcc_except_table .gcc_except_table.*) }
  .data.rel.ro : { *(.data.rel.ro .data.rel.ro.*) }
}' >joined.ld
ld -r --force-group-allocation -T joined.ld -o tenon.o ./*.o --whole-archive "$library"
# A user's object has its own copy of each inline variable, which must not count as a second one.
nm tenon.o | awk '$2 == "u" { print $3 }' >unique.txt
[[ ! -s unique.txt ]] || objcopy --weaken-symbols=unique.txt tenon.o
strip --strip-unneeded tenon.o
rm -f "$output"
ar rcsD "$output" tenon.o
