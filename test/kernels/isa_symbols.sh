#!/bin/sh
# Usage: isa_symbols.sh NM LIBRARY...
#
# The linker keeps one copy of an inline function for all its callers, perhaps the one built for
# AVX-512. So each symbol in libtenon_ISA.a must have ISA in its name, which no other library can.
set -eu
nm=$1
shift
for library; do
  isa=${library##*libtenon_}
  isa=${isa#low_precision_}
  isa=${isa%.a}
  symbols=$("$nm" --defined-only --extern-only --demangle "$library" | grep ' [TWVDRBu] ')
  echo "$symbols" | grep -Eq "simd::${isa}(::narrow)?_loops"
  # Exception tables add data of their own, which holds no instructions.
  if echo "$symbols" | grep -Ev "simd(::|_)$isa|DW\.ref\.|__clang_call_terminate"; then
    echo "$library shares the symbols above" >&2
    exit 1
  fi
done
