#pragma once

/// What a `Program` is: its one plan, or the plans that inputs have needed so far, and a graph or a
/// file that others come from.

#include <list>

#include <tenon/runtime/compile.hpp>

#include "plan/plan.hpp"
#include "runtime/target.hpp"

namespace tenon::detail {

/// What all the plans of a program have in common.
struct Interface {
  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;
  std::vector<NamedType> variables;
  std::vector<Tensor> initial_values;
  std::map<std::string, std::int64_t> bounds;
};

/// Plans that were made earlier, which are read as inputs come to need them.
class SavedPlans {
 public:
  virtual ~SavedPlans() = default;

  virtual const Interface& interface() const = 0;
  virtual const std::shared_ptr<const Target>& target() const = 0;
  virtual std::size_t count() const = 0;
  virtual std::shared_ptr<const Plan> at(std::size_t i) const = 0;
  /// Returns the position of one that admits the tensors. Throws if there is none.
  virtual std::size_t find(std::span<const Tensor> tensors) const = 0;
};

class Plans {
 public:
  /// For a plan that takes all the inputs that its types admit.
  Plans(std::shared_ptr<const Plan> plan, std::shared_ptr<const Target> target);
  /// For a folded graph whose inputs have open sizes. It keeps the `capacity` most recent plans.
  Plans(Graph graph, CompileOptions options, int capacity);
  explicit Plans(std::shared_ptr<const SavedPlans> saved);

  const std::shared_ptr<const Target>& target() const { return target_; }
  const std::vector<NamedType>& inputs() const { return inputs_; }
  const std::vector<NamedType>& outputs() const { return outputs_; }
  const std::vector<NamedType>& variables() const { return variables_; }
  /// One for each variable, which is null for zeros.
  std::vector<Tensor> initial_values() const;
  bool has_fixed_inputs() const { return has_fixed_inputs_; }
  /// What plans are made from, if the inputs decide.
  const Graph& graph() const { return source_->graph; }
  /// Null unless they come from a file instead.
  const SavedPlans* saved() const { return saved_.get(); }
  /// Null if the inputs decide.
  const std::shared_ptr<const Plan>& only() const { return only_; }
  /// The most recently used first.
  std::vector<std::shared_ptr<const Plan>> kept() const;
  int compiled() const { return compiled_; }

  /// Sets of inputs without elements. The first has the upper bounds as its sizes, and each next
  /// one lowers the largest to a power of two, down to 1. There are none unless all open sizes have
  /// bounds.
  std::vector<std::vector<Tensor>> inputs_within_bounds() const;
  /// Throws unless the tensors fit the inputs' types and bounds.
  void check(std::span<const Tensor> tensors) const;
  /// Finds or makes a plan for inputs that have been checked. It reads none of their elements.
  std::shared_ptr<const Plan> for_inputs(std::span<const Tensor> tensors, bool fixes_sizes = false);
  /// Makes the plan that the first run will probably need, and returns inputs without elements that
  /// it takes. It leaves small models alone, where a wrong guess would double the time to compile.
  std::optional<std::vector<Tensor>> plan_for_likely_inputs();

 private:
  /// An axis of an input that has an upper bound.
  struct Bound {
    std::size_t input;
    int axis;
    std::int64_t most;
  };

  struct Kept {
    std::shared_ptr<const Plan> plan;
    /// Such a plan may round otherwise than the open one, so it never stands in for that.
    bool was_fixed_on_request;
  };

  void find_bounds(const std::map<std::string, std::int64_t>& bounds);
  bool is_unbounded_batch(std::size_t input, int axis, int rank) const;
  std::shared_ptr<const Plan> open_plan(std::span<const Tensor> tensors) const;
  std::shared_ptr<const Plan> fixed_plan(std::span<const Tensor> tensors) const;
  std::shared_ptr<const Plan> find_or_make(std::span<const Tensor> tensors, bool fixes_sizes);
  std::shared_ptr<const Plan> find_or_read(std::span<const Tensor> tensors, bool fixes_sizes);
  std::shared_ptr<const Plan> find_kept(std::span<const Tensor> tensors, bool fixes_sizes);
  void keep(Kept made);

  std::shared_ptr<const Target> target_;
  std::vector<NamedType> inputs_;
  std::vector<NamedType> outputs_;
  std::vector<NamedType> variables_;
  std::shared_ptr<const Plan> only_;
  bool has_fixed_inputs_ = false;

  struct Source {
    Graph graph;
    CompileOptions options;
  };
  std::unique_ptr<const Source> source_;
  std::shared_ptr<const SavedPlans> saved_;
  std::size_t capacity_ = std::numeric_limits<std::size_t>::max();
  /// Set along with one of those two, so that a program which makes no plans links no pass.
  decltype(&Plans::find_or_make) find_or_make_ = nullptr;
  std::vector<Bound> bounds_;
  mutable Guarded<std::list<Kept>> recent_;
  std::atomic<int> compiled_ = 0;
};

/// Spares the first run of a program with open sizes the work of planning and of packing weights.
Program prepared_ahead(Program program);
/// `compile` without that, and with a limit on the plans that are kept.
Program compile_keeping(Graph graph, const CompileOptions& options, int capacity);
/// The same for a folded graph.
Program compile_folded(Graph graph, const CompileOptions& options, int capacity);
/// The same if its inputs have fixed sizes, so that it has one plan.
Program compile_once(Graph graph, const CompileOptions& options);

/// Throws unless there is a tensor that fits each of `expected`. `role` is "input", say.
void check_tensors(std::string_view role, const std::vector<NamedType>& expected,
                   std::span<const Tensor> tensors);
void check_count(std::string_view role, const std::vector<NamedType>& expected, std::size_t count);

std::vector<Tensor> in_order(const std::vector<NamedType>& inputs, const NamedTensors& tensors);
NamedTensors by_name(const std::vector<NamedType>& outputs, const std::vector<Tensor>& tensors);

}  // namespace tenon::detail
