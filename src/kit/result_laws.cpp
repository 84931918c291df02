/// The laws that run the node on its own.

#include <cstdlib>

#include <tenon/io/graph_file.hpp>
#include <tenon/op/workspace.hpp>

#include "graph/infer.hpp"
#include "kit/laws.hpp"
#include "op/body.hpp"

namespace tenon::detail::kit {
namespace {

/// Checks that the body sets all of each output and nothing around it. An element that it skips
/// keeps its filling, and so differs between two runs.
void check_written_exactly(const Trial& trial) {
  // Both fillings are valid in every type, bool included.
  const RedZoneRun first = run_with_red_zones(trial.graph, trial.invocation.inputs, std::byte{0});
  const RedZoneRun second = run_with_red_zones(trial.graph, trial.invocation.inputs, std::byte{1});
  for (std::size_t i = 0; i < first.outputs.size(); ++i) {
    const TensorType type = first.outputs[i].type();
    require(!first.overran[i] && !second.overran[i], "the body writes outside output ", i,
            ", which is inferred as ", type);
    require(first.outputs[i] == second.outputs[i] || trial.invocation.op.sig().traits.impure,
            "the body does not set all of output ", i, ", which is inferred as ", type);
  }
}

/// Checks that a composition's parts give the shapes that its `infer` promised.
void check_parts(const Trial& trial) {
  const auto& [op, registry, inputs] = trial.invocation;
  if (body_of(op, registry) != Body::composition) return;
  const std::optional<Graph> parts = expand(op, trial.graph.ports(trial.node()), registry);
  for (int i = 0; parts && i < op.output_count(); ++i) {
    const TensorType& computed = parts->type(parts->outputs()[i].entry);
    require(computed.admits(trial.expected[i].type()), "output ", i, " is inferred as ",
            trial.expected[i].type(), ", but the body gives ", computed);
  }
}

/// Checks that inference stays right, in both directions, when the size of one axis of input 0 is
/// unknown. With `hidden` -1, its rank is unknown.
void check_partial_shape(const Trial& trial, int hidden) {
  const Tensors& inputs = trial.invocation.inputs;
  Graph g(trial.invocation.registry);
  std::vector<AnyValue> arguments;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    TensorType type = inputs[i].type();
    if (i == 0 && hidden < 0) type.shape = Shape::unknown();
    if (i == 0 && hidden >= 0) type.shape[hidden] = "hidden";
    const std::string name = trial.invocation.op.input_name(i);
    const bool is_written = trial.invocation.op.sig().input(i).access == Port::Access::mutated;
    arguments.push_back(is_written ? g.variable(name, type) : g.input(name, type));
  }
  const std::string given = to_string(arguments[0].type());
  const NodeId id = g.add_node(trial.invocation.op, arguments);
  for (int i = 0; i < trial.invocation.op.output_count(); ++i) {
    require(g.type({id, i}).admits(trial.expected[i].type()), "from ", given, ", output ", i,
            " is inferred as ", g.type({id, i}), ", but it is ", trial.expected[i].type());
    g.refine({id, i}, trial.expected[i].type());
  }
  const TensorType deduced = infer(g).type({0});
  require(deduced.admits(inputs[0].type()), "from its outputs, input 0 is inferred as ", deduced);
}

void check_on(const std::vector<Backend>& backends, const Trial& trial) {
  for (const Backend& backend : backends) {
    within([&] { return "on " + to_string(backend); },
           [&] {
             trial.require_expected(run(trial.graph, trial.invocation.inputs, {backend, false}));
           });
    within([&] { return "optimised, on " + to_string(backend); },
           [&] { trial.require_expected(run(trial.graph, trial.invocation.inputs, {backend})); });
  }
}

/// Calls a kernel directly, with scratch space that is preset to `filling`. Returns the outputs,
/// and then the inputs, which it may have written.
Tensors call_kernel(const Trial& trial, const TaskRunner& runner, std::byte filling) {
  const auto& [op, registry, inputs] = trial.invocation;
  Tensors tensors;
  for (int i = 0; i < op.output_count(); ++i) {
    tensors.emplace_back(trial.expected[i].dtype(), trial.expected[i].shape());
  }
  for (const Tensor& input : inputs) tensors.push_back(input.clone());
  std::vector<RawTensor> raw;
  for (const Tensor& each : tensors) raw.push_back({each.data(), &each.shape(), each.dtype()});

  const auto ask = op.record().scratch;
  const ScratchSizes sizes =
      ask != nullptr ? ask(op.descriptor(), trial.graph.ports(trial.node())) : ScratchSizes();
  const std::int64_t own = round_up(sizes.per_thread, alignment) * runner.count;
  const Tensor memory = Tensor::uninitialised(DType::u8, {own + sizes.shared});
  const std::span bytes(memory.data(), memory.byte_size());
  std::ranges::fill(bytes, filling);
  Workspace workspace(runner, bytes.subspan(own), bytes.first(own));
  const auto* attached = registry.property<CpuKernel>(op);
  (attached != nullptr ? attached->run : op.record().compute)(
      op.descriptor(), std::span(raw).last(inputs.size()), std::span(raw).first(op.output_count()),
      workspace);
  return tensors;
}

/// True if real numbers cannot stand in for the trial's complex ones, because their values were
/// given or the operator refuses them.
bool needs_complex(const Trial& trial) {
  std::vector<DType> reals;
  bool has_complex = false;
  for (int i = 0; i < std::ssize(trial.sample); ++i) {
    reals.push_back(trial.typing.as_f64().input(i));
    if (!is_complex(trial.typing.input(i))) continue;
    const Tensor& given = trial.sample[i].values;
    if (given && is_complex(given.dtype())) return true;
    has_complex = true;
  }
  const auto& takes = trial.fixture.options.takes;
  return has_complex && takes && !takes(reals);
}

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "tenon-XXXXXX") {
    require(mkdtemp(path_.data()) != nullptr, "cannot make the folder ", path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::filesystem::path path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace

bool check_shapes(const Trial& trial) {
  check_written_exactly(trial);
  check_parts(trial);
  if (!trial.is_thorough || trial.invocation.inputs.empty()) return true;
  for (int hidden = -1; hidden < trial.invocation.inputs[0].shape().size(); ++hidden) {
    check_partial_shape(trial, hidden);
  }
  return true;
}

bool check_reference(const Trial& trial) {
  const auto& reference = trial.fixture.options.reference;
  if (!reference) return false;
  require_close(trial.expected, converted_like(reference(trial.invocation.inputs), trial.expected),
                trial.tolerance);
  return true;
}

bool check_types(const Trial& trial) {
  const Invocation& invocation = trial.invocation;
  // On integers a formula means something else, as a quotient does.
  const bool is_formula = invocation.op.record().trace != nullptr;
  const bool keeps_kinds = is_formula || needs_complex(trial);
  const Typing wide = keeps_kinds ? trial.typing.widened() : trial.typing.as_f64();
  if (wide == trial.typing || !wide.suits(trial.sample)) return false;
  // Zeros and ones are exact in every type.
  const Invocation bits = make_invocation(invocation.op, invocation.registry, trial.typing,
                                          trial.sample, Distribution::bits);
  const Invocation exact = bits.retyped(wide);
  const Tensors actual = run(bits.graph(), bits.inputs, {trial.fixture.cpus.back()});
  const Tensors expected = run(exact.graph(), exact.inputs, reference_options());
  // No integer stands for an infinity, such as the least of no elements.
  const auto is_whole = [](const Tensor& y) { return compute_type(y.dtype()) <= DType::u64; };
  if (std::ranges::any_of(actual, is_whole) && !all_finite(expected)) return false;
  within([&] { return "against " + to_string(exact); },
         [&] { require_close(actual, converted_like(expected, actual), trial.tolerance); });
  return true;
}

bool check_vectors(const Trial& trial) {
  check_on(trial.fixture.cpus, trial);
  return true;
}

bool check_backends(const Trial& trial) {
  check_on(trial.fixture.options.backends, trial);
  return !trial.fixture.options.backends.empty();
}

bool check_threads(const Trial& trial) {
  if (body_of(trial.invocation.op, trial.invocation.registry) != Body::kernel ||
      std::ranges::any_of(trial.expected, std::logical_not{}, &Tensor::size)) {
    return false;
  }
  // Real threads would show a dependence on the order only by chance.
  constexpr int threads = 3;
  const auto backwards = [](const void* /*pool*/, std::int64_t tasks, const void* closure,
                            TaskRunner::Task task) {
    while (tasks-- > 0) task(closure, tasks, static_cast<int>(tasks % threads));
  };
  const Tensors alone = call_kernel(trial, {}, std::byte{0});
  within([] { return "with other contents in its scratch space"; },
         [&] { require_close(call_kernel(trial, {}, std::byte{0x3F}), alone, {}); });
  within([] { return "on more threads, which run its tasks in another order"; },
         [&] { require_close(call_kernel(trial, {threads, nullptr, backwards}, {}), alone, {}); });
  return true;
}

bool check_file(const Trial& trial) {
  const TemporaryFolder folder;
  save_graph(trial.graph, folder.path() / "graph.json");
  Invocation loaded = trial.invocation;
  loaded.op = load_graph(folder.path() / "graph.json", trial.fixture.names)[trial.node()].op;
  require_close(run(loaded.graph(), loaded.inputs, reference_options()), trial.expected, {});
  return true;
}

}  // namespace tenon::detail::kit
