#include "runtime/binding/staging.hpp"

namespace tenon::detail {

bool Staging::is_at_hand(const Located& tensor) const {
  return tensor.memory == site_ || tensor.operand.address.constant;
}

Located Staging::temporary(const Operand& like) {
  const Address address = arenas_[site_].allocate(like.size() * size_of(like.dtype));
  return {{address, like.dtype, like.shape}, site_};
}

Operand Staging::read(const Located& tensor) {
  if (is_at_hand(tensor)) return tensor.operand;
  const Located copy = temporary(tensor.operand);
  transfer(tensor, copy);
  return copy.operand;
}

Operand Staging::write(const Located& tensor) {
  if (is_at_hand(tensor)) return tensor.operand;
  const Located copy = temporary(tensor.operand);
  after_.push_back(transfer_step(copy, tensor));
  return copy.operand;
}

Operand Staging::update(const Located& tensor) {
  const Operand copy = read(tensor);
  if (!is_at_hand(tensor)) after_.push_back(transfer_step({copy, site_}, tensor));
  return copy;
}

void Staging::transfer(const Located& from, const Located& to) {
  before_.push_back(transfer_step(from, to));
}

Step Staging::transfer_step(const Located& from, const Located& to) const {
  return [from, to, home = home_](const Frame& frame) {
    const Frame& source = from.memory == home ? frame : frame.memories[from.memory];
    const Frame& target = to.memory == home ? frame : frame.memories[to.memory];
    if (source.queue != nullptr && target.queue != nullptr) source.queue->wait();
    Queue& queue = target.queue != nullptr ? *target.queue : *source.queue;
    queue.copy(target.at(to.operand.address), source.at(from.operand.address),
               to.operand.size() * size_of(to.operand.dtype));
    // The next step in either memory may read the target or reuse the source.
    queue.wait();
  };
}

RecycledVector<Step> Staging::around(RecycledVector<Step> steps) const {
  if (site_ != home_) {
    for (Step& step : steps) {
      step = [step, site = site_](const Frame& frame) { step(frame.memories[site]); };
    }
  }
  steps.insert(steps.begin(), before_.begin(), before_.end());
  steps.insert(steps.end(), after_.begin(), after_.end());
  return steps;
}

}  // namespace tenon::detail
