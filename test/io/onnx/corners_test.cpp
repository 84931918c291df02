/// What ONNX's text leaves open, with the values that ONNX Runtime gives, and integers that a
/// double cannot hold. test/agreement/onnx_corners.py searches for more of these.

#include <numeric>
#include <set>

#include <tenon/tenon.hpp>

#include "support/apply.hpp"
#include "support/onnx_writer.hpp"

namespace tenon::test {
namespace {

using Integers = std::vector<std::int64_t>;

constexpr std::int64_t large = (std::int64_t{1} << 60) + 1;

Message word(const std::string& name, const std::string& text) {
  return Message().add(1, name).add(4, text).add(20, 3);
}
Message one_per_axis(const std::string& name, std::int64_t value) {
  return Message().add(1, name).add(8, value).add(20, 7);
}
Message fraction(const std::string& name, float value) {
  Message attribute = Message().add(1, name).add(20, 1);
  protozero::pbf_writer(attribute.bytes).add_float(2, value);
  return attribute;
}

Tensor whole(std::int64_t value) { return Tensor::scalar(value); }
Tensor row(const Integers& values) { return integers({std::ssize(values)}, values); }

Tensor ramp(std::int64_t size) {
  std::vector<float> values(size);
  std::iota(values.begin(), values.end(), 0.0F);
  return floats({size}, values);
}

Graph graph_from(const Message& proto, int opset = 21) {
  return load_onnx(Folder().write("m.onnx", model(proto, opset)));
}

/// The output of one operator, which must be the same whether its inputs are constants or not. An
/// empty tensor is an input that is left out.
Tensor onnx(const std::string& op, const Tensors& inputs, const Messages& attributes = {},
            int opset = 21) {
  Names names;
  Messages constants;
  Messages declared;
  Tensors given;
  for (const Tensor& input : inputs) {
    names.push_back(input ? "x" + std::to_string(names.size()) : "");
    if (!input) continue;
    constants.push_back(initialiser(names.back(), input));
    const auto code = static_cast<int>(detail::onnx::code_of_dtype(input.dtype()));
    declared.push_back(value(names.back(), input.shape(), code));
    given.push_back(input);
  }
  const Message use = node(op, names, {"y"}, attributes);
  const Tensor y = Model(graph_from(graph({use}, declared, {value("y")}), opset)).run(given)[0];
  CHECK(Model(graph_from(graph({use}, {}, {value("y")}, constants), opset)).run({})[0] == y);
  return y;
}

TEST_CASE("nearest Resize takes the pixels that f32 coordinates give") {
  const auto pixels = [](std::int64_t size, float scale, const std::string& rounding) {
    const Messages attributes{word("coordinate_transformation_mode", "asymmetric"),
                              word("nearest_mode", rounding)};
    return onnx("Resize", {ramp(size), {}, floats({1}, {scale})}, attributes).to_vector<int>();
  };
  CHECK(pixels(20, 0.2F, "floor") == std::vector{0, 5, 10, 15});
  CHECK(pixels(10, 0.8F, "floor") == std::vector{0, 1, 2, 3, 5, 6, 7, 8});
  CHECK(pixels(10, 0.7F, "floor") == std::vector{0, 1, 2, 4, 5, 7, 8});
  CHECK(pixels(10, 0.4F, "round_prefer_ceil") == std::vector{0, 3, 5, 8});
  CHECK(pixels(10, 0.4F, "round_prefer_floor") == std::vector{0, 2, 5, 7});
}

TEST_CASE("Resize of opset 10 rounds up only along the axes that shrink") {
  CHECK(onnx("Resize", {ramp(8).reshaped({2, 4}), floats({2}, {1.5F, 0.6F})}, {}, 10) ==
        floats({3, 2}, {0, 2, 0, 2, 4, 6}));
}

TEST_CASE("a Resize that changes no size changes nothing") {
  CHECK(onnx("Resize", {ramp(5), {}, floats({1}, {1.1F})}, {word("mode", "linear")}) == ramp(5));
}

TEST_CASE("linear Resize drops the fraction of integers") {
  const Tensor x = Tensor::of<std::uint8_t>({1, 2}, {0, 7});
  CHECK(onnx("Resize", {x, {}, floats({2}, {1, 2})}, {word("mode", "linear")}) ==
        Tensor::of<std::uint8_t>({1, 4}, {0, 1, 5, 7}));
}

TEST_CASE("VALID pooling rounds up with ceil_mode") {
  const Messages window{one_per_axis("kernel_shape", 2), one_per_axis("strides", 2),
                        word("auto_pad", "VALID"), integer("ceil_mode", 1)};
  CHECK(onnx("MaxPool", {ramp(5).reshaped({1, 1, 5})}, window) == floats({1, 1, 3}, {1, 3, 4}));
}

TEST_CASE("a seeded operator draws anew in each trip, and the same in each run") {
  const Message draw = node("RandomUniformLike", {"x"}, {"r"}, {fraction("seed", 3)});
  const auto loop = [](const Message& inner, const std::string& output) {
    const Message body = graph({inner}, {value("i" + output, {}, 7), value("c" + output, {}, 9)},
                               {value("go"), value("r")});
    return node("Loop", {"n", "go"}, {output}, {subgraph("body", body)});
  };
  const auto scan = [](const Message& inner, const std::string& output) {
    const Message body = graph({inner}, {value("slice" + output)}, {value("r")});
    return node("Scan", {"x"}, {output}, {subgraph("body", body), integer("num_scan_inputs", 1)});
  };
  const Message branch =
      node("If", {"go"}, {"r"},
           {subgraph("then_branch", graph({draw}, {}, {value("r")})),
            subgraph("else_branch", graph({node("Neg", {"x"}, {"r"})}, {}, {value("r")}))});
  for (const Message& outer : {loop(draw, "y"), scan(draw, "y"), loop(branch, "y"),
                               loop(scan(draw, "r"), "y"), scan(loop(branch, "r"), "y")}) {
    const Model model(graph_from(graph({outer}, {value("x", {3}), value("n", {}, 7)}, {value("y")},
                                       {initialiser("go", Tensor::scalar(true))})));
    const Tensor y = model.run({ramp(3), whole(4)})[0];
    REQUIRE(y.size() >= 9);
    CHECK(std::ssize(std::set(y.values<float>().begin(), y.values<float>().end())) == y.size());
    CHECK(model.run({ramp(3), whole(4)})[0] == y);
  }
}

TEST_CASE("Range is exact over all of i64") {
  const auto range = [](std::int64_t start, std::int64_t limit, std::int64_t step) {
    return onnx("Range", {whole(start), whole(limit), whole(step)}).to_vector<std::int64_t>();
  };
  using Limits = std::numeric_limits<std::int64_t>;
  constexpr std::int64_t quarter = std::int64_t{1} << 62;
  CHECK(range(large, large + 3, 1) == Integers{large, large + 1, large + 2});
  CHECK(range(-large, -large - 3, -2) == Integers{-large, -large - 2});
  CHECK(range(0, 2 * large + 1, large) == Integers{0, large, 2 * large});
  CHECK(range(Limits::min(), Limits::max(), quarter) ==
        Integers{Limits::min(), -quarter, 0, quarter});
  CHECK(range(large, large, 1).empty());
  CHECK(range(2, -large, 1).empty());
  CHECK_ERROR(range(large, large + 3, 0), "there is no end");
  CHECK_ERROR(range(Limits::min(), Limits::max(), 1), "there is no end");
}

TEST_CASE("operators keep integers that a double cannot hold") {
  const Tensor x = row({large, large + 2});
  CHECK(onnx("Pow", {row({100'001, large}), floats({2}, {2, 1})}) == row({10'000'200'001, large}));
  CHECK(onnx("Pow", {row({10, 2}), floats({2}, {0.5F, -1})}) == row({3, 0}));
  CHECK(onnx("Pow", {row({3}), whole(39)}) == row({4'052'555'153'018'976'267}));
  CHECK(onnx("Pow", {floats({}, {-1}), row({large, large + 1})}) == floats({2}, {-1, 1}));
  CHECK(onnx("Shrink", {row({large, -large, 0})}, {fraction("bias", 1.5F)}) ==
        row({large - 2, 2 - large, 0}));
  CHECK(onnx("ReduceSum", {x}) == row({2 * large + 2}));
  CHECK(onnx("ReduceMean", {x}) == row({large + 1}));
  CHECK(onnx("ReduceProd", {row({large, 3})}) == row({3 * large}));
  CHECK(onnx("ReduceMax", {x}) == row({large + 2}));
  CHECK(onnx("MaxPool", {x.reshaped({1, 1, 2})}, {one_per_axis("kernel_shape", 2)}) ==
        integers({1, 1, 1}, {large + 2}));
  CHECK(onnx("ArgMax", {x}) == row({1}));
  CHECK(onnx("CumSum", {x, whole(0)}) == row({large, 2 * large + 2}));
  CHECK(onnx("Mod", {x, whole(4)}) == row({1, 3}));
  CHECK(onnx("Clip", {x, whole(large + 1)}) == row({large + 1, large + 2}));
  CHECK(onnx("Pad", {row({1}), row({1, 0}), whole(large)}) == row({large, 1}));
  CHECK(onnx("OneHot", {whole(1), whole(2), x}) == x);
  CHECK(onnx("Gemm", {x.reshaped({1, 2}), integers({2, 1}, {2, -1}), whole(large)},
             {fraction("alpha", 3)}) == integers({1, 1}, {4 * large - 6}));
  CHECK(onnx("Resize", {x, {}, floats({1}, {2})}) == row({large, large, large + 2, large + 2}));
}

}  // namespace
}  // namespace tenon::test
