/// Matrix products and convolutions, which differ only in where their rows are.

#include <atomic>

#include "cpu/epilogue.hpp"
#include "cpu/grid.hpp"
#include "cpu/one_block.hpp"
#include "cpu/rows.hpp"
#include "cpu/simd.hpp"
#include "cpu/slices.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// The independent products of a call: the batch of a matrix product, or a convolution's groups.
struct Batch {
  std::int64_t rows;
  /// For each product, which packed matrix it uses.
  StridedOffsets weights;
  /// From the output of one product to the next.
  std::int64_t row_step;
  std::int64_t column_step;
  /// The rows that make one row of an image.
  std::int64_t line = 1;
};

template <class Rows>
class Product final : public RowKernel {
  using T = typename Rows::Element;
  static constexpr auto element_bytes = std::int64_t{sizeof(T)};

 public:
  Product(Address x, Rows rows, const Batch& batch, PackedWeights weights, Epilogue<T> epilogue,
          const InnerLoops& inner, Workers workers, Scratch& scratch)
      : x_(std::move(x)),
        rows_(std::move(rows)),
        batch_(batch),
        weights_(std::move(weights)),
        epilogue_(std::move(epilogue)),
        workers_(std::move(workers)),
        grid_(choose_grid(batch.weights.size(), batch.rows, weights_.packing(),
                          epilogue_.has_rest(), workers_.count())),
        tallest_(ceil_div(batch.rows, fewest_blocks(batch.rows, weights_.packing()))),
        sliced_(cut_depth(rows_.segments(), rows_.segment_length()),
                (batch.rows == 1 ? panels_per_row : tallest_) * weights_.packing().first_column(1),
                loops_for<T>(inner), workers_, scratch) {
    const Packing& packing = weights_.packing();
    edges_.resize(packing.panels() + 1);
    for (std::int64_t i = 0; i < std::ssize(edges_); ++i) edges_[i] = packing.first_column(i);
    products_ = batch.weights.size();
    is_cold_ = products_ * batch.rows * packing.columns * element_bytes > resident_bytes;
    overflows_cache_ = packing.bytes() > resident_bytes && packing.bytes() < 8 * resident_bytes;
    starts_ = {scratch, workers_, tallest_ * rows_.segments()};
    patches_ = {scratch, workers_, rows_.patch_size(tallest_)};
  }

  void run(const Frame& frame) const override {
    const T* packed = reinterpret_cast<const T*>(weights_.fetch(frame, workers_));
    const std::int64_t panels = std::ssize(edges_) - 1;
    const std::int64_t blocks = grid_.row_blocks;
    const std::int64_t groups = grid_.panel_groups;
    // The divisions below would take as long as a tiny product.
    if (products_ * blocks * groups == 1) {
      return compute(frame, packed, {0, 0, batch_.rows, 0, panels, false}, 0);
    }
    workers_.parallel_for(products_ * blocks * groups, [&](std::int64_t task, int worker) {
      const std::int64_t group = task % groups;
      const std::int64_t block = task / groups % blocks;
      const std::int64_t top = block * batch_.rows / blocks;
      compute(frame, packed,
              {task / groups / blocks, top, (block + 1) * batch_.rows / blocks - top,
               group * panels / groups, (group + 1) * panels / groups,
               groups == 1 && block + 1 < blocks},
              worker);
    });
  }

  void run_rows(const Frame& frame, std::int64_t first, std::int64_t last,
                int worker) const override {
    const T* packed = reinterpret_cast<const T*>(weights_.fetch(frame, workers_));
    const std::int64_t end = last * batch_.line;
    const std::int64_t count = (last - first) * batch_.line;
    const std::int64_t height = ceil_div(count, ceil_div(count, tallest_));
    for (std::int64_t product = 0; product < products_; ++product) {
      for (std::int64_t top = end - count; top < end; top += height) {
        compute(frame, packed,
                {product, top, std::min(height, end - top), 0, std::ssize(edges_) - 1,
                 top + height < end},
                worker);
      }
    }
  }

 private:
  struct Task {
    std::int64_t product;
    std::int64_t top;
    std::int64_t height;
    std::int64_t first_panel;
    std::int64_t last_panel;
    /// The worker's next task is probably the rows after these.
    bool rows_follow;
  };

