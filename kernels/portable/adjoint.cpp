/// The adjoints of gathering, convolution and pooling. Each zeroes its output and then adds to it
/// along the paths that the forward call reads. Workers never share an element, so the order of
/// additions is fixed.

#include <tenon/core/xtensor.hpp>

#include "cpu/copy.hpp"
#include "cpu/sliding.hpp"
#include "portable/portable.hpp"

namespace tenon::detail::kernels::portable {
namespace {

/// A channels-last operand as [pixels, groups, channels of a group].
template <class T>
auto by_group(const Operand& operand, std::int64_t groups, const Frame& frame) {
  return adapt<3>(frame.at<T>(operand.address),
                  {product(operand.shape.slice(0, 4)), groups, operand.shape.back() / groups});
}

/// Zeroes each image of `y`, and then calls `f(pixel)` for that image's windows.
template <class T, class F>
void for_each_window(const Sliding& sliding, const Operand& y, std::int64_t cost,
                     const Workers& workers, const Frame& frame, const F& f) {
  const std::int64_t image_size = y.size() / sliding.images;
  const std::int64_t windows = sliding.pixels() / sliding.images;
  workers.parallel_ranges(sliding.images, windows * cost, [&](auto first, auto last, int) {
    std::fill_n(frame.at<T>(y.address) + first * image_size, (last - first) * image_size, T{});
    for (std::int64_t pixel = first * windows; pixel < last * windows; ++pixel) f(pixel);
  });
}

/// A row is `inner` values of `T`.
template <class T>
void scatter(const ScatterCall& call, std::int64_t inner, const Workers& workers,
             const Frame& frame) {
  const std::int64_t outer = call.y.shape[0];
  const std::int64_t extent = call.y.shape[1];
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
      T* y = frame.at<T>(call.y.address) + strip / strips * extent * inner + left;
      for (std::int64_t n = 0; n < extent; ++n) std::fill_n(y + n * inner, columns, T{});
      for (std::int64_t j = 0; j < picks; ++j) {
        T* row = y + resolve_index(indices[j], extent) * inner;
        add_multiple(row, T{1}, x + j * inner + left, columns);
      }
    }
  });
}

template <class T>
void conv_transpose(const ConvTransposeCall& call, const Workers& workers, const Frame& frame) {
  const Sliding sliding(call.window, call.y.shape, call.x.shape);
  const std::int64_t filters = call.x.shape.back() / call.groups;
  const std::int64_t channels = call.weights.shape.back();
  const auto x = by_group<const T>(call.x, call.groups, frame);
  const auto weights = adapt<4>(frame.at<const T>(call.weights.address),
                                {call.groups, filters, sliding.taps(), channels});
  auto y = by_group<T>(call.y, call.groups, frame);

  for_each_window<T>(sliding, call.y, call.weights.size(), workers, frame, [&](auto pixel) {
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
void conv_weights(const ConvWeightsCall& call, const Workers& workers, const Frame& frame) {
  const Sliding sliding(call.window, call.x.shape, call.gradient.shape);
  const std::int64_t filters = call.y.shape[0];
  const std::int64_t group_filters = filters / call.groups;
  const std::int64_t channels = call.y.shape.back();
  const std::int64_t depth = sliding.taps() * channels;
  const auto x = by_group<const T>(call.x, call.groups, frame);
  const auto gradient =
      adapt<2>(frame.at<const T>(call.gradient.address), {sliding.pixels(), filters});
  auto y = adapt<3>(frame.at<T>(call.y.address), {filters, sliding.taps(), channels});

  workers.parallel_ranges(filters, sliding.pixels() * depth, [&](auto first, auto last, int) {
    std::fill_n(&y(first, 0, 0), (last - first) * depth, T{});
    for (std::int64_t pixel = 0; pixel < sliding.pixels(); ++pixel) {
      sliding.for_each_tap(sliding.position(pixel), [&](std::int64_t tap, std::int64_t source) {
        for (std::int64_t f = first; f < last; ++f) {
          add_multiple(&y(f, tap, 0), gradient(pixel, f), &x(source, f / group_filters, 0),
                       channels);
        }
      });
    }
  });
}

template <class T>
void unpool(const UnpoolCall& call, const Workers& workers, const Frame& frame) {
  const Sliding sliding(call.window, call.y.shape, call.gradient.shape);
  const std::int64_t channels = call.y.shape.back();
  const auto gradient = by_group<const T>(call.gradient, 1, frame);
  auto y = by_group<T>(call.y, 1, frame);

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
  for_each_window<T>(sliding, call.y, cost, workers, frame, [&](std::int64_t pixel) {
    call.kind == PoolCall::Kind::max ? award(pixel) : share(pixel);
  });
}

}  // namespace

Step prepare(const ScatterCall& call, const Workers& workers, Scratch& /*scratch*/) {
  const Workers team = workers.for_cost(call.x.size() + call.y.size());
  // The parts of a complex number add separately.
  const std::int64_t inner = call.y.shape[2] * parts_of(call.y.dtype);
  const auto kernel = for_type<float, double, std::uint64_t>(
      wrapping(real_type(call.y.dtype)), "scatter",
      []<class T>(std::type_identity<T>) { return &scatter<T>; });
  return [kernel, call, inner, team](const Frame& frame) { kernel(call, inner, team, frame); };
}

Step prepare(const ConvTransposeCall& call, const Workers& workers, Scratch& /*scratch*/) {
  const std::int64_t pixels = product(call.x.shape.slice(0, 4));
  const Workers team = workers.for_cost(checked_multiply(pixels, call.weights.size()));
  const auto kernel =
      for_type<float, double>(call.y.dtype, "transposed convolution",
                              []<class T>(std::type_identity<T>) { return &conv_transpose<T>; });
  return [kernel, call, team](const Frame& frame) { kernel(call, team, frame); };
}

Step prepare(const ConvWeightsCall& call, const Workers& workers, Scratch& /*scratch*/) {
  const std::int64_t pixels = product(call.gradient.shape.slice(0, 4));
  const Workers team = workers.for_cost(checked_multiply(pixels, call.y.size()));
  const auto kernel =
      for_type<float, double>(call.y.dtype, "convolution gradient",
                              []<class T>(std::type_identity<T>) { return &conv_weights<T>; });
  return [kernel, call, team](const Frame& frame) { kernel(call, team, frame); };
}

Step prepare(const UnpoolCall& call, const Workers& workers, Scratch& /*scratch*/) {
  const Workers team = workers.for_cost(call.y.size());
  const auto kernel = for_type<float, double>(
      call.y.dtype, "pooling gradient", []<class T>(std::type_identity<T>) { return &unpool<T>; });
  return [kernel, call, team](const Frame& frame) { kernel(call, team, frame); };
}

}  // namespace tenon::detail::kernels::portable
