#pragma once

#include "engine/device.hpp"
#include "engine/engines.hpp"

namespace tenon::detail {

/// What is left of each memory's arena, by memory.
using Arenas = RecycledVector<Scratch>;

/// A dense operand and the memory that holds it. A constant is at hand in every memory.
struct Located {
  Operand operand;
  int memory;
};

/// The steps of a node whose operands need not be in the memory where it runs.
class Staging {
 public:
  /// The steps will be given the frame of `home`, and the node runs in `site`.
  Staging(int home, int site, Arenas& arenas) : home_(home), site_(site), arenas_(arenas) {}

  bool is_at_hand(const Located& tensor) const;
  /// Each returns an operand in `site`: the same one, or scratch space that is copied as needed.
  Operand read(const Located& tensor);
  Operand write(const Located& tensor);
  Operand update(const Located& tensor);
  /// Copies straight from one memory to another.
  void transfer(const Located& from, const Located& to);

  /// Whether anything is copied. The host then waits for a device.
  bool transfers() const { return !before_.empty() || !after_.empty(); }
  /// The node's own steps, which run in `site`, between the copies.
  RecycledVector<Step> around(RecycledVector<Step> steps) const;

 private:
  Located temporary(const Operand& like);
  Step transfer_step(const Located& from, const Located& to) const;

  int home_;
  int site_;
  Arenas& arenas_;
  RecycledVector<Step> before_;
  RecycledVector<Step> after_;
};

}  // namespace tenon::detail
