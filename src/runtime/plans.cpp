#include "runtime/plans.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "graph/open_sizes.hpp"
#include "graph/subgraphs.hpp"
#include "op/attributes.hpp"
#include "runtime/disagreement.hpp"
#include "runtime/interface.hpp"
#include "runtime/preparing/likely_inputs.hpp"
#include "runtime/preparing/packed_weights.hpp"
#include "runtime/stages.hpp"
#include "runtime/storage.hpp"

namespace tenon::detail {
namespace {

/// As a caller sees them, to whom a plan's symbols mean nothing.
std::vector<NamedType> types_of(const std::vector<NamedPlace>& places) {
  std::vector<NamedType> types;
  for (const auto& [name, place] : places) types.push_back({name, without_symbols(place.type)});
  return types;
}

std::int64_t constant_bytes(const Graph& graph) {
  std::int64_t bytes = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const auto* constant = graph[id].op.as<Constant>()) bytes += constant->value.byte_size();
    bytes += packed_filter_bytes(graph[id].op);
    std::int64_t largest_branch = 0;
    for (const auto& [name, nested] : subgraphs(graph[id].op)) {
      largest_branch = std::max(largest_branch, constant_bytes(*nested));
    }
    bytes += largest_branch;
  }
  return bytes;
}

/// Such weights are prepared once, for all plans. For small ones that would save less than the
/// passes cost, since each plan runs them anyway.
bool has_large_weights(const Graph& graph) { return constant_bytes(graph) >= 2 << 20; }

bool fixes_inputs(const Plan& plan) {
  return std::ranges::none_of(plan.inputs,
                              [](const NamedPlace& each) { return each.place.is_open(); });
}

bool are_static(const std::vector<NamedType>& types) {
  return std::ranges::all_of(types, [](const NamedType& each) { return each.type.is_static(); });
}

}  // namespace

Plans::Plans(std::shared_ptr<const Plan> plan, std::shared_ptr<const Target> target)
    : target_(std::move(target)),
      inputs_(types_of(plan->inputs)),
      outputs_(types_of(plan->outputs)),
      variables_(types_of(plan->variables)),
      only_(std::move(plan)),
      has_fixed_inputs_(are_static(inputs_)),
      compiled_(1) {}

Plans::Plans(Graph graph, CompileOptions options, int capacity)
    : target_(std::make_shared<const Target>(std::vector{options.backend}, graph.registry(),
                                             options.optimise)),
      inputs_(input_types(graph)),
      outputs_(output_types(graph)),
      source_(std::make_unique<const Source>(Source{std::move(graph), std::move(options)})),
      capacity_(capacity),
      find_or_make_(&Plans::find_or_make) {
  const Graph& source = source_->graph;
  for (const NodeId id : source.variables())
    variables_.push_back({source[id].name, source.type({id})});
  find_bounds(source_->options.bounds);
}

Plans::Plans(std::shared_ptr<const SavedPlans> saved)
    : target_(saved->target()),
      inputs_(saved->interface().inputs),
      outputs_(saved->interface().outputs),
      variables_(saved->interface().variables),
      saved_(std::move(saved)),
      find_or_make_(&Plans::find_or_read) {
  find_bounds(saved_->interface().bounds);
}

std::vector<Tensor> Plans::initial_values() const {
  if (!source_) return saved_ ? saved_->interface().initial_values : only_->initial_values;
  std::vector<Tensor> values;
  for (const NodeId id : source_->graph.variables()) {
    values.push_back(source_->graph[id].op.as<Variable>()->initial);
  }
  return values;
}

void Plans::find_bounds(const std::map<std::string, std::int64_t>& bounds) {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    for (int axis = 0; const Dim& dim : inputs_[i].type.shape) {
      const auto found = bounds.find(std::string(dim.name()));
      if (found != bounds.end() && !dim.known()) bounds_.push_back({i, axis, found->second});
      ++axis;
    }
  }
}

std::vector<std::shared_ptr<const Plan>> Plans::kept() const {
  if (only_) return {only_};
  std::vector<std::shared_ptr<const Plan>> plans;
  const auto recent = recent_.lock();
  for (const Kept& each : *recent) plans.push_back(each.plan);
  return plans;
}

