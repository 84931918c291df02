#include "kit/differences.hpp"
#include "op/loops/random_case.hpp"
#include "pass/fold.hpp"
#include "support/support.hpp"

namespace tenon::test::bodies {
namespace {

void check_body(const RandomCase& each) {
  const auto& [seed, body, inputs] = each;
  const Graph g = each.graph(body.n, body.m);
  const Tensors expected = each.expected();
  const std::vector<Isa> isas = supported_isas();
  const Isa isa = isas[seed / 3 % isas.size()];
  const Tensors alone = run(g, inputs, {cpu({.threads = 1, .isa = isa})});
  check_close(alone, expected, 1e-11);
  check_close(run(g, inputs, {cpu({.threads = 3, .isa = isa})}), alone, 0);
  if (seed % 4 == 0) check_close(run(each.graph("n", "m"), inputs), expected, 1e-11);

  const Graph first = detail::kit::gradients_of(g);
  if (body.has_parts) {
    // The gradients of the parts come from other rules altogether.
    const auto parts = [](const Graph& whole) {
      return detail::fold_with(nullptr, whole, nullptr, detail::LoopPrograms::expand);
    };
    CHECK(outline(parts(first)).find("LoopProgram") == std::string::npos);
    check_close(run(parts(g), inputs), expected, 1e-11);
    check_close(run(parts(first), inputs), run(first, inputs), 1e-10);
  }
  // Among many elements, some are too near a kink for differences.
  if (body.n * body.m > 400) return;
  CHECK_NOTHROW(detail::kit::require_differences(g, inputs));
  // A second derivative may be zero but for rounding, so it is measured against a floor.
  if (seed % 2 == 0) CHECK_NOTHROW(detail::kit::require_differences(first, inputs, 1, 0.01));
}

TEST_CASE("random bodies equal plain loops, on any threads, and have gradients of two orders") {
  check_seeds(150, check_body);
}

}  // namespace
}  // namespace tenon::test::bodies
