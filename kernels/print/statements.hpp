#pragma once

#include "print/values.hpp"

namespace tenon::detail::kernels::print {

using loops::Statement;
using Statements = std::vector<Statement>;

/// Prints the statements of a kernel, with the loops around them.
class StatementPrinter {
 public:
  StatementPrinter(const loops::Program& program, const LoopKernel& kernel, ValuePrinter& values);

  /// None of them reads what another writes.
  void print(const Statements& statements);
  /// What they compute, unless a loop that may be empty stands in between, other than `entered`.
  Ids roots_of(const Statements& statements, Id entered = none) const;
  /// Sets or adds the variable of this name.
  void write_to_memory(const Statement& statement, const std::string& name);
  /// Whether each of the array's elements belongs to one thread of a team.
  bool is_spread_over_lanes(int array) const;

  /// The variable that stands for a statement's place, or an empty name if that is in memory.
  std::function<std::string(const Statement&)> register_of;
  // These are arrays.
  std::set<int> read;
  std::set<int> written;

 private:
  Id next_loop(const Statement& statement) const;
  bool is_private(int array) const;
  void print_write(const Statement& statement);

  const loops::Program& p_;
  const LoopKernel& kernel_;
  const loops::Stage& stage_;
  ValuePrinter& values_;
  int writes_ = 0;
};

}  // namespace tenon::detail::kernels::print
