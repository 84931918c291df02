#include "cpu/engines.hpp"

#include "cpu/avx2_product.hpp"
#include "cpu/host_kernels.hpp"
#include "cpu/machines.hpp"
#include "cpu/simd.hpp"
#include "loops/prepare.hpp"
#include "portable/copy.hpp"
#include "portable/map.hpp"
#include "portable/portable.hpp"

namespace tenon::detail {
namespace kernels {
namespace {

/// As in `simd::Target`. Both are null for the portable kernels.
struct LoopsOfSet {
  const simd::InnerLoops* inner = nullptr;
  const simd::InnerLoops* narrow = inner;
};

constexpr LoopsOfSet loops_of_set(Isa isa) {
  switch (isa) {
#if defined(__x86_64__)
    case Isa::baseline: return {&simd::baseline_loops};
    case Isa::avx2: return {&simd::avx2_loops};
    case Isa::avx512: return {&simd::avx512_loops, &simd::avx2_product};
#elif defined(__aarch64__)
    case Isa::neon: return {&simd::baseline_loops};
#endif
    default: return {};
  }
}

Step prepare_loops(const LoopsCall& call, const simd::Target& target, Scratch& scratch) {
  const loops::VectorMachines* machines = &simd::baseline_machines;
#if defined(__x86_64__)
  if (&target.inner == &simd::avx2_loops) machines = &simd::avx2_machines;
  if (&target.inner == &simd::avx512_loops) machines = &simd::avx512_machines;
#endif
  return loops::prepare(call, loops::Machines(target.loops, machines), target.workers, scratch);
}

Step prepare_loops(const LoopsCall& call, const Workers& workers, Scratch& scratch) {
  return loops::prepare(call, loops::Machines(portable::block_loops(), nullptr), workers, scratch);
}

template <class Arithmetic>
HostKernels<Arithmetic> kernels_for(const Arithmetic& call) {
  if constexpr (requires { call.host; }) {
    return *call.host;
  } else {
    return {portable::prepare, simd::prepare};
  }
}

template <class Arithmetic>
[[gnu::cold, gnu::noinline]] Step portable_step(const Arithmetic& call, const Workers& workers,
                                                Scratch& scratch) {
  if constexpr (std::is_same_v<Arithmetic, ConvCall> ||
                std::is_same_v<Arithmetic, ConvTransposeCall>) {
    // These kernels know nothing of packing.
    Arithmetic plain = call;
    plain.weights.address = simd::with_elements(call.weights.address);
    return kernels_for(call).portable(plain, workers, scratch);
  } else {
    return kernels_for(call).portable(call, workers, scratch);
  }
}

class CpuEngines final : public Engines, CpuShortcuts {
 public:
  CpuEngines(Isa isa, LoopsOfSet set, Workers workers, bool winograd, LowPrecision low_precision)
      : isa_(isa),
        workers_(std::move(workers)),
        winograd_(winograd),
        low_precision_(low_precision),
        inner_(set.inner),
        narrow_(set.narrow),
        loops_(portable::block_loops()) {
    if (inner_ == nullptr) return;
    loops_.f32 = inner_->f32.map;
    loops_.f64 = inner_->f64.map;
    loops_.activations = inner_->activations;
    loops_.bytes = inner_->bytes;
  }

  std::string description() const override {
    return concat("cpu, ", isa_, ", ", workers_.count(),
                  workers_.count() == 1 ? " thread" : " threads");
  }

  Step prepare(const Call& call, Scratch& scratch) const override {
    return std::visit([this, &scratch](const auto& kind) { return this->step(kind, scratch); },
                      call);
  }

  const Shortcuts* shortcuts() const override { return inner_ != nullptr ? this : nullptr; }
  const Workers* workers() const override { return &workers_; }

