#pragma once

#include <algorithm>
#include <span>

#include "engine/formula.hpp"

namespace tenon::detail::kernels {

inline std::span<const std::int32_t> arguments_of(const Instruction& instruction) {
  return {instruction.arguments, static_cast<std::size_t>(arity(instruction.primitive))};
}

/// How often each value is read on the way to a result. A value with no reader is dead.
inline RecycledVector<int> count_readers(const Formula& formula) {
  RecycledVector<int> readers(formula.code.size());
  for (const int result : formula.results) ++readers[result];
  for (auto i = std::ssize(formula.code) - 1; i >= 0; --i) {
    if (readers[i] == 0) continue;
    for (const int argument : arguments_of(formula.code[i])) ++readers[argument];
  }
  return readers;
}

/// A register for each live value, reused after its last reader and never by that reader.
struct Registers {
  static constexpr int dead = -1;

  RecycledVector<int> of;
  int count = 0;

  [[gnu::cold]] explicit Registers(const Formula& formula) : of(formula.code.size(), dead) {
    RecycledVector<int> readers = count_readers(formula);
    RecycledVector<int> unused;
    for (std::size_t i = 0; i < of.size(); ++i) {
      if (readers[i] == 0) continue;
      if (unused.empty()) unused.push_back(count++);
      of[i] = unused.back();
      unused.pop_back();
      for (const int argument : arguments_of(formula.code[i])) {
        if (--readers[argument] == 0) unused.push_back(of[argument]);
      }
    }
  }
};

}  // namespace tenon::detail::kernels
