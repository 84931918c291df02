#pragma once

#include <memory>
#include <optional>
#include <string>

#include <tenon/core/isa.hpp>
#include <tenon/core/thread_pool.hpp>

namespace tenon {

namespace detail {
class Engines;
}

/// The kernels of one device. Copies share their threads and their packed weights.
class Backend {
 public:
  explicit Backend(std::shared_ptr<const detail::Engines> engines) : engines_(std::move(engines)) {}

  const detail::Engines& engines() const { return *engines_; }

 private:
  std::shared_ptr<const detail::Engines> engines_;
};

std::string to_string(const Backend& backend);

struct CpuOptions {
  /// Counting the thread that calls `run`. 0 means one for each core that the process may use.
  int threads = 0;
  /// By default the fastest that the processor has.
  std::optional<Isa> isa{};
  /// Lets 3 by 3 convolutions use Winograd's method, which is up to three times as fast. It has
  /// some 30 times the rounding error, and spreads an infinity or NaN over 4 by 4 outputs.
  bool winograd = true;
  /// If set, Tenon starts no threads, and gives this up to `threads` pieces of work at a time.
  ThreadPool pool{};
};

Backend cpu(const CpuOptions& options = {});

}  // namespace tenon
