/// Cholesky, QR, eigenvalues and singular values. `batch.hpp` has what comes before and after the
/// libraries' calls.

#include "cuda/numerics/batch.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// The batched Jacobi methods take no larger matrices.
constexpr int largest_jacobi_size = 32;

MatrixBatch batch_of(const Operand& a, StepList& steps) {
  return {a.shape.slice(0, a.shape.size() - 2), a.dtype, steps};
}

/// Brings each matrix's largest element near 1, so that no square overflows or vanishes. Returns
/// the norms that undo it.
MatrixView normalise(const MatrixBatch& batch, const MatrixView& a) {
  MatrixView norms = batch.measure(batch.measure(a));
  batch.rescale(a, norms);
  return norms;
}

/// Leaves r in the upper triangle of `a`, and returns q.
MatrixView reflect(const MatrixBatch& batch, const MatrixView& a) {
  const int m = a.rows();
  const int n = a.columns();
  const int k = std::min(m, n);
  const bool is_complex = batch.is_complex();
  const MatrixView factors = batch.matrices(k, 1);
  MatrixView q = batch.matrices(m, k);
  if (batch.suits_batched_routines(std::max(m, n))) {
    batch.call_cublas(true, [=, as = batch.addresses_of(a), taus = batch.addresses_of(factors)](
                                cublasHandle_t handle, const Chunk& at) {
      int ignored = 0;
      CublasSolvers::open().geqrfBatched(is_complex, handle, m, n, at(as), m, at(taus), &ignored,
                                         at.count);
    });
    // No library has a batched form of this.
    batch.launch("reflect", concat("Reflect<", a.type(), ">"), MatrixBatch::warps_for(q),
                 a.members(), factors.members(), q.members());
    return q;
  }

  const Cusolver& cusolver = Cusolver::open();
  const Operand failed = batch.failed();
  const SolverWorkspace work = batch.workspace([&](const Solver& solver, int* size) {
    int second = 0;
    cusolver.geqrf_bufferSize(is_complex, solver.handle.get(), m, n, nullptr, m, size);
    cusolver.orgqr_bufferSize(is_complex, solver.handle.get(), m, k, k, nullptr, m, nullptr,
                              &second);
    *size = std::max(*size, second);
  });
  batch.call_cusolver(false, [=, &cusolver](const Solver& solver, const Chunk& at) {
    cusolver.geqrf(is_complex, solver.handle.get(), m, n, at(a), m, at(factors), work.at(at),
                   work.size, at(failed));
  });
  batch.copy(a, q);
  batch.call_cusolver(false, [=, &cusolver](const Solver& solver, const Chunk& at) {
    cusolver.orgqr(is_complex, solver.handle.get(), m, k, k, at(q), m, at(factors), work.at(at),
                   work.size, at(failed));
  });
  return q;
}

/// Returns u and v, for matrices that are no wider than they are tall.
std::pair<MatrixView, MatrixView> singular_vectors(const MatrixBatch& batch, const MatrixView& a,
                                                   const MatrixView& values) {
  const Cusolver& cusolver = Cusolver::open();
  const int m = a.rows();
  const int n = a.columns();
  const bool is_complex = batch.is_complex();
  const Operand failed = batch.failed();
  const MatrixView v = batch.matrices(n, n);
  if (batch.count() > 1 && m <= largest_jacobi_size) {
    // It has no reduced form.
    const MatrixView u = batch.matrices(m, m);
    const SolverWorkspace work = batch.workspace([&](const Solver& solver, int* size) {
      cusolver.gesvdjBatched_bufferSize(is_complex, solver.handle.get(), CUSOLVER_EIG_MODE_VECTOR,
                                        m, n, nullptr, m, nullptr, nullptr, m, nullptr, n, size,
                                        solver.gesvdj.get(), batch.chunk_size(true));
    });
    batch.call_cusolver(true, [=, &cusolver](const Solver& solver, const Chunk& at) {
      cusolver.gesvdjBatched(is_complex, solver.handle.get(), CUSOLVER_EIG_MODE_VECTOR, m, n, at(a),
                             m, at(values), at(u), m, at(v), n, work.at(at), work.size, at(failed),
                             solver.gesvdj.get(), at.count);
    });
    return {u.columns(0, n), v};
  }

  const MatrixView u = batch.matrices(m, n);
  const MatrixView superdiagonal = batch.real_columns(n);
  const SolverWorkspace work = batch.workspace([&](const Solver& solver, int* size) {
    cusolver.gesvd_bufferSize(is_complex, solver.handle.get(), m, n, size);
  });
  batch.call_cusolver(false, [=, &cusolver](const Solver& solver, const Chunk& at) {
    constexpr signed char reduced = 'S';
    cusolver.gesvd(is_complex, solver.handle.get(), reduced, reduced, m, n, at(a), m, at(values),
                   at(u), m, at(v), n, work.at(at), work.size, at(superdiagonal), at(failed));
  });
  return {u, v.adjoint()};
}

}  // namespace

