#pragma once

/// A kernel that has threads and scratch space, and calls a library: here the standard one.

#include <algorithm>

#include <tenon/op/kernel.hpp>

namespace example {

using namespace tenon;

struct Median {
  static constexpr auto sig = signature({.name = "Median",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"x: T[..., n]"},
                                         .outputs = {"y: T[...]"}});

  ScratchSizes scratch(const Ports& ports) const {
    return {.per_thread = ports.input(0)[-1].size() * size_of(ports.input_type(0).element())};
  }

  template <class X>
  void compute(const X& x, auto& y, Workspace& workspace) const {
    const std::size_t n = x.shape().back();
    workspace.parallel_for(y.size(), [&](std::size_t row, ScratchSpace own) {
      require(n > 0, "row ", row, " is empty");
      const auto copy = own.take<typename X::value_type>(n);
      std::copy_n(x.data() + row * n, n, copy.begin());
      std::ranges::nth_element(copy, copy.begin() + n / 2);
      y.flat(row) = copy[n / 2];
    });
  }
};

}  // namespace example
