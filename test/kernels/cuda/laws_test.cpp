/// The checker, with a GPU among its back ends.

#include <tenon/op/cuda_kernel.hpp>
#include <tenon/op/kernel.hpp>

#include "gpu.hpp"
#include "support/subjects.hpp"

namespace tenon::test {
namespace {

TEST_CASE("every built-in operator gives on the GPU what it gives on the CPU") {
  for (auto [op, options] : subjects()) {
    options.backends = {gpu()};
    // These do not involve the GPU, and operators_test.cpp has the gradients.
    options.skip = {Law::types, Law::vectors,  Law::fusion,          Law::in_place, Law::layout,
                    Law::axes,  Law::gradient, Law::second_gradient, Law::file};
    const CheckReport report = check_operator(op, options);
    INFO(to_string(report));
    CHECK(report.ok());
    CHECK((report.passed.contains(Law::backends) || op.sig().traits.impure));
  }
}

struct Twice {
  static constexpr auto sig =
      signature({.name = "Twice", .inputs = {"x: f32[n]"}, .outputs = {"y: f32[n]"}});
  void compute(const auto& x, auto& y) const { xt::noalias(y) = 2.0F * x; }
};

TEST_CASE("the checker finds a CUDA kernel that disagrees with the CPU's") {
  const auto idle =
      cuda_kernel<Twice>([](const Twice&, auto /*stream*/, auto /*x*/, auto /*y*/) {});
  const CheckReport report = check_operator(Twice{}, {.registry = idle, .backends = {gpu()}});
  REQUIRE(report.failures.size() == 1);
  CHECK(report.failures[0].law == Law::backends);
  CHECK(check_operator(Twice{}, {.backends = {gpu()}}).ok());
}

}  // namespace
}  // namespace tenon::test
