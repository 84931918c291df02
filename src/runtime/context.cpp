#include <algorithm>
#include <chrono>

#include "op/attributes.hpp"
#include "runtime/disagreement.hpp"
#include "runtime/storage.hpp"

namespace tenon {
namespace {

using detail::Storage;

std::size_t position_of_variable(const Program& program, std::string_view name) {
  const auto found = std::ranges::find(program.variables(), name, &NamedType::name);
  if (found == program.variables().end()) {
    fail("there is no variable named ", detail::in_quotes(name));
  }
  return found - program.variables().begin();
}

void check_pointers(std::string_view role, const std::vector<NamedType>& expected,
                    std::span<const void* const> pointers) {
  // cuDNN chooses its kernels before it sees a pointer.
  constexpr int boundary = 16;
  detail::check_count(role, expected, pointers.size());
  for (std::size_t i = 0; i < pointers.size(); ++i) {
    const auto& [name, type] = expected[i];
    if (!type.is_static()) {
      fail(role, " ", detail::in_quotes(name), " is ", type, ", but a pointer tells no sizes");
    }
    const auto address = reinterpret_cast<std::uintptr_t>(pointers[i]);
    if (type.byte_size() == 0 || (address != 0 && address % boundary == 0)) continue;
    fail(role, " ", detail::in_quotes(name), " must point to memory that is aligned to ", boundary,
         " bytes");
  }
}

bool is_sized_ahead(const Storage& storage, std::size_t output) {
  return storage.activation().plan().outputs[output].place.is_sized_ahead;
}

Tensor new_output(const Storage& storage, std::size_t i) {
  const auto& [dtype, shape] = storage.activation().output_extent(i);
  return Tensor::uninitialised(dtype, shape);
}

/// Those that only the run can size are null.
std::vector<Tensor> new_outputs(const Storage& storage) {
  std::vector<Tensor> outputs(storage.program().outputs().size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (is_sized_ahead(storage, i)) outputs[i] = new_output(storage, i);
  }
  return outputs;
}

void check_output(const Storage& storage, std::size_t i, const Tensor& tensor) {
  const detail::Extent& extent = storage.activation().output_extent(i);
  if (extent.dtype == tensor.dtype() && extent.shape == tensor.shape()) return;
  fail("output ", detail::in_quotes(storage.program().outputs()[i].name), " must be ",
       extent.type(), " for these inputs, got ", tensor.type());
}

/// `storage` has been bound to the inputs.
void run_on(Storage& storage, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
            const detail::Queue::Work& work) try {
  const auto next = std::ranges::transform(inputs, storage.given().begin(), &Tensor::data).out;
  std::ranges::transform(outputs, next, &Tensor::data);
  storage.run_from_host(work);
} catch (const Error& error) {
  detail::rethrow_blaming(storage.program().inputs(), inputs, error);
}

}  // namespace

Context::Context(Program program) : storage_(std::make_unique<Storage>(std::move(program))) {
  reset();
}

Context::Context(Program program, std::span<std::byte> arena) {
  const detail::Plans& plans = program.plans();
  require(plans.target()->memories.size() == 1, "only a program for the CPU takes an arena");
  require(plans.has_fixed_inputs(), "only a program whose inputs have fixed sizes takes an arena");
  require(std::ssize(arena) >= program.arena_bytes(), "the arena has ", arena.size(),
          " bytes, but the program needs ", program.arena_bytes());
  require(reinterpret_cast<std::uintptr_t>(arena.data()) % detail::alignment == 0,
          "the arena must be aligned to ", detail::alignment, " bytes");
  storage_ = std::make_unique<Storage>(std::move(program), arena.data());
  reset();
}

Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

const Program& Context::program() const { return storage_->program(); }
std::int64_t Context::allocated_bytes() const { return storage_->allocated_bytes(); }

void Context::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  Storage& storage = *storage_;
  storage.bind(inputs);
  detail::check_tensors("output", program().outputs(), outputs);
  const bool has_open_sizes = storage.activation().plan().extent_count > 0;
  for (std::size_t i = 0; has_open_sizes && i < outputs.size(); ++i) {
    if (is_sized_ahead(storage, i)) check_output(storage, i, outputs[i]);
  }
  run_on(storage, inputs, outputs, [&storage] { storage.run_plan(); });
  for (std::size_t i = 0; has_open_sizes && i < outputs.size(); ++i) {
    if (is_sized_ahead(storage, i)) continue;
    check_output(storage, i, outputs[i]);
    storage.take_result(i, outputs[i].data());
  }
}

std::vector<Tensor> Context::run(const std::vector<Tensor>& inputs) {
  Storage& storage = *storage_;
  storage.bind(inputs);
  std::vector<Tensor> outputs = new_outputs(storage);
  run_on(storage, inputs, outputs, [&storage] { storage.run_plan(); });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) continue;
    outputs[i] = new_output(storage, i);
    storage.take_result(i, outputs[i].data());
  }
  return outputs;
}

NamedTensors Context::run_named(const NamedTensors& inputs) {
  return detail::by_name(program().outputs(), run(detail::in_order(program().inputs(), inputs)));
}

std::vector<Context::StepTime> Context::profile(const std::vector<Tensor>& inputs) {
  using Clock = std::chrono::steady_clock;
  storage_->bind(inputs);
  detail::Activation& activation = storage_->activation();
  std::vector<StepTime> times;
  run_on(*storage_, inputs, new_outputs(*storage_), [&] {
    wait();
    for (std::size_t i = 0;
         const detail::PlanInstruction& instruction : activation.plan().instructions) {
      const auto start = Clock::now();
      activation.run_instruction(i);
      wait();
      const std::chrono::duration<double> elapsed = Clock::now() - start;
      const detail::Binding& binding = activation.binding(i++);
      if (binding.steps.empty() && !binding.control) continue;
      times.push_back({instruction.label, elapsed.count(), binding.flops, binding.bytes});
    }
  });
  return times;
}

void Context::enqueue(std::span<const void* const> inputs, std::span<void* const> outputs,
                      void* stream) {
  check_pointers("input", program().inputs(), inputs);
  check_pointers("output", program().outputs(), outputs);
  const auto bytes = [](const void* data) {
    return static_cast<std::byte*>(const_cast<void*>(data));
  };
  const auto next = std::ranges::transform(inputs, storage_->given().begin(), bytes).out;
  std::ranges::transform(outputs, next, bytes);
  storage_->enqueue(stream);
}

void Context::wait() { storage_->wait(); }

Tensor Context::variable(std::string_view name) const {
  const std::size_t i = position_of_variable(program(), name);
  const TensorType& type = program().variables()[i].type;
  const Tensor value = Tensor::uninitialised(type.element(), type.shape.sizes());
  storage_->read_variable(i, value.data());
  return value;
}

void Context::set_variable(std::string_view name, const Tensor& value) {
  const std::size_t i = position_of_variable(program(), name);
  detail::check_tensors("variable", {program().variables()[i]}, {&value, 1});
  storage_->write_variable(i, value.data());
}

void Context::reset() { storage_->reset_variables(); }

}  // namespace tenon
