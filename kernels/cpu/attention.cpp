/// Softmax, layer normalisation and attention.

#include <span>
#include <utility>

#include "cpu/simd.hpp"
#include "cpu/slices.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// How many queries have their scores at one time.
constexpr std::int64_t query_block = 24;

/// One matrix of the keys or the values, packed.
class Panels {
 public:
  Panels(const Operand& operand, const InnerLoops& inner, const Workers& workers, Scratch& scratch)
      : address_(operand.address),
        matrices_(operand),
        packing_{
            {DType::f32, StridedOffsets(), StridedOffsets({matrices_.rows}, {matrices_.row_stride}),
             matrices_.columns, matrices_.column_stride},
            inner.f32.width,
            inner.panel_vectors},
        sliced_(cut_depth(1, packing_.depth), query_block * packing_.first_column(1), inner.f32,
                workers, scratch),
        packed_(scratch, workers, packing_.size()) {}

  void pack(const Frame& frame, std::int64_t matrix, int worker) const {
    const float* from = frame.at<const float>(address_) + matrices_.batch.offset(matrix);
    packing_.pack(reinterpret_cast<const std::byte*>(from),
                  reinterpret_cast<std::byte*>(packed_.at(frame, worker)), Workers());
  }

  /// `y` is the product of some rows and the packed matrix.
  void multiply(const Frame& frame, std::span<const float* const> rows, Output<float> y,
                int worker) const {
    for (std::int64_t panel = 0, left = 0; left < packing_.columns; ++panel) {
      const std::int64_t right = std::min(packing_.first_column(panel + 1), packing_.columns);
      const float* weights = packed_.at(frame, worker) + left * packing_.depth;
      sliced_.run({.starts = rows.data(),
                   .step = 1,
                   .rows = std::ssize(rows),
                   .columns = right - left,
                   .panel = weights,
                   .upcoming = {reinterpret_cast<std::uintptr_t>(weights), 0},
                   .output = {y.y + left, y.stride}},
                  packing_.first_column(panel + 1) - left, weights, frame, worker);
      left = right;
    }
  }

 private:
  Address address_;
  Matrices matrices_;
  Packing packing_;
  SlicedProduct<float> sliced_;
  PerWorker<float> packed_;
};

/// The scores of a few queries at a time, which never leave the cache.
class Attention {
 public:
  Attention(const AttentionCall& call, const Target& target, Scratch& scratch)
      : call_(call),
        queries_(call.queries),
        mask_(call.mask ? *call.mask : call.queries),
        y_(call.y),
        length_(call.keys.shape.back()),
        softmax_(target.inner.softmax),
        workers_(target.workers.for_cost(call.y.size() * length_ / 8)),
        keys_(call.keys, target.inner, workers_, scratch),
        values_(call.values, target.inner, workers_, scratch),
        scores_(scratch, workers_, query_block * pitch()),
        held_(scratch, workers_, 1) {}

  void operator()(const Frame& frame) const {
    for (int worker = 0; worker < workers_.count(); ++worker) *held_.at(frame, worker) = -1;
    const std::int64_t blocks = ceil_div(y_.rows, query_block);
    const std::int64_t heads = y_.batch.size();
    const std::int64_t parts = heads >= std::int64_t{4} * workers_.count() ? 1 : blocks;
    workers_.parallel_for(heads * parts, [&](std::int64_t task, int worker) {
      const std::int64_t head = task / parts;
      if (std::exchange(*held_.at(frame, worker), head) != head) {
        keys_.pack(frame, head, worker);
        values_.pack(frame, head, worker);
      }
      for (std::int64_t i = task % parts; i < blocks; i += parts) {
        attend(frame, head, i * query_block, std::min(query_block, y_.rows - i * query_block),
               worker);
      }
    });
  }

 private:
  /// The distance between rows of scores. An odd number of cache lines spreads them over the cache.
  std::int64_t pitch() const { return (ceil_div(length_, 16) | 1) * 16; }

  void attend(const Frame& frame, std::int64_t head, std::int64_t top, std::int64_t count,
              int worker) const {
    const auto corner = [&](const Operand& operand, const Matrices& matrices) {
      return frame.at<float>(operand.address) + matrices.batch.offset(head) +
             top * matrices.row_stride;
    };
    std::array<const float*, query_block> starts{};
    const auto rows = [&](const float* first, std::int64_t stride) {
      for (std::int64_t i = 0; i < count; ++i) starts[i] = first + i * stride;
      return std::span(starts).first(count);
    };
    float* scores = scores_.at(frame, worker);
    keys_.multiply(frame, rows(corner(call_.queries, queries_), queries_.row_stride),
                   {scores, pitch()}, worker);
    softmax_({.x = scores,
              .y = scores,
              .rows = count,
              .length = length_,
              .stride = pitch(),
              .scale = call_.scale,
              .mask = call_.mask ? corner(*call_.mask, mask_) : nullptr,
              .mask_stride = mask_.row_stride,
              .zeroes_nan = call_.zeroes_nan});
    values_.multiply(frame, rows(scores, pitch()), {corner(call_.y, y_), y_.row_stride}, worker);
  }

  AttentionCall call_;
  Matrices queries_;
  Matrices mask_;
  Matrices y_;
  std::int64_t length_;
  void (*softmax_)(const SoftmaxBlock&);
  Workers workers_;
  Panels keys_;
  Panels values_;
  PerWorker<float> scores_;
  /// The head whose keys and values a worker has packed.
  PerWorker<std::int64_t> held_;
};

/// Shares the rows of a call's matrix. `f(frame, x, y, rows)` gets some of them.
template <class RowCall, class F>
Step by_rows(const RowCall& call, const Workers& workers, F f) {
  return [=, team = workers.for_cost(call.x.size())](const Frame& frame) {
    const std::int64_t length = call.x.shape[1];
    team.parallel_ranges(call.x.shape[0], length, [&](auto first, auto last, int) {
      f(frame, frame.at<const float>(call.x.address) + first * length,
        frame.at<float>(call.y.address) + first * length, last - first);
    });
  };
}

}  // namespace

Step prepare(const SoftmaxCall& call, const Target& target, Scratch& /*scratch*/) {
  return by_rows(call, target.workers,
                 [loop = target.inner.softmax, length = call.x.shape[1], zeroes = call.zeroes_nan](
                     const Frame&, const float* x, float* y, std::int64_t rows) {
                   loop({x, y, rows, length, length, 1, nullptr, 0, zeroes});
                 });
}

Step prepare(const NormaliseCall& call, const Target& target, Scratch& /*scratch*/) {
  return by_rows(call, target.workers,
                 [call, loop = target.inner.normalise](const Frame& frame, const float* x, float* y,
                                                       std::int64_t rows) {
                   const auto given = [&](const std::optional<Operand>& operand) {
                     return operand ? frame.at<const float>(operand->address) : nullptr;
                   };
                   loop({x, y, rows, call.x.shape[1], given(call.scale), given(call.bias),
                         call.epsilon, call.centres});
                 });
}

Step prepare(const AttentionCall& call, const Target& target, Scratch& scratch) {
  return Attention(call, target, scratch);
}

}  // namespace tenon::detail::kernels::simd
