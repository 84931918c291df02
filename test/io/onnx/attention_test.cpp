/// The attention operators of ONNX and of ONNX Runtime, on values that can be worked out by hand.

#include <numbers>

#include "one_node.hpp"

namespace tenon::test {
namespace {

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

TEST_CASE("the cap comes before the mask, in every opset") {
  const Tensors ports{steps({1}), steps({50, 50, 50}), steps({2, 4, 100}),
                      floats({1, 3}, {0, -50, -infinity})};
  const std::vector<std::vector<float>> stages{{50, 50, 50}, {2, 2, 2}, {2, -48, -infinity}};
  for (const int opset : {23, 24, 25}) {
    for (int mode = 0; mode < std::ssize(stages); ++mode) {
      const Messages attributes{real("softcap", 2), integer("qk_matmul_output_mode", mode)};
      const Tensors y = Layer{"Attention", attributes, {"y", "", "", "scores"}, opset}(ports);
      check_close({y[0]}, {steps({2})});
      CHECK(y[1] == floats({1, 1, 1, 3}, stages[mode]));
    }
  }
}

TEST_CASE("attention ignores what lies beyond a length or the end of the mask") {
  const Tensor keys = steps({0, 0, not_a_number, infinity});
  const Tensor values = steps({2, 4, infinity, not_a_number});
  const Layer layer{"Attention"};
  check_close(layer({steps({1}), keys, values, {}, {}, {}, longs({1}, {2})}), {steps({3})});
  check_close(layer({steps({1}), keys, values, floats({1, 2}, {0, 0})}), {steps({3})});
}

TEST_CASE("attention takes values of another type, and a softmax in f64") {
  const Tensor zeros(DType::f16, {1, 1, 2, 1});
  check_close(Layer{"Attention"}({zeros, zeros, steps({1e6, -999'998})}),
              {halves({1, 1, 2, 1}, {1, 1})});
  // In f32, the mask would round both scores to the same number.
  const Tensors ports{steps({1}), steps({0, 30}), steps({2, 4}), floats({2}, {0x1p30F, 0x1p30F})};
  check_close(Layer{"Attention", {integer("softmax_precision", 11)}}(ports), {steps({4})});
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

/// One sequence in ONNX Runtime's form, with one element in each step.
Tensor tokens(const std::vector<float>& values) {
  return floats({1, std::ssize(values), 1}, values);
}

Layer multi_head(Messages attributes, const Names& outputs = {"y"}) {
  attributes.push_back(integer("num_heads", 1));
  return microsoft("MultiHeadAttention", attributes, outputs);
}

TEST_CASE("every form of ONNX Runtime's padding mask is a penalty") {
  // Padding weighs half as much as other keys.
  const Layer layer = multi_head({real("mask_filter_value", -std::numbers::ln2_v<float>)});
  const auto with_mask = [&](const Tensor& mask) {
    return layer(
        {tokens({0}), tokens({0, 0, 0}), tokens({5, 10, 30}), floats({3}, {0, 0, 100}), mask});
  };
  check_close(with_mask(ints({1}, {2})), {tokens({112})});
  check_close(with_mask(ints({1}, {0})), {tokens({115})});
  check_close(with_mask(ints({2}, {3, 1})), {tokens({117})});
  check_close(with_mask(ints({5}, {2, 0, 1, 0, 3})), {tokens({112})});
  check_close(with_mask(ints({1, 3}, {0, 1, 1})), {tokens({117})});
  check_close(with_mask(ints({1, 1, 3}, {1, 0, 1})), {tokens({116})});
  CHECK_ERROR(with_mask(ints({3}, {1, 1, 1})), "a mask of 3 lengths does not suit 1 sequences");
  CHECK_ERROR(with_mask(ints({1, 2}, {1, 1})), "must cover 3 keys");
  CHECK_ERROR(with_mask(ints({1, 1, 1, 3}, {1, 1, 1})), "is not supported");
}

TEST_CASE("NaN beyond the lengths of a MultiHeadAttention does not spread") {
  check_close(multi_head({})({tokens({1}),
                              tokens({0, 0, not_a_number}),
                              tokens({2, 4, infinity}),
                              {},
                              ints({1}, {2})}),
              {tokens({3})});
  const Tensor buffer = steps({2, not_a_number, not_a_number});
  check_close(
      multi_head({})(
          {tokens({0}), tokens({0}), tokens({4}), {}, {}, {}, buffer, buffer, ints({1}, {1})}),
      {tokens({3})});
}

TEST_CASE("the last query of a causal MultiHeadAttention sees every key") {
  const Layer layer = multi_head({integer("unidirectional", 1)});
  check_close(layer({tokens({0, 0}), tokens({0, 0, 0}), tokens({2, 4, 9})}), {tokens({2, 5})});
  check_close(layer({tokens({0}), tokens({0, 0, 0}), tokens({2, 4, 9})}), {tokens({5})});
}

TEST_CASE("MultiHeadAttention adds no bias to keys and values that are split into heads") {
  check_close(multi_head({})({tokens({0}), steps({0, 0}), steps({2, 4}), floats({3}, {0, 0, 10})}),
              {tokens({3})});
}

TEST_CASE("ONNX Runtime's Attention projects its input, and stacks its keys and values") {
  const Layer layer = microsoft("Attention", {integer("num_heads", 1)}, {"y", "present"});
  check_close(
      layer({tokens({4}), floats({1, 3}, {0, 1, 2}), {}, {}, floats({2, 1, 1, 1, 1}, {1, 2})}),
      {tokens({5}), floats({2, 1, 1, 2, 1}, {1, 4, 2, 8})});
}

Layer group_query(Messages attributes, const Names& outputs = {"y"}) {
  attributes.insert(attributes.end(), {integer("num_heads", 1), integer("kv_num_heads", 1)});
  return microsoft("GroupQueryAttention", attributes, outputs);
}

TEST_CASE(
    "GroupQueryAttention writes into its cache, clears the rest, and grows it if it is full") {
  const auto after = [](const std::vector<float>& cache) {
    const Tensor past = steps(cache);
    return group_query({}, {"y", "", "values"})(
        {floats({1, 1, 3}, {0, 0, 6}), {}, {}, past, past, ints({1}, {1}), ints({}, {2})});
  };
  check_close(after({2}), {tokens({4}), steps({2, 6})});
  check_close(after({2, 8, 9, not_a_number}), {tokens({4}), steps({2, 6, 0, 0})});
}

TEST_CASE("GroupQueryAttention's window counts the query's own step") {
  const auto within = [](int window) {
    // The tables and the positions go unused, since it does not rotate.
    const Tensor table = floats({1, 1}, {0});
    return group_query({integer("local_window_size", window)})({tokens({0, 0, 0}),
                                                                tokens({0, 0, 0}),
                                                                tokens({2, 4, 12}),
                                                                {},
                                                                {},
                                                                ints({1}, {2}),
                                                                ints({}, {3}),
                                                                table,
                                                                table,
                                                                longs({1, 3}, {7, 8, 9})});
  };
  check_close(within(-1), {tokens({2, 3, 6})});
  check_close(within(2), {tokens({2, 3, 8})});
  check_close(within(0), {tokens({0, 0, 0})});
}

TEST_CASE("GroupQueryAttention reads only the first position of a first prompt") {
  // Each position scales the key by its own number.
  const auto keys_after = [](int past_steps) {
    const Tensor x = floats({1, 2, 2}, {1, 0, 1, 0});
    const Tensor past(DType::f32, {1, 1, past_steps, 2});
    return group_query({integer("do_rotary", 1)}, {"", "keys"})(
        {x, x, x, past, past, ints({1}, {past_steps + 1}), ints({}, {past_steps + 2}),
         floats({5, 1}, {0, 1, 2, 3, 4}), Tensor(DType::f32, {5, 1}), longs({1, 2}, {2, 4})});
  };
  check_close(keys_after(0), {floats({1, 1, 2, 2}, {2, 0, 3, 0})});
  check_close(keys_after(1), {floats({1, 1, 3, 2}, {0, 0, 2, 0, 4, 0})});
}

TEST_CASE("a sink takes its share of the softmax, and adds no value") {
  const Tensor zero = floats({1, 1, 2}, {0, 0});
  Tensors inputs{zero, zero, floats({1, 1, 2}, {4, 8}), {}, {}, ints({1}, {0}), ints({}, {1})};
  const Layer smooth = microsoft(
      "GroupQueryAttention",
      {integer("num_heads", 1), integer("kv_num_heads", 1), integer("smooth_softmax", 1)});
  check_close(smooth(inputs), {floats({1, 1, 2}, {2, 4})});
  inputs.resize(11);
  inputs.push_back(floats({1}, {std::log(3.0F)}));
  check_close(smooth(inputs), {floats({1, 1, 2}, {1, 2})});
}

TEST_CASE("the forms of ONNX Runtime's attention that are missing are refused by name") {
  const Tensor x = tokens({0});
  const Tensor scale = floats({1}, {1});
  CHECK_THROWS_WITH_AS(
      group_query({})({x, x, x, {}, {}, ints({1}, {0}), ints({}, {1}), {}, {}, {}, {}, {}, scale}),
      doctest::Contains("k_scale"), Unsupported);
  CHECK_THROWS_WITH_AS(multi_head({})({x}), doctest::Contains("packed"), Unsupported);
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

TEST_CASE("ONNX Runtime reads rotary tables that are too wide as if they were narrower") {
  const auto rotating = [](int elements) {
    return microsoft("RotaryEmbedding",
                     {integer("num_heads", 1), integer("rotary_embedding_dim", elements)})(
        {floats({1, 1, 4}, {1, 1, 1, 1}), longs({1}, {1}), floats({2, 2}, {2, 3, 4, 5}),
         Tensor(DType::f32, {2, 2})});
  };
  check_close(rotating(2), {floats({1, 1, 4}, {3, 3, 1, 1})});
  check_close(rotating(4), {floats({1, 1, 4}, {4, 5, 4, 5})});
  CHECK_THROWS_AS(rotating(6), Error);
}

}  // namespace
}  // namespace tenon::test
