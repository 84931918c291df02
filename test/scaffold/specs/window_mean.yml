project: signals
library: smoothing
name: WindowMean2D
type_attrs:
  - "T: {float, double} = DT_FLOAT"
op_other_attrs:
  - "width: int32 >= 2"
  - "scale: float = 1.5"
  - "edge: {'VALID', 'SAME'} = 'VALID'"
inputs:
  - ["x: T", [rows, null]]
outputs:
  - ["y: T", [rows, null]]
doc: |
  Скользящее среднее, 移動平均.
  It holds */ and "quotes", )" and ??/ and @name@, and this line ends in \
  #error text from a spec became code
