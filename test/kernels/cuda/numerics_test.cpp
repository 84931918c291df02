/// Fourier transforms and factorisations, against the CPU's. `laws_test.cpp` has small batches in
/// every type. These take the libraries' other routines, and bad matrices.

#include <cmath>
#include <numeric>

#include <tenon/ops/builtins.hpp>

#include "cases.hpp"
#include "runtime/binding/bind.hpp"
#include "runtime/plans.hpp"

namespace tenon::test {
namespace {

using namespace ops;

TEST_CASE("Fourier transforms take any axis, length and norm") {
  Cases cases;
  for (const std::int64_t axis : {0, 1, 2}) {
    const auto norm = static_cast<FourierNorm>(axis);
    const Ints shape{6, 1 + axis, 5};
    for (const bool inverse : {false, true})
      cases.add(AxisFFT{axis, inverse, false, false, norm}, {Tensor::random(DType::c64, shape, 1)});
    cases.add(AxisFFT{axis, false, true, false, norm}, {Tensor::random(DType::f64, shape, 2)});
    // These are no real signal's spectra.
    for (const bool odd : {false, true})
      cases.add(AxisFFT{axis, true, true, odd, norm}, {Tensor::random(DType::c128, shape, 3)});
  }
  cases.check(1e-6);
}

/// Regular and positive definite, with distinct eigenvalues.
Tensor dominant(DType dtype, const Ints& shape) {
  Graph g;
  const std::int64_t rows = shape[shape.size() - 2];
  const Tensor diagonal(DType::f64, {rows, shape.back()});
  for (std::int64_t i = 0; i < std::min(rows, shape.back()); ++i)
    diagonal.values<double>()[i * shape.back() + i] = static_cast<double>(rows + 3 * i);
  g.output("a", g.input("x", {dtype, shape}) + cast(g.constant(diagonal), dtype));
  return run_reference(g, {Tensor::random(dtype, shape, 1, 0.4)})[0];
}

TEST_CASE("factorisations take single matrices, and batches of large ones") {
  for (const DType dtype : {DType::f64, DType::c128}) {
    Cases cases;
    for (const Ints& batch : {Ints{}, Ints{2}}) {
      const std::int64_t n = batch.empty() ? 5 : 33;
      const Tensor square = dominant(dtype, batch + Ints{n, n});
      cases.add(Cholesky{}, {square}).add(Eigh{}, {square});
      for (const Ints& sizes : {Ints{n, 3}, Ints{3, n}}) {
        const Tensor a = Tensor::random(dtype, batch + sizes, 2);
        cases.add(QR{}, {a}).add(SVD{}, {a});
      }
      const Tensor b = Tensor::random(dtype, {n, 2}, 3);
      cases.add(Solve{}, {Tensor::random(dtype, batch + Ints{n, n}, 4), b});
      for (const bool lower : {false, true}) {
        for (const bool adjoint : {false, true})
          cases.add(SolveTriangular{lower, adjoint, lower == adjoint}, {square, b});
      }
    }
    // Too large for the batched routines, so each matrix gets a call.
    const Tensor large = dominant(dtype, {2, 129, 129});
    const Tensor b = Tensor::random(dtype, {129}, 5);
    cases.add(Cholesky{}, {large}).add(Solve{}, {large, b}).add(SolveTriangular{}, {large, b});
    cases.add(QR{}, {Tensor::random(dtype, {2, 129, 2}, 6)});
    cases.check(1e-10);
  }
}

TEST_CASE("a batch may be longer than a library's call takes") {
  const Tensor a(DType::f64, {70'000, 1, 1});
  std::iota(a.values<double>().begin(), a.values<double>().end(), 1);
  Cases().add(Cholesky{}, {a}).add(SolveTriangular{}, {a, a}).check(1e-12);
}

Tensor pairs(std::vector<double> values) {
  return Tensor::of({std::ssize(values) / 4, 2, 2}, values);
}

TEST_CASE("bad matrices give NaN, and leave the others of their batch alone") {
  // Good, singular, singular but for rounding, not finite, and badly scaled.
  const Tensor a =
      pairs({4, 1, 1, 3, 1, 2, 2, 4, 1, 1, 1, 1 + 0x1p-52, 1, 0, NAN, 1, 1e-30, 0, 0, 1});
  const Tensor b = doubles({1, 2});
  const Tensor unread = pairs({2, NAN, 1, 3, 0, 1, 1, 1, HUGE_VAL, 0, 1, 1});
  const Tensor not_finite = pairs({4, 1, 1, 3, 1, HUGE_VAL, 0, 1});
  Cases cases;
  cases.add(Cholesky{false}, {pairs({4, 1, 1, 3, 1, 2, 2, 1, NAN, 0, 0, 1})});
  cases.add(Solve{false}, {a, b});
  for (const bool unit : {false, true})
    cases.add(SolveTriangular{true, false, unit, false}, {unread, b});
  cases.add(Cholesky{}, {not_finite}).add(Solve{}, {not_finite, b});
  for (const Op& op : {Op(QR{}), Op(Eigh{}), Op(SVD{})}) {
    cases.add(op, {not_finite});
    for (const double unit : {1e-200, 1e200})
      cases.add(op, {pairs({4 * unit, unit, unit, 2 * unit})});
  }
  cases.check(1e-12);
}

TEST_CASE("a check names the bad matrix, and the context runs on") {
  const Tensor good = pairs({4, 1, 1, 3, 2, 1, 1, 2});
  Graph g;
  g.output("l", g.add(Cholesky{}, g.input("a", good.type())));
  Context context(compile(g, {gpu()}));
  CHECK_ERROR(context.run({pairs({4, 1, 1, 3, 1, 2, 2, 1})}),
              "matrix 1 of the batch is not positive definite");
  check_close(context.run({good}), run_reference(g, {good}), 1e-12);

  const Tensors system{pairs({4, 1, 1, 3, 0, 0, 2, 4}), doubles({1, 2})};
  CHECK_ERROR(Cases().add(Solve{}, system).on_gpu(), "matrix 1 of the batch is singular");
  CHECK_ERROR(Cases().add(SolveTriangular{}, system).on_gpu(), "matrix 1 of the batch is singular");
}

TEST_CASE("only the steps that call cuSOLVER keep a plan from being captured") {
  const auto waits = [](const Op& op, DType dtype, int inputs) {
    Graph g;
    const std::vector values(inputs, g.input("x", {dtype, {3, 2, 2}}));
    g.output("y", g.value({g.add_node(op, values)}));
    return compile(g, {gpu()}).plans().only()->instructions[0].binding->waits;
  };
  CHECK(waits(Cholesky{}, DType::f64, 1));
  CHECK(!waits(Solve{}, DType::f64, 2));
  CHECK(!waits(FFT{}, DType::c64, 1));
}

// `late_libraries_test.sh` runs this alone, with the two libraries spoilt.
TEST_CASE("without cuFFT and cuSOLVER, other models still run" * doctest::skip()) {
  const Tensor a = pairs({4, 1, 1, 3});
  for (int turn = 0; turn < 2; ++turn) {
    CHECK_ERROR(Cases().add(RFFT{}, {a}).on_gpu(), "cuFFT");
    CHECK_ERROR(Cases().add(Eigh{}, {a}).on_gpu(), "cuSOLVER");
    Cases().add(SolveTriangular{}, {a, a}).check(1e-12);
  }
}

}  // namespace
}  // namespace tenon::test