std::vector<std::vector<Tensor>> Plans::inputs_within_bounds() const try {
  if (bounds_.empty()) return {};
  std::vector<std::vector<Tensor>> sets;
  std::vector<Bound> sizes = bounds_;
  for (std::int64_t largest = 2; largest > 1;) {
    std::vector<TensorType> types;
    for (const NamedType& input : inputs_) types.push_back(input.type);
    for (const auto& [input, axis, size] : sizes) types[input].shape[axis] = size;
    sets.emplace_back();
    for (const TensorType& type : types) {
      if (!type.is_static()) return {};
      sets.back().push_back(Tensor::borrow(type.element(), type.shape.sizes(), nullptr));
    }
    const auto name_of = [&](const Bound& each) {
      return inputs_[each.input].type.shape[each.axis].name();
    };
    const Bound lowered = std::ranges::max(sizes, {}, &Bound::most);
    largest = lowered.most;
    // Kernels that work in tiles gain most at powers of two, so those find every form of the
    // weights.
    const auto below = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(largest - 1));
    for (Bound& each : sizes) {
      if (name_of(each) == name_of(lowered)) each.most = below;
    }
  }
  return sets;
} catch (const Error&) {
  // No tensor could be that large.
  return {};
}

void Plans::check(std::span<const Tensor> tensors) const {
  check_tensors("input", inputs_, tensors);
  for (const auto& [input, axis, most] : bounds_) {
    const std::int64_t size = tensors[input].shape()[axis];
    if (size <= most) continue;
    fail("dimension ", in_quotes(inputs_[input].type.shape[axis].name()), " of input ",
         in_quotes(inputs_[input].name), " is ", size, ", but its bound is ", most);
  }
}

/// A batch of one is worth a plan of its own, unless a bound asks for one plan that is made at
/// once.
bool Plans::is_unbounded_batch(std::size_t input, int axis, int rank) const {
  const auto is_its = [&](const Bound& bound) { return bound.input == input && bound.axis == 0; };
  return axis == 0 && rank > 1 && std::ranges::none_of(bounds_, is_its);
}

/// Each open size becomes a symbol, and those of one name share it if these inputs agree on them.
/// Every choice is guarded whichever way it goes. So no inputs suit two plans, and the bits of
/// their results do not depend on which inputs came before.
std::shared_ptr<const Plan> Plans::open_plan(std::span<const Tensor> tensors) const {
  Graph graph = source_->graph;
  const auto table = std::make_shared<SizeTable>();
  std::map<std::string_view, std::map<std::int64_t, Size>> named;
  std::vector<std::pair<int, int>> axes;
  const auto open_size = [&](int input, int axis, std::string_view name) {
    const std::int64_t example = tensors[input].shape()[axis];
    const bool is_batch = is_unbounded_batch(input, axis, tensors[input].shape().size());
    if (name.empty()) named.erase(name);
    std::map<std::int64_t, Size>& namesakes = named[name];
    if (is_batch && example == 1) {
      namesakes.try_emplace(1, 1);
      return Size(1);
    }
    if (!namesakes.contains(example)) {
      axes.emplace_back(input, axis);
      const Size symbol =
          table->input_size(name.empty() ? concat(inputs_[input].name, "_", axis) : name, example);
      for (const auto& [value, other] : namesakes) is_equal(symbol, other);
      namesakes.emplace(example, symbol);
    }
    if (is_batch) is_equal(namesakes.at(example), 1);
    return namesakes.at(example);
  };
  for (int i = 0; i < std::ssize(tensors); ++i) {
    const Shape& declared = inputs_[i].type.shape;
    TensorType type = tensors[i].type();
    for (int axis = 0; axis < type.shape.rank(); ++axis) {
      const Dim dim = declared.has_rank() ? declared[axis] : Dim();
      if (!dim.known()) type.shape[axis] = open_size(i, axis, dim.name());
    }
    graph.refine({graph.inputs()[i]}, type);
  }
  if (!axes.empty()) set_size_table(graph, table);
  const auto has_dtype = [](const NamedType& input) { return input.type.dtype.has_value(); };
  const CompileOptions& options = source_->options;
  graph = std::ranges::all_of(inputs_, has_dtype) ? folded_forwards(std::move(graph), options)
                                                  : folded(std::move(graph), options);
  const std::shared_ptr<Plan> plan = plan_folded(std::move(graph), options, *target_);
  plan->size_axes = std::move(axes);
  return plan;
}

std::shared_ptr<const Plan> Plans::fixed_plan(std::span<const Tensor> tensors) const try {
  const auto& [source, options] = *source_;
  Graph graph = source;
  for (std::size_t i = 0; i < tensors.size(); ++i)
    graph.refine({graph.inputs()[i]}, tensors[i].type());
  return plan_folded(folded(std::move(graph), options), options, *target_);
} catch (const Error& error) {
  rethrow_blaming(inputs_, tensors, error);
}

