#pragma once

#include "gpu.hpp"

namespace tenon::test {

/// Many uses of operators in one graph, so that their kernels are compiled together.
class Cases {
 public:
  Cases& add(const Op& op, const Tensors& arguments) {
    std::vector<AnyValue> values;
    for (const Tensor& each : arguments) {
      values.push_back(g_.input(detail::concat("x", inputs_.size()), each.type()));
      inputs_.push_back(each);
    }
    const NodeId id = g_.add_node(op, values);
    for (const AnyValue& each : g_.values(id)) g_.output("", each);
    return *this;
  }

  Tensors on_gpu() const { return run_on_gpu(g_, inputs_); }

  void check(double tolerance = 0) const {
    const Tensors actual = on_gpu();
    const Tensors expected = run_reference(g_, inputs_);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      INFO(to_string(g_[g_.outputs()[i].entry.node]), " gives ", to_string(expected[i].type()));
      check_close({actual[i]}, {expected[i]}, tolerance);
    }
  }

 private:
  Graph g_;
  Tensors inputs_;
};

}  // namespace tenon::test
