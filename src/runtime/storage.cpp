#include "runtime/storage.hpp"

#include <algorithm>
#include <numeric>

#include "op/attributes.hpp"
#include "runtime/disagreement.hpp"

namespace tenon::detail {

[[gnu::cold]] Storage::Storage(Program program, std::byte* arena, const Storage* sibling)
    : program_(std::move(program)),
      machine_(program_.plans().target()),
      ports_(program_.inputs().size() + program_.outputs().size()),
      given_(ports_.size()),
      by_address_(ports_.size()) {
  std::iota(by_address_.begin(), by_address_.end(), 0);
  add_variables(sibling);
  const Plans& plans = program_.plans();
  if (plans.only()) activate(plans.only(), arena);
  if (plans.has_fixed_inputs()) bind_ports();
  reserve(plans.inputs_within_bounds());
}

[[gnu::cold]] void Storage::reserve(std::span<const std::vector<Tensor>> rehearsals) try {
  if (rehearsals.empty()) return;
  bind(rehearsals.front());
  Activation& run = activation();
  // A device's bindings take long to make, and its libraries allocate for themselves.
  if (run.is_reserved() || machine_.target().memories.size() > 1) return;
  are_ports_bound_ = false;
  for (const std::vector<Tensor>& inputs : rehearsals) {
    try {
      if (!run.accepts(inputs)) continue;
      run.bind();
      run.bind_bodies();
      run.keep_bindings();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a run of such sizes will say why.
    }
  }
  run.reserve();
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  // A model need not take all its bounds at once. Memory then grows as runs need it.
}

void Storage::touch_memory() const {
  std::fill_n(running_.front().workspaces[host_memory].get(),
              activation().plan().memories[host_memory].bytes(), std::byte{});
  activation().touch_slots();
}

[[gnu::cold]] void Storage::add_variables(const Storage* sibling) {
  const Plans& plans = program_.plans();
  const std::vector<Tensor> initial = plans.initial_values();
  for (std::size_t i = 0; i < initial.size(); ++i) {
    const auto& [name, type] = plans.variables()[i];
    require(type.is_static(), "variable ", in_quotes(name), " is ", type,
            ", but a context keeps it from run to run, so its sizes must be known");
    const int memory =
        plans.only() ? plans.only()->variables[i].place.memory : machine_.target().memory_of[0];
    variables_.push_back({memory, type.byte_size(),
                          sibling != nullptr ? sibling->variables_.at(i).data
                                             : machine_.allocate(memory, type.byte_size()),
                          initial[i]});
  }
}

[[gnu::cold]] void Storage::activate(std::shared_ptr<const Plan> plan, std::byte* arena) {
  constexpr std::size_t most_running = 4;
  if (running_.size() == most_running) {
    wait();
    running_.pop_back();
  }
  Running made{{}, std::make_unique<Activation>(std::move(plan), machine_)};
  Activation& activation = *made.activation;
  for (int memory = 0; const Plan::Memory& needed : activation.plan().memories) {
    const bool is_lent = memory == host_memory && arena != nullptr;
    made.workspaces.push_back(is_lent ? nullptr : machine_.allocate(memory, needed.bytes()));
    activation.lend(memory++, is_lent ? arena : made.workspaces.back().get());
  }
  activation.allow_forks(arena == nullptr);
  for (std::size_t i = 0; i < variables_.size(); ++i) {
    activation.address(activation.plan().variables[i].place) = variables_[i].data.get();
  }
  running_.insert(running_.begin(), std::move(made));
}

void Storage::choose_plan(std::span<const Tensor> inputs) {
  const auto found = std::ranges::find_if(
      running_, [&](const Running& each) { return each.activation->accepts(inputs); });
  if (found != running_.begin() || found == running_.end()) are_ports_bound_ = false;
  if (found != running_.end()) return void(std::rotate(running_.begin(), found, found + 1));
  activate(program_.plans().for_inputs(inputs));
  require(activation().accepts(inputs), "a plan does not admit the inputs that it was made for");
}

void Storage::bind(std::span<const Tensor> inputs) {
  const Plans& plans = program_.plans();
  plans.check(inputs);
  if (plans.has_fixed_inputs()) return;
  // What other sizes have left in the slots must not stand in the way of these.
  const auto release_if_short = [&] {
    if (!machine_.take_shortage()) return false;
    wait();
    running_.clear();
    return true;
  };
  release_if_short();
  try {
    bind_plan(inputs);
  } catch (const Error&) {
    if (!release_if_short()) throw;
    bind_plan(inputs);
  }
}

void Storage::bind_plan(std::span<const Tensor> inputs) {
  choose_plan(inputs);
  if (are_ports_bound_ && activation().is_bound()) return;
  try {
    bind_ports();
  } catch (const Error& error) {
    rethrow_blaming(program_.inputs(), inputs, error);
  }
}

void Storage::bind_ports() {
  are_ports_bound_ = false;
  Activation& run = activation();
  run.bind();
  const Plan& plan = run.plan();
  std::int64_t total = 0;
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    Port& port = ports_[i];
    const bool is_input = i < plan.inputs.size();
    const std::size_t output = i - plan.inputs.size();
    port.place = &(is_input ? plan.inputs[i] : plan.outputs[output]).place;
    if (!is_input && !port.place->is_sized_ahead) port.place = nullptr;
    port.bytes = port.place == nullptr
                     ? 0
                     : (is_input ? run.input_extent(i) : run.output_extent(output)).bytes();
    total = checked_add(total, port.bytes);
  }
  machine_.check_room(total);
  are_ports_bound_ = true;
}

