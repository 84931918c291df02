/// The forms of ONNX's BatchNormalization that differ from Tenon's own operator.

#include <tenon/tenon.hpp>

#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

/// One channel, with a scale of 3, a bias of 1, a mean of 100 and a deviation of 1000, all in f32.
Tensors normalised(const Tensor& x, const Message& declared, const Names& outputs, int opset) {
  const Messages constants{
      initialiser("scale", floats({1}, {3})), initialiser("bias", floats({1}, {1})),
      initialiser("mean", floats({1}, {100})), initialiser("variance", floats({1}, {1e6}))};
  const Message norm =
      node("BatchNormalization", {"x", "scale", "bias", "mean", "variance"}, outputs);
  const Message proto = graph({norm}, {declared}, {Message().add(1, "y")}, constants);
  return Model(load_onnx(Folder().write("model.onnx", model(proto, opset)))).run({x});
}

const Tensor column = floats({2, 1}, {1100, -1900});
const Tensor inferred = floats({2, 1}, {4, -5});

TEST_CASE("statistics in f32 are not narrowed to the type of x") {
  constexpr int f16_code = 10;
  check_close(normalised(column.cast(DType::f16), value("x", {2, 1}, f16_code), {"y"}, 15),
              {inferred.cast(DType::f16)}, 0);
}

TEST_CASE("before opset 14, only a named output for a statistic selects training") {
  check_close(normalised(column, value("x", {2, 1}), {"y", "", "", "", ""}, 9), {inferred});
  check_close(normalised(column, value("x", {2, 1}), {"y", "", "running", "", ""}, 9),
              {floats({2, 1}, {4, -2})});
}

TEST_CASE("a vector is a batch of one channel, whether or not its rank is declared") {
  const Message unranked = Message().add(1, "x").add(2, Message().add(1, Message().add(1, 1)));
  for (const Message& declared : {value("x", {2}), unranked}) {
    check_close(normalised(column.reshaped({2}), declared, {"y"}, 15), {inferred.reshaped({2})});
  }
  check_close(normalised(column, unranked, {"y"}, 15), {inferred});
}

}  // namespace
}  // namespace tenon::test
