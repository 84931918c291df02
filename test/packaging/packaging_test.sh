#!/usr/bin/env bash
# usage: packaging_test.sh SOURCE_DIR BUILD_DIR
# Builds a plug-in on the last commit in each way that users can, outside the checkout.
set -euo pipefail
source=$1 build=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source/test/packaging/consumer" .
$CXX consumer/host.cpp -ldl -o host

meson dist -C "$build" --no-tests --allow-dirty --formats gztar
tar xf "$build"/meson-dist/tenon-*.tar.gz --one-top-level=archive --strip-components=1
meson setup archive/build archive -Dwerror=true -Dcuda=disabled -Dtests=disabled \
  -Dbenchmarks=disabled --prefix "$work/prefix"
meson install -C archive/build --quiet
rm -rf archive
export CMAKE_PREFIX_PATH=$work/prefix
found=$(dirname "$(find "$work/prefix" -name tenon.pc)")

read -ra flags < <(PKG_CONFIG_PATH=$found pkg-config --cflags --libs --static tenon)
$CXX -std=c++20 -shared -fPIC consumer/plugin.cpp "${flags[@]}" -o plain.so
./host ./plain.so

cmake -S consumer -B by-cmake -G Ninja
ninja -C by-cmake
./host by-cmake/libplugin.so

PKG_CONFIG_PATH=$found meson setup by-meson consumer
ninja -C by-meson
./host by-meson/libplugin.so

read -ra flags < <(PKG_CONFIG_PATH=$found pkg-config --cflags tenon)
# shellcheck disable=SC2086
find prefix/include -name '*.hpp' ! -name cuda_kernel.hpp -print0 |
  xargs -0 -P "$(nproc)" -n 1 $CXX -std=c++20 "${flags[@]}" -fsyntax-only -x c++ /dev/null -include

mkdir consumer/subprojects
printf '[wrap-git]\nurl = file://%s\nrevision = %s\n' "$source" "$(git -C "$source" rev-parse HEAD)" \
  >consumer/subprojects/tenon.wrap
meson setup by-git consumer --force-fallback-for tenon -Ddebug=false -Dtenon:cuda=disabled
ninja -C by-git
./host by-git/libplugin.so