  CpuArithmetic arithmetic() const { return {isa_, winograd_, low_precision_.round_activations}; }
  [[gnu::cold]] std::shared_ptr<const Engines> with(const CpuArithmetic& other) const {
    return std::make_shared<CpuEngines>(
        isa_, LoopsOfSet{inner_, narrow_}, workers_, other.winograd,
        LowPrecision{low_precision_.dot_products, other.round_activations});
  }
  simd::PackingCache& packings() const { return packings_; }

 private:
  Step prepare(const Shortcut& call, Scratch& scratch) const override {
    const auto tuned = [&]<class Kind>(const Kind& kind) {
      if constexpr (std::is_same_v<Kind, WriteStepCall>) {
        return Step();
      } else if constexpr (requires { kind.host; }) {
        return kind.host->tuned(kind, target(), scratch);
      } else {
        return simd::prepare(kind, target(), scratch);
      }
    };
    return std::visit(tuned, call);
  }
  bool chains(const Call& first, const Call& second) const override {
    return simd::chains(first, second, target());
  }
  Tensor packed(const Operand& matrix) const override {
    const simd::Packing packing = simd::packing_of(matrix, target());
    return packing.packed(matrix.address.constant.get() + matrix.address.offset,
                          workers_.for_cost(packing.size()));
  }
  [[gnu::cold]] std::vector<std::int64_t> panel_edges(const Operand& matrix) const override {
    const simd::Packing packing = simd::packing_of(matrix, target());
    std::vector<std::int64_t> edges(packing.panels() + 1);
    for (std::int64_t i = 0; i < std::ssize(edges); ++i) edges[i] = packing.first_column(i);
    return edges;
  }
  [[gnu::cold]] Tensor packed_filters(const Call& call, const Tensor& filters) const override {
    Scratch unused(0);
    const Step holds_copies = prepare(call, unused);
    std::vector<simd::PackedCopy> copies =
        packings_.copies_of(filters.storage(), filters.byte_size());
    if (!hold_all_elements(copies, filters.byte_size())) return {};
    // Each token holds its own address, so that no two are merged as equal constants.
    const Tensor token(DType::i64, {2});
    token.values<std::int64_t>()[0] = reinterpret_cast<std::intptr_t>(token.data());
    return Tensor::borrow(
        token.dtype(), token.shape(), token.data(),
        simd::PackedConstant{token.storage(), filters.byte_size(), false, std::move(copies)}
            .share());
  }

  simd::Target target() const {
    return {*inner_, *narrow_, loops_, workers_, packings_, winograd_, isa_, low_precision_};
  }

  Step step(const MapCall& call, Scratch& scratch) const {
    return prepare_map(call, loops_, workers_, scratch);
  }
  Step step(const CopyCall& call, Scratch& /*scratch*/) const {
    return prepare_copy(call, workers_);
  }
  Step step(const GatherCall& call, Scratch& /*scratch*/) const {
    return prepare_gather(call, workers_);
  }

  template <class Arithmetic>
  [[gnu::cold]] Step step(const Arithmetic& call, Scratch& scratch) const {
    const HostKernels<Arithmetic> host = kernels_for(call);
    if (inner_ != nullptr && host.tuned != nullptr && simd::is_tuned(call)) {
      return host.tuned(call, target(), scratch);
    }
    Step kernel = portable_step(call, workers_, scratch);
    if constexpr (requires { call.epilogue; }) {
      if (call.epilogue) return in_sequence({std::move(kernel), step(*call.epilogue, scratch)});
    }
    return kernel;
  }

