#include "runtime/storage.hpp"

#include <algorithm>
#include <numeric>

#include "op/attributes.hpp"

namespace tenon::detail {
namespace {

std::shared_ptr<std::byte> allocate(const Plan::Memory& memory, std::int64_t bytes) {
  if (memory.device) return memory.device->allocate(bytes);
  return Tensor::uninitialised(DType::u8, {bytes}).storage();
}

}  // namespace

Storage::Storage(Program program, const std::shared_ptr<std::byte>& arena, const Storage* sibling)
    : program_(std::move(program)),
      given_(plan().inputs.size() + plan().outputs.size()),
      by_address_(given_.size()),
      owned_(plan().buffers.size()),
      frames_(plan().memories.size()) {
  std::iota(by_address_.begin(), by_address_.end(), 0);
  for (std::size_t i = 0; i < frames_.size(); ++i) {
    const Plan::Memory& memory = plan().memories[i];
    arenas_.push_back(i == host_memory && arena ? arena : allocate(memory, memory.arena_bytes));
    tables_.emplace_back(1 + owned_.size()).front() = arenas_.back().get();
    queues_.push_back(memory.device ? memory.device->make_queue() : nullptr);
    frames_[i] = {tables_.back().data(), queues_.back().get(), frames_.data()};
  }
  for (std::size_t i = given_.size(); i < owned_.size(); ++i) {
    if (sibling != nullptr) owned_[i] = sibling->owned_.at(i);
    address(i) = own(i);
  }
}

std::byte* Storage::own(std::size_t buffer) {
  const auto [memory, bytes] = plan().buffers[buffer];
  if (!owned_[buffer]) owned_[buffer] = allocate(plan().memories[memory], bytes);
  return owned_[buffer].get();
}

void Storage::copy(std::size_t buffer, std::byte* to, const std::byte* from) const {
  const std::int64_t bytes = plan().buffers[buffer].bytes;
  if (queue(buffer) != nullptr) return queue(buffer)->copy(to, from, bytes);
  if (to != from) std::copy_n(from, bytes, to);
}

void Storage::check_overlap() {
  const auto start = [&](std::size_t i) { return reinterpret_cast<std::uintptr_t>(given_[i]); };
  // A heap sort, which is the least code, and needs no memory of its own.
  std::ranges::make_heap(by_address_, {}, start);
  std::ranges::sort_heap(by_address_, {}, start);

  // Only inputs may overlap. A buffer overlaps an earlier one if it starts before that one's end.
  const std::size_t inputs = plan().inputs.size();
  std::uintptr_t end_of_all = 0;
  std::uintptr_t end_of_output = 0;
  std::size_t output = 0;
  for (const std::size_t i : by_address_) {
    const std::uintptr_t end = start(i) + plan().buffers[i].bytes;
    if (end == start(i)) continue;
    const bool is_output = i >= inputs;
    if (is_output) output = i - inputs;
    if (start(i) < (is_output ? end_of_all : end_of_output)) {
      fail("output ", in_quotes(plan().outputs[output].name), " overlaps another input or output");
    }
    if (is_output) end_of_output = end;
    end_of_all = std::max(end_of_all, end);
  }
}

void Storage::run_from_host(const Queue::Work& work) {
  check_overlap();
  const std::size_t inputs = plan().inputs.size();
  for (std::size_t i = 0; i < given_.size(); ++i)
    address(i) = queue(i) != nullptr ? own(i) : given_[i];
  try {
    for (std::size_t i = 0; i < inputs; ++i) copy(i, address(i), given_[i]);
    work();
    for (std::size_t i = inputs; i < given_.size(); ++i) copy(i, given_[i], address(i));
  } catch (...) {
    // The caller may free its tensors. An error from here is the earlier one, so it wins.
    wait();
    throw;
  }
  wait();
}

void Storage::enqueue(void* stream) {
  const int memory =
      given_.empty() ? static_cast<int>(frames_.size()) - 1 : plan().buffers[0].memory;
  const auto is_there = [&](const Plan::Buffer& buffer) { return buffer.memory == memory; };
  require(memory != host_memory &&
              std::ranges::all_of(std::span(plan().buffers).first(given_.size()), is_there),
          "only a program whose inputs and outputs are all on one GPU can be enqueued");
  check_overlap();
  for (std::size_t i = 0; i < given_.size(); ++i) address(i) = given_[i];
  queues_[memory]->splice_into(stream, [this] { run_tasks(); });
}

void Storage::run_tasks() {
  const auto run_all = [this] {
    for (const Task& task : plan().tasks) run(task);
  };
  if (const std::optional<int> memory = plan().sole_device) {
    queues_[*memory]->replay(tables_[*memory], run_all);
  } else {
    run_all();
  }
}

void Storage::wait() {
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

void Storage::read_variable(std::size_t variable, std::byte* to) {
  const std::size_t buffer = given_.size() + variable;
  copy(buffer, to, address(buffer));
  wait();
}

void Storage::write_variable(std::size_t variable, const std::byte* from) {
  const std::size_t buffer = given_.size() + variable;
  copy(buffer, address(buffer), from);
  wait();
}

void Storage::reset_variables() {
  const std::vector<Tensor>& initial = plan().initial_values;
  for (std::size_t i = 0; i < initial.size(); ++i) write_variable(i, initial[i].data());
}

void Storage::copy_variables(const Storage& from) {
  for (std::size_t i = given_.size(); i < owned_.size(); ++i) {
    copy(i, address(i), from.owned_[i].get());
  }
}

}  // namespace tenon::detail
