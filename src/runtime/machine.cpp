#include "runtime/machine.hpp"

#include <algorithm>

#include "core/limits.hpp"
#include "core/recycler.hpp"

namespace tenon::detail {

Machine::Machine(std::shared_ptr<const Target> target) : target_(std::move(target)) {
  for (const std::shared_ptr<const Device>& device : target_->memories) {
    queues_.push_back(device ? device->make_queue() : nullptr);
  }
}

void Machine::check_room(std::int64_t bytes) {
  has_run_short_ = true;
  check_limit(target_->registry.limits(), &Limits::memory_bytes, checked_add(allocated_, bytes));
  has_run_short_ = false;
}

std::shared_ptr<std::byte> Machine::allocate(int memory, std::int64_t bytes) {
  check_room(bytes);
  const Recycling off(nullptr);
  const std::shared_ptr<const Device>& device = target_->memories[memory];
  has_run_short_ = true;
  const std::shared_ptr<std::byte> block =
      device ? device->allocate(bytes) : Tensor::uninitialised(DType::u8, {bytes}).storage();
  has_run_short_ = false;
  return counted(block, bytes);
}

std::shared_ptr<std::byte> Machine::counted(const std::shared_ptr<std::byte>& block,
                                            std::int64_t bytes) {
  allocated_ += bytes;
  return {block.get(), [this, block, bytes](std::byte* /*data*/) { allocated_ -= bytes; }};
}

void Machine::copy(int memory, std::byte* to, const std::byte* from, std::int64_t bytes) const {
  if (to == from) return;
  if (queues_[memory]) return queues_[memory]->copy(to, from, bytes);
  std::copy_n(from, bytes, to);
}

void Machine::wait() const {
  std::exception_ptr first_error;
  for (const std::unique_ptr<Queue>& each : queues_) {
    try {
      if (each) each->wait();
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (first_error) std::rethrow_exception(first_error);
}

void Slot::grow(Machine& machine, int memory, std::int64_t bytes, std::int64_t kept) {
  // Growing by half keeps the cost of a size that creeps up linear. Pages that are not touched cost
  // a host nothing.
  const std::int64_t roomy = owner_ ? std::max(bytes, capacity_ + capacity_ / 2) : bytes;
  if (pages_) {
    // Nothing may fail once the pages have moved, since the tables of a run still point to them.
    machine.check_room(roomy);
    const std::shared_ptr<std::byte> counted = machine.counted({pages_, data_}, roomy);
    machine.wait();
    pages_->grow(roomy);
    owner_ = counted;
    data_ = pages_->data();
    capacity_ = roomy;
    return;
  }
  std::shared_ptr<Pages> pages;
  if (machine.queue(memory) == nullptr && roomy >= Pages::least_bytes) {
    machine.check_room(roomy);
    pages = std::make_shared<Pages>(roomy);
  }
  const std::shared_ptr<std::byte> larger =
      pages ? machine.counted({pages, pages->data()}, roomy) : machine.allocate(memory, roomy);
  if (kept > 0) machine.copy(memory, larger.get(), data_, kept);
  // Work that uses the old memory may still be queued.
  if (owner_) machine.wait();
  owner_ = larger;
  pages_ = pages;
  data_ = larger.get();
  capacity_ = roomy;
}

}  // namespace tenon::detail