  Isa isa_;
  Workers workers_;
  bool winograd_;
  LowPrecision low_precision_;
  const simd::InnerLoops* inner_;
  const simd::InnerLoops* narrow_;
  BlockLoops loops_;
  mutable simd::PackingCache packings_;
};

[[gnu::cold]] std::shared_ptr<const Engines> engines_with(Isa isa, LoopsOfSet set,
                                                          const Workers& workers, bool winograd,
                                                          LowPrecision low_precision) {
  const std::vector<Isa> supported = supported_isas();
  require(std::ranges::count(supported, isa) > 0, "this processor cannot run the ", isa,
          " kernels; it runs ", join(supported, ", "));
  low_precision.dot_products = low_precision.dot_products && has_dot_products(isa);
  return std::make_shared<CpuEngines>(isa, set, workers, winograd, low_precision);
}

}  // namespace
}  // namespace kernels

constinit const HostKernels<ScatterCall> ScatterCall::host_kernels{kernels::portable::prepare};
constinit const HostKernels<ScanCall> ScanCall::host_kernels{kernels::portable::prepare};
constinit const HostKernels<LoopsCall> LoopsCall::host_kernels{kernels::prepare_loops,
                                                               kernels::prepare_loops};
constinit const HostKernels<MatMulCall> MatMulCall::host_kernels{kernels::portable::prepare,
                                                                 kernels::simd::prepare};
constinit const HostKernels<ConvTransposeCall> ConvTransposeCall::host_kernels{
    kernels::portable::prepare, kernels::simd::prepare};
constinit const HostKernels<ConvWeightsCall> ConvWeightsCall::host_kernels{
    kernels::portable::prepare, kernels::simd::prepare};
constinit const HostKernels<AttentionCall> AttentionCall::host_kernels{nullptr,
                                                                       kernels::simd::prepare};
constinit const HostKernels<PoolCall> PoolCall::host_kernels{
    kernels::portable::prepare, kernels::simd::prepare, kernels::simd::row_kernel};
constinit const HostKernels<UnpoolCall> UnpoolCall::host_kernels{kernels::portable::prepare,
                                                                 kernels::simd::prepare};

std::shared_ptr<const Engines> cpu_engines(Isa isa, int threads, bool winograd,
                                           const ThreadPool& pool, LowPrecision low_precision) {
  return cpu_engines(isa, kernels::Workers(threads, pool), winograd, low_precision);
}

std::shared_ptr<const Engines> cpu_engines(Isa isa, const kernels::Workers& workers, bool winograd,
                                           LowPrecision low_precision) {
  return kernels::engines_with(isa, kernels::loops_of_set(isa), workers, winograd, low_precision);
}

template <Isa Set>
std::shared_ptr<const Engines> cpu_engines(int threads, bool winograd, const ThreadPool& pool,
                                           LowPrecision low_precision) {
  constexpr kernels::LoopsOfSet loops = kernels::loops_of_set(Set);
  return kernels::engines_with(Set, loops, kernels::Workers(threads, pool), winograd,
                               low_precision);
}
template std::shared_ptr<const Engines> cpu_engines<Isa::portable>(int, bool, const ThreadPool&,
                                                                   LowPrecision);
template std::shared_ptr<const Engines> cpu_engines<Isa::baseline>(int, bool, const ThreadPool&,
                                                                   LowPrecision);
template std::shared_ptr<const Engines> cpu_engines<Isa::avx2>(int, bool, const ThreadPool&,
                                                               LowPrecision);
template std::shared_ptr<const Engines> cpu_engines<Isa::avx512>(int, bool, const ThreadPool&,
                                                                 LowPrecision);
template std::shared_ptr<const Engines> cpu_engines<Isa::neon>(int, bool, const ThreadPool&,
                                                               LowPrecision);

CpuArithmetic arithmetic_of(const Engines& cpu) {
  return static_cast<const kernels::CpuEngines&>(cpu).arithmetic();
}

kernels::simd::PackingCache& packings_of(const Engines& cpu) {
  return static_cast<const kernels::CpuEngines&>(cpu).packings();
}

std::shared_ptr<const Engines> with_arithmetic(const Engines& cpu,
                                               const CpuArithmetic& arithmetic) {
  return static_cast<const kernels::CpuEngines&>(cpu).with(arithmetic);
}

}  // namespace tenon::detail
