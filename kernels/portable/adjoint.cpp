/// The adjoints of gathering, convolution and pooling. Each zeroes its output and then adds to it
/// along the paths that the forward call reads. Workers never share an element, so the order of
/// additions is fixed. Sums of floats are kept in double precision until they are complete.

#include <tenon/core/xtensor.hpp>

#include "portable/copy.hpp"
#include "portable/portable.hpp"
#include "portable/sliding.hpp"

namespace tenon::detail::kernels::portable {
namespace {

/// A channels-last operand as [pixels, groups, channels of a group].
template <class T>
auto by_group(T* data, const Ints& shape, std::int64_t groups) {
  return adapt<3>(data, {product(shape.slice(0, 4)), groups, shape.back() / groups});
}
template <class T>
auto by_group(const Operand& operand, std::int64_t groups, const Frame& frame) {
  return by_group(frame.at<T>(operand.address), operand.shape, groups);
}

/// Where a kernel adds up its output `y`: in place, or in scratch space if it uses a wider type.
template <class T, class Sum = Total<T>>
class Sums {
 public:
  Sums(const Operand& y, Scratch& scratch)
      : y_(y.address),
        sums_(is_wider ? scratch.allocate(y.size() * parts_of(y.dtype) * size_of(dtype_of<Sum>))
                       : y.address) {}

  Sum* at(const Frame& frame) const { return frame.at<Sum>(sums_); }
  void zero(const Frame& frame, std::int64_t first, std::int64_t count) const {
    std::fill_n(at(frame) + first, count, Sum{});
  }
  void store(const Frame& frame, std::int64_t first, std::int64_t count) const {
    if constexpr (is_wider) {
      const Sum* from = at(frame) + first;
      std::transform(from, from + count, frame.at<T>(y_) + first, convert<T, Sum>);
    }
  }

 private:
  static constexpr bool is_wider = sizeof(Sum) > sizeof(T);

