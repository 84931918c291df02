#include "kit/flops.hpp"

#include "engine/work.hpp"

namespace tenon::detail::kit {
namespace {

/// Wraps the CPU's engines, and counts operations as the steps run. It cannot count as they are
/// prepared, since a tiled step runs many times and a branch perhaps never.
class FlopCounter : public Engines {
 public:
  explicit FlopCounter(double& total) : total_(&total) {}

  std::string description() const override { return "counting"; }

  Step prepare(const Call& call, Scratch& scratch) const override {
    return [total = total_, flops = detail::count_flops(call),
            step = inner_.engines().prepare(call, scratch)](const Frame& frame) {
      *total += flops;
      step(frame);
    };
  }

 private:
  Backend inner_ = cpu({.threads = 1});
  double* total_;
};

}  // namespace

double count_flops(const Graph& graph, const Tensors& inputs) {
  double total = 0;
  Context context(compile(graph, {Backend(std::make_shared<FlopCounter>(total))}));
  // Folding constants is no part of a run.
  total = 0;
  context.run(inputs);
  return total;
}

}  // namespace tenon::detail::kit
