/// The recurrent layers that have fast forms, each against a plainer one. The scripts
/// onnx_transformers.py and onnx_quantised.py in test/agreement compare them with ONNX Runtime.

#include "one_node.hpp"
#include "ops/sequences/linear_attention_kernel.hpp"

namespace tenon::test {
namespace {

TEST_CASE("the kernel of linear attention equals its loop, for any steps and optional inputs") {
  // Two whole strips of columns, and a part of a vector.
  constexpr std::int64_t width = 149;
  const auto shapes = [](Dim steps, std::int64_t decays, std::int64_t rates) {
    return std::vector<Shape>{{2, steps, 3, 2, 7}, {2, steps, 3, 7},      {2, steps, 3, width},
                              {2, 3, 7, width},    {2, steps, 3, decays}, {2, steps, rates}};
  };
  for (const auto& [has_past, decays, rates] :
       {std::tuple{true, 7, 3}, {false, 1, 1}, {true, 0, 3}, {false, 0, 0}}) {
    const std::array is_given{true, true, true, has_past, decays > 0, rates > 0};
    Graph g;
    std::vector<AnyValue> ports;
    for (const Shape& shape : shapes({}, decays, rates)) {
      const std::string name = std::to_string(ports.size());
      ports.push_back(is_given[ports.size()] ? g.input(name, {DType::f32, shape}) : AnyValue());
    }
    for (const AnyValue& y : g.values(g.add_node(ops::LinearAttention{}, ports))) g.output("", y);
    const Backend backend = cpu({.threads = 2});
    if (supported_isas().back() != Isa::portable)
      CHECK(outline(optimise_for(backend)(g)) == "LinearAttentionKernel");

    const Model fast(g, {backend});
    for (const std::int64_t steps : {5, 1, 0}) {
      Tensors inputs;
      for (std::size_t i = 0; const Shape& shape : shapes(steps, decays, rates)) {
        if (is_given[i++]) inputs.push_back(Tensor::random(DType::f32, shape.sizes(), i, 0.5));
      }
      check_close(fast.run(inputs), run_reference(g, inputs));
    }
  }
}

TEST_CASE("each instruction set's loop of linear attention gives the same") {
  constexpr std::int64_t steps = 3, rows = 5;
  const Tensor numbers = Tensor::random(DType::f32, {1024}, 1, 0.5);
  const float* x = numbers.values<float>().data();
  const auto results = [&](Isa isa, std::int64_t columns) {
    const Tensor y(DType::f32, {steps, 2, columns});
    const Tensor state(DType::f32, {rows, columns});
    std::vector<float> scratch(rows * detail::kernels::simd::strip_columns);
    detail::strip_loop_for(isa)({.steps = steps,
                                 .rows = rows,
                                 .columns = columns,
                                 .pitch = columns,
                                 .query_count = 2,
                                 .queries = {x, 2 * rows},
                                 .keys = {x + 100, rows},
                                 .values = {x + 200, columns},
                                 .decays = {x + 400, rows},
                                 .decay_pitch = 1,
                                 .rates = {x + 500, 1},
                                 .past = x + 600,
                                 .y = {y.values<float>().data(), 2 * columns},
                                 .state = state.values<float>().data(),
                                 .scratch = scratch.data()});
    return Tensors{y, state};
  };
  for (const Isa isa : supported_isas()) {
    if (isa == Isa::portable) continue;
    for (const std::int64_t columns : {64, 43})
      check_close(results(isa, columns), results(supported_isas().back(), columns));
  }
}

TEST_CASE("linear attention refuses a decay or a rate of another size") {
  const auto with = [](std::int64_t decays, std::int64_t rates) {
    Graph g;
    const AnyValue key = g.input<float>("key", {1, 2, 3, 4});
    g.add_node(ops::LinearAttention{}, {g.input<float>("query", {1, 2, 3, 1, 4}),
                                        key,
                                        key,
                                        {},
                                        g.input<float>("decay", {1, 2, 3, decays}),
                                        g.input<float>("rate", {1, 2, rates})});
  };
  CHECK_ERROR(with(2, 3), "each of the 4 rows");
  CHECK_ERROR(with(4, 2), "each of the 3 heads");
}

/// Two sequences of three features, and two units.
struct QuantisedLstmCase {
  static constexpr float scale = 0.02F;
  Tensor input_codes = Tensor::random(DType::f32, {1, 3, 8}, 1, 30).cast(DType::i8);
  Tensor state_codes = Tensor::random(DType::f32, {1, 2, 8}, 2, 30).cast(DType::i8);

