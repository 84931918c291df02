/// The kernels that put elements in order. They sort positions, within their own outputs.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <tenon/op/workspace.hpp>
#include <tenon/ops/selection.hpp>

namespace tenon::ops {
namespace {

using detail::RawTensor;
using Positions = std::span<std::int64_t>;

/// An integer that orders as the value does.
template <class T>
std::uint64_t key_of(T value) {
  constexpr std::uint64_t sign = std::uint64_t{1} << 63U;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::uint64_t>(+value) ^ (std::is_same_v<T, std::uint64_t> ? 0 : sign);
  } else {
    const auto real = detail::convert<double>(value);
    if (std::isnan(real)) return ~std::uint64_t{0};
    // Adding 0 turns -0 into 0.
    const auto bits = std::bit_cast<std::uint64_t>(real + 0.0);
    return (bits & sign) != 0 ? ~bits : bits | sign;
  }
}

/// A tensor's elements as keys, so that one sort serves every type.
class Keys {
 public:
  explicit Keys(const RawTensor& x) : data_(x.data) {
    visit(x.dtype, [&]<class T>(std::type_identity<T>) {
      read_ = [](const void* data, std::int64_t i) {
        return key_of(static_cast<const T*>(data)[i]);
      };
    });
  }
  std::uint64_t operator[](std::int64_t i) const { return read_(data_, i); }

 private:
  const void* data_;
  std::uint64_t (*read_)(const void*, std::int64_t) = nullptr;
};

Positions positions_in(const RawTensor& y) {
  return {static_cast<std::int64_t*>(y.data), static_cast<std::size_t>(detail::product(*y.shape))};
}

/// Fills `best`, which is not empty, with the first of `size` positions in the order of their keys.
void select(Positions best, std::int64_t size, const auto& key) {
  const auto before = [&](std::int64_t a, std::int64_t b) {
    return std::pair(key(a), a) < std::pair(key(b), b);
  };
  std::iota(best.begin(), best.end(), std::int64_t{0});
  std::ranges::make_heap(best, before);
  std::uint64_t worst = key(best.front());
  for (std::int64_t i = std::ssize(best); i < size; ++i) {
    if (key(i) >= worst) continue;
    std::ranges::pop_heap(best, before);
    best.back() = i;
    std::ranges::push_heap(best, before);
    worst = key(best.front());
  }
  std::ranges::sort(best, before);
}

/// The same in linear time, for masks.
void select_flags(Positions best, std::span<const bool> flags, bool first) {
  auto next = best.begin();
  for (const bool wanted : {first, !first}) {
    for (std::int64_t i = 0; i < std::ssize(flags) && next != best.end(); ++i) {
      if (flags[i] == wanted) *next++ = i;
    }
  }
}

}  // namespace

void ArgSort::infer(Inference& types) const {
  Shape y = types.input(0);
  if (count >= 0) {
    require(!y[-1].known() || count <= y[-1].size(), "cannot take ", count, " of ", y[-1],
            " elements");
    y[-1] = count;
  }
  types.refine_output(0, y);
}

void ArgSort::compute_raw(const void* self, std::span<const RawTensor> inputs,
                          std::span<const RawTensor> outputs, Workspace& workspace) {
  const bool descending = detail::self<ArgSort>(self).descending;
  const RawTensor& x = inputs[0];
  const Keys keys(x);
  const std::uint64_t flip = descending ? ~std::uint64_t{0} : 0;
  const std::int64_t size = x.shape->back();
  const std::int64_t count = outputs[0].shape->back();
  const Positions all = positions_in(outputs[0]);
  if (all.empty()) return;
  const auto sort_row = [&](std::int64_t row) {
    const Positions best = all.subspan(row * count, count);
    if (x.dtype == DType::boolean) {
      const bool* flags = static_cast<const bool*>(x.data) + row * size;
      select_flags(best, {flags, flags + size}, descending);
    } else {
      select(best, size, [&](std::int64_t i) { return keys[row * size + i] ^ flip; });
    }
  };
  // Fewer elements would not repay waking a thread.
  constexpr std::int64_t elements_per_task = 4096;
  workspace.parallel_for(std::ssize(all) / count, sort_row, elements_per_task / size);
}

void UniquePadded::compute_raw(const void* self, std::span<const RawTensor> inputs,
                               std::span<const RawTensor> outputs) {
  const Keys keys(inputs[0]);
  const std::int64_t length = inputs[0].shape->back();
  const auto compare = [&](std::int64_t a, std::int64_t b) {
    for (std::int64_t i = 0; i < length; ++i) {
      const std::strong_ordering order = keys[a * length + i] <=> keys[b * length + i];
      if (std::is_neq(order)) return order;
    }
    return std::strong_ordering::equal;
  };
  const Positions firsts = positions_in(outputs[0]);
  const Positions labels = positions_in(outputs[1]);
  const Positions counts = positions_in(outputs[2]);

  std::iota(firsts.begin(), firsts.end(), std::int64_t{0});
  std::ranges::sort(firsts, [&](std::int64_t a, std::int64_t b) {
    const std::strong_ordering order = compare(a, b);
    return std::is_eq(order) ? a < b : std::is_lt(order);
  });
  std::int64_t distinct = 0;
  for (const std::int64_t row : firsts) {
    if (distinct == 0 || std::is_neq(compare(firsts[distinct - 1], row))) firsts[distinct++] = row;
    labels[row] = distinct - 1;
  }
  if (!detail::self<UniquePadded>(self).sorted) {
    for (std::int64_t& label : labels) label = firsts[label];
    const Positions found = firsts.first(distinct);
    std::ranges::sort(found);
    for (std::int64_t& label : labels)
      label = std::ranges::lower_bound(found, label) - found.begin();
  }
  std::ranges::fill(firsts.subspan(distinct), 0);
  std::ranges::fill(counts, 0);
  for (const std::int64_t label : labels) ++counts[label];
  positions_in(outputs[3])[0] = distinct;
}

}  // namespace tenon::ops