void Storage::check_overlap() {
  const auto start = [&](std::size_t i) { return reinterpret_cast<std::uintptr_t>(given_[i]); };
  // A heap sort, which is the least code, and needs no memory of its own.
  std::ranges::make_heap(by_address_, {}, start);
  std::ranges::sort_heap(by_address_, {}, start);

  // Only inputs may overlap. A buffer overlaps an earlier one if it starts before that one's end.
  const std::size_t inputs = activation().plan().inputs.size();
  std::uintptr_t end_of_all = 0;
  std::uintptr_t end_of_output = 0;
  std::size_t output = 0;
  for (const std::size_t i : by_address_) {
    const std::uintptr_t end = start(i) + ports_[i].bytes;
    if (end == start(i)) continue;
    const bool is_output = i >= inputs;
    if (is_output) output = i - inputs;
    if (start(i) < (is_output ? end_of_all : end_of_output)) {
      fail("output ", in_quotes(program_.outputs()[output].name),
           " overlaps another input or output");
    }
    if (is_output) end_of_output = end;
    end_of_all = std::max(end_of_all, end);
  }
}

void Storage::run_from_host(const Queue::Work& work) {
  check_overlap();
  Activation& run = activation();
  const std::size_t inputs = run.plan().inputs.size();
  try {
    for (std::size_t i = 0; i < ports_.size(); ++i) {
      auto& [place, bytes, staged] = ports_[i];
      if (place == nullptr) continue;
      const bool is_here = place->memory == host_memory;
      run.address(*place) = is_here ? given_[i] : staged.reserve(machine_, place->memory, bytes);
      if (!is_here && i < inputs && given_[i] != nullptr)
        machine_.copy(place->memory, staged.data(), given_[i], bytes);
    }
    work();
    for (std::size_t i = inputs; i < ports_.size(); ++i) {
      const auto& [place, bytes, staged] = ports_[i];
      if (staged.data() != nullptr && place != nullptr)
        machine_.copy(place->memory, given_[i], staged.data(), bytes);
    }
  } catch (...) {
    // The caller may free its tensors. An error from here is the earlier one, so it wins.
    wait();
    throw;
  }
  wait();
}

void Storage::enqueue(void* stream) {
  const int last = static_cast<int>(machine_.target().memories.size()) - 1;
  const int memory = ports_.empty() ? last : ports_[0].place->memory;
  const auto is_there = [&](const Port& port) { return port.place->memory == memory; };
  require(memory != host_memory && std::ranges::all_of(ports_, is_there),
          "only a program whose inputs and outputs are all on one GPU can be enqueued");
  check_overlap();
  for (std::size_t i = 0; i < given_.size(); ++i)
    activation().address(*ports_[i].place) = given_[i];
  machine_.queue(memory)->splice_into(stream, [this] { run_plan(); });
}

void Storage::run_plan() {
  Activation& run = activation();
  if (const std::optional<int> memory = run.sole_device()) {
    machine_.queue(*memory)->replay(run.signature(*memory), [&run] { run.run(); });
  } else {
    run.run();
  }
}

void Storage::take_result(std::size_t output, std::byte* to) const {
  const Activation& run = activation();
  machine_.copy(run.plan().outputs[output].place.memory, to, run.result(output),
                run.output_extent(output).bytes());
  wait();
}

void Storage::read_variable(std::size_t variable, std::byte* to) const {
  const Stored& stored = variables_[variable];
  machine_.copy(stored.memory, to, stored.data.get(), stored.bytes);
  wait();
}

void Storage::write_variable(std::size_t variable, const std::byte* from) const {
  const Stored& stored = variables_[variable];
  machine_.copy(stored.memory, stored.data.get(), from, stored.bytes);
  wait();
}

void Storage::reset_variable(std::size_t variable) const {
  const auto& [memory, bytes, data, initial] = variables_[variable];
  if (!initial && memory == host_memory) {
    std::fill_n(data.get(), bytes, std::byte{});
  } else {
    write_variable(variable, (initial ? initial : Tensor(DType::u8, {bytes})).data());
  }
}

void Storage::reset_variables() const {
  for (std::size_t i = 0; i < variables_.size(); ++i) reset_variable(i);
}

void Storage::copy_variables(const Storage& from) const {
  for (std::size_t i = 0; i < variables_.size(); ++i)
    write_variable(i, from.variables_[i].data.get());
}

}  // namespace tenon::detail