  Graph loaded() const {
    constexpr int i32 = 6;
    const Names ports{"x", "w", "r", "", "lengths", "", "", "", "scale", "zero", "scale", "zero"};
    const Message layer =
        node("DynamicQuantizeLSTM", ports, {"y", "h", "c"}).add(7, "com.microsoft");
    const Message proto = graph(
        {layer}, {value("x", {"steps", 2, 3}), value("lengths", {2}, i32)},
        {value("y"), value("h"), value("c")},
        {initialiser("w", input_codes), initialiser("r", state_codes),
         initialiser("scale", floats({1}, {scale})), initialiser("zero", Tensor(DType::i8, {1}))});
    return load_onnx(Folder().write("model.onnx", model(proto)));
  }

  /// The nearest of 256 even levels, which cover the range of x and include 0.
  static Tensor rounded(const Tensor& x) {
    std::vector<float> values = x.to_vector<float>();
    const float least = std::min(std::ranges::min(values), 0.0F);
    const float step = (std::max(std::ranges::max(values), 0.0F) - least) / 255;
    const float highest = 255 - std::nearbyint(-least / step);
    for (float& each : values) each = std::min(std::nearbyint(each / step), highest) * step;
    return floats(x.shape(), values);
  }

  /// As an ordinary LSTM takes them.
  static Tensor dequantised(const Tensor& codes) {
    Graph g;
    g.output("y", g.add(ops::SwapAxes{1, 2}, g.constant(codes.cast(DType::f32))) * scale);
    return run(g, {})[0];
  }
};

TEST_CASE_FIXTURE(QuantisedLstmCase, "a quantised LSTM rounds its whole input, and each state") {
  const Tensor x = Tensor::random(DType::f32, {4, 2, 3}, 3);
  const std::vector<float> levels = rounded(x).to_vector<float>();
  const Layer plain{"LSTM", {}, {"", "h", "c"}};
  Tensors last(2);
  for (auto step = levels.begin(); step != levels.end(); step += 6) {
    last = plain({floats({1, 2, 3}, {step, step + 6}),
                  dequantised(input_codes),
                  dequantised(state_codes),
                  {},
                  {},
                  last[0] ? rounded(last[0]) : Tensor(),
                  last[1]});
  }
  const Model layer(loaded());
  const Tensors outputs = layer.run({x, ints({2}, {4, 4})});
  check_close({outputs[1], outputs[2]}, last);
  for (const int length : {-1, 5}) CHECK_ERROR(layer.run({x, ints({2}, {4, length})}), "range");
}

TEST_CASE_FIXTURE(QuantisedLstmCase, "both products of a quantised LSTM run on integers") {
  if (supported_isas().back() == Isa::portable) return;
  const Graph optimised = optimise_for(cpu())(loaded());
  std::string in_loop;
  for (const NodeId id : optimised.order()) {
    if (const auto* loop = optimised[id].op.as<ops::Loop>()) in_loop = outline(*loop->body);
  }
  CHECK(outline(optimised).find("PackedMatMulInteger") != std::string::npos);
  CHECK(in_loop.find("PackedMatMulInteger") != std::string::npos);
}

}  // namespace
}  // namespace tenon::test
