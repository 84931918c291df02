/// ONNX's reductions, normalisations, losses, attention and recurrent layers, on values that can
/// be worked out by hand. Each model is loaded without knowing its sizes.

#include <cmath>
#include <numbers>

#include <tenon/tenon.hpp>

#include "onnx_writer.hpp"
#include "support.hpp"

namespace tenon::test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

Message real(const std::string& name, float number) {
  Message attribute = Message().add(1, name).add(20, 1);
  protozero::pbf_writer(attribute.bytes).add_float(2, number);
  return attribute;
}

Message texts(const std::string& name, const Names& list) {
  return Message().add(1, name).add(9, list).add(20, 8);
}

Message text(const std::string& name, const std::string& content) {
  return Message().add(1, name).add(4, content).add(20, 3);
}

Tensor longs(const Ints& shape, const std::vector<std::int64_t>& values) {
  return Tensor::of(shape, values);
}

Tensor ints(const Ints& shape, const std::vector<std::int32_t>& values) {
  return Tensor::of(shape, values);
}

/// A model of one node.
struct Layer {
  std::string op;
  Messages attributes{};
  Names outputs{"y"};
  int opset = 24;
  std::string domain{};

  /// An empty tensor is an input that is left out.
  Tensors operator()(const Tensors& ports) const {
    const std::map<DType, int> codes{
        {DType::f32, 1}, {DType::i32, 6}, {DType::i64, 7}, {DType::boolean, 9}, {DType::f16, 10}};
    Names names;
    Messages declared;
    Tensors inputs;
    for (const Tensor& port : ports) {
      names.push_back(port ? std::to_string(names.size()) : "");
      if (!port) continue;
      const Shape shape(std::vector<Dim>(port.type().shape.rank()));
      declared.push_back(value(names.back(), shape, codes.at(port.dtype())));
      inputs.push_back(port);
    }
    Messages results;
    for (const std::string& name : outputs) {
      if (!name.empty()) results.push_back(value(name));
    }
    const Message proto =
        graph({node(op, names, outputs, attributes).add(7, domain)}, declared, results);
    return Model(load_onnx(Folder().write("model.onnx", model(proto, opset)))).run(inputs);
  }
};

Layer microsoft(const std::string& op, const Messages& attributes, const Names& outputs = {"y"}) {
  return {op, attributes, outputs, 17, "com.microsoft"};
}

TEST_CASE("ReduceLogSumExp neither overflows nor makes NaN of infinities") {
  const Tensor x = floats({3, 2}, {1000, 1000, -infinity, -infinity, infinity, 0});
  const std::vector<float> y =
      Layer{"ReduceLogSumExp"}({x, longs({1}, {-1})})[0].to_vector<float>();
  CHECK(y[0] == doctest::Approx(1000 + std::numbers::ln2));
  CHECK(y[1] == -infinity);
  CHECK(y[2] == infinity);
}

TEST_CASE("a reduction over no axis still transforms each element") {
  const Layer layer{"ReduceSumSquare", {integer("noop_with_empty_axes", 1)}};
  check_close(layer({floats({2}, {-2, 3})}), {floats({2}, {4, 9})});
}

TEST_CASE("norms of half types do not overflow on the way") {
  check_close(Layer{"ReduceL2"}({floats({2}, {300, 400}).cast(DType::f16)}),
              {floats({1}, {500}).cast(DType::f16)});
}

TEST_CASE("ties go to the first position, or to the last on request") {
  const Tensor x = floats({2, 2}, {1, 7, 7, 7});
  check_close(Layer{"ArgMax", {integer("select_last_index", 1)}}({x}), {longs({1, 2}, {1, 1})});
  const Messages first_axis{integer("axis", 0)};
  check_close(Layer{"Hardmax", first_axis}({x}), {floats({2, 2}, {0, 1, 1, 0})});
  check_close(Layer{"Hardmax", first_axis, {"y"}, 11}({x}), {floats({2, 2}, {0, 1, 0, 0})});
}

TEST_CASE("LayerNormalization gives its statistics, and x does not broadcast") {
  const Layer layer{"LayerNormalization", {real("epsilon", 0)}, {"y", "mean", "factor"}};
  check_close(layer({floats({1, 2}, {1, 5}), floats({2}, {2, 3})}),
              {floats({1, 2}, {-2, 3}), floats({1, 1}, {3}), floats({1, 1}, {0.5})});
  CHECK_ERROR(layer({floats({2}, {1, 5}), floats({1, 2}, {2, 3})}), "y");
}

TEST_CASE("GroupNormalization scales each channel, or each group as in opset 18") {
  Layer layer{"GroupNormalization", {real("epsilon", 0), integer("num_groups", 2)}};
  const Tensor x = floats({1, 4}, {1, 3, 9, 5});
  check_close(layer({x, floats({4}, {1, 2, 3, 4}), floats({4}, {0, 0, 0, 1})}),
              {floats({1, 4}, {-1, 2, 3, -3})});
  layer.opset = 18;
  check_close(layer({x, floats({2}, {1, 2}), floats({2}, {0, 1})}),
              {floats({1, 4}, {-1, 1, 3, -1})});
}

