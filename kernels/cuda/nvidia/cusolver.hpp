#pragma once

/// The dense factorisations, in double precision. Small batches and triangles are cuBLAS's.

#include <cusolverDn.h>

#include "cuda/nvidia/library.hpp"

namespace tenon::detail::kernels::cuda {

/// The real and the complex form of a routine.
template <class Real, class Complex>
struct Routine {
  Function<Real> real;
  Function<Complex> complex;

  template <class... Arguments>
  void operator()(bool is_complex, const Arguments&... arguments) const {
    is_complex ? complex(arguments...) : real(arguments...);
  }
};

/// An argument of a `Routine` that points to elements of either type.
struct AnyPointer {
  void* address = nullptr;

  template <class T>
  operator T*() const {
    return static_cast<T*>(address);
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENON_IMPORT_BOTH(name, real, complex)                    \
  Routine<decltype(::real), decltype(::complex)> name {           \
    {*this, TENON_QUOTED(real)}, { *this, TENON_QUOTED(complex) } \
  }
#define TENON_IMPORT_SOLVER(name) TENON_IMPORT_BOTH(name, cusolverDnD##name, cusolverDnZ##name)
#define TENON_IMPORT_BLAS(name) TENON_IMPORT_BOTH(name, cublasD##name, cublasZ##name)
// NOLINTEND(bugprone-macro-parentheses)

class Cusolver final : public LateLibrary {
 public:
  static const Cusolver& open() {
    static const Cusolver cusolver;
    return cusolver;
  }

  TENON_IMPORT(cusolverDnCreate);
  TENON_IMPORT(cusolverDnDestroy);
  TENON_IMPORT(cusolverDnSetStream);
  TENON_IMPORT(cusolverDnCreateSyevjInfo);
  TENON_IMPORT(cusolverDnDestroySyevjInfo);
  TENON_IMPORT(cusolverDnCreateGesvdjInfo);
  TENON_IMPORT(cusolverDnDestroyGesvdjInfo);

  TENON_IMPORT_SOLVER(potrf_bufferSize);
  TENON_IMPORT_SOLVER(potrf);
  TENON_IMPORT_SOLVER(potrfBatched);
  TENON_IMPORT_SOLVER(getrf_bufferSize);
  TENON_IMPORT_SOLVER(getrf);
  TENON_IMPORT_SOLVER(getrs);
  TENON_IMPORT_SOLVER(geqrf_bufferSize);
  TENON_IMPORT_SOLVER(geqrf);
  TENON_IMPORT_BOTH(orgqr_bufferSize, cusolverDnDorgqr_bufferSize, cusolverDnZungqr_bufferSize);
  TENON_IMPORT_BOTH(orgqr, cusolverDnDorgqr, cusolverDnZungqr);
  TENON_IMPORT_BOTH(syevd_bufferSize, cusolverDnDsyevd_bufferSize, cusolverDnZheevd_bufferSize);
  TENON_IMPORT_BOTH(syevd, cusolverDnDsyevd, cusolverDnZheevd);
  TENON_IMPORT_BOTH(syevjBatched_bufferSize, cusolverDnDsyevjBatched_bufferSize,
                    cusolverDnZheevjBatched_bufferSize);
  TENON_IMPORT_BOTH(syevjBatched, cusolverDnDsyevjBatched, cusolverDnZheevjBatched);
  TENON_IMPORT_SOLVER(gesvd_bufferSize);
  TENON_IMPORT_SOLVER(gesvd);
  TENON_IMPORT_SOLVER(gesvdjBatched_bufferSize);
  TENON_IMPORT_SOLVER(gesvdjBatched);

 private:
  Cusolver() : LateLibrary("cuSOLVER", "libcusolver.so." + std::to_string(CUSOLVER_VER_MAJOR)) {}

  const char* explain(int status) const override {
    return status == CUSOLVER_STATUS_ALLOC_FAILED ? "out of memory" : "see cusolverStatus_t";
  }
};

class CublasSolvers final : public Library {
 public:
  static const CublasSolvers& open() {
    static const CublasSolvers cublas;
    return cublas;
  }

  TENON_IMPORT(cublasGetStatusString);
  TENON_IMPORT(cublasSetStream);
  TENON_IMPORT(cublasSetWorkspace);
  TENON_IMPORT_BLAS(trsm);
  TENON_IMPORT_BLAS(trsmBatched);
  TENON_IMPORT_BLAS(getrfBatched);
  TENON_IMPORT_BLAS(getrsBatched);
  TENON_IMPORT_BLAS(geqrfBatched);

 private:
  CublasSolvers() : Library("cuBLAS", "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR)) {}

  const char* explain(int status) const override {
    return cublasGetStatusString.unchecked(static_cast<cublasStatus_t>(status));
  }
};

}  // namespace tenon::detail::kernels::cuda
