/// usage: random_graphs FIRST COUNT [cuda | export FOLDER]
///
/// Checks that optimised graphs compute what plain ones do, for COUNT seeds from FIRST on. With
/// `export` it writes them in ONNX's test layout instead, for bench/random_agreement.py.

#include <iostream>
#include <set>

#include <tenon/tenon.hpp>

#include "oracle.hpp"
#include "pass/rewrite.hpp"
#include "runtime/shortcuts/passes.hpp"
#include "runtime/stages.hpp"

namespace tenon::test {
namespace {

using detail::concat;

/// One way to run a case.
struct Way {
  std::string name;
  std::function<Tensors(const Case&)> run;
  /// It may spread NaN and infinities to neighbours, as Winograd's method does.
  bool spreads = false;
};

Tensors run(const Case& subject, const Backend& backend) {
  return Context(compile(subject.graph, {backend})).run(subject.inputs);
}

/// The passes see only the ranks of the inputs, as they do when a Model prepares its weights.
Tensors run_with_open_sizes(const Case& subject, const Backend& backend) {
  const Graph& source = subject.graph;
  Graph open(source.registry());
  for (NodeId id = 0; id < source.size(); ++id) {
    Node node = source[id];
    const bool is_fixed = node.op.is<Constant>() || node.op.is<Variable>();
    for (TensorType& type : node.outputs) {
      if (!is_fixed && type.shape.has_rank()) type.shape = Shape::of_rank(type.shape.rank());
    }
    std::vector<AnyValue> inputs;
    for (const Entry input : node.inputs) inputs.push_back(open.value(input));
    open.copy_node(node, inputs);
  }
  for (const auto& [name, entry] : source.outputs()) open.output(name, open.value(entry));
  return Model(detail::prepare_weights(open, {backend}), {backend}).run(subject.inputs);
}

Tensors run_in_tiles(const Case& subject, const Backend& backend) {
  const Graph tiled = passes::Tile{256, 256}(detail::prepare_weights(subject.graph, {backend}));
  return Context(lower(backend)(plan_memory(fuse(tiled)))).run(subject.inputs);
}

std::vector<Way> ways_on_cpu() {
  std::vector<Way> ways;
  for (const Isa isa : supported_isas()) {
    const auto on_threads = [one = cpu({1, isa, false}),
                             three = cpu({3, isa, false})](const Case& subject) {
      const Tensors results = run(subject, one);
      // Threads leave small steps alone.
      const auto is_large = [](const Tensor& input) { return input.size() >= 500; };
      if (std::ranges::any_of(subject.inputs, is_large)) {
        detail::within([] { return "against 3 threads"; },
                       [&] { detail::kit::require_close(run(subject, three), results, {}); });
      }
      return results;
    };
    ways.push_back({to_string(isa), on_threads});
  }
  const Backend direct = cpu({.threads = 1, .winograd = false});
  using Run = Tensors (*)(const Case&, const Backend&);
  const auto on = [](Run how, const Backend& backend) {
    return [=](const Case& subject) { return how(subject, backend); };
  };
  ways.push_back({"with Winograd's method", on(run, cpu({.threads = 1})), true});
  ways.push_back({"with open sizes", on(run_with_open_sizes, direct)});
  ways.push_back({"in tiles", on(run_in_tiles, direct)});
  return ways;
}

class Hunt {
 public:
  explicit Hunt(std::vector<Way> ways) : ways_(std::move(ways)) {
    const auto note = [&](const std::vector<Rule>& rules) {
      for (const Rule& rule : rules) fired_[rule.name];
    };
    note(detail::idioms());
    for (const Op& op : Registry(builtins).all()) {
      if (op.record().rules != nullptr) note(op.record().rules());
    }
  }

  void try_seed(std::uint64_t seed) {
    Recipe recipe = recipe_for(seed);
    Case subject = make_case(recipe);
    std::optional<Oracle> oracle = oracle_for(subject);
    if (!oracle) return void(++invalid_);
    std::set<std::string> fired;
    subject.graph.attributes().set<detail::RuleListener>(
        detail::rule_listener, [&](const Rule& rule) { fired.insert(rule.name); });
    const auto failing = std::ranges::find_if(
        ways_, [&](const Way& way) { return fault_of(way, subject, *oracle).has_value(); });
    ++graphs_;
    nodes_ += subject.graph.size();
    jittered_ += oracle->has_jittered() ? 1 : 0;
    for (const std::string& name : fired) ++fired_[name];
    if (failing == ways_.end()) return;
    ++faults_;
    std::cout << "Seed " << seed << ", " << failing->name << ": " << shrunk(*failing, recipe)
              << std::endl;  // NOLINT(performance-avoid-endl): a long run is watched.
  }

