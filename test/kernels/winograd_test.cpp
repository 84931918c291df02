/// Convolutions that suit Winograd's method, on data that the method alone would get wrong.

#include <functional>
#include <numeric>

#include "harness.hpp"

namespace tenon::detail::test {
namespace {

/// Makes a value from a normal one, and from where it lies: `[image or filter, 0, row, column,
/// channel]`.
struct Pattern {
  std::string name;
  std::function<float(float, const Ints&)> make;

  Tensor draw(const Ints& shape, std::uint64_t seed) const {
    const Tensor tensor = Tensor::random(DType::f32, shape, seed, 1);
    const auto values = tensor.values<float>();
    for (std::int64_t i = 0; i < tensor.size(); ++i) values[i] = make(values[i], unravel(i, shape));
    return tensor;
  }
};

Pattern at_one_pixel(const std::string& name, float value) {
  return {name, [=](float x, const Ints& at) { return at[2] == 6 && at[3] == 5 ? value : x; }};
}

std::vector<Pattern> input_patterns() {
  using At = const Ints&;
  return {
      {"normal", [](float x, At) { return x; }},
      {"rectified", [](float x, At) { return std::max(x, 0.0F); }},
      {"with holes", [](float x, At at) { return at[2] % 7 < 3 && at[3] % 6 < 4 ? 0 : x * x; }},
      {"sparse", [](float x, At) { return x > 2.7F ? x : 0; }},
      {"offset", [](float x, At) { return 1000 + x; }},
      {"fading", [](float x, At at) { return std::ldexp(x, -2 * static_cast<int>(at[3])); }},
      {"of all sizes", [](float x, At) { return std::exp(6 * x); }},
      {"tiny", [](float x, At at) { return (at[3] == 5 ? 1e-24F : 1e-30F) * x; }},
      {"huge", [](float x, At) { return 1e35F * x; }},
      {"loud in one channel", [](float x, At at) { return at[4] == 3 && x > 1 ? 1e6F * x : x; }},
      at_one_pixel("a loud pixel", 30),
      at_one_pixel("a louder pixel", 1e4F),
      at_one_pixel("a NaN", NAN),
      at_one_pixel("an infinity", HUGE_VALF)};
}

std::vector<Pattern> weight_patterns() {
  using At = const Ints&;
  return {
      {"normal", [](float w, At) { return w / 8; }},
      {"positive", [](float w, At) { return std::abs(w) / 8; }},
      {"pruned", [](float w, At) { return std::abs(w) > 0.3F ? w / 8 : 0; }},
      {"without corners", [](float w, At at) { return at[2] == 1 || at[3] == 1 ? w / 8 : 0; }},
      {"deaf to a channel", [](float w, At at) { return at[4] == 3 || at[0] == 2 ? 0 : w / 8; }},
      {"one channel each", [](float w, At at) { return at[4] == at[0] % 16 ? w / 8 : 0; }}};
}

/// Those of the CPU have the method turned on. With 16 threads, few tiles are shared in stages.
const std::vector<std::shared_ptr<const Engines>>& winograd_back_ends() {
  static const auto all = [] {
    if (back_ends().front()->device()) return back_ends();
    std::vector<std::shared_ptr<const Engines>> engines;
    for (const Isa isa : supported_isas()) engines.push_back(cpu_engines(isa, 1, true));
    for (const int threads : {2, 16}) {
      engines.push_back(cpu_engines(supported_isas().back(), threads, true));
    }
    return engines;
  }();
  return all;
}

constexpr Window padded{.taps = {1, 3, 3}, .pad_begin = {0, 1, 1}, .pad_end = {0, 1, 1}};

/// The same sums, as the gradient of an input by weights that are not constant.
ConvTransposeCall as_gradient(const ConvCall& call, const Tensor& weights, Memory& memory) {
  const Ints& shape = weights.shape();
  const Tensor turned(DType::f32, {shape[4], 1, 3, 3, shape[0]});
  for (std::int64_t i = 0; i < weights.size(); ++i) {
    const Ints at = unravel(i, shape);
    turned.values<float>()[(at[4] * 9 + 8 - 3 * at[2] - at[3]) * shape[0] + at[0]] =
        weights.values<float>()[i];
  }
  return {call.x, memory.variable(turned), call.y, call.window};
}

struct Convolved {
  Memory memory;
  ConvCall call;
  /// The sums of each output's terms, and of their magnitudes.
  std::vector<double> sums;
  std::vector<double> magnitudes;

