#include "cuda/numerics/batch.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

MatrixView column_major(const Operand& transposes) { return MatrixView{transposes}.transposed(); }

void for_each_chunk(const Frame& frame, std::int64_t count, int size, const auto& call) {
  for (std::int64_t first = 0; first < count; first += size)
    call(Chunk{frame, first, static_cast<int>(std::min<std::int64_t>(size, count - first))});
}

}  // namespace

MatrixView MatrixView::columns(std::int64_t first, std::int64_t count) const {
  return {sliced(*this, 2, first, count), is_conjugate};
}

MatrixView MatrixView::transposed() const {
  MatrixView view = *this;
  std::swap(view.shape[1], view.shape[2]);
  std::swap(view.strides[1], view.strides[2]);
  return view;
}

std::string MatrixView::type() const {
  return concat("matrices::View<", real_type(dtype), ", ", parts_of(dtype), ">");
}

Solver::Solver(const std::shared_ptr<const Gpu>& gpu) {
  const Cusolver& cusolver = Cusolver::open();
  const Current current = gpu->current();
  const auto make = [&]<class T>(std::shared_ptr<T>& held, const auto& create,
                                 const auto& destroy) {
    T* made = nullptr;
    create(&made);
    held = gpu->own(made, [&destroy](T* own) {
      if (!LateLibrary::is_exiting) destroy.unchecked(own);
    });
  };
  make(handle, cusolver.cusolverDnCreate, cusolver.cusolverDnDestroy);
  make(syevj, cusolver.cusolverDnCreateSyevjInfo, cusolver.cusolverDnDestroySyevjInfo);
  make(gesvdj, cusolver.cusolverDnCreateGesvdjInfo, cusolver.cusolverDnDestroyGesvdjInfo);
}

MatrixBatch::MatrixBatch(const Ints& shape, DType dtype, StepList& steps)
    : shape_(shape),
      count_(product(shape)),
      dtype_(tenon::is_complex(dtype) ? DType::c128 : DType::f64),
      steps_(steps) {
  const Operand flags = steps.temporary(DType::i32, {2 * count_});
  steps.clear(flags);
  spoilt_ = sliced(flags, 0, 0, count_);
  failed_ = sliced(flags, 0, count_, count_);
}

/// They give each matrix only a block or a few.
bool MatrixBatch::suits_batched_routines(int size) const {
  return count_ > 1 && size <= std::min<std::int64_t>(64 * count_, 512);
}

/// Some batched routines number their matrices by an axis of the grid that ends at 65,535.
int MatrixBatch::chunk_size(bool is_batched) const {
  return is_batched ? static_cast<int>(std::min<std::int64_t>(count_, 1 << 15)) : 1;
}

MatrixView MatrixBatch::view_of(const Operand& tensor, int axes) const {
  const int rank = tensor.shape.size() - axes;
  const Ints own{tensor.shape[rank], axes == 2 ? tensor.shape.back() : 1};
  MatrixView view{{tensor.address, tensor.dtype, Ints{count_} + own}};
  if (view.size() == tensor.size()) return view;
  if (product(own) == tensor.size()) {
    view.strides[0] = 0;
    return view;
  }
  Operand from{tensor.address, tensor.dtype,
               Ints::filled(shape_.size() - rank, 1) + tensor.shape.slice(0, rank) + own};
  for (int axis = 0; axis < shape_.size(); ++axis) {
    if (std::exchange(from.shape[axis], shape_[axis]) == 1) from.strides[axis] = 0;
  }
  const Operand broadcast = steps_.temporary(tensor.dtype, from.shape);
  steps_.copy(from, broadcast);
  view.address = broadcast.address;
  return view;
}

MatrixView MatrixBatch::matrices(std::int64_t rows, std::int64_t columns) const {
  require(rows * columns <= std::numeric_limits<int>::max(), "a GPU cannot factorise or solve for ",
          rows, " by ", columns, " elements, since its libraries count in 32 bits");
  return column_major(steps_.temporary(dtype_, {count_, columns, rows}));
}

MatrixView MatrixBatch::real_columns(std::int64_t rows) const {
  return column_major(steps_.temporary(DType::f64, {count_, 1, rows}));
}

Operand MatrixBatch::addresses_of(const MatrixView& a) const {
  Operand addresses = steps_.temporary(DType::u64, {count_});
  launch("list_addresses", "ListAddresses", count_, count_, Operand(a),
         a.strides[0] * size_of(a.dtype), addresses);
  return addresses;
}

void MatrixBatch::flag(const MatrixView& a, Band band, bool seeks_zeros,
                       const Operand& flags) const {
  launch("flag_matrices", concat("Flag<", a.type(), ">"), a.size(), a.members(), band.members(),
         seeks_zeros, flags);
}

