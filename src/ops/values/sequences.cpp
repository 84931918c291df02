#include <tenon/ops/values/sequences.hpp>

#include "ops/values/sequence_table.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::sequences)&);

namespace ops {
namespace {

using detail::elements_as;
using detail::product;
using detail::RawTensor;
using detail::RawTensors;
using detail::rows_of;
using detail::TableRow;

std::int64_t& integer_in(const RawTensor& scalar) { return elements_as<std::int64_t>(scalar)[0]; }

std::int64_t size_of_tensor(const RawTensor& tensor) { return product(*tensor.shape); }

/// `places` is the length, or one more where the position is that of a gap.
std::int64_t checked_position(const RawTensor& given, std::int64_t length, std::int64_t places) {
  const std::int64_t position = integer_in(given);
  require(position >= -length && position < places, "position ", position,
          " is out of range for a sequence of length ", length);
  return position < 0 ? position + length : position;
}

const TableRow& row_at(const RawTensor& table, const RawTensor& position) {
  const std::span rows = rows_of(table);
  return rows[checked_position(position, std::ssize(rows), std::ssize(rows))];
}

void count_starts(std::span<TableRow> rows) {
  std::int64_t start = 0;
  for (TableRow& row : rows) {
    row.start = start;
    start = detail::checked_add(start, row.size());
  }
}

/// Fills a vector of any type from its start.
class ElementWriter {
 public:
  explicit ElementWriter(const RawTensor& target)
      : next_(static_cast<std::byte*>(target.data)),
        left_(size_of_tensor(target)),
        width_(size_of(target.dtype)) {}

  void copy(const RawTensor& source, std::int64_t first, std::int64_t count) {
    require(count <= left_, "the table of a sequence does not fit its elements");
    next_ = std::copy_n(static_cast<const std::byte*>(source.data) + first * width_, count * width_,
                        next_);
    left_ -= count;
  }
  void fill_with_zeros() { std::fill_n(next_, left_ * width_, std::byte{}); }

 private:
  std::byte* next_;
  std::int64_t left_;
  std::int64_t width_;
};

void write_shape(const Ints& shape, const RawTensor& sizes, const RawTensor& rank) {
  const std::span room = elements_as<std::int64_t>(sizes);
  std::fill(std::ranges::copy(shape, room.begin()).out, room.end(), 0);
  integer_in(rank) = shape.size();
}

/// The parts that a SplitToSequence cuts its axis into.
class Cuts {
 public:
  Cuts(const Ints& shape, std::int64_t axis, const RawTensor& split)
      : whole_(shape[Shape(shape).axis(axis)]),
        sizes_(elements_as<const std::int64_t>(split)),
        is_even_(split.shape->empty()) {
    require(split.shape->size() <= 1, "split must be a scalar or a vector, not ", *split.shape);
    std::int64_t total = 0;
    for (const std::int64_t size : sizes_) {
      require(size >= (is_even_ ? 1 : 0), "a part cannot have the size ", size);
      total = detail::checked_add(total, size);
    }
    require(is_even_ || total == whole_, "the parts add up to ", total, ", but the axis has ",
            whole_);
  }

  bool is_even() const { return is_even_; }
  std::int64_t count() const {
    return !is_even_ ? std::ssize(sizes_) : whole_ == 0 ? 0 : (whole_ - 1) / sizes_[0] + 1;
  }
  std::int64_t size(std::int64_t i) const {
    return is_even_ ? std::min(sizes_[0], whole_ - i * sizes_[0]) : sizes_[i];
  }

 private:
  std::int64_t whole_;
  std::span<const std::int64_t> sizes_;
  bool is_even_;
};

Ints joined_shape(const ConcatFromSequence& op, std::span<const TableRow> rows, int axis) {
  const Ints first = rows[0].shape();
  std::int64_t total = 0;
  for (const TableRow& row : rows) {
    Ints shape = row.shape();
    if (!op.new_axis && shape.size() == first.size())
      total = detail::checked_add(total, std::exchange(shape[axis], first[axis]));
    require(shape == first, "it cannot join ", first, " and ", row.shape(), " along ",
            op.new_axis ? "a new axis" : "that axis");
  }
  return first.slice(0, axis) + Ints{op.new_axis ? std::ssize(rows) : total} +
         first.slice(op.new_axis ? axis : axis + 1, first.size());
}

}  // namespace

void SequenceRow::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  rows_of(outputs[0])[0] = TableRow::of(0, *inputs[0].shape);
}

void SequenceStarts::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  std::ranges::copy(rows_of(inputs[0]), rows_of(outputs[0]).begin());
  count_starts(rows_of(outputs[0]));
}

void SequenceShapeAt::infer(Inference& types) const {
  types.refine_output(0, {rank >= 0 ? rank : max_rank});
}

void SequenceShapeAt::compute_raw(const void* self, RawTensors inputs, RawTensors outputs) {
  const int rank = detail::self<SequenceShapeAt>(self).rank;
  const TableRow& row = row_at(inputs[0], inputs[1]);
  require(rank < 0 || row.rank == rank, "the sequence holds a tensor of rank ", row.rank,
          ", but is declared with rank ", rank);
  write_shape(row.shape(), outputs[0], outputs[1]);
}

void SequenceAt::infer(Inference& types) const { types.refine_output(0, shape); }

