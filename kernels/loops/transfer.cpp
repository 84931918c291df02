/// Moves blocks between buffers and arrays. Every position is checked here, and nowhere else.

#include "loops/transfer.hpp"

#include "portable/map.hpp"

namespace tenon::detail::loops {
namespace {

using Position = Transfer::Position;

/// Stands for the offset of an element that is outside an array of `Boundary::zero`.
constexpr std::int64_t outside = std::numeric_limits<std::int64_t>::min() / 2;

std::int64_t wrapping_add(std::int64_t a, std::int64_t b) { return evaluate(Primitive::add, a, b); }

bool is_inside(std::int64_t position, std::int64_t size) {
  return static_cast<std::uint64_t>(position) < static_cast<std::uint64_t>(size);
}

template <class From, class To>
void add_run(const std::byte* from, std::int64_t /*from_stride*/, std::byte* to,
             std::int64_t to_stride, std::int64_t count) {
  const auto* x = reinterpret_cast<const From*>(from);
  auto* y = reinterpret_cast<To*>(to);
  if (to_stride == 1) {
    for (std::int64_t i = 0; i < count; ++i) y[i] += x[i];
  } else {
    for (std::int64_t i = 0; i < count; ++i) y[i * to_stride] += x[i];
  }
}

/// Calls `f<From, To>()` with the types that a buffer is added to an array in.
template <class F>
auto with_sum_types(DType lane, DType array, const F& f) {
  if (!is_float(lane)) return f.template operator()<std::uint64_t, std::uint64_t>();
  if (lane == DType::f64) return f.template operator()<double, double>();
  return array == DType::f64 ? f.template operator()<float, double>()
                             : f.template operator()<float, float>();
}

class BlockMover {
 public:
  BlockMover(const Transfer& transfer, const TaskState& state, const Machines& machines)
      : t_(transfer),
        state_(state),
        machines_(machines),
        buffer_(state.schedule.buffers[transfer.buffer]),
        array_(state.arrays[transfer.array]) {}

  void run() {
    if (t_.kind == Transfer::Kind::read) {
      if (!t_.strides_in_place.empty() && try_in_place()) return;
      state_.views[t_.buffer] = {state_.memory + buffer_.offset, buffer_.strides.data()};
    }
    state_.for_each_position(buffer_.axes, 2, [&] { move_rows(); });
  }

 private:
  /// For the first lane of the current row, without a part that differs between lanes.
  std::int64_t first_of(const Position& position) const {
    std::int64_t first = position.constant;
    for (const auto& [axis, coefficient] : position.terms)
      first += coefficient * (state_.cursors[axis].start + state_.cursors[axis].at);
    if (position.computed < 0 || position.is_scattered) return first;
    return wrapping_add(first,
                        *reinterpret_cast<const std::int64_t*>(state_.at(position.computed)));
  }

  std::int64_t offset_of(const Position& position, std::int64_t place) const {
    return is_inside(place, position.size) ? place * position.stride
                                           : offset_beyond(position, place);
  }

  [[gnu::noinline]] std::int64_t offset_beyond(const Position& position, std::int64_t place) const {
    const std::int64_t size = position.size;
    const auto modulo = [&](std::int64_t period) {
      return place % period + (place % period < 0 ? period : 0);
    };
    if (position.boundary == Boundary::zero) return outside;
    const bool counts_from_end =
        position.boundary == Boundary::checked && place < 0 && place >= -size;
    if (size == 0 || (position.boundary <= Boundary::strict && !counts_from_end)) {
      const Program& program = state_.program;
      fail("position ", place, " is out of range for axis ", &position - t_.positions.data(),
           " of ", program.name, "'s ", program.arrays[t_.array].name, ", which has size ", size);
    }
    if (position.boundary == Boundary::clamp || size == 1)
      return place < 0 ? 0 : (size - 1) * position.stride;
    if (position.boundary != Boundary::reflect) return modulo(size) * position.stride;
    const std::int64_t phase = modulo(2 * size - 2);
    return (phase < size ? phase : 2 * size - 2 - phase) * position.stride;
  }

  /// Whether a position that differs within the block is within range all over it.
  bool stays_inside(const Position& position, std::int64_t first) const {
    if (!is_inside(first, position.size)) return false;
    std::int64_t low = first;
    std::int64_t high = first;
    for (const auto& [axis, coefficient] : position.terms)
      (coefficient < 0 ? low : high) +=
          coefficient * (state_.cursors[axis].count - 1 - state_.cursors[axis].at);
    return low >= 0 && high < position.size;
  }

  bool try_in_place() const {
    std::int64_t offset = 0;
    for (const Position& position : t_.positions) {
      const std::int64_t first = first_of(position);
      if (!position.is_uniform && !stays_inside(position, first)) return false;
      const std::int64_t own = offset_of(position, first);
      if (own == outside) return false;
      offset += own;
    }
    state_.views[t_.buffer] = {array_ + offset, t_.strides_in_place.data()};
    return true;
  }

