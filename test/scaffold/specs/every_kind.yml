# Every kind of port and attribute, under names that the generated code uses too.
project: kinds
library: every
name: EveryKind
type_attrs:
  - "T: {half, realnumbertype,}"
  - "Out: {int32, int64} = DT_INT64"
other_attrs:
  - "N: int >= 2"
  - "k: int >= 1 = 2"
  - "lower: float = -inf"
  - "flag: bool = true"
  - "label: string = 'it\\'s \"*/\\n'"
  - "mode: {'a b', 'int'} = 'int'"
  - "sizes: list(int) >= 2"
  - "weights: list(float) = [1, 2.5e-3]"
  - "mask: list(bool) = [true, false]"
  - "box: shape = { dim { size: 2 } dim { size: -1 } }"
  - "table: tensor"
inputs:
  - ["count: Ref(int64)", []]
  - index: T
  - ["rest: N * T", [n, 3]]
outputs:
  - ["op: Out", [n, k]]
  - ["stream: bool", [2]]
