#pragma once

/// The kernels that ONNX's sequences and optionals need, where plain operators cannot stand in.
///
/// A *packed* sequence is two tensors. Its *elements* are a vector that holds all its tensors, one
/// after another. Its *table* has a row for each: where it starts, its rank, and then its sizes.
/// A negative position counts from the end.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct SequenceRow {
  static constexpr auto sig = signature({.name = "SequenceRow",
                                         .inputs = {"unread x: any"},
                                         .outputs = {"table: i64[1, 18]"},
                                         .doc = "The table of a sequence that holds only x."});

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct SequenceStarts {
  static constexpr auto sig =
      signature({.name = "SequenceStarts",
                 .inputs = {"rows: i64[n, 18]"},
                 .outputs = {"table: i64[n, 18]"},
                 .doc = "Makes one table of the rows of several, by counting the starts again."});

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct SequenceShapeAt {
  static constexpr auto sig =
      signature({.name = "SequenceShapeAt",
                 .inputs = {"table: i64[n, 18]", "position: i64[]"},
                 .outputs = {"sizes: i64[room] // Zeros follow them.", "rank: i64[1]"},
                 .doc = "The shape of one tensor of a sequence."});
  int rank = -1;
  static constexpr auto attrs =
      fields(field("rank", &SequenceShapeAt::rank,
                   {.min = -1, .max = max_rank, .doc = "That which it must have. -1 means any."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct SequenceAt {
  static constexpr auto sig =
      signature({.name = "SequenceAt",
                 .types = {"T: any"},
                 .inputs = {"table: i64[n, 18]", "elements: T[m]", "position: i64[]"},
                 .outputs = {"y: T"},
                 .doc = "One tensor of a sequence."});
  Ints shape{};
  static constexpr auto attrs =
      fields(field("shape", &SequenceAt::shape, {.min = 0, .doc = "That which it must have."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct SequenceInsert {
  static constexpr auto sig =
      signature({.name = "SequenceInsert",
                 .types = {"T: any"},
                 .inputs = {"table: i64[n, 18]", "elements: T[m]", "position: i64[]", "x: T"},
                 .outputs = {"new_table: i64[n + 1, 18]", "new_elements: T[k]"},
                 .doc = "A sequence with one more tensor."});

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct SequenceErase {
  static constexpr auto sig = signature(
      {.name = "SequenceErase",
       .types = {"T: any"},
       .inputs = {"table: i64[n, 18]", "elements: T[m]", "position: i64[]"},
       .outputs = {"new_table: i64[k, 18]", "new_elements: T[m]", "count: i64[1]"},
       .doc = "A sequence without one of its tensors. The elements beyond the count are zeros."});

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct SplitCount {
  static constexpr auto sig = signature({.name = "SplitCount",
                                         .inputs = {"unread x: any", "split: i64"},
                                         .outputs = {"count: i64[]"},
                                         .doc = "How many tensors a SplitToSequence makes."});
  std::int64_t axis = 0;
  static constexpr auto attrs = fields(field("axis", &SplitCount::axis));

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct SplitToSequence {
  static constexpr auto sig = signature(
      {.name = "SplitToSequence",
       .types = {"T: any"},
       .inputs = {"x: T", "split: i64 // The size of each part, or a scalar for all of them."},
       .outputs = {"table: i64[count, 18]", "elements: T[m]"},
       .doc = "Cuts a tensor along an axis into a sequence."});
  std::int64_t axis = 0;
  bool drops_axis = false;
  std::int64_t count = 0;
  static constexpr auto attrs = fields(
      field("axis", &SplitToSequence::axis),
      field("drops_axis", &SplitToSequence::drops_axis, {.doc = "It does so only for a scalar."}),
      field("count", &SplitToSequence::count, {.min = 0, .doc = "What SplitCount gives."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct ConcatFromSequence {
  static constexpr auto sig = signature(
      {.name = "ConcatFromSequence",
       .types = {"T: any"},
       .inputs = {"table: i64[n, 18]", "elements: T[m]"},
       .outputs = {"flat: T[m]", "sizes: i64[16] // Zeros follow them.", "rank: i64[1]"},
       .doc =
           "Joins the tensors of a sequence along an axis, and gives the result's shape apart."});
  std::int64_t axis = 0;
  bool new_axis = false;
  static constexpr auto attrs = fields(field("axis", &ConcatFromSequence::axis),
                                       field("new_axis", &ConcatFromSequence::new_axis));

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct RequireElement {
  static constexpr auto sig = signature({.name = "RequireElement",
                                         .inputs = {"is_present: bool[]"},
                                         .traits = {.impure = true},
                                         .doc = "Fails the run if an optional value is empty."});

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

inline constexpr auto sequences =
    operators<SequenceRow, SequenceStarts, SequenceShapeAt, SequenceAt, SequenceInsert,
              SequenceErase, SplitCount, SplitToSequence, ConcatFromSequence, RequireElement>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::sequences)&);

}  // namespace tenon
