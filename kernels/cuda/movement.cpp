/// Copies, gathers and scatters. Each picks its word at launch, when the addresses are known.

#include <utility>

#include "cuda/steps.hpp"
#include "cuda/stream.hpp"
#include "engine/joint_axes.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// A copy as contiguous runs of bytes.
class Runs {
 public:
  explicit Runs(const CopyCall& call) : axes_(copy_axes(call)), bytes_(size_of(call.to.dtype)) {
    if (axes_.back().size == 1 || (axes_.back().first == bytes_ && axes_.back().second == bytes_)) {
      bytes_ *= axes_.back().size;
      axes_.pop_back();
    }
    std::ranges::reverse(axes_);
    word_ = common_word(bytes_);
    for (const JointAxis& axis : axes_)
      word_ = std::min(word_, common_word(axis.first, axis.second));
    transposes_ = bring_forward_fastest_read();
  }

  void launch(Stream& stream, const std::byte* from, std::byte* to) const {
    if (axes_.empty()) return stream.copy(to, from, bytes_);
    CopyViews views{from, to, std::min(word_, common_word(from, to)), {}};
    std::int64_t words = bytes_ / views.word;
    const bool is_tiled = transposes_ && words == 1;
    if (words > 1) views.axes.push_back({Divisor(words), views.word, views.word});
    for (const JointAxis& axis : axes_) {
      views.axes.push_back({Divisor(axis.size), axis.first, axis.second});
      words *= axis.size;
    }
    if (!is_tiled) return stream.launch(StridedCopy{views, words}, words);

    using Kernel = TransposingCopy;
    const std::int64_t across = ceil_div(axes_[0].size, Kernel::side);
    const std::int64_t down = ceil_div(axes_[1].size, Kernel::side);
    const std::int64_t tiles = words / axes_[0].size / axes_[1].size * across * down;
    stream.launch(Kernel{views, Divisor(across), Divisor(down), tiles},
                  Geometry{tiles, Kernel::max_threads, Kernel::side * Kernel::pitch * views.word});
  }

 private:
  /// Makes the axis that is read fastest the second, if tiles are worth their idle threads.
  bool bring_forward_fastest_read() {
    constexpr std::int64_t shortest_side = 8;
    const auto fastest = std::ranges::min_element(axes_, {}, [](const JointAxis& axis) {
      return axis.first == 0 ? std::numeric_limits<std::int64_t>::max() : std::abs(axis.first);
    });
    if (fastest == axes_.begin() || std::min(fastest->size, axes_[0].size) < shortest_side) {
      return false;
    }
    std::rotate(axes_.begin() + 1, fastest, fastest + 1);
    return true;
  }

  /// From the source to the target, the one that is written fastest first.
  std::vector<JointAxis> axes_;
  std::int64_t bytes_;
  int word_;
  bool transposes_;
};

/// With `inner` words or numbers in each row.
Picking picking(Stream& stream, const std::int64_t* indices, const Ints& table, const Ints& picked,
                std::int64_t inner) {
  return {.indices = indices,
          .extent = table[1],
          .picks = Divisor(picked[1]),
          .inner = Divisor(inner),
          .count = picked[0] * picked[1] * inner,
          .fault = stream.fault(),
          .task = stream.task};
}

template <class T, class Sum = T>
Step scatter_step(const ScatterCall& call, Resources& resources) {
  const std::int64_t inner = call.x.shape[2] * size_of(call.x.dtype) / std::int64_t{sizeof(T)};
  return [inner, x = resources.resident(call.x), indices = resources.resident(call.indices),
          picked = call.x.shape, y = call.y](const Frame& frame) {
    Stream& stream = Stream::of(frame);
    const Picking pairs = picking(stream, frame.at<std::int64_t>(indices), y.shape, picked, inner);
    stream.launch(Scatter<T, Sum>{pairs, frame.at<T>(x), frame.at<Sum>(y.address)}, pairs.count);
  };
}

/// A scatter of floats that adds up in double precision, and rounds at the end.
Step wide_scatter(ScatterCall call, Resources& resources, Scratch& scratch) {
  const std::int64_t size = call.y.size() * parts_of(call.y.dtype);
  const Operand sums{scratch.allocate(size * size_of(DType::f64)), DType::f64, {size}};
  Step narrow = [=, y = std::exchange(call.y.address, sums.address)](const Frame& frame) {
    Stream::of(frame).launch(
        SumParts<double, float>{frame.at<double>(sums.address), 1, size, frame.at<float>(y), false},
        size);
  };
  return in_sequence(
      {prepare_zeros(sums), scatter_step<float, double>(call, resources), std::move(narrow)});
}

}  // namespace

Step prepare(const CopyCall& call, Resources& resources, Scratch& /*scratch*/) {
  if (Step step = prepare_small_constant(call, resources)) return step;
  return [runs = Runs(call), from = resources.resident(call.from), to = call.to.address](
             const Frame& frame) { runs.launch(Stream::of(frame), frame.at(from), frame.at(to)); };
}

Step prepare(const GatherCall& call, Resources& resources, Scratch& /*scratch*/) {
  return [x = resources.resident(call.x), indices = resources.resident(call.indices),
          table = call.x.shape, y = call.y](const Frame& frame) {
    Stream& stream = Stream::of(frame);
    const std::int64_t row_bytes = y.shape[2] * size_of(y.dtype);
    const int word = common_word(row_bytes, frame.at(x), frame.at(y.address));
    const Picking pairs =
        picking(stream, frame.at<std::int64_t>(indices), table, y.shape, row_bytes / word);
    stream.launch(Gather{pairs, frame.at(x), frame.at(y.address), word}, pairs.count);
  };
}

Step prepare(const ScatterCall& call, Resources& resources, Scratch& scratch) {
  Step zeros = prepare_zeros(call.y);
  if (call.x.size() == 0) return zeros;
  const DType part = real_type(call.y.dtype);
  if (part == DType::f32 && call.has_long_sums()) return wide_scatter(call, resources, scratch);
  const auto scatter = part == DType::f32   ? scatter_step<float>
                       : part == DType::f64 ? scatter_step<double>
                                            : scatter_step<std::uint64_t>;
  return in_sequence({std::move(zeros), scatter(call, resources)});
}

Step prepare_zeros(const Operand& y) {
  return [address = y.address, bytes = y.size() * size_of(y.dtype)](const Frame& frame) {
    Stream::of(frame).zero(frame.at(address), bytes);
  };
}

}  // namespace tenon::detail::kernels::cuda
