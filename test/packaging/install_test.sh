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
sed -i "s|^prefix=|prefix=$work/root|" "$pc"
read -ra flags < <(PKG_CONFIG_PATH=$(dirname "$pc") pkg-config --cflags --libs --static tenon)

cp "$quickstart" quickstart.cpp
"$@" -std=c++20 quickstart.cpp "${flags[@]}" -o quickstart
./quickstart >printed
grep -A3 'Fused(' printed | grep -A1 '= Conv(' | grep -q '= Swish('

nm -C quickstart >symbols
grep -q 'ops::Conv::lower' symbols
if grep -E 'ops::Resize::|onnx::|kernels::cuda::|tenon_cuda_image' symbols; then exit 1; fi

# The only static initialiser is that of <iostream>, which xtensor and Boost.Graph include.
objdump -r -C "$(find root -name libtenon.a)" |
  awk '/^RELOCATION RECORDS/ { inside = /_GLOBAL__sub_I/ } inside && /R_/ { print $3 }' >symbols
if grep -vE 'ios_base::~?Init|__ioinit|__dso_handle|__cxa_atexit' symbols; then exit 1; fi
