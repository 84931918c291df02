#!/usr/bin/env bash
# usage: cases_test.sh TENON models|faults|standard|suite [FLAG...]
# Runs `tenon check` on outside test data, whose expected outputs come from other engines.
# None may fail or be refused.
#   models    real models and the optimiser's cases
#   faults    small models that release 0.1 got wrong
#   standard  Debian's copy of ONNX's cases, for older opsets
#   suite     those of onnx 1.21.0
# In place of these it also takes three laws, on copies of the suite that redeclare.py makes:
#   open      the results are the same if the inputs' sizes are not declared
#   shapeless and if not even their ranks are
#   ranks     the ranks of the outputs are inferred without the inputs' sizes
set -euo pipefail
tenon=$1 which=$2
shift 2
skip() { echo "Skipped: $1" && exit 77; }

# The first are random by definition, and the others depart from the specification.
unpassable='bernoulli|adam_multiple|downsample_scales_.*_align_corners|maxunpool_export_with_output_shape'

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
  faults)
    [[ -n ${TENON_TEST_DATA:-} ]] || skip "TENON_TEST_DATA is not set"
    exported=$(mktemp -d)
    trap 'rm -rf "$exported"' EXIT
    # These must also pass once they have been exported.
    for folder in "$TENON_TEST_DATA"/fault-cases/export_*; do
      cp -r --no-preserve=mode "$folder" "$exported"
      "$tenon" convert "$folder/model.onnx" "$exported/${folder##*/}/model.onnx" >&2
    done
    folders=("$TENON_TEST_DATA/fault-cases" "$exported")
    ;;
  standard)
    data=${ONNX_TEST_DATA:-/usr/share/libonnx-testdata/data}
    [[ -d $data ]] || skip "libonnx-testdata is not installed"
    # This release also truncates to bf16, instead of rounding.
    cases_in "$data" BFLOAT16
    ;;
  suite | open | shapeless | ranks)
    data=${XDG_CACHE_HOME:-$HOME/.cache}/tenon/onnx-1.21.0/onnx/backend/test/data
    [[ -d $data ]] || skip "ONNX's test suite is not in $data; ./run test installs it"
    # docs/onnx.md says why.
    # The cases of Attention predate ONNX's errata, which put the cap before the mask.
    withdrawn='attention_.*_qk_matmul_(softcap|bias(_.d_mask(_causal)?)?)$'
    cases_in "$data" "qlinearmatmul_.D_int8|dft_inverse|$withdrawn"
    ;;
  *) echo "There are no cases called $which" >&2 && exit 2 ;;
esac

if [[ $which == @(open|shapeless|ranks) ]]; then
  copies=$(mktemp -d)
  trap 'rm -rf "$copies"' EXIT
  python3 "$(dirname "$0")/redeclare.py" "$which" "$copies" "${folders[@]}"
  folders=("$copies"/*/*)
fi

if [[ $which == ranks ]]; then
  # Here a rank does depend on a size: on the last of GatherND's indices, or on which axes a Squeeze
  # without a list finds to be 1.
  for folder in "${folders[@]}"; do
    [[ $folder != */test_@(gathernd_*|affine_grid_*_expanded) ]] || continue
    text=$("$tenon" inspect "$folder/model.onnx" --passes infer "$@")
    # The inputs and the outputs come before the first blank line.
    [[ ${text%%$'\n\n'*} != *'[...]'* ]] || echo "${folder#"$copies/"} has an output of unknown rank"
  done | diff /dev/null -
  exit
fi

if ! report=$("$tenon" check "${folders[@]}" "$@" 2>&1); then
  [[ $report != *"this processor cannot run"* ]] || skip "$report"
  grep -A1 '^FAIL' <<<"$report" >&2 || echo "$report" >&2
  exit 1
fi
echo "${report##*$'\n'}" >&2
! grep -A1 '^skip' <<<"$report" >&2
