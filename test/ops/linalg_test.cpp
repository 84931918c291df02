/// The factorisations against the identities that define them.

#include <numbers>

#include <tenon/ops/numerics/linalg.hpp>

#include "support/apply.hpp"
#include "train/at_sizes.hpp"

namespace tenon::test {
namespace {

using namespace ops;

constexpr std::array factorised_types{DType::f32, DType::f64, DType::c64, DType::c128};

Tensor matrix(std::int64_t rows, const std::vector<double>& values) {
  return Tensor::of({rows, std::ssize(values) / rows}, values);
}

Tensors factors_of(const Op& op, const Tensor& a) {
  Graph g;
  for (const AnyValue& each : g.values(g.add_node(op, {g.input("a", a.type())})))
    g.output("", each);
  return run(g, {a});
}

Tensor matmul(const Tensor& a, const Tensor& b) { return applied(MatMul{}, {a, b}); }
Tensor adjoint(const Tensor& a) { return applied(SwapAxes{-1, -2}, {applied(Conj{}, {a})}); }
Tensor times_diagonal(const Tensor& a, const Tensor& values) {
  return applied(Mul{}, {a, applied(Unsqueeze{{-2}}, {values.cast(a.dtype())})});
}

/// Calls `visit(element, row, column)` for each element of each matrix.
void for_each_element(const Tensor& a, const auto& visit) {
  const Shape shape = a.shape();
  for (std::int64_t i = 0; const c128 element : a.to_vector<c128>()) {
    visit(element, i / shape[-1].size() % shape[-2].size(), i % shape[-1].size());
    ++i;
  }
}

double slack_of(DType dtype) { return detail::real_type(dtype) == DType::f32 ? 1e-5 : 1e-13; }

void check_orthonormal(const Tensor& q) {
  double worst = 0;
  for_each_element(matmul(adjoint(q), q), [&](c128 element, auto row, auto column) {
    worst += std::norm(element - (row == column ? 1.0 : 0.0));
  });
  CHECK(std::sqrt(worst) <= 10 * slack_of(q.dtype()));
}

void check_upper_with_positive_diagonal(const Tensor& r) {
  int misfits = 0;
  for_each_element(r, [&](c128 element, auto row, auto column) {
    if (row > column && element != 0.0) ++misfits;
    if (row == column && (element.imag() != 0 || !(element.real() > 0))) ++misfits;
  });
  CHECK(misfits == 0);
}

void check_svd(const Tensor& a) {
  const Tensors usv = factors_of(SVD{}, a);
  check_close({matmul(times_diagonal(usv[0], usv[1]), usv[2])}, {a}, slack_of(a.dtype()) * 4);
  check_orthonormal(usv[0]);
  check_orthonormal(adjoint(usv[2]));
}

TEST_CASE("factors multiply back to their matrices") {
  for (const DType dtype : factorised_types) {
    for (const Ints& shape : {Ints{1, 1}, Ints{2, 3, 7, 4}, Ints{3, 5}, Ints{2, 70, 53}}) {
      INFO(to_string(TensorType{dtype, shape}));
      const Tensor a = Tensor::random(dtype, shape, 1);
      const Tensors qr = factors_of(QR{}, a);
      check_close({matmul(qr[0], qr[1])}, {a}, slack_of(dtype));
      check_orthonormal(qr[0]);
      check_upper_with_positive_diagonal(qr[1]);
      check_svd(a);

      const Tensor gram = shape == Ints{3, 5} ? matmul(a, adjoint(a)) : matmul(adjoint(a), a);
      const Tensor l = applied(Cholesky{}, {gram});
      check_close({matmul(l, adjoint(l))}, {gram}, slack_of(dtype));
      check_upper_with_positive_diagonal(adjoint(l));
      const Tensors eigen = factors_of(Eigh{}, gram);
      check_close({matmul(gram, eigen[1])}, {times_diagonal(eigen[1], eigen[0])}, slack_of(dtype));
      check_orthonormal(eigen[1]);
    }
  }
}

TEST_CASE("spectra come in order, and a vector's largest element is positive") {
  const Tensors eigen = factors_of(Eigh{}, matrix(2, {41, -12, -12, 34}));
  check_close(eigen, {doubles({25, 50}), matrix(2, {0.6, 0.8, 0.8, -0.6})}, 1e-15);
  check_close(factors_of(SVD{}, matrix(2, {0, -2, 0, 0, 0, -3})),
              {matrix(2, {0, 1, 1, 0}), doubles({3, 2}), matrix(2, {0, 0, -1, 0, -1, 0})}, 1e-15);
}

TEST_CASE("the SVD of a matrix of low rank is right") {
  // Eigen 3.4.0's own is wrong for several of these.
  for (const std::int64_t period : {3, 5, 7}) {
    std::vector<double> values;
    for (std::int64_t n = 20; n < 52; ++n, values.clear()) {
      for (std::int64_t i = 0; i < n * n; ++i) {
        const std::int64_t row = i / n;
        values.push_back(static_cast<double>((row + 1) * (i % n % period + 1)));
      }
      INFO(n, " rows, with period ", period);
      check_svd(matrix(n, values));
    }
  }
  check_svd(Tensor(DType::f64, {20, 20}));
}

TEST_CASE("systems are solved, for a vector or for batches that broadcast") {
  for (const DType dtype : factorised_types) {
    const Tensor a = applied(Add{}, {Tensor::random(dtype, {2, 1, 3, 3}, 1, 0.3),
                                     matrix(3, {2, 0, 0, 0, 3, 0, 0, 0, 2}).cast(dtype)});
    const Tensor x = Tensor::random(dtype, {2, 4, 3, 5}, 2);
    check_close({applied(Solve{}, {a, matmul(a, x)})}, {x}, slack_of(dtype));
    for (const int form : {0, 1, 2, 3, 4, 5, 6, 7}) {
      const SolveTriangular op{form % 2 == 0, form / 2 % 2 == 0, form / 4 == 0};
      std::vector<c128> used;
      for_each_element(a, [&](c128 element, auto row, auto column) {
        if (row == column && op.unit_diagonal) element = 1;
        used.push_back((op.lower ? row >= column : row <= column) ? element : 0);
      });
      const Tensor t = Tensor::of(a.shape(), used).cast(dtype);
      check_close({applied(op, {a, matmul(op.adjoint ? adjoint(t) : t, x)})}, {x}, slack_of(dtype));
    }
  }
  check_gives(Solve{}, {Tensor::of<double>({2, 2, 2}, {0, 1, 2, 0, 1, 1, 1, -1}), doubles({3, 1})},
              matrix(2, {0.5, 3, 2, 1}));
  CHECK_ERROR(applied(Solve{}, {matrix(2, {1, 0, 0, 1}), doubles({1, 2, 3})}),
              "a has 2 rows, but b has 3");
}

TEST_CASE("mere scale neither makes a matrix singular nor overflows") {
  check_gives(Solve{}, {matrix(2, {1e200, 1e100, 1, -1e-100}), doubles({3e100, 1e-100})},
              doubles({2e-100, 1}));
  for (const double scale : {1e-200, 1e200}) {
    const Tensor a = matrix(2, {3 * scale, 4 * scale, 4 * scale, -3 * scale});
    check_close({factors_of(QR{}, a)[1]}, {matrix(2, {5 * scale, 0, 0, 5 * scale})});
    check_close({factors_of(Eigh{}, a)[0]}, {doubles({-5 * scale, 5 * scale})});
    check_close({factors_of(SVD{}, a)[1]}, {doubles({5 * scale, 5 * scale})});
  }
}

TEST_CASE("a singular or indefinite matrix is an error that names it, or else gives NaN") {
  const Tensor batch = Tensor::of<double>({3, 2, 2}, {4, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0, -1});
  const Tensor b = doubles({4, 1});
  CHECK_ERROR(applied(Cholesky{}, {batch}), "the matrix at [1] is not positive definite");
  CHECK_ERROR(applied(Solve{}, {batch, b}), "the matrix at [1] is singular");
  CHECK_ERROR(applied(SolveTriangular{}, {batch, b}), "the matrix at [2] is singular");
  check_gives(Solve{.check = false}, {batch, b}, matrix(3, {1, 1, NAN, NAN, NAN, NAN}));
  check_gives(SolveTriangular{.check = false}, {batch, b}, matrix(3, {1, 1, 4, -3, NAN, NAN}));
  check_gives(Cholesky{.check = false}, {batch},
              Tensor::of<double>({3, 2, 2}, {2, 0, 0, 1, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN}));

  // Rounding keeps its last pivot from being 0.
  const Tensor tenths = matrix(3, {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9});
  for (const DType dtype : factorised_types) {
    CHECK_ERROR(applied(Solve{}, {tenths.cast(dtype), Tensor::full(dtype, {3}, 1)}),
                "the matrix is singular");
  }
}

TEST_CASE("threads change neither a bit of the factors, nor which matrix an error names") {
  const Tensors a{Tensor::random(DType::f64, {40, 12, 12}, 1)};
  const CompileOptions three{cpu({.threads = 3})};
  for (const Op& op : std::vector<Op>{QR{}, Eigh{}, SVD{}}) {
    const Graph g = graph_around(op, a);
    CHECK(run(g, a, three) == run(g, a, {cpu({.threads = 1})}));
  }
  CHECK_ERROR(run(graph_around(Cholesky{}, a), a, three), "the matrix at [0] is");
}

TEST_CASE("a matrix that is not finite gives NaN, and leaves the rest of its batch alone") {
  for (const double bad : {static_cast<double>(NAN), HUGE_VAL}) {
    const Tensor a = Tensor::of<double>({2, 2, 2}, {2, 1, bad, 2, 2, 1, 1, 2});
    Tensors results{applied(Solve{}, {a, doubles({1, 2})}),
                    applied(SolveTriangular{}, {a, doubles({1, 2})})};
    for (const Op& op : std::vector<Op>{Cholesky{}, QR{}, Eigh{}, SVD{}}) {
      std::ranges::copy(factors_of(op, a), std::back_inserter(results));
    }
    for (const Tensor& result : results) {
      for (std::int64_t i = 0; i < result.size(); ++i) {
        CHECK(std::isnan(result.values<double>()[i]) == (i < result.size() / 2));
      }
    }
  }
}

TEST_CASE("a repeated eigenvalue has a gradient, unless the loss uses its vectors") {
  // Its eigenvalues are 1, 1 and 4, and the last has the vector (1, 1, 1) / sqrt(3).
  const Tensor a = matrix(3, {2, 1, 1, 1, 2, 1, 1, 1, 2});
  const auto gradient_of = [&](const Op& op, int output, const Tensor& head) {
    Graph g;
    const AnyValue x = g.input("a", a.type());
    g.output("", gradients({g.value({g.add_node(op, {x}), output})}, {x},
                           {.heads = {g.constant(head)}})[0]);
    return run(g, {a})[0];
  };
  const Tensor identity = matrix(3, {1, 0, 0, 0, 1, 0, 0, 0, 1});
  check_close({gradient_of(Eigh{}, 0, doubles({1, 1, 1}))}, {identity}, 1e-14);
  check_close({gradient_of(SVD{}, 1, doubles({1, 1, 1}))}, {identity}, 1e-14);

  // For a loss of c . v, it is the symmetric part of (c - (c . v) v) v' / 3.
  const double unit = std::numbers::inv_sqrt3 / 6;
  check_close({gradient_of(Eigh{}, 1, matrix(3, {0, 0, 1, 0, 0, -1, 0, 0, 0}))},
              {matrix(3, {2 * unit, 0, unit, 0, -2 * unit, -unit, unit, -unit, 0})}, 1e-14);
  const Tensor middle = matrix(3, {0, 1, 0, 0, 2, 0, 0, 7, 0});
  const Tensor undefined = Tensor::full(DType::f64, {3, 3}, NAN);
  check_close({gradient_of(Eigh{}, 1, middle), gradient_of(SVD{}, 0, middle)},
              {undefined, undefined});
}

TEST_CASE("one plan has the factorisations and their gradients for all sizes") {
  Graph g;
  const AnyValue a = g.input<double>("a", {"batch", "m", "n"});
  const AnyValue gram = g.add(MatMul{.transpose_a = true}, a, a);
  const auto [q, r] = g.add(QR{}, a);
  const auto [u, s, vh] = g.add(SVD{}, a);
  const auto [values, vectors] = g.add(Eigh{}, gram);
  for (const AnyValue& each : {q, u, s, values, vectors, g.add(Solve{}, g.add(Cholesky{}, gram), r),
                               g.add(SolveTriangular{.lower = false}, r, vh)}) {
    g.output(std::to_string(g.size()), g.add(Sin{}, each));
  }
  check_gradients_in_one_plan(g, {{seeded({2, 5, 3})}, {seeded({3, 9, 4})}}, 1e-10);
}

}  // namespace
}  // namespace tenon::test
