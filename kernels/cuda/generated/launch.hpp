#pragma once

#include "cuda/generated/compiler.hpp"
#include "cuda/resources.hpp"
#include "cuda/stream.hpp"

namespace tenon::detail::kernels::cuda {

/// The `Parameters` of a printed kernel, in the order of its members. Each takes words of 8 bytes.
class Arguments {
 public:
  /// The most that a launch takes.
  static constexpr std::size_t most_words = 32764 / sizeof(std::int64_t);

  void add(std::int64_t number) { words_.push_back(number); }
  void add(const Divisor& divisor);
  /// A pointer, from `Resources::resident`.
  void add(const Address& address);
  /// A `FaultLine`, through which the kernel reports a position that is out of range.
  void add_fault_line();

  std::size_t size() const { return words_.size(); }
  /// Writes the words for one launch.
  void fill(const Frame& frame, std::int64_t* words) const;

 private:
  std::vector<std::int64_t> words_;
  std::vector<std::pair<std::size_t, Address>> addresses_;
  std::optional<std::size_t> fault_line_;
};

/// A printed kernel with its arguments and its grid. It is a `Step`.
class Launch {
 public:
  /// A launch may have fewer `blocks`, so the kernel must loop until its work is done.
  Launch(KernelSource source, Arguments arguments, std::int64_t blocks, Resources& resources,
         int shared_bytes = 0)
      : Launch(resources.gpu()->compiler().add(std::move(source)), std::move(arguments), blocks,
               resources, shared_bytes) {}
  Launch(Compiler::Kernel& kernel, Arguments arguments, std::int64_t blocks, Resources& resources,
         int shared_bytes = 0);

  void operator()(const Frame& frame) const { run(frame, std::nullopt); }
  /// With another first argument, if one is given.
  void run(const Frame& frame, std::optional<std::int64_t> first) const;

 private:
  std::shared_ptr<const Gpu> gpu_;
  Compiler::Kernel* kernel_;
  Arguments arguments_;
  Geometry geometry_;
};

}  // namespace tenon::detail::kernels::cuda