  /// Returns whether all went well.
  bool report() const {
    std::cout << graphs_ << " graphs of " << nodes_ << " nodes: " << faults_ << " wrong, "
              << jittered_ << " judged by jitter, " << excused_
              << " runs excused for spreading NaN. " << invalid_ << " more did not run at all.\n";
    for (const auto& [name, count] : fired_) std::cout << name << " fired in " << count << "\n";
    return faults_ == 0 && graphs_ > 5 * invalid_;
  }

  static std::optional<Oracle> oracle_for(const Case& subject) {
    try {
      return subject.graph.outputs().empty() ? std::nullopt : std::optional(Oracle(subject));
    } catch (const Error&) {
      return std::nullopt;
    }
  }

 private:
  std::optional<std::string> fault_of(const Way& way, const Case& subject, Oracle& oracle) {
    std::optional<Tensors> results;
    try {
      results = way.run(subject);
      oracle.check(*results);
      return std::nullopt;
    } catch (const Error& error) {
      if (results && (way.spreads ? !oracle.stays_finite() : !oracle.has_finite_filters())) {
        ++excused_;
        return std::nullopt;
      }
      return error.what();
    }
  }

  /// The fault and the graph, after dropping every step that the fault does not need.
  std::string shrunk(const Way& way, Recipe recipe) {
    const auto describe = [&](const Recipe& steps) -> std::optional<std::string> {
      const Case subject = make_case(steps);
      std::optional<Oracle> oracle = oracle_for(subject);
      const auto fault = oracle ? fault_of(way, subject, *oracle) : std::nullopt;
      return fault ? std::optional(concat(*fault, "\n", prune(subject.graph))) : std::nullopt;
    };
    for (std::int64_t i = std::ssize(recipe) - 1; i >= 0; --i) {
      Recipe shorter = recipe;
      shorter.erase(shorter.begin() + i);
      if (!describe(shorter)) continue;
      recipe = shorter;
      i = std::ssize(recipe);
    }
    return describe(recipe).value_or("the fault did not come again");
  }

  std::vector<Way> ways_;
  /// In how many graphs, by rule.
  std::map<std::string, std::int64_t> fired_;
  std::int64_t graphs_ = 0;
  std::int64_t nodes_ = 0;
  std::int64_t invalid_ = 0;
  std::int64_t jittered_ = 0;
  std::int64_t excused_ = 0;
  std::int64_t faults_ = 0;
};

/// Only cases whose results do not hang on rounding, or on what ONNX leaves open about NaN.
void export_case(std::uint64_t seed, const std::filesystem::path& parent) {
  const Case subject = make_case(recipe_for(seed));
  std::optional<Oracle> oracle = Hunt::oracle_for(subject);
  if (!oracle || !oracle->stays_finite() || !oracle->is_well_conditioned()) return;
  const std::filesystem::path folder = parent / concat(seed);
  std::filesystem::create_directories(folder / "test_data_set_0");
  const auto save = [&](std::string_view role, const Tensors& tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      save_tensor(folder / "test_data_set_0" / concat(role, "_", i, ".pb"), tensors[i]);
    }
  };
  try {
    save_onnx(subject.graph, folder / "model.onnx");
    save("input", subject.inputs);
    save("output", oracle->expected());
  } catch (const Unsupported&) {
    std::filesystem::remove_all(folder);
  }
}

int run_command(const std::vector<std::string>& words) {
  const bool exports = words.size() == 4 && words[2] == "export";
  const bool on_gpu = words.size() == 3 && words[2] == "cuda";
  require(words.size() == 2 || exports || on_gpu,
          "usage: random_graphs FIRST COUNT [cuda | export FOLDER]");
  const std::uint64_t first = std::stoull(words[0]);
  const std::uint64_t last = first + std::stoull(words[1]);
  if (exports) {
    for (std::uint64_t seed = first; seed < last; ++seed) {
      detail::within([&] { return concat("seed ", seed); }, [&] { export_case(seed, words[3]); });
    }
    return 0;
  }
  const auto on_cuda = [] {
    return Way{"cuda", [gpu = cuda()](const Case& subject) { return run(subject, gpu); }, true};
  };
  Hunt hunt(on_gpu ? std::vector{on_cuda()} : ways_on_cpu());
  for (std::uint64_t seed = first; seed < last; ++seed) hunt.try_seed(seed);
  return hunt.report() ? 0 : 1;
}

}  // namespace
}  // namespace tenon::test

int main(int argc, char** argv) try {
  return tenon::test::run_command({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
