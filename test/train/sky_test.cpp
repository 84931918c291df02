
#include "pass/fold.hpp"
#include "support/sky_golden.hpp"

namespace tenon::test {
namespace {

TEST_CASE("the sky model gives the golden values in every combination of types") {
  check_golden_sky<double, c128>(cpu(), 1e-9);
  check_golden_sky<double, c64>(cpu(), 1e-6);
  check_golden_sky<float, c128>(cpu(), 1e-4);
  check_golden_sky<float, c64>(cpu(), 1e-4);
}

TEST_CASE("the sky model's gradients are the same as parts in tiles, and ignore what is flagged") {
  sky::Observation<Tensor> observed = sky::simulate({11, 3, 5, 4});
  observed.data = Tensor::random(DType::c128, observed.data.shape(), 9);
  observed.data.values<c128>()[0] = std::nan("");
  Graph g;
  g.output("chi2", sky::chi_squared(sky::inputs_for(g, observed)));
  g = gradient({.with_respect_to = {"lm", "stokes", "gains"}})(g);
  const Graph parts = detail::fold_with(nullptr, g, nullptr, detail::LoopPrograms::expand);
  const Graph tiled = passes::Tile{3000, 1500}(merge_duplicates(fold(parts)));
  CHECK(outline(tiled).find("Tiled") != std::string::npos);
  const Tensors expected = run_reference(g, observed.all());
  CHECK(std::isfinite(expected[1].values<double>()[0]));
  check_close(run(tiled, observed.all()), expected, 1e-10);
}

TEST_CASE("at full size, the sky model and its gradient need less than one array of visibilities") {
  const Ints visible{50, 2016, 128, 2, 2};
  const auto typed = [](DType dtype, const Ints& shape) {
    return Tensor::borrow(dtype, shape, nullptr);
  };
  Graph g;
  const auto o = sky::inputs_for(
      g, {typed(DType::f64, {100, 2}), typed(DType::f64, {100, 4}),
          typed(DType::c128, {50, 64, 128, 2, 2}), typed(DType::f64, {50, 2016, 3}),
          typed(DType::f64, {128}), typed(DType::i32, {50, 2016}), typed(DType::i32, {50, 2016}),
          typed(DType::c128, visible), typed(DType::f64, visible), typed(DType::boolean, visible)});
  g.output("chi2", sky::chi_squared(o));
  const Program program = compile(gradient({.with_respect_to = {"lm", "stokes", "gains"}})(g));
  CHECK(program.arena_bytes() < o.data.type().byte_size());
}

}  // namespace
}  // namespace tenon::test
