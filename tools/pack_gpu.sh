#!/usr/bin/env bash
# usage: pack_gpu.sh BUILD_DIR
# Packs the CUDA tests and benchmarks, with their data, for a machine with a GPU and no network.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
pack=$work/tenon-gpu
mkdir -p "$pack"/{bin,lib,bench/gpu,data}

cp "$build"/{tenon,test/kernels/cuda/cuda_tests,test/random_graphs,docs/examples/cuda_kernel,bench/libcuda_bridge.so} "$pack/bin"
strip "$pack"/bin/*
ldd "$build/tenon" | awk '/libfmt|libyaml/ { print $3 }' | xargs -r cp -t "$pack/lib"
cp "$root/test/agreement/cases_test.sh" "$pack/bin"
cp "$root"/bench/*.py "$pack/bench"
cp "$root"/bench/gpu/*.py "$pack/bench/gpu"
# The tests run side by side, a file in each process.
(cd "$root/test/kernels" && ls {.,cuda}/*_test.cpp | sed 's|^\./||') >"$pack/test_files.txt"
cp "$root/tools/run_on_gpu.sh" "$pack/run"

cp -r /usr/share/libonnx-testdata/data "$pack/data/onnx"
if [[ -n ${TENON_TEST_DATA:-} ]]; then
  cp -r "$TENON_TEST_DATA"/{onnx-models,optimiser-cases,fault-cases} "$pack/data"
else
  echo "TENON_TEST_DATA is not set, so the pack has no real models"
fi

tar -C "$work" -czf "$build/tenon-gpu.tar.gz" tenon-gpu
echo "Packed $(du -h "$build/tenon-gpu.tar.gz"). Where the GPU is:"
echo "  tar xf tenon-gpu.tar.gz && tenon-gpu/run"
