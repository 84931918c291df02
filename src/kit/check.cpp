/// The driver of `check_operator`: it pairs each typing with candidate shapes, and tries every law
/// on each pair.

#include "kit/laws.hpp"
#include "kit/samples.hpp"

namespace tenon {
namespace detail::kit {
namespace {

struct LawEntry {
  Law law;
  std::string_view name;
  bool (*check)(const Trial&);
};

constexpr std::array<LawEntry, 15> laws{{
    {Law::shapes, "shapes", check_shapes},
    {Law::reference, "reference", check_reference},
    {Law::types, "types", check_types},
    {Law::vectors, "vectors", check_vectors},
    {Law::backends, "backends", check_backends},
    {Law::threads, "threads", check_threads},
    {Law::fusion, "fusion", check_fusion},
    {Law::in_place, "in_place", check_in_place},
    {Law::layout, "layout", check_layout},
    {Law::axes, "axes", check_axes},
    {Law::gradient, "gradient", check_gradient},
    {Law::second_gradient, "second_gradient", check_second_gradient},
    {Law::jvp, "jvp", check_jvp},
    {Law::vmap, "vmap", check_vmap},
    {Law::file, "file", check_file},
}};

/// An operator with more typings than this does not get every candidate for each. The first typing
/// that runs gets them all, and the others share them out.
constexpr std::size_t few_typings = 4;

std::vector<Backend> vector_cpus() {
  std::vector<Backend> cpus;
  for (const Isa isa : supported_isas()) {
    if (isa != Isa::portable || supported_isas().size() == 1) cpus.push_back(cpu({2, isa}));
  }
  return cpus;
}

/// Returns whether the registry has this very operator, and not merely one of its name.
bool is_in(const Registry& registry, const Op& op) {
  const std::optional<Op> found = registry.find(op.name(), op.record().is_builtin);
  return found && found->record().tag == op.record().tag;
}

class Checker {
 public:
  Checker(const Op& op, const CheckOptions& options, const Registry& names)
      : op_(op),
        fixture_{options, is_in(options.registry, op) ? options.registry : names, vector_cpus()},
        candidates_(candidates(op, options.samples)),
        typings_(Typing::all(op.sig())),
        report_{std::string(op.name())} {}

  CheckReport run() && {
    for (const Sample& sample : fixture_.options.samples) {
      const int count = static_cast<int>(sample.size());
      require(op_.sig().accepts_input_count(count), "a sample has ", count, " inputs for ",
              op_.sig());
    }
    for (std::size_t turn = 0; turn < typings_.size(); ++turn) try_typing(turn);
    if (!has_finite_outputs_ && report_.ok()) {
      note(Law::shapes, "no sample suits its types and gives finite outputs, so give it some");
    }
    return std::move(report_);
  }

 private:
  void try_typing(std::size_t turn) {
    const Typing& typing = typings_[turn];
    bool is_accepted = false;
    std::string refusal;
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      const Candidate& candidate = candidates_[i];
      const bool is_given = candidate.kind == Candidate::Kind::given;
      const bool is_due = is_given || !is_accepted || thorough_turn_ == turn ||
                          typings_.size() <= few_typings || i == turn % candidates_.size();
      if (!is_due || !is_wanted(typing, candidate.inputs)) continue;
      try {
        const Trial trial = prepare(typing, candidate, thorough_turn_.value_or(turn) == turn);
        thorough_turn_ = thorough_turn_.value_or(turn);
        is_accepted = true;
        apply_laws(trial);
      } catch (const Error& error) {
        if (is_given) note(Law::shapes, error.what());
        if (refusal.empty()) refusal = error.what();
      } catch (const std::exception& error) {
        note(Law::shapes, concat("its body threw: ", error.what()));
      }
    }
    if (!is_accepted && !refusal.empty())
      note(Law::shapes, "it runs on no sample: " + refusal + "; give .samples that it accepts");
  }

  bool is_wanted(const Typing& typing, const Sample& sample) const {
    std::vector<DType> dtypes;
    for (int i = 0; i < std::ssize(sample); ++i) dtypes.push_back(typing.input(i));
    return typing.suits(sample) && (!fixture_.options.takes || fixture_.options.takes(dtypes));
  }

