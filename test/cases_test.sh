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

# cases_in DATA EXCEPTIONS
cases_in() {
  mapfile -t folders < <(printf '%s\n' "$1"/{node,pytorch-converted,pytorch-operator,simple}/* |
    grep -vE "$2")
}

case $which in
  models)
    [[ -n ${TENON_TEST_DATA:-} ]] || skip "TENON_TEST_DATA is not set"
    folders=("$TENON_TEST_DATA"/{onnx-models,optimiser-cases})
    ;;
  standard)
    data=${ONNX_TEST_DATA:-/usr/share/libonnx-testdata/data}
    [[ -d $data ]] || skip "libonnx-testdata is not installed"
    # This release departs from the standard three times: it truncates to bf16 instead of rounding,
    # it aligns corners to an output length that is not a whole number, and it counts MaxUnpool's
    # indices in a smaller tensor than the output.
    cases_in "$data" 'BFLOAT16|downsample_scales_.*_align_corners|maxunpool_export_with_output_shape'
    ;;
  suite | refusals)
    data=${XDG_CACHE_HOME:-$HOME/.cache}/tenon/onnx-1.21.0/onnx/backend/test/data
    [[ -d $data ]] || skip "ONNX's test suite is not in $data; ./run test installs it"
    # These are random by definition.
    cases_in "$data" '/test_(bernoulli.*|training_dropout(_default)?(_mask)?)$'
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
  standard) ((${summary%% *} >= 535)) ;;
  suite) refused | diff -U0 --label expected --label refused "$(dirname "$0")/onnx_refusals.txt" - ;;
  refusals) refused ;;
esac