  Convolved(const Tensor& x, const Tensor& weights)
      : call{memory.variable(x),
             Memory::constant(weights),
             {},
             memory.output(DType::f32, x.shape().slice(0, 4) + Ints{weights.shape()[0]}),
             padded},
        sums(call.y.size()),
        magnitudes(call.y.size()) {
    for_each_term(
        call.window, 1, x.shape(), call.y.shape,
        [&, xs = x.values<float>(), ws = weights.values<float>()](auto in, auto weight, auto out) {
          const double term = double{xs[in]} * ws[weight];
          sums[out] += term;
          magnitudes[out] += std::abs(term);
        });
  }

  /// A bound below 1 also keeps zeros, and the sign of terms that share one.
  void check(double bound) { check(bound, call); }
  void check(double bound, const Call& equivalent) {
    for (const auto& engines : winograd_back_ends()) {
      memory.run(*engines, equivalent);
      const auto y = memory[call.y].values<float>();
      for (std::size_t i = 0; i < sums.size(); ++i) {
        const bool is_right = std::isfinite(sums[i])
                                  ? std::abs(y[i] - sums[i]) <= bound * magnitudes[i]
                                  : y[i] == sums[i] || (std::isnan(y[i]) && std::isnan(sums[i]));
        if (!is_right) FAIL(engines->description(), ": ", y[i], " for ", sums[i], " at ", i);
      }
    }
  }
};

/// The filters' points are stored for the first two, and computed from their taps for the last.
constexpr std::array<std::array<std::int64_t, 4>, 3> heights_widths_channels_filters{
    {{14, 19, 16, 20}, {13, 18, 21, 70}, {8, 15, 48, 24}}};

TEST_CASE("a convolution's error is bounded by each output's own terms") {
  std::uint64_t seed = 0;
  for (const auto& [height, width, channels, filters] : heights_widths_channels_filters) {
    for (const Pattern& weights : weight_patterns()) {
      for (const Pattern& inputs : input_patterns()) {
        INFO(channels, " channels; inputs: ", inputs.name, "; weights: ", weights.name);
        seed += 2;
        // Where one channel is nearly all of the sum, the error nears the most that is promised.
        const bool is_one_channel = inputs.name == "loud in one channel";
        Convolved(inputs.draw({1, 1, height, width, channels}, seed),
                  weights.draw({filters, 1, 3, 3, channels}, seed + 1))
            .check(is_one_channel ? 2e-4 : 3e-5);
      }
    }
  }
}

TEST_CASE("the gradient of a convolution's input keeps that bound, whatever the weights are") {
  if (back_ends().front()->device()) return;
  std::uint64_t seed = 0;
  const std::vector<Pattern> inputs = input_patterns();
  for (const Pattern& pattern : weight_patterns()) {
    for (const Pattern& gradients : {inputs[0], inputs[2], inputs[6], inputs[12]}) {
      INFO("gradients: ", gradients.name, "; weights: ", pattern.name);
      const Tensor weights = pattern.draw({20, 1, 3, 3, 21}, ++seed);
      Convolved subject(gradients.draw({2, 1, 18, 19, 21}, ++seed), weights);
      subject.check(3e-5, as_gradient(subject.call, weights, subject.memory));
    }
  }
}

TEST_CASE("weights that change give what the same constants do, and are judged at each run") {
  // The points are stored for the first, and computed from the taps for the second.
  for (const std::int64_t channels : {40, 272}) {
    const Tensor weights = weight_patterns()[0].draw({channels, 1, 3, 3, channels}, 1);
    Memory memory;
    const Ints shape{3, 1, 16, 15, channels};
    const ConvCall conv{memory.variable(Tensor::random(DType::f32, shape, 2)),
                        Memory::constant(weights),
                        {},
                        memory.output(DType::f32, shape),
                        padded};
    const ConvTransposeCall gradient = as_gradient(conv, weights, memory);
    const auto engines = cpu_engines(supported_isas().back(), 3, true);
    const auto result = [&](const Engines& by, const Call& call) {
      memory.run(by, call);
      return memory[gradient.y].to_vector<float>();
    };
    CHECK(result(*engines, gradient) == result(*engines, conv));

    Scratch scratch(0);
    const Step step = engines->prepare(gradient, scratch);
    for (const Operand& operand : {gradient.x, gradient.weights}) {
      for (float& value : memory[operand].values<float>()) value = std::round(8 * value);
    }
    const std::vector<float> exact = result(*cpu_engines(supported_isas().back(), 1), gradient);
    memory.run(step, scratch.end());
    CHECK(memory[gradient.y].to_vector<float>() == exact);
  }
}

TEST_CASE("a convolution keeps its bound over many channels, and its sign near underflow") {
  const auto equal_channels = [](float unit) {
    return Pattern{"", [=](float, const Ints& at) {
                     return unit *
                            (1 + std::sin(static_cast<float>(at[0] + 3 * at[2] + at[3])) / 2);
                   }};
  };
  for (const std::int64_t channels : {512, 1000}) {
    // A GPU leaves sums of up to 8,192 terms to NVIDIA's libraries, which promise no order.
    if (back_ends().front()->device() && 9 * channels <= 8192) continue;
    Convolved(equal_channels(0.7F).draw({1, 1, 12, 16, channels}, 1),
              equal_channels(0.3F).draw({16, 1, 3, 3, channels}, 2))
        .check(2e-5);
  }
  const auto positive = [](float unit) {
    return Pattern{"", [=](float x, const Ints&) { return unit * std::abs(x); }};
  };
  Convolved tiny(positive(1e-15F).draw({1, 1, 16, 16, 64}, 1),
                 positive(2e-32F).draw({32, 1, 3, 3, 64}, 2));
  for (const auto& engines : winograd_back_ends()) {
    tiny.memory.run(*engines, tiny.call);
    CHECK(std::ranges::min(tiny.memory[tiny.call.y].values<float>()) >= 0);
  }
}

TEST_CASE("a convolution of small integers or their halves is exact") {
  const auto steps_of = [](float unit) {
    return Pattern{"", [=](float x, const Ints&) { return unit * (2 * std::floor(4 * x) + 1); }};
  };
  for (const auto& [height, width, channels, filters] : heights_widths_channels_filters) {
    for (const float unit : {1.0F, 0.125F}) {
      Convolved(steps_of(1).draw({1, 1, height, width, channels}, 1),
                steps_of(unit).draw({filters, 1, 3, 3, channels}, 2))
          .check(0);
    }
  }
}

TEST_CASE("the guard leaves ordinary data to Winograd's method, on any number of threads") {
  for (const auto& [height, width, channels, filters] : heights_widths_channels_filters) {
    Convolved subject(input_patterns()[1].draw({1, 1, height, width, channels}, 1),
                      weight_patterns()[0].draw({filters, 1, 3, 3, channels}, 2));
    const auto result = [&](Isa isa, int threads, bool winograd) {
      subject.memory.run(*cpu_engines(isa, threads, winograd), subject.call);
      return subject.memory[subject.call.y].to_vector<float>();
    };
    for (const Isa isa : supported_isas()) {
      if (isa == Isa::portable) continue;
      const std::vector<float> quick = result(isa, 1, true);
      const std::vector<float> direct = result(isa, 1, false);
      // The guard's own direct sums would differ in their last bit or two, but no more.
      const auto far =
          std::inner_product(quick.begin(), quick.end(), direct.begin(), 0, std::plus(),
                             [](float a, float b) { return std::abs(a - b) > 1e-6F; });
      CAPTURE(channels);
      CHECK(far > std::ssize(quick) / 10);
      for (const int threads : {3, 16}) CHECK(result(isa, threads, true) == quick);
    }
  }
}

TEST_CASE("an epilogue follows Winograd's method once on each output, however tiles are shared") {
  Random random(3);
  for (int i = 0; i < 24; ++i) {
    CAPTURE(i);
    const Ints pixels{random.between(1, 3), 1, random.between(7, 30), random.between(7, 30)};
    const std::int64_t channels = random.among({16, 32});
    const std::int64_t filters = random.among({24, 70});
    Memory memory;
    ConvCall call{memory.variable(Tensor::random(DType::f32, pixels + Ints{channels}, i)),
                  Memory::constant(Tensor::random(DType::f32, {filters, 1, 3, 3, channels}, 99)),
                  {},
                  memory.output(DType::f32, pixels + Ints{filters}),
                  padded};
    const Isa isa = supported_isas().back();
    memory.run(*cpu_engines(isa, 1, true), call);
    Values expected = memory[call.y].to_vector<c128>();
    call.epilogue = random_epilogue(random, memory, call.y, expected);
    for (const int threads : {1, 2, 16}) {
      memory.run(*cpu_engines(isa, threads, true), call);
      const auto is_near = [](float y, c128 exact) {
        return std::abs(y - exact.real()) <= 1e-4 * (1 + std::abs(exact));
      };
      CHECK(std::ranges::equal(memory[call.y].values<float>(), expected, is_near));
    }
  }
}

}  // namespace
}  // namespace tenon::detail::test