  /// Draws inputs and computes the reference outputs. If those are not finite, it tries narrower
  /// distributions, to get inside the operator's domain.
  Trial prepare(const Typing& typing, const Candidate& candidate, bool is_thorough) {
    const auto make = [&](Distribution distribution) {
      return make_invocation(op_, fixture_.options.registry, typing, candidate.inputs,
                             distribution);
    };
    Invocation invocation = make(distribution_);
    Graph graph = invocation.graph();
    Tensors expected = run_with_red_zones(graph, invocation.inputs).outputs;
    for (const Distribution distribution : {Distribution::positive, Distribution::fractions}) {
      if (all_finite(expected)) break;
      invocation = make(distribution);
      graph = invocation.graph();
      expected = run_with_red_zones(graph, invocation.inputs).outputs;
      if (all_finite(expected) && !has_finite_outputs_) distribution_ = distribution;
    }

    // A lone result may be small by cancellation, which says nothing of the rounding in it.
    Tolerance tolerance{.floor = candidate.kind == Candidate::Kind::tiny ? 1.0 : 0.0};
    for (const Tensors* tensors : {&invocation.inputs, &expected}) {
      for (const Tensor& tensor : *tensors) {
        tolerance.relative = std::max(tolerance.relative, rounding_of(tensor.dtype()));
      }
    }
    tolerance.relative *= fixture_.options.slack;
    return {fixture_,         typing,
            candidate.inputs, std::move(invocation),
            std::move(graph), std::move(expected),
            tolerance,        is_thorough};
  }

  void apply_laws(const Trial& trial) {
    const auto is_empty = [](const Tensor& tensor) { return tensor.size() == 0; };
    has_finite_outputs_ |=
        all_finite(trial.expected) && std::ranges::none_of(trial.expected, is_empty);
    for (const auto& [law, name, check] : laws) {
      // Nothing else can be compared if two runs may differ, or if outputs are not fully written.
      if (law != Law::shapes && (op_.sig().traits.impure || has_failed(Law::shapes))) return;
      // Batching relies on what the other laws check, so it would only repeat their findings.
      if (law == Law::vmap && !report_.ok()) continue;
      if (has_failed(law) || std::ranges::count(fixture_.options.skip, law) > 0) continue;
      try {
        if (check(trial)) ++report_.passed[law];
      } catch (const std::exception& error) {
        note(law, concat("on ", trial.invocation, ": ", error.what()));
      }
    }
  }

  bool has_failed(Law law) const {
    return std::ranges::count(report_.failures, law, &CheckReport::Failure::law) > 0;
  }

  void note(Law law, std::string message) {
    if (!has_failed(law)) report_.failures.push_back({law, std::move(message)});
  }

  const Op& op_;
  Fixture fixture_;
  std::vector<Candidate> candidates_;
  std::vector<Typing> typings_;
  CheckReport report_;
  /// The first typing that ran, which is the one that gets the thorough trials.
  std::optional<std::size_t> thorough_turn_;
  bool has_finite_outputs_ = false;
  /// The distribution that first gave finite outputs. It is remembered because a trial with empty
  /// outputs cannot tell what is in the domain.
  Distribution distribution_ = Distribution::normal;
};

}  // namespace
}  // namespace detail::kit

CheckReport detail::check_operator(const Op& op, const CheckOptions& options,
                                   const Registry& names) {
  return kit::Checker(op, options, names).run();
}

std::string to_string(Law law) {
  using detail::kit::LawEntry;
  return std::string(std::ranges::find(detail::kit::laws, law, &LawEntry::law)->name);
}

std::string to_string(const CheckReport& report) {
  using detail::concat;
  std::string text;
  for (const auto& [law, message] : report.failures) {
    text += concat(report.name, " breaks the ", law, " law: ", message, "\n");
  }
  std::vector<std::string> held;
  std::vector<std::string_view> untried;
  for (const auto& [law, name, check] : detail::kit::laws) {
    if (std::ranges::count(report.failures, law, &CheckReport::Failure::law) > 0) continue;
    if (report.passed.contains(law)) {
      held.push_back(concat(name, " (", report.passed.at(law), ")"));
    } else {
      untried.push_back(name);
    }
  }
  if (!held.empty()) text += concat(report.name, " obeys: ", detail::join(held, ", "), "\n");
  if (!untried.empty()) text += concat("Not tried: ", detail::join(untried, ", "), "\n");
  return text;
}

}  // namespace tenon
