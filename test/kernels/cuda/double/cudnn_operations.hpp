#pragma once

/// What the operations of a cuDNN graph compute, on channels-last tensors.

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <vector>

#include "numbers.hpp"

namespace tenon::test::gpu {

using Triple = std::array<std::int64_t, 3>;

/// A tensor or a filter. Two spatial axes are held as three, with a depth of 1.
struct Described {
  std::int64_t id = 0;
  DType dtype = DType::f32;
  bool is_virtual = false;
  std::int64_t alignment = 0;
  int axes = 0;
  std::int64_t count = 0;
  std::int64_t channels = 0;
  Triple space{1, 1, 1};

  std::int64_t pixels() const { return space[0] * space[1] * space[2]; }
  std::int64_t size() const { return count * pixels() * channels; }
  Triple position(std::int64_t pixel) const {
    return {pixel / space[2] / space[1] % space[0], pixel / space[2] % space[1], pixel % space[2]};
  }
  bool has_shape_of(const Described& other) const {
    return count == other.count && channels == other.channels && space == other.space;
  }
};

struct GraphOperation {
  /// The first three are convolutions, by the position in `tensors` of what they compute.
  enum Kind : std::uint8_t { input, weights, output, add, relu };

  Kind kind = output;
  /// x, w and y; or x, b and y, where a ReLU's b is its x.
  std::array<Described, 3> tensors{};
  DType compute = DType::f32;
  /// The factors of a convolution and of the old result, or those of x and b.
  double alpha = 1;
  double beta = 0;
  int axes = 0;
  Triple pad{};
  Triple stride{1, 1, 1};
  Triple dilation{1, 1, 1};

  bool is_convolution() const { return kind <= output; }
  const Described& result() const { return tensors[std::min(kind, output)]; }
  std::int64_t groups() const { return tensors[input].channels / tensors[weights].channels; }

  bool is_consistent() const {
    const auto& [x, w, y] = tensors;
    if (!is_convolution())
      return x.has_shape_of(y) &&
             (w.has_shape_of(y) || (w.size() == w.channels && w.channels == y.channels));
    bool valid = x.axes == axes && w.axes == axes && y.axes == axes && w.dtype == x.dtype &&
                 (y.dtype == x.dtype || y.is_virtual) && compute == detail::compute_type(x.dtype) &&
                 x.count == y.count && x.channels % w.channels == 0 && y.channels == w.count &&
                 w.count % groups() == 0 && beta == 0;
    for (int i = 0; i < 3; ++i) {
      const std::int64_t room = x.space[i] + 2 * pad[i] - ((w.space[i] - 1) * dilation[i] + 1);
      valid = valid && pad[i] >= 0 && room >= 0 && y.space[i] == 1 + room / stride[i];
    }
    return valid;
  }

  /// `values` are by the tensors' ids.
  template <class T>
  void run(std::map<std::int64_t, std::vector<T>>& values, bool on_tensor_cores) const {
    std::array<std::vector<T>, 3> own;
    for (int i = 0; i < 3; ++i) {
      const bool is_result = i == std::min(kind, output);
      own[i] = is_result ? std::vector<T>(tensors[i].size()) : values.at(tensors[i].id);
      if (on_tensor_cores && is_convolution())
        std::ranges::transform(own[i], own[i].begin(), as_tf32<T>);
    }
    std::vector<T>& y = own[std::min(kind, output)];
    if (is_convolution()) convolve(own);
    for (std::size_t i = 0; i < y.size(); ++i) {
      y[i] = static_cast<T>(alpha) * (is_convolution() ? y[i] : own[0][i]);
      if (kind == add && beta != 0) y[i] += static_cast<T>(beta) * own[1][i % own[1].size()];
      if (kind == relu) y[i] = library_relu(y[i]);
      y[i] = rounded_to(result().dtype, y[i]);
    }
    values[result().id] = std::move(y);
  }

 private:
  /// The pixel of `x` that a tap reads for a pixel of `y`, or -1.
  std::int64_t source(std::int64_t pixel, std::int64_t tap) const {
    const auto& [x, w, y] = tensors;
    std::int64_t found = pixel / y.pixels();
    for (int i = 0; i < 3; ++i) {
      const std::int64_t at =
          y.position(pixel)[i] * stride[i] - pad[i] + w.position(tap)[i] * dilation[i];
      if (at < 0 || at >= x.space[i]) return -1;
      found = found * x.space[i] + at;
    }
    return found;
  }

  template <class T>
  void convolve(std::array<std::vector<T>, 3>& values) const {
    const auto& [x, w, y] = tensors;
    const std::int64_t filters_in_group = w.count / groups();
    for (std::int64_t pixel = 0; pixel < y.count * y.pixels(); ++pixel) {
      for (std::int64_t tap = 0; tap < w.pixels(); ++tap) {
        const std::int64_t read = source(pixel, tap);
        for (std::int64_t filter = 0; read >= 0 && filter < w.count; ++filter) {
          add_terms(&values[input][read * x.channels + filter / filters_in_group * w.channels],
                    &values[weights][(filter * w.pixels() + tap) * w.channels],
                    values[output][pixel * y.channels + filter]);
        }
      }
    }
  }

  template <class T>
  void add_terms(T* in, T* weight, T& out) const {
    const std::int64_t channels = tensors[weights].channels;
    if (kind == output) {
      out += std::transform_reduce(in, in + channels, weight, T{});
      return;
    }
    T* sums = kind == input ? in : weight;
    const T* other = kind == input ? weight : in;
    for (std::int64_t c = 0; c < channels; ++c) sums[c] += other[c] * out;
  }
};

}  // namespace tenon::test::gpu
