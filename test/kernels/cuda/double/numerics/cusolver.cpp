/// Dense factorisations. NVIDIA does not promise that any of them can be captured, so none can.

#include <deque>
#include <mutex>

#include <cusolverDn.h>

#include "jacobi.hpp"

struct cusolverDnContext {
  CUstream stream = nullptr;
};
struct syevjInfo {};
struct gesvdjInfo {};

namespace tenon::test::gpu {
namespace {

using Handle = cusolverDnHandle_t;
using Status = cusolverStatus_t;
constexpr int largest_jacobi_size = 32;

/// Each routine wants its own amount, so one cannot be given another's.
enum Routine : std::uint8_t { potrf = 1, getrf, geqrf, orgqr, syevd, syevj, gesvd, gesvdj };
int workspace_size(Routine routine, int rows, int count = 1) { return routine * rows * count; }

Status tell(int* size, Routine routine, int rows, int count = 1) {
  *size = workspace_size(routine, rows, count);
  return has_current_context() ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_NOT_INITIALIZED;
}

struct Room {
  template <class T>
  Room(T* work, int given, int needed)
      : data(work), bytes(given * std::int64_t{sizeof(T)}), suffices(given >= needed) {}
  Room() = default;

  void* data = nullptr;
  std::int64_t bytes = 0;
  bool suffices = true;
};

/// `each(i)` gives the `info` of a matrix.
Status submit(Handle handle, bool is_valid, Room room, int* info, int count,
              const std::function<int(int)>& each) {
  if (!has_current_context()) return CUSOLVER_STATUS_NOT_INITIALIZED;
  if (is_capturing(handle->stream)) return CUSOLVER_STATUS_EXECUTION_FAILED;
  if (!is_valid || !room.suffices || (room.bytes > 0 && !is_on_device(room.data, room.bytes)) ||
      !holds(info, count) || count > 65535) {
    return CUSOLVER_STATUS_INVALID_VALUE;
  }
  enqueue(handle->stream, [=] {
    spoil(room.data, room.bytes);
    for (int i = 0; i < count; ++i) info[i] = each(i);
  });
  return CUSOLVER_STATUS_SUCCESS;
}

/// It may use the other triangle as a workspace.
int factorise_lower(const Dense& a) {
  for (int j = 0; j < a.rows; ++j) {
    for (int i = 0; i < j; ++i) a.set(i, j, NAN);
    for (int i = j; i < a.rows; ++i) {
      for (int k = 0; k < j; ++k) a.subtract(i, j, a(i, k) * std::conj(a(j, k)));
    }
    const double pivot = a(j, j).real();
    if (!(pivot > 0)) return j + 1;
    for (int i = j + 1; i < a.rows; ++i) a.set(i, j, a(i, j) / std::sqrt(pivot));
    a.set(j, j, std::sqrt(pivot));
  }
  return 0;
}

int multiply_reflections(const Dense& a, const Dense& taus) {
  Column storage(static_cast<std::size_t>(a.rows) * a.columns);
  const Dense q(storage.data(), a.rows, a.columns, a.rows);
  for (int j = 0; j < a.columns; ++j) {
    q.set(j, j, 1);
    for (int k = taus.rows - 1; k >= 0; --k) reflect(a, k, taus(k, 0), q, j);
  }
  for (int j = 0; j < a.columns; ++j) {
    for (int i = 0; i < a.rows; ++i) a.set(i, j, q(i, j));
  }
  return 0;
}

void take_adjoint(const Dense& a) {
  for (int j = 0; j < a.rows; ++j) {
    for (int i = 0; i <= j; ++i) {
      const Number held = a(i, j);
      a.set(i, j, std::conj(a(j, i)));
      a.set(j, i, std::conj(held));
    }
  }
}

Status eigenvalues(Handle handle, cusolverEigMode_t job, cublasFillMode_t fill, const Dense& a,
                   double* values, Room room, int* info, int count) {
  const bool is_valid = job == CUSOLVER_EIG_MODE_VECTOR && fill == CUBLAS_FILL_MODE_LOWER &&
                        a.is_valid(count) && holds(values, std::int64_t{a.rows} * count);
  return submit(handle, is_valid, room, info, count, [=](int i) {
    return find_eigenvalues(a.after(i), values + std::int64_t{i} * a.rows);
  });
}

Status singular_values(Handle handle, bool is_valid, const Dense& a, double* values, const Dense& u,
                       const Dense& v, bool gives_adjoint, Room room, int* info, int count) {
  is_valid = is_valid && a.rows >= a.columns && a.is_valid(count) && u.is_valid(count) &&
             v.is_valid(count) && holds(values, std::int64_t{a.columns} * count);
  return submit(handle, is_valid, room, info, count, [=](int i) {
    const int outcome = find_singular_values(a.after(i), values + std::int64_t{i} * a.columns,
                                             u.after(i), v.after(i));
    if (gives_adjoint) take_adjoint(v.after(i));
    return outcome;
  });
}

/// They last until the library ends.
template <class T>
Status create(T** made) {
  static std::mutex mutex;
  static std::deque<T> all;
  const std::scoped_lock lock(mutex);
  *made = &all.emplace_back();
  return has_current_context() ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_NOT_INITIALIZED;
}

Status destroy(auto* made) {
  *made = {};
  return CUSOLVER_STATUS_SUCCESS;
}

}  // namespace
}  // namespace tenon::test::gpu