TEST_CASE("Dropout in training mode is refused only where it would be random") {
  const Layer layer{"Dropout"};
  const Tensor x = floats({2}, {1, 2});
  check_close(layer({x, Tensor::scalar(0.0F), Tensor::scalar(true)}), {x});
  check_close(layer({x, Tensor::scalar(0.5F), Tensor::scalar(false)}), {x});
  CHECK_THROWS_AS(layer({x, Tensor::scalar(0.5F), Tensor::scalar(true)}), Unsupported);
}

TEST_CASE("a loss leaves out ignored labels, and checks the others") {
  const Layer layer{"NegativeLogLikelihoodLoss", {integer("ignore_index", 99)}};
  const Tensor x = floats({3, 2}, {-1, -2, -infinity, -4, -5, -6});
  const Tensor weights = floats({2}, {1, 3});
  check_close(layer({x, longs({3}, {0, 99, 1}), weights}), {floats({}, {19.0F / 4})});
  CHECK_ERROR(layer({x, longs({3}, {0, 2, 1})}), "out of range");
}

/// With all scores 0, a query gives the mean of the values that it sees.
Tensors evenly(int queries, const std::vector<float>& values, const Tensors& others = {}) {
  const Ints keys{1, 1, std::ssize(values), 1};
  Tensors ports{Tensor(DType::f32, {1, 1, queries, 1}), Tensor(DType::f32, keys),
                floats(keys, values)};
  ports.insert(ports.end(), others.begin(), others.end());
  return ports;
}

Tensor steps(const std::vector<float>& values) {
  return floats({1, 1, std::ssize(values), 1}, values);
}

TEST_CASE("causal attention counts from the end of the past, or back from the length") {
  const Layer causal{"Attention", {integer("is_causal", 1)}};
  check_close(causal(evenly(2, {2, 4, 9})), {steps({2, 3})});
  check_close(causal(evenly(2, {4, 9}, {{}, steps({0}), steps({2})})), {steps({3, 5})});
  check_close(causal(evenly(3, {2, 4, 9}, {{}, {}, {}, longs({1}, {2})})), {steps({0, 2, 3})});
}

TEST_CASE("attention sees a window of keys") {
  const Layer layer{
      "Attention", {integer("left_window_size", 0), integer("right_window_size", 1)}, {"y"}, 25};
  check_close(layer(evenly(3, {2, 4, 8})), {steps({3, 6, 8})});
}

TEST_CASE("a cap does not uncover hidden keys, and from opset 25 it leaves the mask alone") {
  Layer layer{"Attention", {real("softcap", 1e-6F)}};
  const Tensors ports = evenly(1, {2, 4, 100}, {floats({1, 3}, {0, -50, -infinity})});
  check_close(layer(ports), {steps({3})});
  layer.opset = 25;
  check_close(layer(ports), {steps({2})});
}

TEST_CASE("attention refuses heads and masks that do not fit") {
  const Tensor x(DType::f32, {1, 2, 6});
  const auto with_heads = [&](int heads, int key_heads) {
    const Tensor key(DType::f32, {1, 2, std::int64_t{2} * key_heads});
    return Layer{"Attention", {integer("q_num_heads", heads), integer("kv_num_heads", key_heads)}}(
        {x, key, key});
  };
  CHECK_ERROR(with_heads(4, 1), "6 elements cannot be split into 4 heads");
  CHECK_ERROR(with_heads(3, 2), "3 heads cannot share 2");
  CHECK_ERROR(Layer{"Attention"}(evenly(1, {1, 2}, {floats({2, 2}, {0, 0, 0, 0})})),
              "the mask must broadcast");
}

TEST_CASE("ONNX Runtime's attention takes lengths, or a 0 for each key that is padding") {
  const Layer layer = microsoft("MultiHeadAttention", {integer("num_heads", 1)});
  const auto with_mask = [&](const Tensor& mask) {
    return layer({floats({1, 1, 1}, {0}), floats({1, 3, 1}, {0, 0, 0}),
                  floats({1, 3, 1}, {2, 4, 8}), floats({3}, {0, 0, 10}), mask});
  };
  check_close(with_mask(ints({1}, {2})), {floats({1, 1, 1}, {13})});
  check_close(with_mask(ints({1, 3}, {0, 1, 1})), {floats({1, 1, 1}, {16})});
}

TEST_CASE("GroupQueryAttention writes into its cache, which grows only if it is full") {
  const Layer layer =
      microsoft("GroupQueryAttention", {integer("num_heads", 2), integer("kv_num_heads", 1)},
                {"y", "", "values"});
  const auto after = [&](const std::vector<float>& cache) {
    const Tensor past = steps(cache);
    return layer(
        {floats({1, 1, 4}, {0, 0, 0, 6}), {}, {}, past, past, ints({1}, {1}), ints({}, {2})});
  };
  check_close(after({2}), {floats({1, 1, 2}, {4, 4}), steps({2, 6})});
  check_close(after({2, 8, 9}), {floats({1, 1, 2}, {4, 4}), steps({2, 6, 9})});
}