  Address y_;
  Address sums_;
};

/// Zeroes each image of `y`, and then calls `f(pixel)` for that image's windows.
template <class T, class F>
void for_each_window(const Sliding& sliding, const Operand& y, const Sums<T>& sums,
                     std::int64_t cost, const Workers& workers, const Frame& frame, const F& f) {
  const std::int64_t image_size = y.size() / sliding.images;
  const std::int64_t windows = sliding.pixels() / sliding.images;
  workers.parallel_ranges(sliding.images, windows * cost, [&](auto first, auto last, int) {
    sums.zero(frame, first * image_size, (last - first) * image_size);
    for (std::int64_t pixel = first * windows; pixel < last * windows; ++pixel) f(pixel);
    sums.store(frame, first * image_size, (last - first) * image_size);
  });
}

template <class T, class Sum>
void scatter(const ScatterCall& call, const Sums<T, Sum>& sums, const Workers& workers,
             const Frame& frame) {
  const std::int64_t outer = call.y.shape[0];
  const std::int64_t extent = call.y.shape[1];
  // The parts of a complex number add separately.
  const std::int64_t inner = call.y.shape[2] * parts_of(call.y.dtype);
  const std::int64_t picks = call.x.shape[1];
  const auto* indices = frame.at<const std::int64_t>(call.indices.address);
  // Rows are cut only to give every worker a share.
  const std::int64_t width = round_up(ceil_div(inner, ceil_div(workers.count(), outer)), 64);
  const std::int64_t strips = ceil_div(inner, width);

  const std::int64_t cost = (extent + picks) * std::min(width, inner);
  workers.parallel_ranges(outer * strips, cost, [&](auto first, auto last, int) {
    for (std::int64_t strip = first; strip < last; ++strip) {
      const std::int64_t left = strip % strips * width;
      const std::int64_t columns = std::min(width, inner - left);
      const T* x = frame.at<const T>(call.x.address) + strip / strips * picks * inner;
      const std::int64_t corner = strip / strips * extent * inner + left;
      for (std::int64_t n = 0; n < extent; ++n) sums.zero(frame, corner + n * inner, columns);
      for (std::int64_t j = 0; j < picks; ++j) {
        Sum* row = sums.at(frame) + corner + resolve_index(indices[j], extent) * inner;
        add_multiple(row, T{1}, x + j * inner + left, columns);
      }
      for (std::int64_t n = 0; n < extent; ++n) sums.store(frame, corner + n * inner, columns);
    }
  });
}

template <class T>
void conv_transpose(const ConvTransposeCall& call, const Sums<T>& sums, const Workers& workers,
                    const Frame& frame) {
  const Sliding sliding(call.window, call.y.shape, call.x.shape);
  const std::int64_t filters = call.x.shape.back() / call.groups;
  const std::int64_t channels = call.weights.shape.back();
  const auto x = by_group<const T>(call.x, call.groups, frame);
  const auto weights = adapt<4>(frame.at<const T>(call.weights.address),
                                {call.groups, filters, sliding.taps(), channels});
  auto y = by_group(sums.at(frame), call.y.shape, call.groups);

  for_each_window<T>(sliding, call.y, sums, call.weights.size(), workers, frame, [&](auto pixel) {
    sliding.for_each_tap(sliding.position(pixel), [&](std::int64_t tap, std::int64_t target) {
      for (std::int64_t g = 0; g < call.groups; ++g) {
        for (std::int64_t f = 0; f < filters; ++f) {
          add_multiple(&y(target, g, 0), x(pixel, g, f), &weights(g, f, tap, 0), channels);
        }
      }
    });
  });
}

template <class T>
void conv_weights(const ConvWeightsCall& call, const Sums<T>& sums, const Workers& workers,
                  const Frame& frame) {
  const Sliding sliding(call.window, call.x.shape, call.gradient.shape);
  const std::int64_t filters = call.y.shape[0];
  const std::int64_t group_filters = filters / call.groups;
  const std::int64_t channels = call.y.shape.back();
  const std::int64_t depth = sliding.taps() * channels;
  const auto x = by_group<const T>(call.x, call.groups, frame);
  const auto gradient =
      adapt<2>(frame.at<const T>(call.gradient.address), {sliding.pixels(), filters});
  auto y = adapt<3>(sums.at(frame), {filters, sliding.taps(), channels});

  workers.parallel_ranges(filters, sliding.pixels() * depth, [&](auto first, auto last, int) {
    sums.zero(frame, first * depth, (last - first) * depth);
    for (std::int64_t pixel = 0; pixel < sliding.pixels(); ++pixel) {
      sliding.for_each_tap(sliding.position(pixel), [&](std::int64_t tap, std::int64_t source) {
        for (std::int64_t f = first; f < last; ++f) {
          add_multiple(&y(f, tap, 0), gradient(pixel, f), &x(source, f / group_filters, 0),
                       channels);
        }
      });
    }
    sums.store(frame, first * depth, (last - first) * depth);
  });
}

template <class T>
void unpool(const UnpoolCall& call, const Sums<T>& sums, const Workers& workers,
            const Frame& frame) {
  const Sliding sliding(call.window, call.y.shape, call.gradient.shape);
  const std::int64_t channels = call.y.shape.back();
  const auto gradient = by_group<const T>(call.gradient, 1, frame);
  auto y = by_group(sums.at(frame), call.y.shape, 1);

  const auto share = [&](std::int64_t pixel) {
    const Sliding::Position position = sliding.position(pixel);
    const auto divisor = static_cast<T>(sliding.divisor(call.kind, position));
    sliding.for_each_tap(position, [&](std::int64_t, std::int64_t target) {
      for (std::int64_t c = 0; c < channels; ++c)
        y(target, 0, c) += gradient(pixel, 0, c) / divisor;
    });
  };
  const auto award = [&](std::int64_t pixel) {
    const Sliding::Position position = sliding.position(pixel);
    const auto x = by_group<const T>(call.x, 1, frame);
    for (std::int64_t c = 0; c < channels; ++c) {
      std::int64_t winner = -1;
      sliding.for_each_tap(position, [&](std::int64_t, std::int64_t source) {
        if (winner >= 0 && (std::isnan(x(winner, 0, c)) || x(source, 0, c) <= x(winner, 0, c))) {
          return;
        }
        winner = source;
      });
      if (winner >= 0) y(winner, 0, c) += gradient(pixel, 0, c);
    }
  };
  const std::int64_t cost = checked_multiply(sliding.taps(), channels);
  for_each_window<T>(sliding, call.y, sums, cost, workers, frame, [&](std::int64_t pixel) {
    call.kind == PoolCall::Kind::max ? award(pixel) : share(pixel);
  });
}

template <class Call, class T, class Sum>
Step step_of(void (*kernel)(const Call&, const Sums<T, Sum>&, const Workers&, const Frame&),
             const Call& call, const Workers& team, Scratch& scratch) {
  return [=, own = kept(call), sums = Sums<T, Sum>(call.y, scratch)](const Frame& frame) {
    kernel(*own, sums, team, frame);
  };
}

}  // namespace

Step prepare(const ScatterCall& call, const Workers& workers, Scratch& scratch) {
  const Workers team = workers.for_cost(call.x.size() + call.y.size());
  if (real_type(call.y.dtype) == DType::f32 && call.has_long_sums()) {
    return step_of(scatter<float, double>, call, team, scratch);
  }
  return for_type<float, double, std::uint64_t>(
      wrapping(real_type(call.y.dtype)), "scatter",
      [&]<class T>(std::type_identity<T>) { return step_of(scatter<T, T>, call, team, scratch); });
}

Step prepare(const ConvTransposeCall& call, const Workers& workers, Scratch& scratch) {
  const std::int64_t pixels = product(call.x.shape.slice(0, 4));
  const Workers team = workers.for_cost(checked_multiply(pixels, call.weights.size()));
  return for_type<float, double>(call.y.dtype, "transposed convolution",
                                 [&]<class T>(std::type_identity<T>) {
                                   return step_of(conv_transpose<T>, call, team, scratch);
                                 });
}

Step prepare(const ConvWeightsCall& call, const Workers& workers, Scratch& scratch) {
  const std::int64_t pixels = product(call.gradient.shape.slice(0, 4));
  const Workers team = workers.for_cost(checked_multiply(pixels, call.y.size()));
  return for_type<float, double>(call.y.dtype, "convolution gradient",
                                 [&]<class T>(std::type_identity<T>) {
                                   return step_of(conv_weights<T>, call, team, scratch);
                                 });
}

Step prepare(const UnpoolCall& call, const Workers& workers, Scratch& scratch) {
  const Workers team = workers.for_cost(call.y.size());
  return for_type<float, double>(
      call.y.dtype, "pooling gradient",
      [&]<class T>(std::type_identity<T>) { return step_of(unpool<T>, call, team, scratch); });
}

}  // namespace tenon::detail::kernels::portable
