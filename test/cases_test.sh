#!/usr/bin/env bash
# usage: cases_test.sh TENON models|standard|suite|refusals [FLAG...]
# Runs `tenon check` on outside test data, whose expected outputs come from other engines.
#   models    real models and the optimiser's cases, which must all pass
#   standard  Debian's copy of ONNX's cases, for older opsets
#   suite     those of onnx 1.21.0, of which exactly the ones in onnx_refusals.txt may be refused
#   refusals  prints what that file should hold
set -euo pipefail
tenon=$1 which=$2
shift 2
skip() { echo "Skipped: $1" && exit 77; }

# The first are random by definition, and the others depart from the specification.
unpassable='bernoulli|downsample_scales_.*_align_corners|maxunpool_export_with_output_shape'

# cases_in DATA EXCEPTIONS
cases_in() {
  mapfile -t folders < <(printf '%s\n' "$1"/{node,pytorch-converted,pytorch-operator,simple}/* |
    grep -vE "$unpassable|$2")
}

case $which in
  models)
    [[ -n ${TENON_TEST_DATA:-} ]] || skip "TENON_TEST_DATA is not set"
    folders=("$TENON_TEST_DATA"/{onnx-models,optimiser-cases})
    ;;
  standard)
    data=${ONNX_TEST_DATA:-/usr/share/libonnx-testdata/data}
    [[ -d $data ]] || skip "libonnx-testdata is not installed"
    # This release also truncates to bf16, instead of rounding.
    cases_in "$data" BFLOAT16
    ;;
  suite | refusals)
    data=${XDG_CACHE_HOME:-$HOME/.cache}/tenon/onnx-1.21.0/onnx/backend/test/data
    [[ -d $data ]] || skip "ONNX's test suite is not in $data; ./run test installs it"
    # docs/onnx.md says why.
    cases_in "$data" 'qlinearmatmul_.D_int8|dft_inverse'
    ;;
  *) echo "There are no cases called $which" >&2 && exit 2 ;;
esac

report=$("$tenon" check "${folders[@]}" "$@") || { grep -A1 '^FAIL' <<<"$report" >&2 || true; exit 1; }
summary=${report##*$'\n'}
echo "$summary" >&2
refused() { sed -n 's|^skip  .*/\([^/]*/[^/]*\)$|\1|p' <<<"$report" | LC_ALL=C sort; }

# A case that starts being refused is a regression too.
case $which in
  models) refused | diff /dev/null - ;;
  standard) ((${summary%% *} >= 967)) ;;
  suite) refused | diff -U0 --label expected --label refused "$(dirname "$0")/onnx_refusals.txt" - ;;
  refusals) refused ;;
esac
