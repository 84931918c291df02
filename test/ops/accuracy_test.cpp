/// Results that the definition gives exactly, and sums of many terms.

#include <tenon/ops/builtins.hpp>
#include <tenon/ops/operators.hpp>

#include "support/apply.hpp"

namespace tenon::test {
namespace {

using namespace ops;

void check_exact(const Graph& g, const Tensors& inputs, const Tensors& expected) {
  check_close(run_reference(g, inputs), expected, 0);
  check_close(run(g, inputs), expected, 0);
}

TEST_CASE("normalising a constant gives exactly the bias") {
  const Ints shape{2, 6, 7, 111};
  for (const DType dtype : {DType::f16, DType::f32, DType::f64}) {
    for (const double value : {0.1, -1234.567, 60000.7}) {
      for (const Op& op : std::vector<Op>{LayerNorm{1e-12F}, InstanceNorm{}, GroupNorm{.groups = 2},
                                          BatchStandardise{}}) {
        INFO(std::string(op.name()), " of ", value, " in ", to_string(dtype));
        const Ints channels{op.is<LayerNorm>() ? shape[3] : shape[1]};
        const Tensor bias = Tensor::full(dtype, channels, 0.3);
        const Tensors inputs{Tensor::full(dtype, shape, value), Tensor::full(dtype, channels, 1.7),
                             bias};
        check_exact(graph_around(op, inputs), inputs, {Tensor::full(dtype, shape, 0.3)});
      }
    }
  }
}

TEST_CASE("a mean in f64 passes infinity and NaN on") {
  check_gives(ReduceMean{}, {doubles({1, HUGE_VAL})}, doubles({HUGE_VAL}));
  check_gives(ReduceMean{}, {doubles({-HUGE_VAL, HUGE_VAL})}, doubles({NAN}));
  check_gives(ReduceMean{}, {doubles({})}, doubles({NAN}));
}

TEST_CASE("the parts of a tiled sum or mean add up without a rounding for each") {
  constexpr std::int64_t rows = 30'011;
  for (const bool averages : {false, true}) {
    Graph g;
    const AnyValue column = g.input<float>("column", {rows, 1});
    const AnyValue table = column * g.input<float>("row", {16});
    g.output("y", averages ? g.add(ReduceMean{{0}}, table) : g.add(ReduceSum{{0}}, table));
    const Graph tiled = passes::Tile{512, 512}(infer(g));
    REQUIRE(outline(tiled).starts_with("Tiled"));
    const Tensors inputs{Tensor::full(DType::f32, {rows, 1}, 0.1),
                         Tensor::full(DType::f32, {16}, 1)};
    const double exact = averages ? 0.1F : rows * double{0.1F};
    check_close(run(tiled, inputs), {Tensor::full(DType::f32, {1, 16}, exact)},
                averages ? 0 : 0x1p-22);
  }
}

TEST_CASE("a gradient with many terms is added pairwise") {
  constexpr int readers = 1024;
  Graph g;
  const AnyValue x = g.input<float>("x", {1});
  std::vector<AnyValue> ys(readers);
  for (AnyValue& y : ys) y = x * 0.1F;
  g.output("slope", gradients(ys, {x})[0]);
  check_exact(g, {floats({1}, {1})}, {floats({1}, {readers * 0.1F})});
}

TEST_CASE("a running sum is exact for large integers, and rounds a float once") {
  constexpr std::int64_t large = std::int64_t{1} << 60;
  CHECK(applied(CumSum{}, {integers({3}, {large, 1, 2})}) ==
        integers({3}, {large, large + 1, large + 3}));
  constexpr std::int64_t n = 100'000;
  CHECK(applied(CumSum{.reverse = true}, {Tensor::full(DType::f32, {n}, 0.1)}).values<float>()[0] ==
        static_cast<float>(n * double{0.1F}));
}

TEST_CASE("the gradient of a running product passes zeros") {
  check_close({slope(CumProd{}, {doubles({2, 0, 3, 0, 5})}, 0)}, {doubles({1, 8, 0, 0, 0})}, 0);
  check_close({slope(CumProd{0, true, true}, {doubles({7, 3, 0, 2})}, 0)}, {doubles({0, 0, 8, 1})},
              0);
}

TEST_CASE("a scale after an edge detector leaves its zeros exact") {
  Graph g;
  const AnyValue sobel = g.constant(floats({1, 1, 3, 3}, {3, 10, 3, 0, 0, 0, -3, -10, -3}));
  g.output("y", g.add(Conv{}, g.input<float>("x", {1, 1, 4, 4}), sobel) * 0.1F);
  check_exact(g, {Tensor::full(DType::f32, {1, 1, 4, 4}, 77)}, {Tensor(DType::f32, {1, 1, 2, 2})});
}

}  // namespace
}  // namespace tenon::test