std::shared_ptr<const Plan> Plans::for_inputs(std::span<const Tensor> tensors, bool fixes_sizes) {
  return only_ ? only_ : (this->*find_or_make_)(tensors, fixes_sizes);
}

std::shared_ptr<const Plan> Plans::find_kept(std::span<const Tensor> tensors, bool fixes_sizes) {
  SizeValues values;
  const auto serves = [&](const Kept& kept) {
    const bool is_suitable = fixes_sizes ? fixes_inputs(*kept.plan) : !kept.was_fixed_on_request;
    return is_suitable && kept.plan->admits(tensors, values);
  };
  const auto recent = recent_.lock();
  const auto found = std::ranges::find_if(*recent, serves);
  if (found == recent->end()) return nullptr;
  recent->splice(recent->begin(), *recent, found);
  return recent->front().plan;
}

/// No plan can be made for just these sizes, so that request is ignored.
std::shared_ptr<const Plan> Plans::find_or_read(std::span<const Tensor> tensors,
                                                bool /*fixes_sizes*/) {
  std::shared_ptr<const Plan> plan = find_kept(tensors, false);
  if (plan) return plan;
  plan = saved_->at(saved_->find(tensors));
  keep({plan, false});
  return plan;
}

/// No lock is held meanwhile, so other threads go on running the plans that exist.
std::shared_ptr<const Plan> Plans::find_or_make(std::span<const Tensor> tensors, bool fixes_sizes) {
  std::shared_ptr<const Plan> plan = find_kept(tensors, fixes_sizes);
  if (plan) return plan;
  try {
    if (!fixes_sizes && are_static(variables_)) plan = open_plan(tensors);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Either the graph needs fixed sizes, as tiling does, or these are wrong. Numbers then make a
    // clearer message than symbols.
  }
  if (!plan) plan = fixed_plan(tensors);
  keep({plan, fixes_sizes});
  return plan;
}

void Plans::keep(Kept made) {
  ++compiled_;
  const auto recent = recent_.lock();
  recent->push_front(std::move(made));
  if (recent->size() > capacity_) recent->pop_back();
}

std::optional<std::vector<Tensor>> Plans::plan_for_likely_inputs() {
  if (!source_ || !are_static(variables_) || !has_large_weights(source_->graph))
    return std::nullopt;
  std::optional<std::vector<Tensor>> tensors = likely_inputs(inputs_, source_->options.bounds);
  if (tensors) keep({open_plan(*tensors), false});
  return tensors;
}

Program prepared_ahead(Program program) {
  Plans& plans = program.plans();
  try {
    const std::optional<std::vector<Tensor>> tensors = plans.plan_for_likely_inputs();
    // Binding packs the weights, which the plan then keeps. On a device it would choose kernels for
    // just these sizes, which takes long.
    if (tensors && plans.target()->memories.size() == 1) Storage(program).bind(*tensors);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The model does not take these sizes, so the first inputs will have to tell.
  }
  for (const std::shared_ptr<const Device>& device : plans.target()->memories) {
    if (device) device->finish_preparing();
  }
  return program;
}

Program compile_keeping(Graph graph, const CompileOptions& options, int capacity) {
  require(capacity > 0, "a model must keep at least one program");
  const std::vector<NamedType> declared = input_types(graph);
  for (const auto& [name, most] : options.bounds) {
    const auto has_it = [&name = name](const NamedType& input) {
      return !name.empty() && std::ranges::count(input.type.shape, name, &Dim::name) > 0;
    };
    require(std::ranges::any_of(declared, has_it), "no input has a dimension ", in_quotes(name),
            " to bound");
    require(most >= 0, "the bound on ", in_quotes(name), " cannot be ", most);
  }
  try {
    graph = folded(std::move(graph), options);
  } catch (const Error& error) {
    rethrow_blaming(declared, {}, error);
  }
  return compile_folded(std::move(graph), options, capacity);
}

Program compile_folded(Graph graph, const CompileOptions& options, int capacity) {
  if (!are_static(input_types(graph))) {
    if (has_large_weights(graph)) graph = with_shared_weights(std::move(graph), options);
    return Program(std::make_shared<Plans>(std::move(graph), options, capacity));
  }
  return compile_once(std::move(graph), options);
}

Program compile_once(Graph graph, const CompileOptions& options) {
  const auto target = std::make_shared<const Target>(std::vector{options.backend}, graph.registry(),
                                                     options.optimise);
  return Program(std::make_shared<Plans>(plan_folded(std::move(graph), options, *target), target));
}

}  // namespace tenon::detail
