#include "cuda/engines.hpp"

#include "cpu/engines.hpp"
#include "cuda/attention/shortcuts.hpp"
#include "cuda/steps.hpp"

namespace tenon {
namespace detail::kernels::cuda {
namespace {

class CudaEngines final : public Engines, Shortcuts {
 public:
  explicit CudaEngines(const CudaOptions& options) : resources_(options) {}

  std::string description() const override {
    return concat("cuda, ", resources_.gpu()->name(), resources_.cudnn() ? "" : ", without cuDNN",
                  resources_.options().tf32 ? ", TF32" : "");
  }

  Step prepare(const Call& call, Scratch& scratch) const override {
    return std::visit([&](const auto& kind) { return step(kind, scratch); }, call);
  }

  std::int64_t tile_bytes() const override { return std::int64_t{256} << 20; }
  const Shortcuts* shortcuts() const override { return this; }
  std::shared_ptr<const Device> device() const override { return resources_.gpu(); }
  Address resident(const Operand& operand) const override { return resources_.resident(operand); }
  Resources& resources() const { return resources_; }

 private:
  Step prepare(const Shortcut& call, Scratch& scratch) const override {
    const auto fused = [&](const auto& kind) -> Step {
      if constexpr (requires { cuda::prepare(kind, resources_, scratch); }) {
        return cuda::prepare(kind, resources_, scratch);
      }
      fail("a GPU has no kernel for the whole operator");
    };
    return std::visit(fused, call);
  }

  Step step(const auto& call, Scratch& scratch) const {
    if constexpr (requires { cuda::prepare(call, resources_, scratch); }) {
      return cuda::prepare(call, resources_, scratch);
    } else {
      return cpu_engines(supported_isas().back(), 1)->prepare(call, scratch);
    }
  }

  mutable Resources resources_;
};

}  // namespace

Resources& resources_of(const Engines& engines) {
  return static_cast<const CudaEngines&>(engines).resources();
}

}  // namespace detail::kernels::cuda

std::shared_ptr<const detail::Engines> detail::cuda_engines(const CudaOptions& options) {
  return std::make_shared<kernels::cuda::CudaEngines>(options);
}

}  // namespace tenon
