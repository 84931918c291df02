#!/usr/bin/env bash
# usage: missing_test.sh TENON
# Hides NVIDIA's libraries one at a time behind empty files, which cannot be loaded.
set -euo pipefail
tenon=$1
case=/usr/share/libonnx-testdata/data/pytorch-converted/test_Conv2d
map=${case%/*}/test_Sigmoid
[[ -d $case ]] || { echo "Skipped: libonnx-testdata is not installed" && exit 77; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# without 'LIBRARY...' ARGUMENT...
without() {
  rm -f "$work"/*
  for library in $1; do touch "$work/$library.so."{1..20}; done
  LD_LIBRARY_PATH=$work:$LD_LIBRARY_PATH "$tenon" "${@:2}" 2>&1 || true
}
expect() { grep -F -- "$1" <<<"$2" || { echo "Expected \"$1\" in: $2" && exit 1; }; }

expect "1 passed" "$(without 'libcuda libcublas libcudnn libnvrtc' check $case)"
expect "CUDA needs NVIDIA's driver" "$(without libcuda check $case --device cuda)"
expect "CUDA needs cuBLAS" "$(without libcublas check $case --device cuda)"
expect "CUDA needs cuBLASLt" "$(without libcublasLt check $case --device cuda)"
expect "CUDA needs NVRTC" "$(without libnvrtc check $map --device cuda)"
expect "NVRTC cannot compile for -arch=sm_990" "$(TENON_DOUBLE_CAPABILITY=990 without '' check $map --device cuda)"
expect "1 passed" "$(TENON_DOUBLE_CAPABILITY=75 without '' check $case --device cuda)"
expect "1 passed" "$(without libcudnn check $case --device cuda)"
expect "without cuDNN, 0 node(s) fall back" "$(without libcudnn inspect $case/model.onnx --device cuda)"
expect "no CUDA-capable device" "$(CUDA_VISIBLE_DEVICES='' without '' check $case --device cuda)"
expect "-Dgpu_architectures" "$(TENON_DOUBLE_REFUSES_PTX=1 without '' check $case --device cuda)"