  /// The distance between the block's rows in the array, if they are alike in all else.
  std::optional<std::int64_t> row_stride(int rows) const {
    std::int64_t stride = 0;
    for (const Position& position : t_.positions) {
      if (position.computed >= 0 && state_.views[position.computed].strides[rows] != 0)
        return std::nullopt;
      const auto term =
          std::ranges::find(position.terms, rows, &std::pair<int, std::int64_t>::first);
      if (term == position.terms.end()) continue;
      if (position.is_scattered || !stays_inside(position, first_of(position))) return std::nullopt;
      stride += term->second * position.stride;
    }
    return stride;
  }

  void move_rows() {
    if (buffer_.axes.size() < 2) return move_row();
    TaskState::Cursor& rows = state_.cursors[buffer_.axes[1]];
    if (const std::optional<std::int64_t> stride = row_stride(buffer_.axes[1])) {
      alike_ = {rows.count, *stride, buffer_.strides[buffer_.axes[1]]};
      return move_row();
    }
    alike_ = {};
    for (; rows.at < rows.count; ++rows.at) move_row();
    rows.at = 0;
  }

  /// Calls `f(array, row)` for the current row and those that are like it.
  template <class F>
  void for_rows_alike(std::byte* array, std::byte* row, const F& f) const {
    for (std::int64_t i = 0; i < alike_.count; ++i)
      f(array + i * alike_.in_array, row + i * alike_.in_buffer);
  }

  /// The lanes from `low` up to `high` are evenly spaced in the array, and move as one run.
  void move_row() const {
    const std::int64_t count = state_.lanes(buffer_.axes);
    std::int64_t firsts[max_rank];
    std::int64_t low = 0;
    std::int64_t high = count;
    for (std::int64_t* first = firsts; const Position& position : t_.positions) {
      const std::int64_t place = *first++ = first_of(position);
      if (position.is_scattered ||
          (position.step != 0 && !is_inside(place / 2 + (1LL << 58), 1LL << 59))) {
        high = 0;
      } else if (position.step == 1) {
        low = std::max(low, -place);
        high = std::min(high, position.size - place);
      } else if (position.step != 0) {
        // A reversed axis is the same seen from its other end.
        const std::int64_t from = position.step > 0 ? place : position.size - 1 - place;
        low = std::max(low, ceil_div(std::max<std::int64_t>(-from, 0), std::abs(position.step)));
        high = std::min(high, ceil_div(std::max<std::int64_t>(position.size - from, 0),
                                       std::abs(position.step)));
      }
    }
    if (low >= high) return move_each(firsts, 0, count);
    if (low > 0) move_each(firsts, 0, low);
    move_run(firsts, low, high);
    if (high < count) move_each(firsts, high, count);
  }

  void move_run(const std::int64_t* first, std::int64_t low, std::int64_t high) const {
    std::int64_t offset = 0;
    for (const Position& position : t_.positions)
      offset = std::max(offset + offset_of(position, *first++ + low * position.step), outside);
    const bool reads = t_.kind == Transfer::Kind::read;
    const bool adds = t_.kind == Transfer::Kind::add;
    const std::int64_t count = high - low;
    const std::int64_t bytes = size_of(buffer_.lane);
    const auto each_row = [&](const auto& f) {
      for_rows_alike(array_ + std::max<std::int64_t>(offset, 0), state_.at(t_.buffer) + low * bytes,
                     f);
    };
    if (offset < 0) {
      if (reads)
        each_row([&](std::byte*, std::byte* lanes) { std::memset(lanes, 0, count * bytes); });
    } else if (t_.lane_stride == 1 && !adds && t_.dtype == buffer_.lane) {
      each_row([&](std::byte* elements, std::byte* lanes) {
        std::memcpy(reads ? lanes : elements, reads ? elements : lanes, count * bytes);
      });
    } else if (reads) {
      each_row([&](std::byte* elements, std::byte* lanes) {
        t_.move(elements, t_.lane_stride, lanes, 1, count);
      });
    } else if (t_.lane_stride == 1 && adds && is_float(t_.dtype) && t_.dtype != buffer_.lane) {
      each_row([&](std::byte* elements, std::byte* lanes) {
        machines_.add_widely()(reinterpret_cast<double*>(elements), reinterpret_cast<float*>(lanes),
                               count);
      });
    } else {
      each_row([&](std::byte* elements, std::byte* lanes) {
        t_.move(lanes, 1, elements, t_.lane_stride, count);
      });
    }
  }

