/// The forms of opset 6, and the domain `ai.onnx.preview.training`.

#include "one_node.hpp"

namespace tenon::test {
namespace {

TEST_CASE("in opset 6 an operand broadcasts from an axis, and a slope from the channels") {
  const Tensor x = floats({1, 2, 2}, {-1, -2, -3, 4});
  const Tensor pair = floats({2}, {10, 20});
  for (const bool declares_ranks : {false, true}) {
    const auto old = [&](const std::string& op, const Messages& attributes) {
      return Layer{op, attributes, {"y"}, 6, "", declares_ranks}({x, pair});
    };
    check_close(old("Add", {integer("broadcast", 1), integer("axis", 1)}),
                {floats({1, 2, 2}, {9, 8, 17, 24})});
    check_close(old("Add", {integer("broadcast", 1)}), {floats({1, 2, 2}, {9, 18, 7, 24})});
    check_close(old("PRelu", {}), {floats({1, 2, 2}, {-10, -20, -60, 4})});
  }
}

constexpr auto training_domain = "ai.onnx.preview.training";

TEST_CASE("Adam's first step is as long as its rate, for each of its weights") {
  const Layer adam{"Adam", {}, {"a", "b"}, 17, training_domain};
  const Tensor zero = floats({1}, {0});
  check_close(
      adam({Tensor::scalar(0.1F), Tensor::scalar(std::int64_t{1}), floats({1}, {1}),
            floats({1}, {2}), floats({1}, {30}), floats({1}, {-7}), zero, zero, zero, zero}),
      {floats({1}, {0.9F}), floats({1}, {2.1F})});
  CHECK_ERROR(adam({zero, zero, zero}), "4 for each weight");
}

TEST_CASE("Gradient differentiates the function that it names, at the values that it is given") {
  const auto load = [](const Names& inputs, const Messages& attributes) {
    const Message proto =
        graph({node("Neg", {"a"}, {"minus"}), node("Mul", {"minus", "minus"}, {"square"}),
               node("Mul", {"square", "b"}, {"y"}),
               node("Gradient", inputs, {"slope"}, attributes).add(7, training_domain)},
              {value("a", {"n"}), value("b", {"n"})}, {value("slope")});
    return load_onnx(Folder().write("model.onnx", model(proto)));
  };
  const Message of_y = text("y", "y");
  const Graph g = load({"b", "a"}, {texts("xs", {"minus"}), texts("zs", {"b"}), of_y});
  check_close(Model(g).run({floats({2}, {1, 2}), floats({2}, {3, 5})}), {floats({2}, {6, 20})});
  CHECK_ERROR(load({"a"}, {texts("xs", {"a"}), of_y}), "Input \"b\", which is not in xs or zs");
}

TEST_CASE("an imported Dropout draws anew in each step of training, and can be repeated") {
  const Message proto =
      graph({node("Dropout", {"x", "", "on"}, {"y"}, {integer("seed", 1)})}, {value("x", {64})},
            {value("y")}, {initialiser("on", Tensor::scalar(true))});
  const Program program =
      compile(training_mode()(load_onnx(Folder().write("model.onnx", model(proto)))));
  const Tensors ones{Tensor::full(DType::f32, {64}, 1)};
  Context context(program);
  const Tensors first = context.run(ones);
  CHECK(context.run(ones) != first);
  CHECK(Context(program).run(ones) == first);
}

}  // namespace
}  // namespace tenon::test
