/// Sorting, and the search for distinct rows. `headers/sorting.cuh` has the method.

#include "cuda/operators/step_list.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// The host's side of `sorting::Order`.
struct SortOrder {
  Operand x;
  std::int64_t size;
  std::int64_t length;
  bool descending;

  int key_bytes() const { return std::max(size_of(x.dtype), 4); }
  std::string type() const {
    return concat("sorting::Order<", x.dtype, ", u", 8 * key_bytes(), ", ", int{length > 1}, ">");
  }
  auto members() const { return std::tuple(x, size, length, descending); }
};

/// The host's side of `sorting::Runs`, without its address.
struct SortedRuns {
  std::int64_t length;
  std::int64_t per_row;

  auto members(const Operand& data) const {
    return std::tuple(data, Divisor(length), Divisor(per_row));
  }
};

/// Each row of `positions`, which is not empty, gets as many as it has room for.
void sort_into(const Operand& positions, const SortOrder& order, StepList& steps) {
  constexpr int tile = 2048;
  constexpr int threads = 512;
  require(order.size < std::numeric_limits<std::uint32_t>::max(), "a GPU cannot sort ", order.size,
          " elements in one row");
  const std::int64_t wanted = positions.shape.back();
  const std::int64_t rows = positions.size() / wanted;
  const int log_width = std::countr_zero(std::bit_ceil(std::min<std::uint64_t>(order.size, tile)));
  const std::int64_t width = std::int64_t{1} << log_width;

  RecycledVector<SortedRuns> passes{{std::min(wanted, width), ceil_div(order.size, width)}};
  std::int64_t most_items = 0;
  while (passes.back().per_row > 1) {
    const SortedRuns last = passes.back();
    most_items = std::max(most_items, rows * last.length * last.per_row);
    passes.push_back({std::min(wanted, 2 * last.length), ceil_div(last.per_row, 2)});
  }
  const Ints bytes{most_items, 2, order.key_bytes()};
  const std::array buffers{steps.temporary(DType::u8, bytes), steps.temporary(DType::u8, bytes)};
  const auto result_of = [&](std::size_t pass) {
    return passes[pass].members(pass + 1 == passes.size() ? positions : buffers[pass % 2]);
  };

  const std::int64_t runs = rows * passes[0].per_row;
  steps.launch({"sort_tiles", "sorting.cuh",
                concat("sorting::SortTiles<", order.type(), ", ", tile, ">"), threads},
               ceil_div(runs * width, tile) * threads, order.members(), runs, log_width,
               result_of(0));
  for (std::size_t pass = 1; pass < passes.size(); ++pass) {
    const std::int64_t count = rows * passes[pass].length * passes[pass].per_row;
    steps.launch({"merge_runs", "sorting.cuh", concat("sorting::MergeRuns<", order.type(), ">")},
                 count, order.members(), count, result_of(pass - 1), result_of(pass));
  }
}

}  // namespace

void add_steps(const SortCall& call, StepList& steps) {
  sort_into(call.positions, {call.x, call.x.shape.back(), 1, call.descending}, steps);
}

void add_steps(const UniqueCall& call, StepList& steps) {
  const std::int64_t size = call.rows.shape[0];
  if (size == 0) return steps.clear(call.distinct);
  const SortOrder order{call.rows, size, call.rows.shape[1], false};
  const Operand sorted = steps.temporary(DType::i64, {size});
  sort_into(sorted, order, steps);

  const std::tuple groups(order.members(), sorted, call.sorted);
  const Operand marks = steps.temporary(DType::i64, {size});
  steps.launch({"mark_groups", "sorting.cuh", concat("sorting::MarkGroups<", order.type(), ">")},
               size, groups, marks);
  const Operand totals = steps.running_sums(marks);
  steps.launch({"label_groups", "sorting.cuh", concat("sorting::LabelGroups<", order.type(), ">")},
               size, groups, totals, call.firsts, call.labels, call.counts, call.distinct);
}

}  // namespace tenon::detail::kernels::cuda
