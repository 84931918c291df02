#!/usr/bin/env bash
# usage: run [LOG_DIR [tests|sanitizer|benchmarks]...]
# The script of the pack that `./run pack` makes. It goes on past failures, and ends with a summary.
set -uo pipefail
pack=$(cd "$(dirname "$0")" && pwd)
logs=${1:-$pack/logs}
stages=${*:2}
stages=${stages:-tests sanitizer benchmarks}
mkdir -p "$logs"
: >"$logs/summary.txt"

# PyTorch's wheels may hold the machine's only cuBLAS and cuDNN.
wheels=$(python3 -c 'import nvidia; print(*nvidia.__path__)' 2>/dev/null)
libraries=$(for each in $wheels; do find "$each" -maxdepth 2 -name lib -printf '%p:'; done)
export LD_LIBRARY_PATH=$pack/lib:$libraries${LD_LIBRARY_PATH:-/usr/local/cuda/lib64}
export PATH=$pack/bin:$PATH:/usr/local/cuda/bin ONNX_TEST_DATA=$pack/data/onnx
[[ ! -d $pack/data/onnx-models ]] || export TENON_TEST_DATA=$pack/data

# check LOG NAME SECONDS COMMAND...
check() {
  local output status=0 start=$SECONDS verdict=FAILED
  output=$(timeout "$3" "${@:4}" 2>&1) || status=$?
  case $status in 0) verdict=passed ;; 77) verdict=skipped ;; 124) verdict="FAILED (too slow)" ;; esac
  printf '== %s\n%s\n' "$2" "$output" >>"$logs/$1.txt"
  echo "$verdict: $2, in $((SECONDS - start)) s" | tee -a "$logs/summary.txt"
}

tests() {
  check tests "comparisons with the CPU" 100 cuda_tests --duration
  check tests "real models" 40 cases_test.sh tenon models --device cuda
  check tests "faults of release 0.1" 40 cases_test.sh tenon faults --device cuda
  check tests "ONNX's cases" 40 cases_test.sh tenon standard --device cuda
  check tests "random graphs" 60 random_graphs 0 200 cuda
  check tests "a user's kernel" 20 cuda_kernel
}

sanitizer() {
  # One test exhausts memory on purpose, and the other would take minutes.
  local tests=(cuda_tests '--test-case-exclude=a lack of memory*,*2^32*')
  local tool=(compute-sanitizer --error-exitcode 1 --print-limit 20 --tool)
  local ours=(--kernel-name kns=tenon_)
  check sanitizer memcheck 200 "${tool[@]}" memcheck "${tests[@]}" &
  check sanitizer racecheck 200 "${tool[@]}" racecheck "${ours[@]}" "${tests[@]}" '--source-file-exclude=*/kernels/cuda/*' &
  check sanitizer synccheck 200 "${tool[@]}" synccheck "${ours[@]}" "${tests[@]}" '--source-file-exclude=*/kernels/cuda/*' &
  wait
}

benchmarks() {
  check benchmarks benchmarks 120 python3 "$pack/bench/cuda_peers.py" --bridge "$pack/bin/libcuda_bridge.so"
  cat "$logs/benchmarks.txt"
}

nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
# Exporting needs only the CPU, so it overlaps the tests.
[[ $stages != *benchmarks* ]] || check export "exporting models" 150 python3 "$pack/bench/cuda_peers.py" --export &
for stage in $stages; do
  [[ $stage != benchmarks ]] || wait
  "$stage"
done
echo && cat "$logs/summary.txt"
! grep -q FAILED "$logs/summary.txt"