  /// Fills `state_.offsets` for these lanes. That of an element outside the array is negative.
  void locate(const std::int64_t* first, std::int64_t low, std::int64_t high) const {
    std::int64_t* offsets = state_.offsets;
    std::fill(offsets + low, offsets + high, 0);
    for (const Position& position : t_.positions) {
      const auto* computed =
          position.is_scattered
              ? reinterpret_cast<const std::int64_t*>(state_.at(position.computed))
              : nullptr;
      const std::int64_t size = position.size;
      const std::int64_t stride = position.stride;
      const std::int64_t step = position.step;
      std::int64_t affine = wrapping_add(*first++, low * step);
      for (std::int64_t i = low; i < high; ++i, affine = wrapping_add(affine, step)) {
        const std::int64_t place = computed != nullptr ? wrapping_add(affine, computed[i]) : affine;
        if (is_inside(place, size)) [[likely]] {
          offsets[i] += place * stride;
        } else {
          offsets[i] = std::max(offsets[i] + offset_beyond(position, place), outside);
        }
      }
    }
  }

  void move_each(const std::int64_t* firsts, std::int64_t low, std::int64_t high) const {
    locate(firsts, low, high);
    const std::int64_t bytes = size_of(buffer_.lane);
    // Calls `f(element, row, lane)`. The element is null if it is outside the array.
    const auto each_lane = [&, offsets = state_.offsets](const auto& f) {
      for_rows_alike(array_, state_.at(t_.buffer), [=](std::byte* array, std::byte* row) {
        for (std::int64_t i = low; i < high; ++i)
          f(offsets[i] >= 0 ? array + offsets[i] : nullptr, row, i);
      });
    };
    const auto gather = [&]<class Bits>(Bits /*type*/) {
      each_lane([](const std::byte* element, std::byte* row, std::int64_t i) {
        Bits bits = 0;
        if (element != nullptr) std::memcpy(&bits, element, sizeof bits);
        std::memcpy(row + i * sizeof bits, &bits, sizeof bits);
      });
    };
    if (t_.kind == Transfer::Kind::add) {
      with_sum_types(buffer_.lane, t_.dtype, [&]<class From, class To>() {
        each_lane([](std::byte* element, const std::byte* row, std::int64_t i) {
          if (element != nullptr)
            *reinterpret_cast<To*>(element) += reinterpret_cast<const From*>(row)[i];
        });
      });
    } else if (t_.kind == Transfer::Kind::set) {
      each_lane([&](std::byte* element, const std::byte* row, std::int64_t i) {
        if (element != nullptr) t_.move(row + i * bytes, 1, element, 1, 1);
      });
    } else if (t_.dtype != buffer_.lane) {
      alignas(double) const std::byte zero[sizeof(double)]{};
      each_lane([&](const std::byte* element, std::byte* row, std::int64_t i) {
        t_.move(element != nullptr ? element : zero, 1, row + i * bytes, 1, 1);
      });
    } else {
      bytes == 4 ? gather(std::uint32_t{}) : gather(std::uint64_t{});
    }
  }

  struct RowsAlike {
    std::int64_t count = 1;
    /// In bytes, from one to the next.
    std::int64_t in_array = 0;
    std::int64_t in_buffer = 0;
  };

  const Transfer& t_;
  const TaskState& state_;
  const Machines& machines_;
  const Buffer& buffer_;
  std::byte* array_;
  RowsAlike alike_;
};

}  // namespace

void complete_transfer(Transfer& transfer, const std::vector<Buffer>& buffers) {
  const Buffer& buffer = buffers[transfer.buffer];
  const int lanes = buffer.axes.empty() ? -1 : buffer.axes[0];
  // One more than the axes, so that it is not empty even without any.
  std::vector<std::int64_t> strides(buffer.strides.size() + 1);
  bool is_affine = true;
  for (Position& position : transfer.positions) {
    for (const auto& [axis, coefficient] : position.terms) {
      if (!contains(buffer.axes, axis)) continue;
      strides[axis] += coefficient * position.stride;
      position.is_uniform = false;
      if (axis == lanes) position.step = coefficient;
    }
    if (position.computed < 0 || buffers[position.computed].axes.empty()) continue;
    position.is_scattered = buffers[position.computed].axes[0] == lanes;
    position.is_uniform = is_affine = false;
  }
  transfer.lane_stride = lanes < 0 ? 1 : strides[lanes] / size_of(transfer.dtype);
  if (is_affine && transfer.dtype == buffer.lane && transfer.lane_stride == 1)
    transfer.strides_in_place = strides;

  if (transfer.kind == Transfer::Kind::add) {
    transfer.move = with_sum_types(
        buffer.lane, transfer.dtype,
        []<class From, class To>() -> kernels::Conversion { return add_run<From, To>; });
  } else if (transfer.kind == Transfer::Kind::set) {
    transfer.move = kernels::find_conversion(buffer.lane, transfer.dtype);
  } else {
    transfer.move = kernels::find_conversion(transfer.dtype, buffer.lane);
  }
}

void run_transfer(const Transfer& transfer, const TaskState& state, const Machines& machines) {
  BlockMover(transfer, state, machines).run();
}

}  // namespace tenon::detail::loops
