#pragma once

/// The factorisations of one matrix. They know nothing of operators, and their callers nothing of
/// Eigen, which is slow to compile.

#include <cstddef>
#include <cstdint>

#include <tenon/core/dtype.hpp>

namespace tenon::detail::dense {

/// A dense, row-major matrix that is not empty. A vector is one column.
struct Stored {
  std::byte* data;
  DType dtype;
  std::int64_t rows;
  std::int64_t columns;
};

/// The results are written only if it is `done`.
enum class Outcome : std::uint8_t { done, not_finite, indefinite, singular, no_convergence };

struct Triangle {
  bool lower;
  bool adjoint;
  bool unit_diagonal;
};

// Their operators say what they compute.
Outcome cholesky(const Stored& a, const Stored& l);
Outcome solve(const Stored& a, const Stored& b, const Stored& x);
Outcome solve_triangular(Triangle form, const Stored& a, const Stored& b, const Stored& x);
Outcome qr(const Stored& a, const Stored& q, const Stored& r);
Outcome eigh(const Stored& a, const Stored& values, const Stored& vectors);
Outcome svd(const Stored& a, const Stored& u, const Stored& s, const Stored& vh);

}  // namespace tenon::detail::dense
