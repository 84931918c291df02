/// The checker finds a planted fault of each kind, and blames no other law for it.

#include <tenon/kit/benchmark.hpp>
#include <tenon/kit/check.hpp>
#include <tenon/op/kernel.hpp>
#include <tenon/ops/builtins.hpp>

#include "engine/engines.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using Values = std::vector<AnyValue>;

template <class D>
void check_breaks(Law law, const char* text, const D& op, const CheckOptions& options = {}) {
  const CheckReport report = check_operator(op, options);
  INFO(to_string(report));
  REQUIRE(report.failures.size() == 1);
  CHECK(report.failures[0].law == law);
  CHECK(report.failures[0].message.find(text) != std::string::npos);
}

enum class Fault : std::uint8_t {
  none,
  skips_tail,
  overruns,
  mixes_rows,
  ignores_axis,
  crude_in_single,
  guesses_rank,
  wrong_gradient,
  frozen_gradient,
};

/// The squares of x, reversed along an axis. It is right unless it is told to be wrong.
struct Mirror {
  static constexpr auto sig = signature(
      {.name = "Mirror", .types = {"T: {f32, f64}"}, .inputs = {"x: T"}, .outputs = {"y: T"}});
  int fault = 0;
  std::int64_t axis = 1;
  static constexpr auto attrs =
      fields(field("fault", &Mirror::fault), field("axis", &Mirror::axis));
  static constexpr auto axis_roles = along("axis", AxisRole::opaque);

  bool has(Fault which) const { return fault == static_cast<int>(which); }

  void infer(Inference& types) const {
    if (has(Fault::guesses_rank) && !types.input(0).has_rank())
      types.refine_output(0, Ints{1, 1, 1, 1});
    types.same_shape(0, 0);
  }

  void compute(const auto& x, auto& y) const {
    const Shape shape = Ints::from(x.shape());
    const int along = shape.axis(has(Fault::ignores_axis) ? 1 : axis);
    const std::int64_t size = shape[along].size();
    const std::int64_t inner = shape.slice(along + 1, shape.rank()).element_count();
    const auto count = static_cast<std::int64_t>(x.size());
    for (std::int64_t i = 0; i < (has(Fault::skips_tail) ? count - 1 : count); ++i) {
      const auto value = x.data()[i + (size - 1 - 2 * (i / inner % size)) * inner];
      y.data()[i] = value * value;
      if (has(Fault::mixes_rows)) y.data()[i] *= static_cast<float>(shape[0].size());
      if (has(Fault::crude_in_single) && sizeof value == 4) y.data()[i] *= 1.01F;
    }
    if (has(Fault::overruns)) y.data()[count] = 7;
  }

  Values gradient(const Backward& node) const {
    Graph& g = node.graph();
    const AnyValue back = g.add(ops::Slice{{-1}, {INT64_MIN}, {axis}, {-1}}, node.gradient());
    const AnyValue x =
        has(Fault::frozen_gradient) ? g.add(ops::StopGradient{}, node.input()) : node.input();
    return {back * x * (has(Fault::wrong_gradient) ? 2.001 : 2)};
  }
};

Mirror mirror(Fault fault) { return {static_cast<int>(fault)}; }

TEST_CASE("a right operator passes, and the report says what was tried") {
  const CheckReport report = check_operator(Mirror{});
  INFO(to_string(report));
  CHECK(report.ok());
  CHECK(to_string(report).ends_with("Not tried: reference, backends, in_place\n"));
}

struct Flip {
  static constexpr auto sig =
      signature({.name = "Flip", .inputs = {"x: f32[n, m]"}, .outputs = {"y: f32[n, m]"}});
  void compute(const auto& x, auto& y) const { xt::noalias(y) = xt::transpose(x); }
};

