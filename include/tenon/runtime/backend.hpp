#pragma once

/// Back ends, which run programs on a device:
///
///     compile(graph, {.backend = cpu({.threads = 4})});

#include <memory>
#include <optional>
#include <string>

#include <tenon/core/isa.hpp>
#include <tenon/core/thread_pool.hpp>

namespace tenon {

namespace detail {
class Engines;
struct DevicePasses;
}  // namespace detail

/// The kernels of one device. Copies share their threads and their packed weights.
class Backend {
 public:
  explicit Backend(std::shared_ptr<const detail::Engines> engines,
                   const detail::DevicePasses* passes = nullptr)
      : engines_(std::move(engines)), passes_(passes) {}

  const detail::Engines& engines() const { return *engines_; }
  /// Null for the CPU.
  const detail::DevicePasses* device_passes() const { return passes_; }

 private:
  std::shared_ptr<const detail::Engines> engines_;
  const detail::DevicePasses* passes_;
};

std::string to_string(const Backend& backend);

struct CpuOptions {
  /// The number of threads, counting the one that calls `run`. With 0, there is one for each core
  /// that the process may use.
  int threads = 0;
  /// The instruction set, which by default is the fastest that the processor has.
  std::optional<Isa> isa{};
  /// Lets 3 by 3 convolutions use Winograd's method, which is up to three times as fast, and has
  /// some 30 times the rounding error. Tiles on which it would lose more are computed directly.
  bool winograd = true;
  /// If set, Tenon starts no threads, and gives this up to `threads` pieces of work at a time.
  ThreadPool pool{};
  /// Lets products of bytes use VNNI or NEON's dot product, if the processor has it. It changes no
  /// result.
  bool dot_products = true;
  /// Lets every product with weights in blocks round its activations to 8 bits, as an
  /// `accuracy_level` of 4 lets one node.
  bool round_activations = false;
};

Backend cpu(const CpuOptions& options = {});
/// The same with one instruction set, so that a program links the kernels of no other.
template <Isa Set>
Backend cpu(const CpuOptions& options = {});

}  // namespace tenon
