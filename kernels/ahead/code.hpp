#pragma once

/// C++ that is printed ahead of time, while it is collected. Each engine call becomes a *step*: a
/// function of pointers, whose sizes are constants. Steps with the same text are one function.
///
/// The files in `headers` are what steps are written in. They are copied into each printed source.

#include <map>
#include <unordered_map>

#include "engine/engines.hpp"
#include "print/source.hpp"

namespace tenon::detail::kernels::ahead {

using print::Source;

class Code {
 public:
  /// Scratch space is part of the arena.
  static constexpr int arena = 0;
  static constexpr int weights = 1;
  static constexpr int state = 2;
  /// The weights start with room for what tells whose they are.
  static constexpr int reserved_bytes = 64;

  /// `pointer` is an expression.
  Address add_buffer(std::string pointer);
  /// Adds bytes to the weights, unless they are there already.
  Address add_weights(std::string_view bytes);
  /// The same elements. If they are constant, they are now among the weights.
  Address resident(const Operand& operand);
  /// An expression for its first element.
  std::string pointer(const Operand& operand);

  /// Prints a call of a step with these statements, in which the operands are `a0`, `a1` and so on.
  /// If it has a `failure`, it returns whether it went well.
  void call(const Source& step, const std::vector<Operand>& operands,
            std::string_view failure = {});
  /// Prints a return with an error that names the `node`.
  void fail_if(std::string_view condition, std::string_view message);

  const std::string& steps() const { return steps_; }
  const std::string& weight_bytes() const { return weights_; }

  /// The functions that call the steps.
  Source body;
  /// What is being printed, as in `Conv "stem"`.
  std::string node;

 private:
  std::vector<std::string> buffers_{"arena", "weights", "state"};
  std::string steps_;
  /// By their text.
  std::map<std::string, std::size_t> step_numbers_;
  std::string weights_ = std::string(reserved_bytes, '\0');
  /// By the hash of their bytes.
  std::unordered_multimap<std::size_t, std::int64_t> weight_offsets_;
};

/// The text with only such characters as mean themselves in a comment, or between quotes if
/// `in_literal`. The others become octal escapes. It never ends in a backslash.
std::string escaped(std::string_view text, bool in_literal);

/// The type that printed code holds an element in, or its real part.
DType storage_type(DType dtype);

/// The text of one of the files in `headers`.
std::string_view header_text(std::string_view name);

}  // namespace tenon::detail::kernels::ahead
