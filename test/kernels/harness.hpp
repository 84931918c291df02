#pragma once

#include <random>
#include <vector>

#include <doctest/doctest.h>

#include "cpu/engines.hpp"

namespace tenon::detail::test {

using Values = std::vector<c128>;

/// Each supported instruction set on 1, 2 and 3 threads, the portable ones first. The tests of CUDA
/// link another definition.
const std::vector<std::shared_ptr<const Engines>>& back_ends();

/// The buffers of a test's calls. Each is its own allocation, so a sanitiser sees any overrun.
class Memory {
 public:
  Operand variable(const Tensor& tensor);
  Operand output(DType dtype, const Ints& shape) { return variable(Tensor(dtype, shape)); }
  static Operand constant(const Tensor& tensor);

  /// The whole buffer that the operand views.
  const Tensor& operator[](const Operand& operand) const {
    return buffers_[operand.address.buffer];
  }

  std::vector<std::byte*> pointers() const;

  /// Runs the call with garbage in its scratch, and on the host checks that it allocates nothing.
  void run(const Engines& engines, const Call& call);
  void run(const Step& step, std::int64_t scratch_bytes = 0);
  void run_on(const Device& device, const Step& step, std::int64_t scratch_bytes);

  /// Checks that every back end fills `y`'s buffer with `expected`, starting from garbage.
  void check_everywhere(const Call& call, const Operand& y, const Tensor& expected);

 private:
  std::vector<Tensor> buffers_{Tensor()};
};

/// The first position where the values differ, or -1. NaN equals NaN.
std::int64_t first_difference(const Tensor& a, const Tensor& b);

Tensor tensor_of(DType dtype, const Ints& shape, const std::vector<c128>& values);

class Random {
 public:
  explicit Random(std::uint64_t seed) : bits_(seed) {}

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits_() % (high - low + 1));
  }
  bool one_in(int n) { return between(1, n) == 1; }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  /// Small whole numbers. Their sums are exact in any order, so results need no tolerance.
  Tensor integers(DType dtype, const Ints& shape);
  /// A view of a new buffer of `integers`, with its axes shuffled, spaced out or reversed. If it
  /// `may_repeat` elements, some are broadcast.
  Operand view(Memory& memory, DType dtype, const Ints& shape, bool may_repeat);
  /// Sets `x` to a shape with these channels, and `y` to what the window makes of it.
  Window window(Ints& x, Ints& y, std::int64_t channels, std::int64_t filters);

 private:
  std::mt19937_64 bits_;
};

/// A random chain of steps, some of which fit in registers, applied to `expected` as well.
std::optional<MapCall> random_epilogue(Random& random, Memory& memory, const Operand& y,
                                       Values& expected);

/// The index of the element at a row-major position.
Ints unravel(std::int64_t position, const Ints& shape);
std::int64_t dot(const Ints& index, const Ints& strides);

/// Calls `f(input, weight, output)` with the positions of each product that a convolution adds up.
template <class F>
void for_each_term(const Window& window, std::int64_t groups, const Ints& x, const Ints& y,
                   const F& f) {
  const Ints taps = Ints::from(window.taps);
  const std::int64_t tap_count = product(taps);
  const std::int64_t channels = x.back() / groups;
  const std::int64_t filters = y.back();
  for (std::int64_t pixel = 0; pixel < product(y.slice(0, 4)) && filters > 0; ++pixel) {
    for (std::int64_t t = 0; t < tap_count; ++t) {
      const Ints tap = unravel(t, taps);
      Ints at = unravel(pixel * filters, y);
      bool inside = true;
      for (int axis = 0; axis < 3; ++axis) {
        std::int64_t& i = at[axis + 1];
        i = i * window.stride[axis] + tap[axis] * window.dilation[axis] - window.pad_begin[axis];
        inside = inside && i >= 0 && i < x[axis + 1];
      }
      const std::int64_t source = dot(at, dense_strides(x));
      for (std::int64_t filter = 0; inside && filter < filters; ++filter) {
        const std::int64_t first = source + filter / (filters / groups) * channels;
        for (std::int64_t c = 0; c < channels; ++c) {
          f(first + c, (filter * tap_count + t) * channels + c, pixel * filters + filter);
        }
      }
    }
  }
}

/// Appends instructions and returns their positions.
struct FormulaBuilder {
  DType lane = DType::f32;
  std::vector<Instruction> code{};

  int push(const Instruction& instruction) {
    code.push_back(instruction);
    return static_cast<int>(code.size()) - 1;
  }
  int apply(Primitive primitive, int a, int b = 0, int c = 0) {
    return push({.primitive = primitive, .lane = lane, .arguments = {a, b, c}});
  }
  int load(int input) { return apply(Primitive::load, input); }
  int literal(double value) {
    return push(lane == DType::f32 ? Instruction::literal(static_cast<float>(value))
                                   : Instruction::literal(value));
  }
  Formula returning(int result) const { return {code, {result}}; }
};

}  // namespace tenon::detail::test
