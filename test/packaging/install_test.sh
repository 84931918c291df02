#!/usr/bin/env bash
# usage: install_test.sh BUILD_DIR QUICKSTART COMPILER...
# Builds the quickstart against an installed Tenon, and checks that it links only what it names.
set -euo pipefail
build=$1 quickstart=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

meson install -C "$build" --no-rebuild --quiet --destdir "$work/root"
"$(find root -type f -name tenon)" ops Conv >/dev/null
pc=$(find "$work/root" -name tenon.pc)
sed -i "s|^prefix=|prefix=$work/root|" "$(dirname "$pc")"/*.pc
read -ra flags < <(PKG_CONFIG_PATH=$(dirname "$pc") pkg-config --cflags --libs --static tenon)

cp "$quickstart" quickstart.cpp
"$@" -std=c++20 quickstart.cpp "${flags[@]}" -o quickstart
./quickstart >printed
grep -A3 'Fused(' printed | grep -A1 '= Conv(' | grep -q '= Swish('

nm -C quickstart >symbols
grep -q 'ops::Conv::lower' symbols
if grep -E 'ops::Resize::|onnx::|kernels::cuda::|tenon_cuda_image' symbols; then exit 1; fi

# The only static initialiser is that of <iostream>, which xtensor and Boost.Graph include.
objdump -r -C "$(dirname "$pc")/../libtenon.a" |
  awk '/^RELOCATION RECORDS/ { inside = /_GLOBAL__sub_I/ } inside && /R_/ { print $3 }' >symbols
if grep -vE 'ios_base::~?Init|__ioinit|__dso_handle|__cxa_atexit' symbols; then exit 1; fi

# A C compiler alone can link the C API, and an operator library exports nothing of C++.
export PKG_CONFIG_PATH=${pc%/*}
read -ra flags < <(pkg-config --cflags --libs tenon-c)
cc -std=c99 "$(dirname "$quickstart")/run_from_c.c" "${flags[@]}" -o run_from_c
[[ $(./run_from_c "$build/test/bindings/affine.onnx") == 11 ]]

read -ra flags < <(pkg-config --cflags --libs tenon-export)
printf '#include <tenon/export.hpp>\nTENON_EXPORT(mine, tenon::ops::activation);\n' >library.cpp
"$@" -std=c++20 -shared -fPIC library.cpp "${flags[@]}" -Wl,--no-undefined -o library.so
nm -Dj --defined-only library.so >symbols
grep -q tenon_model_run symbols
if grep -vE '^(tenon_|RegisterCustomOps)' symbols; then exit 1; fi