TEST_CASE("it finds a body that disagrees with the inferred shape") {
  check_breaks(Law::shapes, "the shape [3,2], but that is inferred as [2,3]", Flip{},
               {.samples = {{{2, 3}}}});
  check_breaks(Law::shapes, "does not set all of output 0", mirror(Fault::skips_tail));
  check_breaks(Law::shapes, "writes outside output 0", mirror(Fault::overruns));
  check_breaks(Law::shapes, "is inferred as f32[1,1,1,1]", mirror(Fault::guesses_rank));
}

TEST_CASE("it finds false statements about axes") {
  check_breaks(Law::layout, "stored transposed", mirror(Fault::ignores_axis));
  check_breaks(Law::axes, "axis 0 is declared mapped", mirror(Fault::mixes_rows),
               {.skip = {Law::layout, Law::gradient, Law::second_gradient}});
}

TEST_CASE("it finds a type that disagrees with the others") {
  check_breaks(Law::types, "against (f64", mirror(Fault::crude_in_single));
}

TEST_CASE("it finds wrong gradients") {
  check_breaks(Law::gradient, "differences give", mirror(Fault::wrong_gradient));
  check_breaks(Law::second_gradient, "differences give", mirror(Fault::frozen_gradient));
}

TEST_CASE("it compares with a reference") {
  const auto identity = [](const Tensors& inputs) { return inputs; };
  check_breaks(Law::reference, "element [", Mirror{}, {.reference = identity});
  CHECK(check_operator(ops::Identity{}, {.reference = identity}).passed.at(Law::reference) > 0);
}

/// The last bit of exp decides its value, and vector code rounds that differently.
struct Chaotic {
  static constexpr auto sig =
      signature({.name = "Chaotic", .inputs = {"x: f32"}, .outputs = {"y: f32"}});
  auto operator()(auto x) const { return math::sin(math::exp(x) * 1e6F); }
};

TEST_CASE("it finds vector code that disagrees with scalar code") {
  if (supported_isas().size() == 1) return skip("this processor has no vector kernels");
  check_breaks(
      Law::vectors, "on cpu", Chaotic{},
      {.skip = {Law::fusion, Law::in_place, Law::layout, Law::gradient, Law::second_gradient}});
}

/// A back end whose sums are means.
struct Averaging : detail::Engines {
  Backend inner = cpu({.threads = 1});

  std::string description() const override { return "averaging"; }
  detail::Step prepare(const detail::Call& call, detail::Scratch& scratch) const override {
    detail::Call changed = call;
    if (auto* reduce = std::get_if<detail::ReduceCall>(&changed)) {
      reduce->kind = detail::ReduceCall::Kind::mean;
    }
    return inner.engines().prepare(changed, scratch);
  }
};

TEST_CASE("it finds a back end that disagrees with the CPU") {
  check_breaks(Law::backends, "on averaging", ops::ReduceSum{},
               {.backends = {Backend(std::make_shared<Averaging>())}, .skip = {Law::gradient}});
}

struct Difference {
  static constexpr auto sig = signature({.name = "Difference",
                                         .inputs = {"a: f64", "b: f64"},
                                         .outputs = {"y: f64"},
                                         .traits = {.commutative = true}});
  auto operator()(auto a, auto b) const { return a - b; }
};

/// Its rule holds only of numbers that are not negative.
struct Magnitude {
  static constexpr auto sig =
      signature({.name = "Magnitude", .inputs = {"x: f64"}, .outputs = {"y: f64"}});
  auto operator()(auto x) const { return math::abs(x); }

  static std::vector<Rule> rules() {
    return {{.name = "drop-magnitude",
             .pattern = Pattern::of<Magnitude>(Pattern::of<ops::StopGradient>("x")),
             .replace = [](const Match& match) { return match["x"]; }}};
  }
};

TEST_CASE("it finds what goes wrong only among other nodes") {
  check_breaks(Law::fusion, "with its inputs swapped", Difference{});
  check_breaks(Law::fusion, "between formulas", Magnitude{});
}