TEST_CASE("random operators have their distributions, and repeat only with a seed") {
  constexpr std::int64_t count = 40'000;
  const auto check_moments = [&](const Tensors& drawn, double mean, double variance) {
    const std::vector<double> values = drawn[0].to_vector<double>();
    REQUIRE(values.size() == count);
    double first = 0;
    double second = 0;
    for (const double value : values) {
      first += value / count;
      second += (value - mean) * (value - mean) / count;
    }
    CHECK(std::abs(first - mean) < 0.03 * std::sqrt(variance));
    CHECK(std::abs(second - variance) < 0.05 * variance);
  };
  const Message seed = real("seed", 3);
  const Tensor like = Tensor::full(DType::f32, {count}, 0.2);
  const Layer uniform{"RandomUniformLike", {seed, real("low", 1), real("high", 7)}};
  check_moments(uniform({like}), 4, 3);
  check_moments(Layer{"RandomNormalLike", {seed, real("mean", 1), real("scale", 2)}}({like}), 1, 4);
  check_moments(Layer{"Bernoulli", {seed}}({like}), 0.2, 0.16);
  check_moments(Layer{"Multinomial", {seed, integer("sample_size", count)}}(
                    {floats({1, 3}, {0, -infinity, std::log(3.0F)})}),
                1.5, 0.75);
  CHECK(uniform({like}) == uniform({like}));
  CHECK(Layer{"RandomNormalLike"}({like}) != Layer{"RandomNormalLike"}({like}));
}

TEST_CASE("a single position is that of the first step, and must be in the tables") {
  // Each position is another quarter turn.
  const auto from = [](std::int64_t start) {
    return microsoft("RotaryEmbedding",
                     {})({floats({1, 2, 2}, {1, 2, 1, 2}), longs({1}, {start}),
                          floats({3, 1}, {1, 0, -1}), floats({3, 1}, {0, 1, 0})});
  };
  check_close(from(1), {floats({1, 2, 2}, {-2, 1, -1, -2})});
  CHECK_ERROR(from(2), "out of range");
}

TEST_CASE("the sum that SkipSimplifiedLayerNormalization gives out has the bias in it") {
  check_close(microsoft("SkipSimplifiedLayerNormalization", {},
                        {"y", "", "", "sum"})({floats({1, 2}, {1, 2}), floats({1, 2}, {1, -7}),
                                               floats({2}, {2, 5}), floats({2}, {1, 2})}),
              {floats({1, 2}, {2, -5}), floats({1, 2}, {3, -3})});
}

TEST_CASE("a recurrent layer runs each sequence over its own length, in both directions") {
  // A running sum.
  const Layer layer{"RNN",
                    {text("direction", "bidirectional"), texts("activations", {"Relu", "Affine"})},
                    {"y", "last"}};
  const Tensor x = floats({3, 2, 1}, {1, 10, 2, 20, 3, 30});
  const Tensor ones = floats({2, 1, 1}, {1, 1});
  check_close(layer({x, ones, ones, {}, ints({2}, {3, 2})}),
              {floats({3, 2, 2, 1}, {1, 10, 6, 30, 3, 30, 5, 20, 6, 0, 3, 0}),
               floats({2, 2, 1}, {6, 30, 6, 30})});
  CHECK_ERROR(layer({x, ones, ones, {}, ints({2}, {4, 2})}), "out of range");
  CHECK_ERROR((Layer{"RNN", {texts("activations", {"Wobble"})}}({x, ones, ones})),
              "no activation \"Wobble\"");
}

TEST_CASE("gates and peepholes are in ONNX's order") {
  const Tensor one = floats({1, 1, 1}, {1});
  const Tensor two = floats({1, 1, 1}, {2});
  // The memory is (5 + 17 * 2) * 2 + (2 + 11 * 2) * 7, and the output gate 3 + 13 times that.
  const Layer lstm{
      "LSTM", {texts("activations", {"Relu", "Relu", "Relu"})}, {"", "state", "memory"}};
  check_close(lstm({one,
                    floats({1, 4, 1}, {2, 3, 5, 7}),
                    Tensor(DType::f32, {1, 4, 1}),
                    {},
                    {},
                    {},
                    two,
                    floats({1, 3}, {11, 13, 17})}),
              {floats({1, 1, 1}, {(3 + 13 * 246) * 246}), floats({1, 1, 1}, {246})});

  const auto gru = [&](int linear_before_reset) {
    const Layer layer{"GRU",
                      {texts("activations", {"Relu", "Relu"}),
                       integer("linear_before_reset", linear_before_reset)},
                      {"", "state"}};
    return layer({one,
                  floats({1, 3, 1}, {0.5, 3, 5}),
                  floats({1, 3, 1}, {0, 0, 7}),
                  floats({1, 6}, {0, 0, 0, 0, 0, 11}),
                  {},
                  two});
  };
  check_close(gru(0), {floats({1, 1, 1}, {1 + (5 + 3 * 14 + 11) / 2.0F})});
  check_close(gru(1), {floats({1, 1, 1}, {1 + (5 + 3 * (14 + 11)) / 2.0F})});
}

}  // namespace
}  // namespace tenon::test
