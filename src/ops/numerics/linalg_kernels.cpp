/// Takes a factorisation through the matrices of a batch.

#include <tenon/op/workspace.hpp>
#include <tenon/ops/numerics/linalg.hpp>

#include "ops/numerics/factorisations.hpp"

namespace tenon::ops {
namespace {

namespace dense = detail::dense;
using dense::Outcome;
using dense::Stored;
using detail::RawTensor;
using RawTensors = std::span<const RawTensor>;
/// A matrix of each input, and then of each output.
using Matrices = std::array<Stored, 4>;

int batch_rank_of(const RawTensor& input) { return std::max(input.shape->size() - 2, 0); }

Ints position_in(Ints batch, std::int64_t index) {
  for (int axis = batch.size() - 1; axis >= 0; --axis) {
    const std::int64_t size = batch[axis];
    batch[axis] = index % size;
    index /= size;
  }
  return batch;
}

/// The matrix or vector at a position of the batch, to which the tensor's first `rank` axes
/// broadcast.
Stored matrix_at(const RawTensor& tensor, int rank, const Ints& position) {
  const Ints& shape = *tensor.shape;
  std::int64_t index = 0;
  for (int axis = 0; axis < rank; ++axis) {
    index = index * shape[axis] + (shape[axis] == 1 ? 0 : position[position.size() - rank + axis]);
  }
  const std::int64_t columns = shape.size() > rank + 1 ? shape.back() : 1;
  const std::int64_t offset = index * shape[rank] * columns * size_of(tensor.dtype);
  return {static_cast<std::byte*>(tensor.data) + offset, tensor.dtype, shape[rank], columns};
}

void fill_with_nan(const Stored& matrix) {
  const std::int64_t count = matrix.rows * matrix.columns * (is_complex(matrix.dtype) ? 2 : 1);
  if (detail::real_type(matrix.dtype) == DType::f32) {
    std::fill_n(reinterpret_cast<float*>(matrix.data), count, NAN);
  } else {
    std::fill_n(reinterpret_cast<double*>(matrix.data), count, NAN);
  }
}

[[noreturn]] void refuse_matrix(Outcome outcome, const Ints& position) {
  const std::string name = position.empty() ? "the matrix" : "the matrix at " + to_string(position);
  require(outcome != Outcome::indefinite, name, " is not positive definite");
  require(outcome != Outcome::singular, name, " is singular, to the precision of its type");
  fail("the iteration on ", name, " did not converge");
}

template <class Factorise>
void for_each_matrix(RawTensors inputs, RawTensors outputs, Workspace& workspace, bool checks,
                     const Factorise& factorise) {
  const int rank = std::max(batch_rank_of(inputs.front()), batch_rank_of(inputs.back()));
  const Ints batch = outputs[0].shape->slice(0, rank);
  const auto run = [&](std::int64_t index) {
    const Ints position = position_in(batch, index);
    Matrices matrices{};
    std::size_t count = 0;
    for (const RawTensor& x : inputs) matrices[count++] = matrix_at(x, batch_rank_of(x), position);
    for (const RawTensor& y : outputs) matrices[count++] = matrix_at(y, rank, position);
    const Outcome outcome = factorise(matrices);
    if (outcome == Outcome::done) return;
    if (checks && outcome != Outcome::not_finite) refuse_matrix(outcome, position);
    for (std::size_t i = inputs.size(); i < count; ++i) fill_with_nan(matrices[i]);
  };
  // Fewer elements would not repay waking a thread.
  constexpr std::int64_t least_elements = 128;
  const Ints& a = *inputs[0].shape;
  workspace.parallel_for(detail::product(batch), run,
                         least_elements / (a[a.size() - 2] * a.back()));
}

}  // namespace

void Cholesky::compute_raw(const void* self, RawTensors inputs, RawTensors outputs,
                           Workspace& workspace) {
  for_each_matrix(inputs, outputs, workspace, detail::self<Cholesky>(self).check,
                  [](const Matrices& m) { return dense::cholesky(m[0], m[1]); });
}

void Solve::compute_raw(const void* self, RawTensors inputs, RawTensors outputs,
                        Workspace& workspace) {
  for_each_matrix(inputs, outputs, workspace, detail::self<Solve>(self).check,
                  [](const Matrices& m) { return dense::solve(m[0], m[1], m[2]); });
}

void SolveTriangular::compute_raw(const void* self, RawTensors inputs, RawTensors outputs,
                                  Workspace& workspace) {
  const auto& op = detail::self<SolveTriangular>(self);
  const dense::Triangle form{op.lower, op.adjoint, op.unit_diagonal};
  for_each_matrix(inputs, outputs, workspace, op.check, [&](const Matrices& m) {
    return dense::solve_triangular(form, m[0], m[1], m[2]);
  });
}

void QR::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs,
                     Workspace& workspace) {
  for_each_matrix(inputs, outputs, workspace, true,
                  [](const Matrices& m) { return dense::qr(m[0], m[1], m[2]); });
}

void Eigh::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs,
                       Workspace& workspace) {
  for_each_matrix(inputs, outputs, workspace, true,
                  [](const Matrices& m) { return dense::eigh(m[0], m[1], m[2]); });
}

void SVD::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs,
                      Workspace& workspace) {
  for_each_matrix(inputs, outputs, workspace, true,
                  [](const Matrices& m) { return dense::svd(m[0], m[1], m[2], m[3]); });
}

}  // namespace tenon::ops
