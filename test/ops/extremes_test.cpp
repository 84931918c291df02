/// Operators on values at the edge of what they take.

#include <tenon/ops/builtins.hpp>
#include <tenon/runtime/stream.hpp>

#include "kit/compare.hpp"
#include "support/apply.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

TEST_CASE("a cast between integers keeps digits that a double would lose") {
  const std::int64_t odd = (std::int64_t{1} << 60) + 1;
  CHECK(Tensor::scalar(odd).cast(DType::u64).values<std::uint64_t>()[0] == odd);
  CHECK(Tensor::full(DType::i64, {}, odd) == Tensor::scalar(odd));
}

TEST_CASE("a large integer is rounded to f32 once") {
  // As a double it lies halfway between two floats, and would round down to the even one.
  const std::int64_t past_half = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
  CHECK(Tensor::scalar(past_half).cast(DType::f32) == Tensor::scalar(0x1p60F + 0x1p37F));
}

TEST_CASE("large integers are compared and printed in full") {
  const Tensor most = Tensor::scalar(std::numeric_limits<std::uint64_t>::max());
  CHECK(to_string(AttributeValue(most)) == "18446744073709551615");
  const Tensor less = Tensor::scalar(std::numeric_limits<std::uint64_t>::max() - 1);
  CHECK_ERROR(detail::kit::require_close({less}, {most}, {}), "is 18446744073709551614, not");
}

TEST_CASE("an integer's power by an f32 is not rounded to f32") {
  CHECK(applied(Pow{}, {integers({1}, {100'001}), floats({1}, {2})}) ==
        integers({1}, {10'000'200'001}));
}

TEST_CASE("a stream pads integers as the whole signal is padded") {
  const auto streamed = [](const Op& op, const Tensor& x, const Tensors& constants) {
    Graph g;
    std::vector inputs{g.input("x", {x.dtype(), {1, 1, "time"}})};
    for (const Tensor& constant : constants) inputs.push_back(g.constant(constant));
    const AnyValue y = g.value({g.add_node(op, inputs)});
    g.output("y", y);
    return Stream(g, {"time", 2}).run({x})[0];
  };
  const std::int64_t odd = (std::int64_t{1} << 60) + 1;
  CHECK(streamed(Pad{{1, -1}, {2}}, integers({1, 1, 2}, {5, 6}), {Tensor::scalar(odd)}) ==
        integers({1, 1, 2}, {odd, 5}));
  const Tensor rising = Tensor::of<std::int8_t>({1, 1, 2}, {-9, -4});
  CHECK(streamed(MaxPool{.kernel = {2}, .pads = {1, 0}}, rising, {}) == rising);
}

TEST_CASE("a range of integers that doubles cannot count is refused") {
  Graph g;
  CHECK_ERROR(g.add<std::int64_t>(Range{0x1p53, 0x1p53 + 4, 1}), "less than 2^53");
  // Its limit may have been 2^60 + 3.
  CHECK_ERROR(g.add<std::int64_t>(Range{0x1p60, 0x1p60, 1}), "less than 2^53");
}

TEST_CASE("a negative label does not count from the end") {
  CHECK_THROWS_AS(applied(SoftmaxCrossEntropy{}, {floats({1, 2}, {1, 2}), integers({1}, {-1})}),
                  Error);
}

TEST_CASE("a grid that is not finite spoils only its own points") {
  const Tensor image = floats({1, 1, 2, 2}, {1, 2, 3, 4});
  const Tensor grid = floats({1, 1, 3, 2}, {nan, 0, 0, -infinity, 0, 0});
  for (const auto padding :
       {GridSample::Padding::zeros, GridSample::Padding::border, GridSample::Padding::reflection}) {
    CHECK(applied(GridSample{.padding = padding}, {image, grid}).values<float>()[2] == 2.5F);
  }
}

TEST_CASE("NaN is the largest of a region, wherever it lies") {
  for (int at = 0; at < 4; ++at) {
    const Tensor image = floats({1, 1, 2, 2}, {1, 4, 3, 2});
    image.values<float>()[at] = nan;
    check_gives(MaxRoiPool{}, {image, floats({1, 5}, {0, 0, 0, 1, 1})},
                floats({1, 1, 1, 1}, {nan}));
  }
}

TEST_CASE("a window of only padding has no position") {
  CHECK_ERROR(applied(ArgMaxPool{.kernel = {1}, .pads = {1, 0}}, {floats({1, 1, 1}, {1})}),
              "covers only padding");
}

TEST_CASE("an infinite scale is not folded into weights that hold a zero") {
  Graph g;
  const AnyValue taps = g.constant(floats({1, 1, 2}, {0, 1}));
  g.output("y", g.add(Conv{}, g.input<float>("x", {1, 1, 2}), taps) * infinity);
  CHECK(run(g, {floats({1, 1, 2}, {1, 1})})[0] == floats({1, 1, 1}, {infinity}));
}

TEST_CASE("a complex product of infinities is the same on every instruction set") {
  const Tensors inputs{Tensor::of<c64>({9, 9}, std::vector(81, c64(infinity, infinity))),
                       Tensor::full(DType::c64, {9, 9}, 1)};
  for (const Isa isa : supported_isas()) {
    const Tensor y = run(graph_around(MatMul{}, inputs), inputs, {cpu({1, isa})})[0];
    CHECK(std::isnan(y.values<c64>()[0].real()));
  }
}

TEST_CASE("the logarithm of a very small probability is finite") {
  Graph g;
  g.output("y", g.add(Log{}, g.add(Softmax{}, g.input<float>("x", {3}))));
  check_close(run(g, {floats({3}, {0, -75, -87})}), {floats({3}, {0, -75, -87})});
}

TEST_CASE("an equation of too many factors is refused before their order is sought") {
  std::string equation = "i";
  for (int i = 0; i < 40; ++i) equation += ",i";
  CHECK_ERROR(applied(Einsum{equation}, Tensors(41, floats({1}, {1}))), "at most 32 factors");
}

}  // namespace
}  // namespace tenon::test
