#include "cuda/generated/launch.hpp"

namespace tenon::detail::kernels::cuda {

void Arguments::add(const Divisor& divisor) {
  for (const std::int64_t word : std::bit_cast<std::array<std::int64_t, 3>>(divisor)) add(word);
}

void Arguments::add(const Address& address) {
  addresses_.emplace_back(size(), address);
  add(0);
}

void Arguments::add_fault_line() {
  fault_line_ = size();
  words_.resize(size() + 2);
}

void Arguments::fill(const Frame& frame, std::int64_t* words) const {
  std::ranges::copy(words_, words);
  for (const auto& [word, address] : addresses_)
    words[word] = std::bit_cast<std::int64_t>(frame.at(address));
  if (!fault_line_) return;
  words[*fault_line_] = std::bit_cast<std::int64_t>(Stream::of(frame).fault());
  words[*fault_line_ + 1] = std::bit_cast<std::int64_t>(frame.queue->task);
}

Launch::Launch(Compiler::Kernel& kernel, Arguments arguments, std::int64_t blocks,
               Resources& resources, int shared_bytes)
    : gpu_(resources.gpu()),
      kernel_(&kernel),
      arguments_(std::move(arguments)),
      geometry_{blocks, kernel.first.threads, shared_bytes} {
  require(arguments_.size() <= Arguments::most_words, "it has too many operands for a CUDA kernel");
}

void Launch::run(const Frame& frame, std::optional<std::int64_t> first) const {
  std::array<std::int64_t, Arguments::most_words> words;  // NOLINT(*-member-init): it is large.
  arguments_.fill(frame, words.data());
  if (first) words[0] = *first;
  Stream::of(frame).launch(gpu_->compiler().function_of(*kernel_), words.data(), geometry_);
}

}  // namespace tenon::detail::kernels::cuda
