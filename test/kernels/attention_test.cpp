/// The attention kernel against its definition in double precision.

#include <cmath>

#include "engine/shortcuts.hpp"
#include "harness.hpp"

namespace tenon::detail::test {
namespace {

template <class T>
T& element_at(const Memory& memory, const Operand& operand, const Ints& index) {
  std::byte* first = memory[operand].data() + operand.address.offset;
  return reinterpret_cast<T*>(first)[dot(index, operand.strides)];
}

std::int64_t length_of(const Memory& memory, const AttentionCall& call, std::int64_t sequence) {
  const std::int64_t reach = call.mask ? call.mask->shape[3] : call.keys.shape[2];
  if (!call.lengths) return reach;
  return std::clamp<std::int64_t>(element_at<std::int64_t>(memory, *call.lengths, {sequence}), 0,
                                  reach);
}

double real_element(const Memory& memory, const Operand& operand, const Ints& index) {
  if (operand.dtype == DType::f16) return convert<double>(element_at<f16>(memory, operand, index));
  if (operand.dtype == DType::bf16)
    return convert<double>(element_at<bf16>(memory, operand, index));
  return element_at<float>(memory, operand, index);
}

/// The output for one query, whose index is its sequence, its head and its step.
std::vector<double> attended(const Memory& memory, const AttentionCall& call, const Ints& query) {
  const auto real = [&](const Operand& operand, const Ints& index) {
    return real_element(memory, operand, index);
  };
  const Ints head{query[0], query[1] / (call.y.shape[1] / call.keys.shape[1])};
  const std::int64_t position =
      query[2] + (call.starts ? element_at<std::int64_t>(memory, *call.starts, {query[0]}) : 0);
  std::vector<double> scores(length_of(memory, call, query[0]));
  double peak = -HUGE_VAL;
  for (std::int64_t key = 0; key < std::ssize(scores); ++key) {
    double score = 0;
    for (std::int64_t i = 0; i < call.keys.shape[3]; ++i) {
      score += real(call.queries, query + Ints{i}) * real(call.keys, head + Ints{key, i});
    }
    score *= call.scale;
    bool is_seen = (call.ahead < 0 || key - position <= call.ahead) &&
                   (call.behind < 0 || position - key <= call.behind);
    if (call.mask && call.mask->dtype != DType::boolean)
      score += real(*call.mask, query + Ints{key});
    if (call.mask && call.mask->dtype == DType::boolean) {
      is_seen = is_seen && element_at<bool>(memory, *call.mask, query + Ints{key});
    }
    scores[key] = is_seen ? score : -HUGE_VAL;
    peak = std::isnan(scores[key]) ? NAN : std::max(peak, scores[key]);
  }
  std::vector<double> y(call.y.shape[3]);
  if (!std::isfinite(peak)) {
    const bool is_zero = call.zeroed == ZeroedRows::nan || call.keys.shape[2] == 0 ||
                         (call.zeroed == ZeroedRows::blind && peak < 0);
    return std::vector<double>(y.size(), is_zero ? 0 : NAN);
  }
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - peak);
  for (std::int64_t key = 0; key < std::ssize(scores); ++key) {
    for (std::int64_t i = 0; i < std::ssize(y); ++i) {
      y[i] += scores[key] / total * real(call.values, head + Ints{key, i});
    }
  }
  return y;
}

/// A GPU and each vector instruction set must be close to the definition, with the same bits on any
/// number of threads.
void check_attention(Memory& memory, const AttentionCall& call, double tolerance) {
  std::vector<double> expected;
  const Ints queries = call.y.shape.slice(0, 3);
  for (std::int64_t i = 0; i < product(queries); ++i) {
    std::ranges::copy(attended(memory, call, unravel(i, queries)), std::back_inserter(expected));
  }
  Tensor on_one_thread;
  for (const auto& engines : back_ends()) {
    if (engines->shortcuts() == nullptr) continue;
    INFO(engines->description());
    std::fill_n(memory[call.y].data(), memory[call.y].byte_size(), std::byte{0x55});
    Scratch scratch(0);
    const Step step = engines->shortcuts()->prepare(call, scratch);
    const std::shared_ptr<const Device> device = engines->device();
    device ? memory.run_on(*device, step, scratch.end()) : memory.run(step, scratch.end());
    if (!device && !engines->description().ends_with(" 1 thread")) {
      REQUIRE(first_difference(memory[call.y], on_one_thread) == -1);
      continue;
    }
    on_one_thread = memory[call.y].clone();
    const auto is_close = [&](float got, double exact) {
      return std::isnan(exact) ? std::isnan(got) : std::abs(got - exact) <= tolerance;
    };
    REQUIRE(std::ranges::equal(on_one_thread.to_vector<float>(), expected, is_close));
    // The other back ends of a GPU have the same kernel.
    if (device) return;
  }
}

Operand random_mask(Random& random, Memory& memory, DType dtype, const Ints& shape) {
  Ints stored = shape;
  for (std::int64_t& size : stored) size = random.one_in(3) ? 1 : size;
  Tensor numbers = random.integers(DType::f32, stored);
  const int rarity = random.among({1, 2, 50});
  for (float& each : numbers.values<float>()) {
    if (random.one_in(rarity)) each = -INFINITY;
    if (random.one_in(3000)) each = random.among({NAN, INFINITY});
  }
  numbers = numbers.cast(dtype);
  if (random.one_in(3)) numbers = random.integers(DType::f32, stored).cast(DType::boolean);
  Operand mask = memory.variable(numbers);
  for (int i = 0; i < 4; ++i) mask.strides[i] *= stored[i] == 1 ? 0 : 1;
  mask.shape = shape;
  return mask;
}

/// In every real type, an element whose bits are all set is NaN.
void spoil_unused_keys(const Memory& memory, const AttentionCall& call) {
  for (const Operand& cache : {call.keys, call.values}) {
    const int bytes = size_of(cache.dtype);
    for (std::int64_t i = 0; i < cache.size(); ++i) {
      const Ints index = unravel(i, cache.shape);
      if (index[2] < length_of(memory, call, index[0])) continue;
      std::fill_n(memory[cache].data() + cache.address.offset + dot(index, cache.strides) * bytes,
                  bytes, std::byte{0xff});
    }
  }
}

/// The weights and the result are each rounded to half a unit, and values are at most 3.
double tolerance_in(DType dtype) {
  if (dtype == DType::f32) return 3e-6;
  return dtype == DType::f16 ? 3 * 0x1p-10 : 3 * 0x1p-7;
}

DType type_for(int seed, bool is_on_gpu) {
  return is_on_gpu ? std::array{DType::f32, DType::f16, DType::bf16}[seed % 3] : DType::f32;
}

TEST_CASE("attention agrees with its definition, and reads nothing beyond a length") {
  // A GPU has a kernel for each type and size of head, which takes a second to compile.
  const bool is_on_gpu = back_ends().front()->device() != nullptr;
  for (int seed = 0; seed < (is_on_gpu ? 120 : 400); ++seed) {
    INFO("seed ", seed);
    const DType dtype = type_for(seed, is_on_gpu);
    Random random(seed);
    Memory memory;
    const std::int64_t batch = random.between(1, 2);
    const std::int64_t key_heads = random.between(1, 2);
    const std::int64_t heads = key_heads * random.among({1, 1, 3});
    const std::int64_t queries = random.among({0, 1, 1, 2, 4, 14, 29, 50});
    const std::int64_t capacity = random.among({0, 1, 7, 33, 70, queries < 20 ? 600 : 270});
    const std::int64_t size =
        is_on_gpu ? random.among({19, 24, 32}) : random.among({0, 1, 5, 16, 19});
    const std::int64_t width =
        is_on_gpu ? random.among({33, 40, 48}) : random.among({1, 8, 21, queries < 20 ? 70 : 33});
    const bool is_strided = random.one_in(4);
    const auto operand = [&](const Ints& shape) {
      return is_strided && product(shape) > 0 ? random.view(memory, dtype, shape, false)
                                              : memory.variable(random.integers(dtype, shape));
    };
    const auto per_sequence = [&](std::int64_t low, std::int64_t high) {
      const Tensor numbers(DType::i64, {batch});
      for (std::int64_t& each : numbers.values<std::int64_t>()) each = random.between(low, high);
      return memory.variable(numbers);
    };
    constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
    AttentionCall call{
        .queries = operand({batch, heads, queries, size}),
        .keys = operand({batch, key_heads, capacity, size}),
        .values = operand({batch, key_heads, capacity, width}),
        .y = memory.output(dtype, {batch, heads, queries, width}),
        .scale = 0.125F,
        .behind = random.among<std::int64_t>({-1, -1, -1, 0, 9, 300, most}),
        .ahead = random.among<std::int64_t>({-1, -1, 0, 0, 5, most}),
        .zeroed = random.among({ZeroedRows::blind, ZeroedRows::none, ZeroedRows::nan})};
    if (random.one_in(2)) {
      const std::int64_t reach = random.one_in(2) ? capacity : random.between(0, capacity);
      call.mask = random_mask(random, memory, dtype, {batch, heads, queries, reach});
    }
    if (random.one_in(2)) call.lengths = per_sequence(-1, capacity + 2);
    if (random.one_in(2)) call.starts = per_sequence(-3, capacity);
    spoil_unused_keys(memory, call);
    check_attention(memory, call, tolerance_in(dtype));
  }
}

TEST_CASE("attention over very many keys loses no digits") {
  constexpr std::int64_t keys = 100'000;
  for (const std::int64_t queries : {1, 41}) {
    Memory memory;
    check_attention(memory,
                    {.queries = memory.variable(Tensor(DType::f32, {1, 1, queries, 1})),
                     .keys = memory.variable(Tensor(DType::f32, {1, 1, keys, 1})),
                     .values = memory.variable(Tensor::full(DType::f32, {1, 1, keys, 1}, 0.7)),
                     .y = memory.output(DType::f32, {1, 1, queries, 1})},
                    3e-6);
  }
}

}  // namespace
}  // namespace tenon::detail::test
