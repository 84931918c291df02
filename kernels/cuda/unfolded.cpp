/// Convolutions through cuBLAS. For each group, with a row of patches for each pixel:
///
///   output[pixel, filter]          = patches of input[pixel, (tap, channel)]  weights'
///   input[pixel, channel]          = patches of output[pixel, (tap, filter)]  weights by tap
///   weights[filter, (tap, channel)] = output'  patches of input

#include "cuda/convolution.hpp"
#include "cuda/product.hpp"
#include "cuda/products/rearranged.hpp"
#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

using Target = Convolution::Target;

/// Patches are made and used this much at a time.
constexpr std::int64_t max_patch_bytes = std::int64_t{256} << 20;

class Unfolded {
 public:
  Unfolded(const Convolution& convolution, Resources& resources, Scratch& scratch)
      : Unfolded(convolution, is_backward(convolution) ? convolution.output : convolution.input,
                 is_backward(convolution) ? convolution.input : convolution.output, resources,
                 scratch) {}

  void operator()(const Frame& frame) const {
    for (const Step& step : regroup_weights_) step(frame);
    for (std::int64_t first = 0; first < pixels_; first += pixels_at_once_) {
      const std::int64_t rows = std::min(pixels_at_once_, pixels_ - first);
      const Matrices patches{unfold(frame, first, rows), groups_ * depth_, depth_};
      const Matrices plain{frame.at(plain_) + first * groups_ * width_ * plain_bytes_,
                           groups_ * width_, width_};
      const bool is_by_tap = target_ == Target::input;
      const Matrices weights{frame.at(weights_), is_by_tap ? width_ : depth_, width_ * depth_};
      if (target_ == Target::weights) {
        multiplier_.launch(
            frame, {groups_, width_, rows, depth_, transposed(plain), patches, weights}, first > 0);
      } else {
        multiplier_.launch(frame, {groups_, rows, depth_, width_, patches,
                                   is_by_tap ? weights : transposed(weights), plain});
      }
    }
  }

 private:
  /// Patches are taken from `source`, one for each pixel of `plain`.
  Unfolded(const Convolution& c, const Operand& source, const Operand& plain, Resources& resources,
           Scratch& scratch)
      : target_(c.target),
        slide_(c.window, c.input.shape, c.output.shape),
        groups_(c.groups),
        bytes_(size_of(source.dtype)),
        plain_bytes_(size_of(plain.dtype)),
        taps_(product(Ints::from(c.window.taps))),
        depth_(taps_ * source.shape.back() / groups_),
        width_(plain.shape.back() / groups_),
        pixels_(plain.size() / plain.shape.back()),
        pixels_at_once_(pixels_),
        source_(resources.resident(source)),
        plain_(resources.resident(plain)),
        weights_(resources.resident(c.weights)),
        multiplier_(source.dtype, groups_, c.result().size(),
                    target_ == Target::weights ? pixels_ : depth_, resources, scratch,
                    c.result().dtype) {
    if (c.is_pointwise()) return;
    const std::int64_t row_bytes = checked_multiply(groups_ * depth_, bytes_);
    const std::int64_t turns = ceil_div(checked_multiply(pixels_, row_bytes), max_patch_bytes);
    pixels_at_once_ = ceil_div(pixels_, turns);
    patches_ = scratch.allocate(pixels_at_once_ * row_bytes);
    if (target_ != Target::input) return;

    const std::int64_t filters = depth_ / taps_;
    const Ints by_tap{groups_, taps_, filters, width_};
    const Ints strides{depth_ * width_, width_, taps_ * width_, 1};
    Rearranged regrouped =
        rearranged({c.weights.address, source.dtype, by_tap, strides}, by_tap, resources, scratch);
    weights_ = resources.resident(regrouped.operand);
    regroup_weights_ = std::move(regrouped.steps);
  }

  static bool is_backward(const Convolution& c) { return c.target == Target::input; }
  static Matrices transposed(Matrices matrices) {
    matrices.is_transposed = true;
    return matrices;
  }

  /// Returns the patches of `rows` pixels from `first` on.
  std::byte* unfold(const Frame& frame, std::int64_t first, std::int64_t rows) const {
    std::byte* source = frame.at(source_);
    if (!patches_) return source;
    std::byte* patches = frame.at(*patches_);
    const std::int64_t tap_bytes = depth_ / taps_ * bytes_;
    const int word = common_word(tap_bytes, source, patches);
    const Unfold kernel{
        .slide = slide_,
        .side = target_ == Target::input ? Slide::Towards::output : Slide::Towards::input,
        .groups = Divisor(groups_),
        .words = Divisor(tap_bytes / word),
        .word = word,
        .first_pixel = first,
        .count = rows * groups_ * depth_ * bytes_ / word,
        .source = source,
        .patches = patches};
    Stream::of(frame).launch(kernel, kernel.count);
    return patches;
  }

  Target target_;
  Slide slide_;
  std::int64_t groups_;
  /// The size of an element of the patches, and of the plain tensor.
  std::int64_t bytes_;
  std::int64_t plain_bytes_;
  std::int64_t taps_;
  /// The elements that one group has in a patch, and in a pixel of the plain tensor.
  std::int64_t depth_;
  std::int64_t width_;
  std::int64_t pixels_;
  std::int64_t pixels_at_once_;
  Address source_;
  Address plain_;
  Address weights_;
  Multiplier multiplier_;
  /// None where the source's pixels are its patches.
  std::optional<Address> patches_;
  RecycledVector<Step> regroup_weights_;
};

}  // namespace

Step prepare_unfolded(const Convolution& convolution, Resources& resources, Scratch& scratch) {
  const Operand& y = convolution.result();
  // The gradient of the weights is added up over the turns.
  const bool sums_in_parts =
      convolution.target == Target::weights ||
      convolution.weights.size() > y.shape.back() * longest_library_sum(y.dtype);
  if (size_of(y.dtype) > 2 || !sums_in_parts) {
    return with_epilogue(Unfolded(convolution, resources, scratch), convolution.epilogue, resources,
                         scratch);
  }
  return summed_in_f32(y, convolution.epilogue, resources, scratch, [&](const Operand& sums) {
    Convolution wide = convolution;
    wide.result() = sums;
    return Unfolded(wide, resources, scratch);
  });
}

}  // namespace tenon::detail::kernels::cuda