struct Reverse {
  static constexpr auto sig =
      signature({.name = "Reverse", .inputs = {"x: f32[n]"}, .outputs = {"y: f32[n] reuses x"}});
  void compute(const auto& x, auto& y) const {
    for (std::size_t i = 0; i < x.size(); ++i) y(i) = x(x.size() - 1 - i);
  }
};

TEST_CASE("it finds a kernel that cannot work in place") {
  check_breaks(Law::in_place, "element [", Reverse{}, {.skip = {Law::fusion}});
}

struct Affine {
  static constexpr auto sig =
      signature({.name = "Affine", .inputs = {"x: f32"}, .outputs = {"y: f32"}});
  float scale = 1;
  float shift = 0;
  static constexpr auto attrs =
      fields(field("scale", &Affine::scale), field("shift", &Affine::scale));
  auto operator()(auto x) const { return x * scale + shift; }
};

TEST_CASE("it finds an attribute that is not saved") {
  check_breaks(Law::file, "element [", Affine{2, 3});
  CHECK(check_operator(Affine{2, 0}).ok());
}

struct Imaginary {
  static constexpr auto sig =
      signature({.name = "Imaginary", .inputs = {"x: f32"}, .outputs = {"y: f32"}});
  auto operator()(auto x) const { return math::sqrt(x - 100); }
};

TEST_CASE("it does not pass an operator that it could not try") {
  check_breaks(Law::shapes, "finite outputs", Imaginary{});
  CHECK(check_operator(Imaginary{}, {.samples = {{floats({2}, {101, 104})}}}).ok());
  check_breaks(Law::shapes, "runs on no sample", Mirror{.axis = 9});
  check_breaks(Law::shapes, "must have shape [n]", Reverse{}, {.samples = {{{2, 2}}}});
  CHECK_ERROR(check_operator(Reverse{}, {.samples = {{{2}, {2}}}}), "a sample has 2 inputs");
}

TEST_CASE("a benchmark counts the bytes and the arithmetic of one run") {
  const auto measured = [](const Op& op, const Sample& inputs) {
    const BenchmarkResult result = benchmark_operator(op, {.inputs = inputs, .seconds = 0});
    return std::pair(result.bytes, result.flops);
  };
  CHECK(measured(Affine{2, 3}, {}) == std::pair(8.0 * (1 << 20), 2.0 * (1 << 20)));
  CHECK(measured(ops::MatMul{}, {{2, 3}, {3, 5}}) == std::pair(4.0 * (6 + 15 + 10), 60.0));
  CHECK(measured(ops::Conv{.groups = 2}, {{1, 4, 5}, {6, 2, 3}}).second == 2 * 18 * 6);
  CHECK(measured(Reverse{}, {{9}}) == std::pair(72.0, 0.0));
  CHECK(benchmark_operator(ops::Neg{}, {.inputs = {{3}}, .dtype = DType::i8, .seconds = 0}).bytes ==
        6);
}

/// Takes the first row from each.
struct Relative {
  static constexpr auto sig =
      signature({.name = "Relative", .inputs = {"x: f64[..., n]"}, .outputs = {"y: f64[..., n]"}});

  void compute(const auto& x, auto& y) const {
    for (std::size_t i = 0; i < x.size(); ++i) y.flat(i) = x.flat(i) - x.flat(i % x.shape().back());
  }
};

TEST_CASE("it finds leading axes that are not independent") {
  check_breaks(Law::vmap, "mapped over x", Relative{});
}

struct Clipping {
  static constexpr auto sig =
      signature({.name = "Clipping", .inputs = {"x: f64"}, .outputs = {"y: f64"}});

  auto operator()(auto x) const { return x; }
  static std::vector<AnyValue> gradient(const Backward& node) {
    return {math::clamp(node.gradient(), -0.1, 0.1)};
  }
};

TEST_CASE("it finds a gradient that is not linear, and so cannot be transposed") {
  check_breaks(Law::jvp, "but the gradient gives", Clipping{},
               {.skip = {Law::gradient, Law::second_gradient}});
}

}  // namespace
}  // namespace tenon::test