using namespace tenon::test::gpu;

Status cusolverDnCreate(Handle* handle) { return create(handle); }
Status cusolverDnDestroy(Handle handle) { return destroy(handle); }
Status cusolverDnCreateSyevjInfo(syevjInfo_t* info) { return create(info); }
Status cusolverDnDestroySyevjInfo(syevjInfo_t info) { return destroy(info); }
Status cusolverDnCreateGesvdjInfo(gesvdjInfo_t* info) { return create(info); }
Status cusolverDnDestroyGesvdjInfo(gesvdjInfo_t info) { return destroy(info); }

Status cusolverDnSetStream(Handle handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENON_ROUTINES(LETTER, T, ORGQR, SY)                                                       \
  Status cusolverDn##LETTER##potrf_bufferSize(Handle, cublasFillMode_t, int n, T*, int,            \
                                              int* size) {                                         \
    return tell(size, potrf, n);                                                                   \
  }                                                                                                \
  Status cusolverDn##LETTER##potrf(Handle handle, cublasFillMode_t fill, int n, T* data, int lda,  \
                                   T* work, int size, int* info) {                                 \
    const Dense a(data, n, n, lda);                                                                \
    return submit(handle, fill == CUBLAS_FILL_MODE_LOWER && a.is_valid(),                          \
                  {work, size, workspace_size(potrf, n)}, info, 1,                                 \
                  [=](int) { return factorise_lower(a); });                                        \
  }                                                                                                \
  Status cusolverDn##LETTER##potrfBatched(Handle handle, cublasFillMode_t fill, int n, T* a[],     \
                                          int lda, int* info, int count) {                         \
    return submit(handle, fill == CUBLAS_FILL_MODE_LOWER && holds(a, count), {}, info, count,      \
                  [=](int i) { return factorise_lower(checked({a[i], n, n, lda})); });             \
  }                                                                                                \
  Status cusolverDn##LETTER##getrf_bufferSize(Handle, int m, int, T*, int, int* size) {            \
    return tell(size, getrf, m);                                                                   \
  }                                                                                                \
  Status cusolverDn##LETTER##getrf(Handle handle, int m, int n, T* data, int lda, T* work,         \
                                   int* pivots, int* info) {                                       \
    const Dense a(data, m, n, lda);                                                                \
    return submit(handle, m == n && a.is_valid() && holds(pivots, n),                              \
                  {work, workspace_size(getrf, m), 0}, info, 1,                                    \
                  [=](int) { return factorise_lu(a, pivots); });                                   \
  }                                                                                                \
  Status cusolverDn##LETTER##getrs(Handle handle, cublasOperation_t operation, int n, int k,       \
                                   const T* factors, int lda, const int* pivots, T* data, int ldb, \
                                   int* info) {                                                    \
    const Dense a(factors, n, n, lda);                                                             \
    const Dense b(data, n, k, ldb);                                                                \
    return submit(handle,                                                                          \
                  operation == CUBLAS_OP_N && a.is_valid() && b.is_valid() && holds(pivots, n),    \
                  {}, info, 1, [=](int) {                                                          \
                    solve_lu(a, pivots, b);                                                        \
                    return 0;                                                                      \
                  });                                                                              \
  }                                                                                                \
  Status cusolverDn##LETTER##geqrf_bufferSize(Handle, int m, int, T*, int, int* size) {            \
    return tell(size, geqrf, m);                                                                   \
  }                                                                                                \
  Status cusolverDn##LETTER##geqrf(Handle handle, int m, int n, T* data, int lda, T* tau, T* work, \
                                   int size, int* info) {                                          \
    const Dense a(data, m, n, lda);                                                                \
    const Dense taus(tau, std::min(m, n), 1, m);                                                   \
    return submit(handle, a.is_valid() && taus.is_valid(), {work, size, workspace_size(geqrf, m)}, \
                  info, 1, [=](int) {                                                              \
                    factorise_qr(a, taus);                                                         \
                    return 0;                                                                      \
                  });                                                                              \
  }                                                                                                \
  Status cusolverDn##LETTER##ORGQR##_bufferSize(Handle, int m, int, int, const T*, int, const T*,  \
                                                int* size) {                                       \
    return tell(size, orgqr, m);                                                                   \
  }                                                                                                \
  Status cusolverDn##LETTER##ORGQR(Handle handle, int m, int n, int k, T* data, int lda,           \
                                   const T* tau, T* work, int size, int* info) {                   \
    const Dense a(data, m, n, lda);                                                                \
    const Dense taus(tau, k, 1, k);                                                                \
    return submit(handle, m >= n && n >= k && a.is_valid() && taus.is_valid(),                     \
                  {work, size, workspace_size(orgqr, m)}, info, 1,                                 \
                  [=](int) { return multiply_reflections(a, taus); });                             \
  }                                                                                                \
  Status cusolverDn##LETTER##SY##evd_bufferSize(Handle, cusolverEigMode_t, cublasFillMode_t,       \
                                                int n, const T*, int, const double*, int* size) {  \
    return tell(size, syevd, n);                                                                   \
  }                                                                                                \
  Status cusolverDn##LETTER##SY##evd(Handle handle, cusolverEigMode_t job, cublasFillMode_t fill,  \
                                     int n, T* a, int lda, double* values, T* work, int size,      \
                                     int* info) {                                                  \
    return eigenvalues(handle, job, fill, {a, n, n, lda}, values,                                  \
                       {work, size, workspace_size(syevd, n)}, info, 1);                           \
  }                                                                                                \
  Status cusolverDn##LETTER##SY##evjBatched_bufferSize(                                            \
      Handle, cusolverEigMode_t, cublasFillMode_t, int n, const T*, int, const double*, int* size, \
      syevjInfo_t, int count) {                                                                    \
    return tell(size, syevj, n, count);                                                            \
  }                                                                                                \
  Status cusolverDn##LETTER##SY##evjBatched(                                                       \
      Handle handle, cusolverEigMode_t job, cublasFillMode_t fill, int n, T* a, int lda,           \
      double* values, T* work, int size, int* info, syevjInfo_t settings, int count) {             \
    if (n > largest_jacobi_size || settings == nullptr) return CUSOLVER_STATUS_INVALID_VALUE;      \
    return eigenvalues(handle, job, fill, {a, n, n, lda}, values,                                  \
                       {work, size, workspace_size(syevj, n, count)}, info, count);                \
  }                                                                                                \
  Status cusolverDn##LETTER##gesvd_bufferSize(Handle, int m, int, int* size) {                     \
    return tell(size, gesvd, m);                                                                   \
  }                                                                                                \
  Status cusolverDn##LETTER##gesvd(Handle handle, signed char job_u, signed char job_v, int m,     \
                                   int n, T* a, int lda, double* values, T* u, int ldu, T* vh,     \
                                   int ldvh, T* work, int size, double* rest, int* info) {         \
    return singular_values(handle, job_u == 'S' && job_v == 'S' && holds(rest, n - 1),             \
                           {a, m, n, lda}, values, {u, m, n, ldu}, {vh, n, n, ldvh}, true,         \
                           {work, size, workspace_size(gesvd, m)}, info, 1);                       \
  }                                                                                                \
  Status cusolverDn##LETTER##gesvdjBatched_bufferSize(                                             \
      Handle, cusolverEigMode_t, int m, int, const T*, int, const double*, const T*, int,          \
      const T*, int, int* size, gesvdjInfo_t, int count) {                                         \
    return tell(size, gesvdj, m, count);                                                           \
  }                                                                                                \
  Status cusolverDn##LETTER##gesvdjBatched(                                                        \
      Handle handle, cusolverEigMode_t job, int m, int n, T* a, int lda, double* values, T* u,     \
      int ldu, T* v, int ldv, T* work, int size, int* info, gesvdjInfo_t settings, int count) {    \
    return singular_values(                                                                        \
        handle,                                                                                    \
        job == CUSOLVER_EIG_MODE_VECTOR && m <= largest_jacobi_size && settings != nullptr,        \
        {a, m, n, lda}, values, {u, m, m, ldu}, {v, n, n, ldv}, false,                             \
        {work, size, workspace_size(gesvdj, m, count)}, info, count);                              \
  }
// NOLINTEND(bugprone-macro-parentheses)

TENON_ROUTINES(D, double, orgqr, sy)
TENON_ROUTINES(Z, cuDoubleComplex, ungqr, he)