void add_steps(const CholeskyCall& call, StepList& steps) {
  constexpr cublasFillMode_t fill = CUBLAS_FILL_MODE_LOWER;
  constexpr Band lower{.highest = 0};
  const Cusolver& cusolver = Cusolver::open();
  const MatrixBatch batch = batch_of(call.a, steps);
  const MatrixView a = batch.load(batch.view_of(call.a), {}, true);
  const int n = a.rows();
  const bool is_complex = batch.is_complex();
  const Operand failed = batch.failed();
  if (batch.suits_batched_routines(n)) {
    batch.call_cusolver(
        true, [=, &cusolver, as = batch.addresses_of(a)](const Solver& solver, const Chunk& at) {
          cusolver.potrfBatched(is_complex, solver.handle.get(), fill, n, at(as), n, at(failed),
                                at.count);
        });
  } else {
    const SolverWorkspace work = batch.workspace([&](const Solver& solver, int* size) {
      cusolver.potrf_bufferSize(is_complex, solver.handle.get(), fill, n, nullptr, n, size);
    });
    batch.call_cusolver(false, [=, &cusolver](const Solver& solver, const Chunk& at) {
      cusolver.potrf(is_complex, solver.handle.get(), fill, n, at(a), n, work.at(at), work.size,
                     at(failed));
    });
  }
  batch.fail_unless_finite(a, lower);
  batch.conclude(call.check ? Refusal::indefinite : Refusal::none);
  batch.store(a, batch.view_of(call.l), lower);
}

void add_steps(const QrCall& call, StepList& steps) {
  const MatrixBatch batch = batch_of(call.a, steps);
  const MatrixView a = batch.load(batch.view_of(call.a));
  // A reflection squares a column, which must neither overflow nor vanish.
  const MatrixView norms = batch.measure(a);
  batch.rescale(a, norms);
  const MatrixView q = reflect(batch, a);
  batch.fix_phases(a.transposed().columns(0, q.columns()), q.conjugate(), false);
  batch.rescale(a, norms, true);
  batch.store(q, batch.view_of(call.q));
  batch.store(a, batch.view_of(call.r), {.lowest = 0});
}

void add_steps(const EighCall& call, StepList& steps) {
  constexpr cusolverEigMode_t job = CUSOLVER_EIG_MODE_VECTOR;
  constexpr cublasFillMode_t fill = CUBLAS_FILL_MODE_LOWER;
  const Cusolver& cusolver = Cusolver::open();
  const MatrixBatch batch = batch_of(call.a, steps);
  const MatrixView a = batch.load(batch.view_of(call.a), {}, true);
  const MatrixView norms = normalise(batch, a);
  const int n = a.rows();
  const MatrixView values = batch.real_columns(n);
  const bool is_complex = batch.is_complex();
  const bool is_batched = batch.count() > 1 && n <= largest_jacobi_size;
  const SolverWorkspace work = batch.workspace([&](const Solver& solver, int* size) {
    if (is_batched) {
      cusolver.syevjBatched_bufferSize(is_complex, solver.handle.get(), job, fill, n, nullptr, n,
                                       nullptr, size, solver.syevj.get(), batch.chunk_size(true));
    } else {
      cusolver.syevd_bufferSize(is_complex, solver.handle.get(), job, fill, n, nullptr, n, nullptr,
                                size);
    }
  });
  batch.call_cusolver(
      is_batched, [=, &cusolver, failed = batch.failed()](const Solver& solver, const Chunk& at) {
        if (is_batched) {
          cusolver.syevjBatched(is_complex, solver.handle.get(), job, fill, n, at(a), n, at(values),
                                work.at(at), work.size, at(failed), solver.syevj.get(), at.count);
        } else {
          cusolver.syevd(is_complex, solver.handle.get(), job, fill, n, at(a), n, at(values),
                         work.at(at), work.size, at(failed));
        }
      });
  batch.conclude(Refusal::no_convergence);
  batch.fix_phases(a, a.columns(0, 0).transposed(), true);
  batch.rescale(values, norms, true);
  batch.store(values, batch.view_of(call.values, 1));
  batch.store(a, batch.view_of(call.vectors));
}

void add_steps(const SvdCall& call, StepList& steps) {
  const MatrixBatch batch = batch_of(call.a, steps);
  const MatrixView given = batch.view_of(call.a);
  // The adjoint has the same values, with u and v exchanged.
  const bool is_wide = given.shape[1] < given.shape[2];
  const MatrixView a = batch.load(is_wide ? given.adjoint() : given);
  const MatrixView norms = normalise(batch, a);
  const MatrixView values = batch.real_columns(a.columns());
  auto [u, v] = singular_vectors(batch, a, values);
  if (is_wide) std::swap(u, v);
  batch.conclude(Refusal::no_convergence);
  batch.fix_phases(u, v, true);
  batch.rescale(values, norms, true);
  batch.store(u, batch.view_of(call.u));
  batch.store(values, batch.view_of(call.s, 1));
  batch.store(v.adjoint(), batch.view_of(call.vh));
}

}  // namespace tenon::detail::kernels::cuda
