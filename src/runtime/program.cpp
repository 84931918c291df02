#include <algorithm>
#include <chrono>

#include "op/attributes.hpp"
#include "runtime/storage.hpp"

namespace tenon {
namespace {

/// `TensorType::admits`, without building a type, which would allocate.
bool fits(const TensorType& type, const Tensor& tensor) {
  const auto admits = [](const Dim& dim, std::int64_t size) { return dim.admits(size); };
  return tensor && type.dtype.value_or(tensor.dtype()) == tensor.dtype() &&
         (!type.shape.has_rank() || std::ranges::equal(type.shape, tensor.shape(), admits));
}

std::size_t position_of_variable(const Program& program, std::string_view name) {
  const auto found = std::ranges::find(program.variables(), name, &NamedType::name);
  if (found == program.variables().end()) {
    fail("there is no variable named ", detail::in_quotes(name));
  }
  return found - program.variables().begin();
}

void check_count(std::string_view role, const std::vector<NamedType>& expected, std::size_t count) {
  if (count == expected.size()) return;
  const auto name = [](const NamedType& each) { return detail::in_quotes(each.name); };
  fail("expected ", expected.size(), " ", role, expected.size() == 1 ? "" : "s", " (",
       detail::join(expected, ", ", name), "), got ", count);
}

void check_pointers(std::string_view role, const std::vector<NamedType>& expected,
                    std::span<const void* const> pointers) {
  // cuDNN chooses its kernels before it sees a pointer.
  constexpr int boundary = 16;
  check_count(role, expected, pointers.size());
  for (std::size_t i = 0; i < pointers.size(); ++i) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointers[i]);
    if (expected[i].type.byte_size() == 0 || (address != 0 && address % boundary == 0)) continue;
    fail(role, " ", detail::in_quotes(expected[i].name),
         " must point to memory that is aligned to ", boundary, " bytes");
  }
}

std::vector<Tensor> make_outputs(const Program& program) {
  std::vector<Tensor> outputs;
  for (const auto& [name, type] : program.outputs()) {
    outputs.push_back(Tensor::uninitialised(type.element(), type.shape.sizes()));
  }
  return outputs;
}

/// Throws unless the tensors suit the program.
void give(detail::Storage& storage, std::span<const Tensor> inputs,
          std::span<const Tensor> outputs) {
  const detail::Plan& plan = storage.program().plan();
  detail::check_tensors("input", plan.inputs, inputs);
  detail::check_tensors("output", plan.outputs, outputs);
  for (std::size_t i = 0; i < plan.fixed_inputs.size(); ++i) {
    if (!plan.fixed_inputs[i] || plan.fixed_inputs[i] == inputs[i]) continue;
    fail("input ", detail::in_quotes(plan.inputs[i].name),
         " decides a shape, and this program was compiled for other values of it");
  }
  const auto next = std::ranges::transform(inputs, storage.given().begin(), &Tensor::data).out;
  std::ranges::transform(outputs, next, &Tensor::data);
}

}  // namespace

void detail::check_tensors(std::string_view role, const std::vector<NamedType>& expected,
                           std::span<const Tensor> tensors) {
  check_count(role, expected, tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].is_read_only() && role == "output") fail("output ", i, " is read-only");
    if (fits(expected[i].type, tensors[i])) continue;
    fail(role, " ", in_quotes(expected[i].name), " must be ", expected[i].type, ", got ",
         tensors[i] ? to_string(tensors[i].type()) : "no tensor");
  }
}

const std::vector<NamedType>& Program::inputs() const { return plan_->inputs; }
const std::vector<NamedType>& Program::outputs() const { return plan_->outputs; }
const std::vector<NamedType>& Program::variables() const { return plan_->variables; }
const std::vector<std::string>& Program::fallbacks() const { return plan_->fallbacks; }

std::int64_t Program::arena_bytes() const {
  std::int64_t total = 0;
  for (const detail::Plan::Memory& memory : plan_->memories) total += memory.arena_bytes;
  return total;
}

Context::Context(Program program)
    : storage_(std::make_unique<detail::Storage>(std::move(program))) {
  reset();
}
Context::Context(Program program, std::span<std::byte> arena) {
  require(program.plan().memories.size() == 1, "only a program for the CPU takes an arena");
  require(std::ssize(arena) >= program.arena_bytes(), "the arena has ", arena.size(),
          " bytes, but the program needs ", program.arena_bytes());
  require(reinterpret_cast<std::uintptr_t>(arena.data()) % detail::alignment == 0,
          "the arena must be aligned to ", detail::alignment, " bytes");
  storage_ = std::make_unique<detail::Storage>(
      std::move(program), Tensor::borrow(DType::u8, {}, arena.data()).storage());
  reset();
}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

const Program& Context::program() const { return storage_->program(); }

void Context::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  give(*storage_, inputs, outputs);
  storage_->run_from_host([this] { storage_->run_tasks(); });
}

std::vector<Tensor> Context::run(const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs = make_outputs(program());
  run(inputs, outputs);
  return outputs;
}

std::vector<Context::StepTime> Context::profile(const std::vector<Tensor>& inputs) {
  using Clock = std::chrono::steady_clock;
  const std::vector<Tensor> outputs = make_outputs(program());
  give(*storage_, inputs, outputs);
  std::vector<StepTime> times;
  storage_->run_from_host([&] {
    wait();
    for (const detail::Task& task : program().plan().tasks) {
      const auto start = Clock::now();
      storage_->run(task);
      wait();
      const std::chrono::duration<double> elapsed = Clock::now() - start;
      times.push_back({task.label, elapsed.count()});
    }
  });
  return times;
}

void Context::enqueue(std::span<const void* const> inputs, std::span<void* const> outputs,
                      void* stream) {
  const detail::Plan& plan = program().plan();
  check_pointers("input", plan.inputs, inputs);
  check_pointers("output", plan.outputs, outputs);
  for (std::size_t i = 0; i < plan.fixed_inputs.size(); ++i) {
    if (!plan.fixed_inputs[i]) continue;
    fail("input ", detail::in_quotes(plan.inputs[i].name),
         " decides a shape, so it must be given on the host");
  }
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
