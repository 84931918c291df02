#include "bindings/c/runner.hpp"

#include "op/attributes.hpp"
#include "runtime/disagreement.hpp"

namespace tenon::bindings {
namespace {

bool is_sized_ahead(const detail::Storage& storage, std::size_t output) {
  return storage.activation().plan().outputs[output].place.is_sized_ahead;
}

bool is_bound_to(const detail::Storage& storage, std::span<const Tensor> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const detail::Extent& bound = storage.activation().input_extent(i);
    if (bound.dtype != inputs[i].dtype() || bound.shape != inputs[i].shape()) return false;
  }
  return true;
}

}  // namespace

Runner::Worker Runner::take(std::span<const Tensor> inputs) const {
  program_.plans().check(inputs);
  Worker worker;
  if (const auto idle = idle_.lock(); !idle->empty()) {
    worker = std::move(idle->back());
    idle->pop_back();
  }
  if (!worker.storage) worker.storage = std::make_unique<detail::Storage>(program_);
  // Binding other sizes may free memory that the GPU is still using.
  if (worker.has_enqueued && !program_.plans().has_fixed_inputs() &&
      !is_bound_to(*worker.storage, inputs)) {
    worker.has_enqueued = false;
    worker.storage->wait();
  }
  worker.storage->reset_variables();
  worker.storage->bind(inputs);
  return worker;
}

const detail::Extent& Runner::extent_ahead(const detail::Storage& storage,
                                           std::size_t output) const {
  if (!is_sized_ahead(storage, output)) {
    fail("the size of output ", detail::in_quotes(program_.outputs()[output].name),
         " depends on data, so only a run from the host can tell it");
  }
  return storage.activation().output_extent(output);
}

std::byte* Runner::checked_output(std::size_t i, const detail::Extent& extent,
                                  const Tensor& output) const {
  if (extent.dtype == output.dtype() && extent.shape == output.shape()) return output.data();
  fail("output ", detail::in_quotes(program_.outputs()[i].name), " must be ", extent.type(),
       " for these inputs, got ", output.type());
}

void Runner::run(std::span<const Tensor> inputs, const Allocate& allocate) const {
  Worker worker = take(inputs);
  detail::Storage& storage = *worker.storage;
  const auto memory_for = [&](std::size_t i) {
    return allocate(i, storage.activation().output_extent(i));
  };
  const std::span outputs = storage.given().subspan(inputs.size());
  std::ranges::transform(inputs, storage.given().begin(), &Tensor::data);
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = is_sized_ahead(storage, i) ? memory_for(i) : nullptr;
  try {
    storage.run_from_host([&storage] { storage.run_plan(); });
  } catch (const Error& error) {
    detail::rethrow_blaming(program_.inputs(), inputs, error);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!is_sized_ahead(storage, i)) storage.take_result(i, memory_for(i));
  }
  give_back(std::move(worker));
}

void Runner::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  run(inputs, [this, &outputs](std::size_t i, const detail::Extent& extent) {
    return checked_output(i, extent, outputs[i]);
  });
}

std::vector<Tensor> Runner::run(std::span<const Tensor> inputs) const {
  std::vector<Tensor> outputs(program_.outputs().size());
  run(inputs, [&](std::size_t i, const detail::Extent& extent) {
    outputs[i] = Tensor::uninitialised(extent.dtype, extent.shape);
    return outputs[i].data();
  });
  return outputs;
}

std::vector<Tensor> Runner::infer(std::span<const Tensor> inputs) const {
  Worker worker = take(inputs);
  std::vector<Tensor> outputs;
  while (outputs.size() < program_.outputs().size()) {
    const auto& [dtype, shape] = extent_ahead(*worker.storage, outputs.size());
    outputs.push_back(Tensor::borrow(dtype, shape, nullptr));
  }
  give_back(std::move(worker));
  return outputs;
}

void Runner::enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                     void* stream) const {
  Worker worker = take(inputs);
  detail::Storage& storage = *worker.storage;
  auto next = std::ranges::transform(inputs, storage.given().begin(), &Tensor::data).out;
  for (std::size_t i = 0; i < outputs.size(); ++i)
    *next++ = checked_output(i, extent_ahead(storage, i), outputs[i]);
  storage.enqueue(stream);
  worker.has_enqueued = true;
  give_back(std::move(worker));
}

void Runner::wait() const {
  // They are taken out, so that other threads need not wait too.
  std::vector<Worker> workers = std::exchange(*idle_.lock(), {});
  for (Worker& worker : workers) {
    worker.has_enqueued = false;
    worker.storage->wait();
    give_back(std::move(worker));
  }
}

}  // namespace tenon::bindings
