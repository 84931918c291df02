/// ONNX's reductions, normalisations, losses and recurrent layers, and ONNX Runtime's fused layers,
/// on values that can be worked out by hand.

#include <cmath>
#include <numbers>

#include "one_node.hpp"

namespace tenon::test {
namespace {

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
  Layer layer{"LayerNormalization", {real("epsilon", 0)}, {"y", "mean", "factor"}};
  layer.declares_ranks = true;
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

TEST_CASE("Dropout in training mode drops what ONNX's reference does, if it has a seed") {
  const Layer layer{"Dropout"};
  const Tensor x = floats({2}, {1, 2});
  check_close(layer({x, Tensor::scalar(0.0F), Tensor::scalar(true)}), {x});
  check_close(layer({x, Tensor::scalar(0.5F), Tensor::scalar(false)}), {x});
  CHECK_ERROR(layer({x, Tensor::scalar(1.0F), Tensor::scalar(true)}), "from 0 up to 1, got 1");

  // NumPy's RandomState(0) starts with 0.549, 0.715, 0.603, 0.545, 0.424 and 0.646.
  const Layer seeded{"Dropout", {integer("seed", 0)}};
  check_close(seeded({floats({6}, {1, 2, 3, 4, 5, 6}), Tensor::scalar(0.6F), Tensor::scalar(true)}),
              {floats({6}, {0, 5, 7.5, 0, 0, 15})});

  const Tensors many{Tensor::full(DType::f32, {200}, 1), {}, Tensor::scalar(true)};
  CHECK(layer(many) != layer(many));
}

TEST_CASE("a loss leaves out ignored labels, and checks the others") {
  const Layer layer{"NegativeLogLikelihoodLoss", {integer("ignore_index", 99)}};
  const Tensor x = floats({3, 2}, {-1, -2, -infinity, -4, -5, -6});
  const Tensor weights = floats({2}, {1, 3});
  check_close(layer({x, longs({3}, {0, 99, 1}), weights}), {floats({}, {19.0F / 4})});
  CHECK_ERROR(layer({x, longs({3}, {0, 2, 1})}), "out of range");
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

TEST_CASE("the sum that SkipSimplifiedLayerNormalization gives out has the bias in it") {
  check_close(microsoft("SkipSimplifiedLayerNormalization", {},
                        {"y", "", "", "sum"})({floats({1, 2}, {1, 2}), floats({1, 2}, {1, -7}),
                                               floats({2}, {2, 5}), floats({2}, {1, 2})}),
              {floats({1, 2}, {2, -5}), floats({1, 2}, {3, -3})});
}

TEST_CASE("ONNX Runtime's fused layers do not overflow half types on the way") {
  const Tensor large = halves({1, 1, 2}, {60000, 40000});
  check_close(microsoft("SkipLayerNormalization", {})({large, large, halves({2}, {1, 1})}),
              {halves({1, 1, 2}, {1, -1})});
  const Tensor x = halves({1, 1}, {16384});
  check_close(microsoft("FusedMatMul", {real("alpha", 0x1p-26F)})({x, x}), {halves({1, 1}, {4})});
}

TEST_CASE("FusedMatMul finds the rows before the batch") {
  check_close(microsoft("FusedMatMul", {integer("transBatchA", 1)})(
                  {floats({3, 2, 1}, {1, 2, 3, 4, 5, 6}), floats({2, 1, 1}, {1, 10})}),
              {floats({2, 3, 1}, {1, 3, 5, 20, 40, 60})});
}

TEST_CASE("FusedMatMul refuses to multiply a transposed matrix by a vector") {
  const Layer layer = microsoft("FusedMatMul", {integer("transA", 1)});
  const Tensor a = floats({2, 1}, {1, 2});
  check_close(layer({a, floats({2, 1}, {1, 10})}), {floats({1, 1}, {21})});
  CHECK_THROWS_AS(layer({a, floats({2}, {1, 10})}), Error);
}

TEST_CASE("EmbedLayerNormalization counts the ones of its mask, and refuses a negative id") {
  const auto with_ids = [](const Tensor& ids) {
    const Tensor ones = floats({1}, {1});
    return microsoft("EmbedLayerNormalization", {},
                     {"", "lengths", "sum"})({ids,
                                              {},
                                              floats({2, 1}, {1, 2}),
                                              floats({3, 1}, {10, 20, 30}),
                                              floats({2, 1}, {100, 200}),
                                              ones,
                                              ones,
                                              ints({1, 3}, {1, 2, 1})});
  };
  // Without segment ids, every step is in segment 0.
  check_close(with_ids(ints({1, 3}, {1, 0, 1})),
              {ints({1}, {2}), floats({1, 3, 1}, {112, 121, 132})});
  CHECK_ERROR(with_ids(ints({1, 3}, {1, -1, 1})), "out of range");
}

TEST_CASE("a recurrent layer ends in zeros if a sequence is empty") {
  const Tensor one = floats({1, 1, 1}, {1});
  const Tensor first = floats({1, 2, 1}, {5, 7});
  const Layer sum{"RNN", {texts("activations", {"Relu"})}, {"", "last"}};
  check_close(sum({floats({1, 2, 1}, {not_a_number, 1}), one, one, {}, ints({2}, {0, 1}), first}),
              {floats({1, 2, 1}, {0, 8})});

  const Tensor weights = floats({1, 4, 1}, {1, 1, 1, 1});
  const Tensor zeros(DType::f32, {1, 2, 1});
  check_close(Layer{"LSTM", {}, {"y", "state", "memory"}}(
                  {Tensor(DType::f32, {0, 2, 1}), weights, weights, {}, {}, first, first}),
              {Tensor(DType::f32, {0, 1, 2, 1}), zeros, zeros});
}

TEST_CASE("a recurrent layer's ThresholdedRelu is 0 at its threshold") {
  const Tensor one = floats({1, 1, 1}, {1});
  check_close(Layer{"RNN", {texts("activations", {"ThresholdedRelu"})}}(
                  {floats({1, 2, 1}, {1, 2}), one, one}),
              {floats({1, 1, 2, 1}, {0, 2})});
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
