#pragma once

#include <memory>
#include <optional>
#include <string>

#include <tenon/core/isa.hpp>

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
};

Backend cpu(const CpuOptions& options = {});

}  // namespace tenon
