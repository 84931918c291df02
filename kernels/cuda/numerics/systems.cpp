/// Linear systems. `batch.hpp` has what comes before and after the libraries' calls.

#include "cuda/numerics/batch.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// Returns the solutions, in the scratch space.
MatrixView substitute(const MatrixBatch& batch, const MatrixView& given, const MatrixView& b,
                      const SolveCall::Triangle& form) {
  const int unread = form.unit_diagonal ? 1 : 0;
  const MatrixView a =
      batch.load(given, form.lower ? Band{.highest = -unread} : Band{.lowest = unread});
  if (!form.unit_diagonal) batch.fail_if_zero(a, {0, 0});
  const int n = b.rows();
  const int k = b.columns();
  MatrixView x = batch.matrices(n, k);
  batch.copy(b, x);

  const bool is_complex = batch.is_complex();
  const cublasFillMode_t fill = form.lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
  const cublasOperation_t adjoint = is_complex ? CUBLAS_OP_C : CUBLAS_OP_T;
  const cublasOperation_t operation = form.adjoint ? adjoint : CUBLAS_OP_N;
  const cublasDiagType_t diagonal = form.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  const bool is_batched = batch.suits_batched_routines(n);
  const Operand as = is_batched ? batch.addresses_of(a) : Operand(a);
  const Operand xs = is_batched ? batch.addresses_of(x) : Operand(x);
  batch.call_cublas(is_batched, [=](cublasHandle_t handle, const Chunk& at) {
    const CublasSolvers& cublas = CublasSolvers::open();
    // A real factor is the first half of a complex one.
    cuDoubleComplex one{1, 0};
    if (is_batched) {
      cublas.trsmBatched(is_complex, handle, CUBLAS_SIDE_LEFT, fill, operation, diagonal, n, k,
                         AnyPointer{&one}, at(as), n, at(xs), n, at.count);
    } else {
      cublas.trsm(is_complex, handle, CUBLAS_SIDE_LEFT, fill, operation, diagonal, n, k,
                  AnyPointer{&one}, at(as), n, at(xs), n);
    }
  });
  return x;
}

/// Overwrites `a` with its factors and `x` with the solutions. A pivot of 0 is a failure.
void solve_in_place(const MatrixBatch& batch, const MatrixView& a, const MatrixView& x,
                    const StepList& steps) {
  const int n = x.rows();
  const int k = x.columns();
  const bool is_complex = batch.is_complex();
  const Operand failed = batch.failed();
  const Operand pivots = steps.temporary(DType::i32, {batch.count(), n});
  // The solving routines report only bad arguments, as their status does too.
  if (batch.suits_batched_routines(n)) {
    batch.call_cublas(true, [=, as = batch.addresses_of(a), xs = batch.addresses_of(x)](
                                cublasHandle_t handle, const Chunk& at) {
      const CublasSolvers& cublas = CublasSolvers::open();
      cublas.getrfBatched(is_complex, handle, n, at(as), n, at(pivots), at(failed), at.count);
      int ignored = 0;
      cublas.getrsBatched(is_complex, handle, CUBLAS_OP_N, n, k, at(as), n, at(pivots), at(xs), n,
                          &ignored, at.count);
    });
    return;
  }
  const Cusolver& cusolver = Cusolver::open();
  const SolverWorkspace work = batch.workspace([&](const Solver& solver, int* size) {
    cusolver.getrf_bufferSize(is_complex, solver.handle.get(), n, n, nullptr, n, size);
  });
  const Operand ignored = steps.temporary(DType::i32, {batch.count()});
  batch.call_cusolver(false, [=, &cusolver](const Solver& solver, const Chunk& at) {
    cusolver.getrf(is_complex, solver.handle.get(), n, n, at(a), n, work.at(at), at(pivots),
                   at(failed));
    cusolver.getrs(is_complex, solver.handle.get(), CUBLAS_OP_N, n, k, at(a), n, at(pivots), at(x),
                   n, at(ignored));
  });
}

/// The libraries cannot estimate a condition number, so this solves for the inverse as well, and
/// takes its norm. It scales rows and columns first, or mere units could make that large.
MatrixView solve_by_lu(const MatrixBatch& batch, const MatrixView& given, const MatrixView& b,
                       const StepList& steps) {
  const MatrixView a = batch.load(given);
  const MatrixView row_norms = batch.measure(a.transposed());
  batch.rescale(a.transposed(), row_norms);
  const MatrixView column_norms = batch.measure(a);
  batch.rescale(a, column_norms);
  const auto one_norm = [&](const MatrixView& each) {
    return Operand(batch.measure(batch.measure(each, true)));
  };
  const Operand norm = one_norm(a);

  const MatrixView both = batch.matrices(b.shape[1], b.shape[2] + b.shape[1]);
  MatrixView x = both.columns(0, b.columns());
  const MatrixView inverse = both.columns(b.columns(), b.rows());
  batch.copy(b, x);
  batch.rescale(x.transposed(), row_norms);
  batch.launch("set_identity", concat("SetIdentity<", inverse.type(), ">"), inverse.size(),
               inverse.members());
  solve_in_place(batch, a, both, steps);
  batch.rescale(x.transposed(), column_norms);

  const double epsilon = real_type(b.dtype) == DType::f32 ? 0x1p-23 : 0x1p-52;
  batch.launch("check_condition", "CheckCondition", batch.count(), batch.count(), norm,
               one_norm(inverse), epsilon, batch.failed());
  return x;
}

}  // namespace

void add_steps(const SolveCall& call, StepList& steps) {
  const int axes = std::min(call.b.shape.size(), 2);
  const MatrixBatch batch(call.x.shape.slice(0, call.x.shape.size() - axes), call.x.dtype, steps);
  const MatrixView a = batch.view_of(call.a);
  const MatrixView b = batch.view_of(call.b, axes);
  const MatrixView x =
      call.triangle ? substitute(batch, a, b, *call.triangle) : solve_by_lu(batch, a, b, steps);
  batch.conclude(call.check ? Refusal::singular : Refusal::none);
  batch.store(x, batch.view_of(call.x, axes));
}

}  // namespace tenon::detail::kernels::cuda
