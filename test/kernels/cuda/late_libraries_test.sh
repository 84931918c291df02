#!/usr/bin/env bash
# usage: late_libraries_test.sh CUDA_TESTS
# Hides cuFFT and cuSOLVER behind empty files, and then behind a library that has none of their
# functions, as one that is too old lacks some.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for stand_in in /dev/null "${LD_LIBRARY_PATH%%:*}/libcuda.so.1"; do
  for file in "$work"/lib{cufft,cusolver}.so.{11..14}; do ln -sf "$stand_in" "$file"; done
  LD_LIBRARY_PATH=$work:$LD_LIBRARY_PATH "$1" --no-skip --test-case='without cuFFT*' |
    grep -E 'test cases: +1 \| +1 passed'
done