void SequenceAt::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  const TableRow& row = row_at(inputs[0], inputs[2]);
  require(row.shape() == *outputs[0].shape, "the tensor is ", row.shape(), ", not ",
          *outputs[0].shape);
  ElementWriter(outputs[0]).copy(inputs[1], row.start, row.size_within(size_of_tensor(inputs[1])));
}

void SequenceInsert::infer(Inference& types) const {
  types.refine_output(1, {types.input(1)[0].extent() + types.input(3).volume()});
}

void SequenceInsert::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  const std::span rows = rows_of(inputs[0]);
  const std::int64_t at = checked_position(inputs[2], std::ssize(rows), std::ssize(rows) + 1);
  const std::span table = rows_of(outputs[0]);
  std::ranges::copy(rows.first(at), table.begin());
  table[at] = TableRow::of(0, *inputs[3].shape);
  std::ranges::copy(rows.subspan(at), table.begin() + at + 1);
  count_starts(table);

  const std::int64_t size = table[at].size_within(size_of_tensor(outputs[1]));
  const std::int64_t start = table[at].start;
  ElementWriter elements(outputs[1]);
  elements.copy(inputs[1], 0, start);
  elements.copy(inputs[3], 0, size);
  elements.copy(inputs[1], start, size_of_tensor(inputs[1]) - start);
}

void SequenceErase::infer(Inference& types) const {
  types.refine_output(0, {max(types.input(0)[0].extent() - 1, 0), detail::table_width});
}

void SequenceErase::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors outputs) {
  const std::span rows = rows_of(inputs[0]);
  const std::int64_t at = checked_position(inputs[2], std::ssize(rows), std::ssize(rows));
  const std::span table = rows_of(outputs[0]);
  std::ranges::copy(rows.subspan(at + 1), std::ranges::copy(rows.first(at), table.begin()).out);
  count_starts(table);

  const std::int64_t total = size_of_tensor(inputs[1]);
  const std::int64_t size = rows[at].size_within(total);
  const std::int64_t start = rows[at].start;
  ElementWriter elements(outputs[1]);
  elements.copy(inputs[1], 0, start);
  elements.copy(inputs[1], start + size, total - start - size);
  elements.fill_with_zeros();
  integer_in(outputs[2]) = total - size;
}

void SplitCount::compute_raw(const void* self, RawTensors inputs, RawTensors outputs) {
  integer_in(outputs[0]) =
      Cuts(*inputs[0].shape, detail::self<SplitCount>(self).axis, inputs[1]).count();
}

void SplitToSequence::infer(Inference& types) const {
  types.refine_output(0, {count, detail::table_width});
  types.refine_output(1, {types.input(0).volume()});
}

void SplitToSequence::compute_raw(const void* self, RawTensors inputs, RawTensors outputs) {
  const auto& op = detail::self<SplitToSequence>(self);
  const Ints& x = *inputs[0].shape;
  const Cuts cuts(x, op.axis, inputs[1]);
  require(cuts.count() == op.count, "it makes ", cuts.count(), " tensors, not ", op.count);
  const int axis = Shape(x).axis(op.axis);
  const Ints before = x.slice(0, axis);
  const Ints after = x.slice(axis + 1, x.size());
  const std::int64_t inner = product(after);
  const std::int64_t outer = size_of_tensor(inputs[0]) > 0 ? product(before) : 0;
  const bool drops = op.drops_axis && cuts.is_even();

  const std::span table = rows_of(outputs[0]);
  ElementWriter elements(outputs[1]);
  for (std::int64_t i = 0, first = 0; i < op.count; first += cuts.size(i++)) {
    const std::int64_t size = cuts.size(i);
    require(!drops || size == 1, "it cannot drop an axis of size ", size);
    table[i] = TableRow::of(outer * first * inner, before + (drops ? Ints{} : Ints{size}) + after);
    for (std::int64_t j = 0; j < outer; ++j)
      elements.copy(inputs[0], (j * x[axis] + first) * inner, size * inner);
  }
}

void ConcatFromSequence::compute_raw(const void* self, RawTensors inputs, RawTensors outputs) {
  const auto& op = detail::self<ConcatFromSequence>(self);
  const std::span rows = rows_of(inputs[0]);
  require(!rows.empty(), "the sequence is empty");
  const int axis = Shape::of_rank(rows[0].shape().size() + (op.new_axis ? 1 : 0)).axis(op.axis);
  const Ints shape = joined_shape(op, rows, axis);
  const std::int64_t total = size_of_tensor(inputs[1]);
  require(TableRow::of(0, shape).size() == total,
          "the table of a sequence does not fit its elements");
  write_shape(shape, outputs[1], outputs[2]);
  if (total == 0) return;

  // Each tensor is a matrix with this many rows, and they are put side by side.
  const std::int64_t outer = product(shape.slice(0, axis));
  const std::int64_t width = size_of(inputs[1].dtype);
  const auto* from = static_cast<const std::byte*>(inputs[1].data);
  auto* to = static_cast<std::byte*>(outputs[0].data);
  for (const TableRow& row : rows) {
    const std::int64_t bytes = row.size_within(total) / outer * width;
    for (std::int64_t j = 0; j < outer; ++j)
      std::copy_n(from + row.start * width + j * bytes, bytes, to + j * (total / outer) * width);
    to += bytes;
  }
}

void RequireElement::compute_raw(const void* /*self*/, RawTensors inputs, RawTensors /*outputs*/) {
  require(elements_as<const bool>(inputs[0])[0], "the optional value is empty");
}

}  // namespace ops
}  // namespace tenon
