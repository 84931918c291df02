project: linear
library: level_one
name: Axpy
type_attrs: ["T: {float, double}"]
other_attrs: ["a: float = 2"]
inputs: [["x: T", [n]], ["y: T", [n]]]
outputs: [["z: T", [n]]]
