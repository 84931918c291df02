/// Sorting, suppression, scatters and regions, which must give the CPU's very results.

#include <cmath>
#include <random>

#include <tenon/ops/builtins.hpp>

#include "cases.hpp"
#include "runtime/binding/bind.hpp"

namespace tenon::test {
namespace {

using namespace ops;

TEST_CASE("no built-in operator falls back to the CPU, but for a few that belong there") {
  const detail::Target target({gpu()}, builtins);
  std::vector<std::string> on_host;
  for (const Op& op : target.registry.all()) {
    if (detail::needs_host(op, target, 0)) on_host.emplace_back(op.name());
  }
  // Entropy asks the operating system, and History serves a Stream, which runs on the CPU. The
  // generator of DropoutMask and the decoders of images are sequential. The rest serve classical
  // models.
  std::ranges::sort(on_host);
  CHECK(detail::join(on_host, " ") ==
        "DecodeImage DropoutMask Entropy FindKeys History ImageSize PairwiseCoupling "
        "TreeEnsemble");
}

/// Few distinct values, so that many are equal, and among reals all the odd ones.
Tensor with_ties(DType dtype, const Ints& shape, int distinct = 40) {
  const double odd[] = {NAN, -NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0, 1e-42, -1e-42};
  const int middle = distinct / 2;
  std::mt19937 random(shape.back());
  std::vector<double> values(detail::product(shape));
  for (double& each : values) {
    const auto pick = static_cast<int>(random() % distinct);
    each = is_float(dtype) && pick < std::ssize(odd) ? odd[pick] : pick - middle;
  }
  Graph g;
  const AnyValue x = g.input("x", {DType::f64, shape});
  g.output("y", cast(is_float(dtype) ? x : cast(x, DType::i64), dtype));
  return run_reference(g, {Tensor::of(shape, values)})[0];
}

TEST_CASE("sorting is stable in every type, with NaN last") {
  Cases cases;
  for (const DType dtype : ArgSort::sig.inputs[0].allowed.members()) {
    for (const bool descending : {false, true})
      cases.add(ArgSort{-1, descending}, {with_ties(dtype, {3, 50})});
  }
  cases.check();
}

TEST_CASE("sorting takes rows of any number and length") {
  Cases cases;
  for (const Ints& shape : {Ints{5, 1}, Ints{1500, 3}, Ints{2, 2048}, Ints{2, 2049}, Ints{9000}}) {
    for (const std::int64_t count : {std::int64_t{1}, shape.back() * 2 / 3, shape.back()})
      cases.add(ArgSort{count, count % 2 == 0}, {with_ties(DType::f32, shape, 3000)});
  }
  cases.add(ArgSort{}, {with_ties(DType::i64, {5000})});
  cases.add(TopK{50}, {Tensor::random(DType::f32, {1, 150'000}, 1)});
  cases.check();
}

TEST_CASE("distinct rows and true positions are the CPU's") {
  Cases cases;
  for (const bool sorted : {false, true}) {
    cases.add(UniquePadded{sorted}, {with_ties(DType::f32, {2500, 3}, 10)});
    for (const Ints& shape : {Ints{300, 1}, Ints{4, 0}, Ints{0, 2}})
      cases.add(UniquePadded{sorted}, {with_ties(DType::i8, shape)});
  }
  cases.add(NonZero{}, {with_ties(DType::i8, {50, 60}, 3)});
  cases.check();
}

TEST_CASE("suppression keeps the CPU's boxes") {
  Cases cases;
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor boxes = Tensor::random(dtype, {2, 200, 4}, 1);
    const Tensor scores = with_ties(dtype, {2, 3, 200});
    cases.add(NonMaxSuppressionPadded{1000, 0.4F}, {boxes, scores});
    cases.add(NonMaxSuppressionPadded{7, 0.1F, 0, true}, {boxes, scores});
    cases.add(NonMaxSuppressionPadded{150, 0.9F, 5}, {with_ties(dtype, {2, 200, 4}, 99), scores});
    cases.add(NonMaxSuppressionPadded{0}, {boxes, scores});
  }
  cases.add(NonMaxSuppression{3000, 0.3F}, {Tensor::random(DType::f32, {1, 3000, 4}, 2),
                                            Tensor::random(DType::f32, {1, 1, 3000}, 3)});
  cases.check();
}

TEST_CASE("a scatter makes its updates in turn") {
  using enum ScatterReduction;
  const Tensor rows = with_ties(DType::i64, {300}, 40);
  Cases cases;
  for (const ScatterReduction reduction : {none, add, mul, min, max}) {
    cases.add(ScatterRows{reduction}, {Tensor::random(DType::f32, {50, 3}, 1),
                                       Tensor::random(DType::f32, {300, 3}, 2), rows});
    for (const DType dtype : {DType::f64, DType::i64, DType::u64})
      cases.add(ScatterRows{reduction},
                {with_ties(dtype, {50, 2}), with_ties(dtype, {300, 2}, 200), rows});
    cases.add(ScatterRows{reduction},
              {with_ties(DType::f32, {2, 2}), Tensor(DType::f32, {0, 2}), Tensor(DType::i64, {0})});
  }
  cases.check();

  for (const ScatterReduction reduction : {none, max}) {
    const Tensors inputs{floats({2, 1}, {1, 2}), floats({2, 1}, {3, 4}),
                         Tensor::of<std::int64_t>({2}, {1, -3})};
    CHECK_ERROR(Cases().add(ScatterRows{reduction}, inputs).on_gpu(),
                "index -3 is out of range for an axis of size 2");
  }
}

TEST_CASE("pooling over regions gives the CPU's results, and refuses bad regions") {
  // Inside, over the edges, outside, backwards, a point, and at halves.
  const Tensor regions = floats({6, 5}, {0, 1, 2, 9, 11, 1, -6, -5, 30, 25, 1, 40, 40, 50, 50,
                                         0, 9, 9, 2, 3,  1, 4,  4,  4,  4,  0, -1, 1,  5,  13});
  const Ints shape{2, 3, 7, 9};
  const Tensor x = Tensor::random(DType::f32, shape, 1);
  Cases pools;
  Cases gradients;
  for (const std::int64_t samples : {0, 2}) {
    for (const bool half_pixel : {false, true}) {
      for (const RoiAlign::Mode mode : {RoiAlign::Mode::average, RoiAlign::Mode::max})
        pools.add(RoiAlign{2, 3, 0.5F, samples, half_pixel, mode}, {x, regions});
      gradients.add(RoiAlignGradient{shape, 0.5F, samples, half_pixel},
                    {Tensor::random(DType::f32, {6, 3, 2, 3}, 2), regions});
    }
  }
  pools.add(MaxRoiPool{{2, 3}, 0.5F}, {with_ties(DType::f32, shape), regions});
  // The CPU's compiler may fuse a product with a sum.
  pools.check(1e-6);
  gradients.check(1e-5);

  for (const Tensor& bad : {floats({1, 5}, {2, 0, 0, 1, 1}), floats({1, 5}, {0, 0, NAN, 1, 1})})
    CHECK_ERROR(Cases().add(RoiAlign{}, {x, bad}).on_gpu(), "region 0 names an image");
}

}  // namespace
}  // namespace tenon::test
