/// A user's formulas, compiled with baseline flags, against the same written by hand for AVX2.

#include <cstdio>
#include <ctime>

#include <tenon/graph/graph.hpp>
#include <tenon/runtime/compile.hpp>

#include "by_hand/formulas_by_hand.hpp"

namespace {

using namespace tenon;

struct Elu {
  static constexpr auto sig =
      signature({.name = "Elu", .inputs = {"x: f32"}, .outputs = {"y: f32"}});
  float alpha = 0.5F;
  static constexpr auto attrs = fields(field("alpha", &Elu::alpha));

  auto operator()(auto x) const { return math::where(x > 0, x, alpha * (math::exp(x) - 1)); }
};

struct Mish {
  static constexpr auto sig =
      signature({.name = "Mish", .inputs = {"x: f32"}, .outputs = {"y: f32"}});

  auto operator()(auto x) const { return x * math::tanh(math::log1p(math::exp(x))); }
};

constexpr std::int64_t count = 1 << 20;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Of processor time, which other processes do not add to.
double milliseconds(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  return 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void compare(const Op& op, Isa isa, void (*by_hand)(const float*, float*)) {
  Graph g;
  g.output("y", g.value({g.add_node(op, {g.input<float>("x", {count})})}));
  Context context(compile(g, {cpu({1, isa})}));
  const std::vector inputs{Tensor::random(DType::f32, {count}, 1, 2)};
  const std::vector outputs = context.run(inputs);
  const std::vector<float> ours = outputs[0].to_vector<float>();
  const std::span theirs = outputs[0].values<float>();

  std::vector<double> derived;
  std::vector<double> written;
  std::vector<double> ratios;
  for (int turn = 0; turn < 301; ++turn) {
    derived.push_back(milliseconds([&] { context.run(inputs, outputs); }));
    written.push_back(
        milliseconds([&] { by_hand(inputs[0].values<float>().data(), theirs.data()); }));
    ratios.push_back(derived.back() / written.back());
  }
  for (std::size_t i = 0; i < ours.size(); ++i) {
    require(std::abs(ours[i] - theirs[i]) < 1e-5, op.name(), " differs at element ", i);
  }
  std::printf("| %s | %s | %.2f | %.2f | %.2f |\n", std::string(op.name()).c_str(),
              to_string(isa).c_str(), median(derived), median(written), median(ratios));
}

}  // namespace

int main() try {
  require(std::ranges::count(supported_isas(), Isa::avx2) > 0, "this needs a processor with AVX2");
  std::puts(
      "| Formula | Tenon's kernels | Tenon, ms | By hand, ms | Ratio |\n|---|---|---|---|---|");
  for (const Isa isa : supported_isas()) {
    if (isa < Isa::avx2) continue;
    compare(Elu{}, isa, [](const float* x, float* y) { elu_by_hand(x, y, count, Elu{}.alpha); });
    compare(Mish{}, isa, [](const float* x, float* y) { mish_by_hand(x, y, count); });
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
