/// Every built-in operator goes through the checker that users get.

#include <set>

#include <tenon/kit/check.hpp>
#include <tenon/ops/builtins.hpp>

#include "support/subjects.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

TEST_CASE("every built-in operator is documented, and is a formula or has an example") {
  // These have no body to check, or have tests of their own.
  std::set<std::string_view> covered{"Input",     "Constant",    "Variable",  "Fail",
                                     "Entropy",   "History",     "BitCast",   "Range",
                                     "NonZero",   "Compress",    "Unique",    "NonMaxSuppression",
                                     "Parameter", "DropoutMask", "ImageSize", "DecodeImage"};
  for (const Subject& subject : subjects()) covered.insert(subject.op.name());
  for (const Op& op : Registry(builtins).all()) {
    INFO(std::string(op.name()));
    CHECK_FALSE(op.sig().doc.empty());
    CHECK(covered.contains(op.name()));
  }
}

TEST_CASE("every built-in operator obeys the laws") {
  std::map<Law, int> totals;
  for (const auto& [op, options] : subjects()) {
    const CheckReport report = check_operator(op, options);
    INFO(to_string(report));
    CHECK(report.ok());
    for (const auto& [law, count] : report.passed) totals[law] += count > 0 ? 1 : 0;
    // Those that make real numbers from real numbers must have two derivatives.
    const auto takes_reals = [](const Port& port) { return port.allowed.contains(DType::f64); };
    if (std::ranges::any_of(op.sig().inputs, takes_reals) &&
        std::ranges::any_of(op.sig().outputs, takes_reals) && options.skip.empty()) {
      CHECK(report.passed.contains(Law::second_gradient));
    }
    if (report.passed.contains(Law::gradient)) CHECK(report.passed.contains(Law::jvp));
  }
  CHECK(totals[Law::axes] > 25);
  CHECK(totals[Law::vmap] > 200);
  CHECK(totals[Law::in_place] > 50);
}

TEST_CASE("ConvTranspose is the adjoint of Conv") {
  const Ints strides{2, 3};
  const Ints dilations{2, 2};
  const Ints pads{1, 0, 2, 1};
  Graph g;
  const auto x = g.input<double>("x", {2, 4, 9, 8});
  const auto w = g.input<double>("w", {6, 2, 3, 2});
  const auto y = g.input<double>("y", {2, 6, 4, 3});
  const Conv conv{.strides = strides, .dilations = dilations, .pads = pads, .groups = 2};
  const ConvTranspose adjoint{strides, dilations, pads, {1, 0}, Channels::first, 2};
  g.output("", g.add(ReduceSum{}, g.add(conv, x, w) * y));
  g.output("", g.add(ReduceSum{}, x * g.add(adjoint, y, w)));
  const Tensors products = run(g, random_inputs(g));
  check_close({products[0]}, {products[1]}, 1e-12);
}

}  // namespace
}  // namespace tenon::test
