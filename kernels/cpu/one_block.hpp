#pragma once

#include "cpu/epilogue.hpp"
#include "cpu/rows.hpp"
#include "cpu/simd.hpp"

namespace tenon::detail::kernels::simd {

/// A product by constant weights that is a single call of the micro-kernel. Finding its way through
/// the tables of a general one would take as long as the arithmetic, so all that it needs is in a
/// few cache lines.
class OneBlock final : public RowKernel {
 public:
  /// `line` rows make one row of an image.
  [[gnu::cold]] OneBlock(Address x, const EvenRows& rows, std::int64_t count, std::int64_t line,
                         const PackedWeights& weights, Epilogue<float> epilogue,
                         const InnerLoops& inner)
      : x_(std::move(x)),
        rows_(rows),
        count_(count),
        line_(line),
        columns_(weights.packing().columns),
        weights_(weights.constant()),
        multiply_(inner.f32.multiply),
        epilogue_(std::move(epilogue)) {}

  void run(const Frame& frame) const override { compute(frame, 0, count_, 0); }
  void run_rows(const Frame& frame, std::int64_t first, std::int64_t last,
                int worker) const override {
    compute(frame, first * line_, (last - first) * line_, worker);
  }

 private:
  void compute(const Frame& frame, std::int64_t top, std::int64_t count, int worker) const {
    const float* starts[EvenRows::most_segments * most_tile_rows];
    const IndirectionShape indirection =
        rows_.locate(frame.at<const float>(x_) + top * rows_.stride, count, starts);
    multiply_({.starts = starts,
               .step = 1,
               .segments = rows_.offsets.size(),
               .segment_length = rows_.segment_length,
               .rows = count,
               .indirection = indirection,
               .columns = columns_,
               .panel = reinterpret_cast<const float*>(weights_.get()),
               .upcoming = {reinterpret_cast<std::uintptr_t>(starts), 0},
               .output = epilogue_.output(frame, top, 0)});
    epilogue_.run_rest(frame, top, count, 0, columns_, worker);
  }

  Address x_;
  EvenRows rows_;
  std::int64_t count_;
  std::int64_t line_;
  std::int64_t columns_;
  std::shared_ptr<const std::byte> weights_;
  void (*multiply_)(const ProductBlock<float>&);
  Epilogue<float> epilogue_;
};

}  // namespace tenon::detail::kernels::simd
