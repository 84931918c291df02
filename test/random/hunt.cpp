#include "hunt.hpp"

#include <iomanip>
#include <iostream>
#include <set>

#include <tenon/tenon.hpp>

#include "ops/reductions/raising.hpp"
#include "pass/rewrite.hpp"

namespace tenon::test {
namespace {

using detail::concat;

/// Beyond this share of vacuous bounds, passing would say too little.
constexpr double most_vacuous = 0.1;

std::optional<std::string> error_of(const std::function<void()>& action) {
  try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

std::optional<std::string> fault_of(const Way& way, const Case& subject, const Oracle& oracle) {
  return error_of([&] { oracle.check(way.run(subject)); });
}

/// The fault and the graph, after dropping every step that the fault does not need.
std::string shrunk(const Way& way, Recipe recipe, HalfRounding rounding) {
  const auto describe = [&](const Recipe& steps) -> std::optional<std::string> {
    const Case subject = make_case(steps);
    const std::optional<Oracle> oracle = oracle_for(subject, rounding);
    const auto fault = oracle ? fault_of(way, subject, *oracle) : std::nullopt;
    return fault ? std::optional(concat(*fault, "\n", prune(subject.graph))) : std::nullopt;
  };
  for (std::size_t tried = recipe.size() + 1; recipe.size() < tried;) {
    tried = recipe.size();
    for (std::int64_t i = std::ssize(recipe) - 1; i >= 0; --i) {
      Recipe shorter = recipe;
      shorter.erase(shorter.begin() + i);
      if (describe(shorter)) recipe = std::move(shorter);
    }
  }
  return describe(recipe).value_or("the fault did not come again");
}

}  // namespace

std::optional<Oracle> oracle_for(const Case& subject, HalfRounding rounding) {
  if (subject.graph.outputs().empty()) return std::nullopt;
  try {
    return Oracle(subject.graph, subject.inputs, rounding);
  } catch (const Error& error) {
    if (error_of([&] { run_plainly(subject); })) return std::nullopt;
    fail("the oracle cannot run a graph that Tenon can: ", error.what());
  }
}

Hunt::Hunt(std::vector<Way> ways, HalfRounding rounding)
    : ways_(std::move(ways)), rounding_(rounding) {
  const auto note = [&](const std::vector<Rule>& rules) {
    for (const Rule& rule : rules) fired_[rule.name];
  };
  note(detail::raising::common_rules());
  note(ops::MatMul::raising_rules());
  for (const Op& op : Registry(builtins).all()) {
    if (op.record().rules != nullptr) note(op.record().rules());
  }
}

void Hunt::try_seed(std::uint64_t seed) {
  const Recipe recipe = recipe_for(seed);
  Case subject = make_case(recipe);
  const std::optional<Oracle> oracle = oracle_for(subject, rounding_);
  if (!oracle) return void(++invalid_);
  std::set<std::string> fired;
  subject.graph.attributes().set<detail::RuleListener>(
      detail::rule_listener, [&](const Rule& rule) { fired.insert(rule.name); });
  const auto failing = std::ranges::find_if(
      ways_, [&](const Way& way) { return fault_of(way, subject, *oracle).has_value(); });
  ++graphs_;
  nodes_ += subject.graph.size();
  strictness_.exact += oracle->strictness().exact;
  strictness_.vacuous += oracle->strictness().vacuous;
  for (const std::string& name : fired) ++fired_[name];
  const Way resizing{"at other sizes", [&](const Case& each) {
                       check_other_sizes(each, seed, backend_, resizings_);
                       return run_plainly(each);
                     }};
  if (failing == ways_.end() && !fault_of(resizing, subject, *oracle)) return;
  const Way& way = failing != ways_.end() ? *failing : resizing;
  ++faults_;
  std::cout << "Seed " << seed << ", " << way.name << ": " << shrunk(way, recipe, rounding_)
            << std::endl;  // NOLINT(performance-avoid-endl): a long run is watched.
}

bool Hunt::report() const {
  const auto graphs = static_cast<double>(graphs_);
  std::cout << std::fixed << std::setprecision(1) << graphs_ << " graphs of " << nodes_
            << " nodes: " << faults_ << " wrong. " << invalid_ << " more cannot run.\n"
            << "Of a graph's output elements, on average " << 100 * strictness_.exact / graphs
            << "% must be exact, and " << 100 * strictness_.vacuous / graphs
            << "% have a vacuous bound (the limit is " << 100 * most_vacuous << "%).\n"
            << resizings_.judged << " runs were at other sizes, and " << resizings_.on_first_plan
            << " of those needed no new plan.\n";
  for (const auto& [name, count] : fired_) std::cout << name << " fired in " << count << "\n";
  return faults_ == 0 && graphs_ > 5 * invalid_ && strictness_.vacuous <= most_vacuous * graphs &&
         2 * resizings_.on_first_plan > resizings_.judged;
}

}  // namespace tenon::test
