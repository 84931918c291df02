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

# PyTorch's wheels may hold the machine's only copies of NVIDIA's libraries.
wheels=$(python3 -c 'import nvidia; print(*nvidia.__path__)' 2>/dev/null)
libraries=$(for each in $wheels; do find "$each" -maxdepth 2 -name lib -printf '%p:'; done)
export LD_LIBRARY_PATH=$pack/lib:$libraries${LD_LIBRARY_PATH:-/usr/local/cuda/lib64}
export TENON_KERNEL_CACHE=$pack/kernels
export PATH=$pack/bin:$PATH:/usr/local/cuda/bin ONNX_TEST_DATA=$pack/data/onnx
[[ ! -d $pack/data/onnx-models ]] || export TENON_TEST_DATA=$pack/data

# check LOG NAME SECONDS COMMAND...
check() {
  local output status=0 start=$SECONDS verdict=FAILED
  output=$(timeout "$3" "${@:4}" 2>&1) || status=$?
  case $status in 0) verdict=passed ;; 77) verdict=skipped ;; 124) verdict="FAILED (too slow)" ;; esac
  flock "$logs" cat >>"$logs/$1.txt" <<<"== $2"$'\n'"$output"
  echo "$verdict: $2, in $((SECONDS - start)) s" | tee -a "$logs/summary.txt"
}

# The stages' limits add up to less than ten minutes. Most of the tests' time goes on compiling
# kernels, which the sanitizer's runs then find in the cache.
tests() {
  local file
  while read -r file; do
    check tests "$file" 100 cuda_tests --duration "--source-file=*/kernels/$file" &
  done <"$pack/test_files.txt"
  check tests "real models" 100 cases_test.sh tenon models --device cuda &
  check tests "faults of release 0.1" 100 cases_test.sh tenon faults --device cuda &
  check tests "ONNX's cases" 100 cases_test.sh tenon standard --device cuda &
  check tests "random graphs" 100 random_graphs 0 200 cuda &
  check tests "a user's kernel" 20 cuda_kernel &
  wait
}

sanitizer() {
  # One test exhausts memory on purpose, and the others would take minutes or fork.
  local tests=(cuda_tests '--test-case-exclude=a lack of memory*,*2^32*,*writers race*')
  local tool=(compute-sanitizer --error-exitcode 1 --print-limit 20 --tool)
  local ours=(--kernel-name kns=tenon_) half
  for half in --source-file{,-exclude}'=*/kernels/cuda/*'; do
    check sanitizer "memcheck $half" 110 "${tool[@]}" memcheck "${tests[@]}" "$half" &
    check sanitizer "racecheck $half" 110 "${tool[@]}" racecheck "${ours[@]}" "${tests[@]}" "$half" &
    check sanitizer "synccheck $half" 110 "${tool[@]}" synccheck "${ours[@]}" "${tests[@]}" "$half" &
  done
  wait
}

benchmarks() {
  check benchmarks benchmarks 360 python3 "$pack/bench/gpu/cuda_peers.py" --patience 270 \
    --bridge "$pack/bin/libcuda_bridge.so" --tenon "$pack/bin/tenon"
  cat "$logs/benchmarks.txt"
}

nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
for stage in $stages; do "$stage"; done
echo && cat "$logs/summary.txt"
! grep -q FAILED "$logs/summary.txt"
