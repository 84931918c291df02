#pragma once

#include "print/kernel.hpp"
#include "print/source.hpp"

namespace tenon::detail::kernels::print {

/// Prints the values of a kernel, each in the outermost loop that its axes allow. Value 7 is `v7`,
/// and is an array of a thread's elements if it depends on a team axis. Array 2 is `a2`.
class ValuePrinter {
 public:
  using Body = std::function<void()>;
  enum class Write : std::uint8_t { set, add, add_atomically };

  ValuePrinter(const loops::Program& program, const LoopKernel& kernel,
               const std::vector<loops::Lifetime>& lifetimes);

  /// Prints what these need that can be computed here, and has not been.
  void compute(const Ids& roots);
  /// For an axis whose position is given.
  void define(Id axis, const std::string& position);
  /// Whether the axes that it depends on need no further loop.
  bool is_available(Id id) const;
  /// Prints a loop around `body`, and before it what `roots` need that is the same in each trip.
  /// `before` and `after` stand between that and the loop, and are skipped if it has no trips.
  void loop(Id axis, const Ids& roots, const Body& body, const Body& before = {},
            const Body& after = {});

  /// The team axis among these, or `none`.
  Id team_axis_in(const Ids& axes) const;
  Id team_axis_of(Id id) const { return team_axis_in(p_.axes_of(id)); }
  /// Within `each`, the value at the thread's element `e`.
  std::string ref(Id id) const;
  /// The same of any variable along a team axis, or along `none`.
  static std::string element(const std::string& name, Id axis);
  void declare(DType lane, const std::string& name, Id axis, const std::string& value = "");
  void each(Id axis, const std::string& statement);

  /// A `step` that is given replaces the position along the array's first axis.
  void read(Id access, const std::string& name, const std::string& step = "");
  /// `name` is a variable along `axis`.
  void write(Id access, Write how, Id axis, const std::string& name, const std::string& step = "");
  void barrier();

  Source source;
  /// The reads that take their value from a variable, and not from memory.
  std::map<Id, std::string> in_registers;
  /// What a scan loads before it computes that many steps.
  Ids early_reads;
  int steps_at_once = 1;
  /// The arrays that must be aligned to 16 bytes if the text's `is_aligned` is true.
  std::set<int> aligned_arrays;
  /// About how many instructions a thread runs for one task, with memory counted as several.
  double cost = 0;

 private:
  bool is_whole(Id axis) const;
  /// True for a reduction that needs a loop.
  bool is_loop(Id id) const;
  int held(Id axis) const { return axis == none ? 1 : kernel_.team_axes.at(axis).held(); }
  void charge(double weight, Id axis) { cost += trips_ * weight * held(axis); }
  Ids missing_values(const Ids& roots) const;
  void print_value(Id id);
  void print_positions(Id axis, const std::string& chunk);
  /// How many of the axis's positions one trip covers.
  int chunk_of(Id axis) const;
  void print_trips(Id axis, const Body& body);
  void print_steps(const Body& body);

  void print_reductions(const Ids& reductions);
  void accumulate(Id reduction);
  bool is_long_sum(Id reduction) const;
  void combine(Id reduction);

  /// Whether element `e` of a team axis is within its count.
  std::string mask(Id axis) const;
  std::string place(Id access, Id axis, const std::string& step) const;
  /// Returns false, and prints nothing, unless whole packs can be moved with one stride.
  bool move_packs(Id access, const char* verb, const std::string& name, const std::string& step);
  double access_cost(Id access) const;

  const loops::Program& p_;
  const LoopKernel& kernel_;
  const std::vector<loops::Lifetime>& lifetimes_;
  /// By value: whether its variable is in scope.
  std::vector<bool> is_printed_;
  double trips_ = 1;
};

}  // namespace tenon::detail::kernels::print