void MatrixBatch::convert(const MatrixView& from, const MatrixView& to, Band band, bool averages,
                          double filler) const {
  launch("convert_matrices", concat("Convert<", from.type(), ", ", to.type(), ">"), to.size(),
         from.members(), to.members(), band.members(), averages, spoilt_, filler);
}

MatrixView MatrixBatch::load(const MatrixView& a, Band band, bool averages) const {
  MatrixView working = matrices(a.shape[1], a.shape[2]);
  flag(a, band, false, spoilt_);
  convert(a, working, band, averages, 1);
  return working;
}

void MatrixBatch::copy(const MatrixView& from, const MatrixView& to) const {
  convert(from, to, {}, false, 1);
}

void MatrixBatch::fail_unless_finite(const MatrixView& a, Band band) const {
  flag(a, band, false, failed_);
}

void MatrixBatch::fail_if_zero(const MatrixView& a, Band band) const {
  flag(a, band, true, failed_);
}

void MatrixBatch::conclude(Refusal refusal) const {
  launch("conclude", "Conclude", count_, count_, failed_, spoilt_, refusal, Faults{});
}

void MatrixBatch::store(const MatrixView& from, const MatrixView& to, Band band) const {
  convert(from, to, band, false, std::numeric_limits<double>::quiet_NaN());
}

MatrixView MatrixBatch::measure(const MatrixView& a, bool sums) const {
  MatrixView norms = real_columns(a.columns());
  launch("measure_columns", concat("Measure<", a.type(), ">"), warps_for(a), a.members(), sums,
         Operand(norms));
  return norms;
}

void MatrixBatch::rescale(const MatrixView& a, const MatrixView& norms, bool undoes) const {
  MatrixView spread = norms.transposed();
  spread.strides = {norms.strides[0], 0, norms.rows() > 1 ? 1 : 0};
  launch("rescale", concat("Rescale<", a.type(), ">"), a.size(), a.members(), spread.members(),
         undoes);
}

void MatrixBatch::fix_phases(const MatrixView& a, const MatrixView& b, bool takes_largest) const {
  launch("fix_phases", concat("FixPhases<", a.type(), ">"), warps_for(a), a.members(), b.members(),
         takes_largest);
}

SolverWorkspace MatrixBatch::workspace(
    const std::function<void(const Solver&, int* size)>& ask) const {
  const auto solver = steps_.resources().shared<Solver>();
  const Gpu& gpu = *steps_.resources().gpu();
  const std::scoped_lock lock(gpu.handle_mutex());
  const Current current = gpu.current();
  // The stream of its last call may be gone.
  Cusolver::open().cusolverDnSetStream(solver->handle.get(), nullptr);
  int size = 0;
  ask(*solver, &size);
  return {{steps_.scratch(), std::int64_t{size} * size_of(dtype_)}, size};
}

void MatrixBatch::call_cusolver(bool is_batched,
                                std::function<void(const Solver&, const Chunk&)> call) const {
  steps_.note_waiting();
  steps_.add([call = std::move(call), count = count_, size = chunk_size(is_batched),
              gpu = steps_.resources().gpu(),
              solver = steps_.resources().shared<Solver>()](const Frame& frame) {
    const std::scoped_lock lock(gpu->handle_mutex());
    const Current current = gpu->current();
    Cusolver::open().cusolverDnSetStream(solver->handle.get(), Stream::of(frame).handle());
    for_each_chunk(frame, count, size, [&](const Chunk& chunk) { call(*solver, chunk); });
  });
}

void MatrixBatch::call_cublas(bool is_batched,
                              std::function<void(cublasHandle_t, const Chunk&)> call) const {
  // NVIDIA's advice for the GPUs before Hopper. Without any, cuBLAS allocates for each CUDA graph.
  constexpr std::int64_t workspace_bytes = 4 << 20;
  steps_.add([&cublas = CublasSolvers::open(), call = std::move(call), count = count_,
              size = chunk_size(is_batched), gpu = steps_.resources().gpu(),
              handle = steps_.resources().cublas(),
              space = Workspace(steps_.scratch(), workspace_bytes)](const Frame& frame) {
    const std::scoped_lock lock(gpu->handle_mutex());
    const Current current = gpu->current();
    // In this order, since setting the stream resets the workspace.
    cublas.cublasSetStream(handle.get(), Stream::of(frame).handle());
    cublas.cublasSetWorkspace(handle.get(), space.at(frame), space.bytes());
    for_each_chunk(frame, count, size, [&](const Chunk& chunk) { call(handle.get(), chunk); });
  });
}

}  // namespace tenon::detail::kernels::cuda
