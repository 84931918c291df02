#pragma once

/// Factorisations of dense matrices, and linear systems, as in `numpy.linalg`:
///
///     AnyValue x = g.add(ops::Solve{}, a, b);
///     auto [values, vectors] = g.add(ops::Eigh{}, covariance);
///
/// Leading axes are a batch. `docs/numerics.md` says what becomes of singular matrices, of NaN, and
/// of repeated eigenvalues in a gradient.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct Cholesky {
  static constexpr auto sig =
      signature({.name = "Cholesky",
                 .types = {"T: {f32, f64, c64, c128}"},
                 .inputs = {"a: T[..., n, n] // It is averaged with its conjugate transpose."},
                 .outputs = {"l: T[..., n, n]"},
                 .doc = "The lower triangular l with a positive diagonal and l l^H = a."});
  bool check = true;
  static constexpr auto attrs = fields(field(
      "check", &Cholesky::check,
      {.doc = "A matrix that is not positive definite is an error. Otherwise it gives NaN."}));

  AxisMap axis_map(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Solve {
  static constexpr auto sig = signature(
      {.name = "Solve",
       .types = {"T: {f32, f64, c64, c128}"},
       .inputs = {"a: T[..., n, n]", "b: T // [..., n, k], or one vector. Leading axes broadcast."},
       .outputs = {"x: T"},
       .doc = "The x with a x = b, by LU with partial pivoting."});
  bool check = true;
  static constexpr auto attrs =
      fields(field("check", &Solve::check,
                   {.doc = "A matrix that is singular to the precision of its type is an error. "
                           "Otherwise it gives NaN."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct SolveTriangular {
  static constexpr auto sig = signature(
      {.name = "SolveTriangular",
       .types = {"T: {f32, f64, c64, c128}"},
       .inputs = {"a: T[..., n, n] // Only one triangle is read.", "b: T // As in Solve."},
       .outputs = {"x: T"},
       .doc = "The x with a x = b, by substitution."});
  bool lower = true;
  bool adjoint = false;
  bool unit_diagonal = false;
  bool check = true;
  static constexpr auto attrs =
      fields(field("lower", &SolveTriangular::lower, {.doc = "Which triangle of a is read."}),
             field("adjoint", &SolveTriangular::adjoint, {.doc = "It solves a^H x = b instead."}),
             field("unit_diagonal", &SolveTriangular::unit_diagonal,
                   {.doc = "The diagonal is taken to be 1, and is not read."}),
             field("check", &SolveTriangular::check,
                   {.doc = "A zero on the diagonal is an error. Otherwise it gives NaN."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct QR {
  static constexpr auto sig = signature(
      {.name = "QR",
       .types = {"T: {f32, f64, c64, c128}"},
       .inputs = {"a: T[..., m, n]"},
       .outputs =
           {"q: T[..., m, k] // Its columns are orthonormal. k is the lesser of m and n.",
            "r: T[..., k, n] // Upper triangular, with a real diagonal that is not negative."},
       .doc = "The reduced factorisation a = q r, by Householder reflections."});

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Eigh {
  static constexpr auto sig =
      signature({.name = "Eigh",
                 .types = {"T: {f32, f64, c64, c128}"},
                 .inputs = {"a: T[..., n, n] // It is averaged with its conjugate transpose."},
                 .outputs = {"values: floats[..., n] // In ascending order.",
                             "vectors: T[..., n, n] // Unit columns, each with its largest element "
                             "real and positive."},
                 .doc = "The eigenvalues and eigenvectors of a symmetric or Hermitian matrix."});

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct SVD {
  static constexpr auto sig = signature(
      {.name = "SVD",
       .types = {"T: {f32, f64, c64, c128}"},
       .inputs = {"a: T[..., m, n]"},
       .outputs = {"u: T[..., m, k] // Each column has its largest element real and positive.",
                   "s: floats[..., k] // In descending order. k is the lesser of m and n.",
                   "vh: T[..., k, n]"},
       .doc = "The reduced singular value decomposition a = u diag(s) vh."});

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

inline constexpr auto linalg = operators<Cholesky, Solve, SolveTriangular, QR, Eigh, SVD>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::linalg)&);

}  // namespace tenon
