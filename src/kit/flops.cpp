#include "kit/flops.hpp"

#include "engine/work.hpp"

namespace tenon::detail::kit {
namespace {

/// Counts as the steps run, since a tiled one runs many times and a branch perhaps never.
class Counting : public Engines {
 public:
  explicit Counting(double& total) : total_(&total) {}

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
  Context context(compile(graph, {Backend(std::make_shared<Counting>(total))}));
  // Folding constants is no part of a run.
  total = 0;
  context.run(inputs);
  return total;
}

}  // namespace tenon::detail::kit