  void compute(const Frame& frame, const T* packed, const Task& task, int worker) const {
    const Packing& packing = weights_.packing();
    const std::int64_t matrix_size = packing.depth * edges_.back();
    const std::int64_t product = task.product;
    const std::int64_t height = task.height;
    const std::int64_t y_row = product * batch_.row_step + task.top;
    const std::int64_t y_column = product * batch_.column_step;

    const T** starts = starts_.at(frame, worker);
    const IndirectionShape indirection = rows_.locate(frame.at<const T>(x_), product, task.top,
                                                      height, starts, patches_.at(frame, worker));

    const std::int64_t first_column = edges_[task.first_panel];
    const T* matrix = packed + batch_.weights.offset(product) * matrix_size;
    // Weights are cold in a whole network, so each slice fetches the next. The last one has none,
    // and fetches the next task's rows.
    const Upcoming afterwards = task.rows_follow
                                    ? rows_.following(starts, height)
                                    : Upcoming{reinterpret_cast<std::uintptr_t>(matrix), 0};

    const std::int64_t whole_width = packing.panel_vectors * packing.vector_width;
    const auto are_whole = [&](std::int64_t first) {
      const std::int64_t last = first + panels_per_row;
      return batch_.rows == 1 && first >= task.first_panel && last <= task.last_panel &&
             std::min(edges_[last], packing.columns) - edges_[first] ==
                 panels_per_row * whole_width;
    };
    const bool descends = batch_.rows == 1 && turns_back(task);
    for (std::int64_t done = 0, all = task.last_panel - task.first_panel; done < all;) {
      const std::int64_t edge = descends ? task.last_panel - done : task.first_panel + done;
      const std::int64_t count =
          are_whole(descends ? edge - panels_per_row : edge) ? panels_per_row : 1;
      const std::int64_t panel = descends ? edge - count : edge;
      const std::int64_t left = edges_[panel];
      sliced_.run({.starts = starts,
                   .step = rows_.step(),
                   .rows = height,
                   .indirection = indirection,
                   .columns = std::min(edges_[panel + count], packing.columns) - left,
                   .panel = matrix + left * packing.depth,
                   .panel_stride = count > 1 ? whole_width * packing.depth : 0,
                   .is_cold = is_cold_,
                   .upcoming = afterwards,
                   .output = epilogue_.output(frame, y_row, y_column + left)},
                  edges_[panel + 1] - left, matrix + matrix_size, frame, worker);
      done += count;
    }
    const std::int64_t columns = std::min(edges_[task.last_panel], packing.columns) - first_column;
    epilogue_.run_rest(frame, y_row, height, y_column + first_column, columns, worker);
  }

  /// In a loop, weights that are a little too large for the L2 cache would each be evicted just
  /// before their next use. So every other run starts from the end, where the last one stopped.
  bool turns_back(const Task& task) const {
    const bool is_all = task.first_panel == 0 && task.last_panel + 1 == std::ssize(edges_);
    if (!is_all || !overflows_cache_) return false;
    const bool descends = !descended_.load(std::memory_order_relaxed);
    descended_.store(descends, std::memory_order_relaxed);
    return descends;
  }

  Address x_;
  Rows rows_;
  Batch batch_;
  PackedWeights weights_;
  Epilogue<T> epilogue_;
  Workers workers_;
  Grid grid_;
  /// No block has more rows, however many workers there are.
  std::int64_t tallest_;
  SlicedProduct<T> sliced_;
  /// The first column of each panel, and the end of the last.
  RecycledVector<std::int64_t> edges_;
  std::int64_t products_ = 0;
  bool is_cold_ = false;
  bool overflows_cache_ = false;
  /// Only a hint, so contexts may share it.
  mutable std::atomic<bool> descended_ = false;
  PerWorker<const T*> starts_;
  PerWorker<T> patches_;
};

template <class Rows, class T>
SharedKernel product_kernel(const Address& x, Rows rows, const Batch& batch, PackedWeights weights,
                            Epilogue<T> epilogue, const InnerLoops& inner, const Workers& team,
                            Scratch& scratch) {
  if constexpr (std::is_same_v<T, float> && requires { rows.even(); }) {
    const Packing& packing = weights.packing();
    const bool is_one_block = team.count() == 1 && batch.weights.size() == 1 &&
                              batch.rows <= tall_block && packing.panels() == 1 &&
                              packing.depth <= longest_run;
    if (const auto even = rows.even(); even && is_one_block && weights.constant()) {
      return make_recycled<OneBlock>(x, *even, batch.rows, batch.line, weights, std::move(epilogue),
                                     inner);
    }
  }
  return make_recycled<Product<Rows>>(x, std::move(rows), batch, std::move(weights),
                                      std::move(epilogue), inner, team, scratch);
}

Workers team_for(const Target& target, const Operand& y, const Packing& packing) {
  const std::int64_t multiplications = checked_multiply(y.size(), packing.depth);
  // In a narrow product, fetching each element of a row costs as much as multiplying it.
  const std::int64_t fetches = multiplications / std::max<std::int64_t>(packing.columns, 1);
  return target.workers.for_cost(multiplications / packing.vector_width + fetches + packing.size());
}

/// Whether output pixel `i` reads input pixel `i` and no other.
bool is_pointwise(const ConvCall& call) {
  constexpr Window plain;
  return call.window.taps == plain.taps && call.window.stride == plain.stride &&
         call.window.pad_begin == plain.pad_begin &&
         call.x.shape.slice(0, 4) == call.y.shape.slice(0, 4);
}

