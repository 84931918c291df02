/// Sizes at which a kernel or a library changes its method, or could overflow.

#include <tenon/ops/builtins.hpp>
#include <tenon/train/gradient.hpp>

#include "cuda/device/indexing.hpp"
#include "gpu.hpp"
#include "kernels/harness.hpp"

namespace tenon::test {
namespace {

using namespace ops;

TEST_CASE("a divisor is exact for every index") {
  detail::test::Random random(1);
  const auto any_magnitude = [&] { return random.between(1, INT64_MAX >> random.between(0, 62)); };
  for (int i = 0; i < 20000; ++i) {
    const std::int64_t size = any_magnitude();
    const std::int64_t multiple = any_magnitude() / size * size;
    for (const std::int64_t index :
         {any_magnitude(), multiple, std::max<std::int64_t>(multiple - 1, 0), INT64_MAX}) {
      std::int64_t quotient = index;
      const std::int64_t remainder = detail::kernels::cuda::Divisor(size).peel(quotient);
      REQUIRE(std::pair(quotient, remainder) == std::pair(index / size, index % size));
    }
  }
}

TEST_CASE("empty tensors pass through") {
  Graph g;
  const auto x = g.input<float>("x", {0, 3, 4, 4});
  const auto thin = g.input<float>("thin", {2, 0});
  g.output("", g.add(Relu{}, g.add(Conv{}, x, weights(g, {2, 3, 3, 3}))));
  g.output("", g.add(ReduceMax{{0}}, x));
  g.output("", g.add(MatMul{}, thin, weights(g, {0, 5})) + 1);
  const Tensors inputs = random_inputs(g);
  check_close(run_on_gpu(g, inputs), run_reference(g, inputs), 0);
}

TEST_CASE("a batch of products may be longer than an axis of a grid") {
  Graph g;
  g.output("",
           g.add(MatMul{}, g.input<float>("a", {70000, 2, 2}), g.input<float>("b", {70000, 2, 2})));
  const Tensors inputs = random_inputs(g);
  check_close(run_on_gpu(g, inputs), run_reference(g, inputs));
}

TEST_CASE("patches that are too large to hold are unfolded in turns") {
  // There are 300 MB of them.
  Graph g;
  const auto x = g.input<float>("x", {1, 4, 300, 300});
  const auto w = g.input<float>("w", {1, 4, 15, 15});
  const auto y = g.add(Conv{}, x, w);
  g.output("", y);
  g.output("", gradients({y}, {w}, {.heads = {y}})[0]);
  const Tensors inputs = random_inputs(g);
  Context context(compile(g, {gpu_without_cudnn()}));
  CHECK(context.program().arena_bytes() < 256 << 20);
  check_close(context.run(inputs), run(g, inputs));
}

TEST_CASE("a tensor may have more than 2^32 elements" * may_skip()) {
  if (is_double()) return skip("this needs a GPU, with 9 GB free");
  constexpr std::int64_t side = 66000;
  Graph g;
  const auto column = g.input<std::uint8_t>("column", {side, 1});
  const auto row = g.input<std::uint8_t>("row", {1, side});
  const auto last = g.input<std::int64_t>("last", {1});
  const auto turned = g.add(Transpose{}, column + row);
  g.output("", g.add(Gather{0}, turned, last));
  Tensors inputs = random_inputs(g);
  inputs[1].values<std::uint8_t>().back() = 5;
  inputs[2] = Tensor::of<std::int64_t>({1}, {-1});
  const Tensor expected = inputs[0].reshaped({1, side}).clone();
  for (std::uint8_t& value : expected.values<std::uint8_t>()) value += 5;
  Context context(compile(g, {gpu(), false}));
  REQUIRE(context.program().arena_bytes() > side * side);
  check_close(context.run(inputs), {expected}, 0);
}

TEST_CASE("a lack of memory or of a GPU is an error that names it") {
  Graph g(Registry().with_limits({.memory_bytes = INT64_MAX}));
  const auto x = g.input<float>("x", {});
  g.output("", g.add(ReduceSum{}, g.add(Expand{{1 << 20, 1 << 20}}, x)));
  CHECK_ERROR(Context(compile(g, {gpu(), false})), "cuMemAlloc_v2 failed: out of memory");
  CHECK_ERROR(cuda({.device = 999}), "there is no GPU 999");
}

}  // namespace
}  // namespace tenon::test
