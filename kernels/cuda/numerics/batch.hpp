#pragma once

/// What all factorisations share. As on the CPU, they work on copies in double precision:
///
///     load, with the identity for each matrix that is not finite, so that no iteration meets NaN
///     call the library
///     conclude which matrices have failed
///     store, with NaN for those and for the ones that were not finite

#include "cuda/nvidia/cusolver.hpp"
#include "cuda/operators/refusal.hpp"
#include "cuda/operators/step_list.hpp"

namespace tenon::detail::kernels::cuda {

/// The host's side of `matrices::View`: an operand `[count, rows, columns]` with any strides.
struct MatrixView : Operand {
  bool is_conjugate = false;

  int rows() const { return static_cast<int>(shape[1]); }
  int columns() const { return static_cast<int>(shape[2]); }
  MatrixView columns(std::int64_t first, std::int64_t count) const;
  MatrixView transposed() const;
  MatrixView conjugate() const { return {*this, !is_conjugate}; }
  MatrixView adjoint() const { return transposed().conjugate(); }

  std::string type() const;
  auto members() const {
    return std::tuple(Operand(*this), shape[0], Divisor(shape[1]), Divisor(shape[2]), strides[0],
                      strides[1], strides[2], is_conjugate);
  }
};

/// The host's side of `matrices::Band`.
struct Band {
  std::int64_t lowest = std::numeric_limits<int>::min();
  std::int64_t highest = std::numeric_limits<int>::max();

  auto members() const { return std::tuple(lowest, highest); }
};

/// The matrices that one call of a library is given.
struct Chunk {
  const Frame& frame;
  std::int64_t first;
  int count;

  /// Their part of an operand whose first axis is the batch.
  AnyPointer operator()(const Operand& operand) const {
    return {frame.at(operand.address) + first * operand.strides[0] * size_of(operand.dtype)};
  }
};

/// A back end's handle of cuSOLVER, and the default settings of its Jacobi methods.
struct Solver {
  explicit Solver(const std::shared_ptr<const Gpu>& gpu);

  Owned<cusolverDnHandle_t> handle;
  Owned<syevjInfo_t> syevj;
  Owned<gesvdjInfo_t> gesvdj;
};

/// Elements of a library's workspace.
struct SolverWorkspace {
  Workspace space;
  int size;

  AnyPointer at(const Chunk& chunk) const { return {space.at(chunk.frame)}; }
};

class MatrixBatch {
 public:
  /// `shape` is that of the leading axes.
  MatrixBatch(const Ints& shape, DType dtype, StepList& steps);

  std::int64_t count() const { return count_; }
  bool is_complex() const { return dtype_ == DType::c128; }
  /// An i32 for each matrix, which starts as 0, for libraries and checks to mark a failure in.
  Operand failed() const { return failed_; }

  /// Whether a batched routine is likely to beat a call for each matrix of this size.
  bool suits_batched_routines(int size) const;
  /// The number of matrices in a call of a batched routine, or of a plain one.
  int chunk_size(bool is_batched) const;

  /// An operator's tensor, broadcast to the batch. It has `axes` of its own: 2, or 1 for columns.
  MatrixView view_of(const Operand& tensor, int axes = 2) const;
  /// Column-major, in the scratch space.
  MatrixView matrices(std::int64_t rows, std::int64_t columns) const;
  MatrixView real_columns(std::int64_t rows) const;
  Operand addresses_of(const MatrixView& a) const;

  MatrixView load(const MatrixView& a, Band band = {}, bool averages = false) const;
  void copy(const MatrixView& from, const MatrixView& to) const;
  void fail_unless_finite(const MatrixView& a, Band band) const;
  void fail_if_zero(const MatrixView& a, Band band) const;
  void conclude(Refusal refusal) const;
  void store(const MatrixView& from, const MatrixView& to, Band band = {}) const;

  /// The largest part of each column, or else the sum of its magnitudes, as a column.
  MatrixView measure(const MatrixView& a, bool sums = false) const;
  /// Divides columns by powers of two near their `norms`, or all by one if there is only one.
  void rescale(const MatrixView& a, const MatrixView& norms, bool undoes = false) const;
  /// See `matrices::FixPhases`.
  void fix_phases(const MatrixView& a, const MatrixView& b, bool takes_largest) const;

  /// Launches a kernel of `matrices.cuh`.
  template <class... Members>
  void launch(std::string_view kind, const std::string& type, std::int64_t threads,
              const Members&... members) const {
    steps_.launch({kind, "matrices.cuh", "matrices::" + type}, threads, members...);
  }
  /// Enough for a warp on each column.
  static std::int64_t warps_for(const MatrixView& a) { return 32 * a.shape[0] * a.shape[2]; }

  SolverWorkspace workspace(const std::function<void(const Solver&, int* size)>& ask) const;
  /// cuSOLVER may wait for the GPU or allocate, so its calls are never captured.
  void call_cusolver(bool is_batched, std::function<void(const Solver&, const Chunk&)> call) const;
  void call_cublas(bool is_batched, std::function<void(cublasHandle_t, const Chunk&)> call) const;

 private:
  void flag(const MatrixView& a, Band band, bool seeks_zeros, const Operand& flags) const;
  void convert(const MatrixView& from, const MatrixView& to, Band band, bool averages,
               double filler) const;

  Ints shape_;
  std::int64_t count_;
  DType dtype_;
  StepList& steps_;
  /// An i32 for each matrix, which is set if its results are to be NaN.
  Operand spoilt_;
  Operand failed_;
};

}  // namespace tenon::detail::kernels::cuda