template <class T>
Step prepare_as(const MatMulCall& call, const Target& target, Scratch& scratch) {
  const int leading = call.y.shape.size() - 2;
  const Matrices a(call.a);
  const Matrices b(call.b);

  // A matrix that is broadcast is packed only once.
  const Ints products = call.y.shape.slice(0, leading);
  Ints distinct = products;
  for (int i = 0; i < leading; ++i) distinct[i] = call.b.strides[i] == 0 ? 1 : products[i];
  Ints packed_strides = dense_strides(distinct);
  for (int i = 0; i < leading; ++i) packed_strides[i] *= distinct[i] == 1 ? 0 : 1;

  const std::int64_t parts = parts_of(call.y.dtype);
  const bool is_transposed = a.column_stride != 1;
  const Packing packing{{call.y.dtype, StridedOffsets(distinct, call.b.strides),
                         StridedOffsets({b.rows}, {b.row_stride}), b.columns, b.column_stride},
                        loops_for<T>(target.inner).width,
                        target.inner.panel_vectors,
                        is_transposed && parts > 1};
  const Batch batch{a.rows, StridedOffsets(products, packed_strides), a.rows, 0};
  const Workers team = team_for(target, call.y, packing);
  PackedWeights weights =
      call.is_b_packed ? PackedWeights(packing, call.b.address)
                       : PackedWeights(call.b.address, packing, target.packings, team, scratch);
  Epilogue<T> epilogue(call.y, std::nullopt, call.epilogue, target.loops, team, scratch);
  const auto over = [&](auto rows) -> Step {
    return product_kernel(call.a.address, std::move(rows), batch, std::move(weights),
                          std::move(epilogue), target.inner, team, scratch);
  };
  if (is_transposed) return over(TransposedRows<T>(a, parts));
  Ints strides = call.a.strides;
  for (std::int64_t& stride : strides) stride *= parts;
  return over(
      MatrixRows<T>{StridedOffsets(products, strides), a.columns * parts, a.row_stride * parts});
}

MatrixLayout dense_filters(const ConvCall& call) {
  const std::int64_t filters = call.y.shape.back() / call.groups;
  const std::int64_t depth = call.weights.size() / call.y.shape.back();
  return {DType::f32, StridedOffsets({call.groups}, {filters * depth}),
          StridedOffsets({depth}, {1}), filters, depth};
}

}  // namespace

Step prepare(const MatMulCall& call, const Target& target, Scratch& scratch) {
  return real_type(call.y.dtype) == DType::f32 ? prepare_as<float>(call, target, scratch)
                                               : prepare_as<double>(call, target, scratch);
}

Packing packing_of(const Operand& matrix, const Target& target) {
  return {
      {matrix.dtype, StridedOffsets({1}, {0}),
       StridedOffsets({matrix.shape[0]}, {matrix.strides[0]}), matrix.shape[1], matrix.strides[1]},
      target.inner.f32.width,
      target.inner.panel_vectors};
}

Step prepare(const ConvCall& call, const Target& target, Scratch& scratch) {
  if (call.weights.address.constant && suits_winograd(call, target)) {
    if (Step step = prepare_winograd(call, dense_filters(call), target, scratch)) return step;
  }
  return row_kernel(call, target, scratch);
}

SharedKernel row_kernel(const ConvCall& call, const Target& target, Scratch& scratch) {
  return row_kernel(call, dense_filters(call), target, scratch);
}

SharedKernel row_kernel(const ConvCall& call, const MatrixLayout& filters, const Target& target,
                        Scratch& scratch) {
  const std::int64_t channels = call.x.shape.back() / call.groups;
  if (channels == 1 && filters.columns == 1)
    return depthwise_kernel(call, filters, target, scratch);

  const InnerLoops& inner = target.for_filters(filters, channels);
  const Packing packing{filters, inner.f32.width, inner.panel_vectors};
  const Batch batch{call.y.size() / call.y.shape.back(), StridedOffsets({call.groups}, {1}), 0,
                    filters.columns, call.y.shape[3]};
  const Workers team = team_for(target, call.y, packing);
  PackedWeights weights(call.weights.address, packing, target.packings, team, scratch);
  Epilogue<float> epilogue(call.y, call.bias, call.epilogue, target.loops, team, scratch);
  const auto over = [&](auto rows) -> SharedKernel {
    return product_kernel(call.x.address, std::move(rows), batch, std::move(weights),
                          std::move(epilogue), inner, team, scratch);
  };
  if (!is_pointwise(call)) return over(WindowRows(call));
  return over(
      MatrixRows<float>{StridedOffsets({call.groups}, {channels}), channels, call.x.shape.back()});
}

}  // namespace tenon::detail::kernels::simd
