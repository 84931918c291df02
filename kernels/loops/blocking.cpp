#include "loops/blocking.hpp"

#include <numeric>

#include "loops/accesses.hpp"
#include "loops/machine.hpp"

namespace tenon::detail::loops {
namespace {

constexpr std::int64_t longest_lanes = 1024;
/// A sum in single precision is carried into a double after each block. See `long_sums.hpp`.
constexpr std::int64_t longest_rows = 256;
/// What the blocks that are stored should take in all, in bytes, and what they may take at most.
constexpr double wanted_footprint = 40 << 10;
constexpr double largest_footprint = 512 << 10;
/// Enough to keep many threads busy, and few enough that their copies of an array cost little.
constexpr std::int64_t most_tasks = 64;
constexpr std::int64_t most_copies = 16;
/// In operations on single elements.
constexpr double least_task = 1 << 18;

class Blocker {
 public:
  Blocker(const Program& p, const Stage& stage, std::vector<Placement>& placements)
      : p_(p), stage_(stage), placements_(placements), values_(p.reached_from(stage.statements)) {
    for (const Statement& each : stage.statements) written_.insert(p.array_of(each.place));
    std::ranges::set_intersection(written_, p.arrays_read(stage),
                                  std::inserter(states_, states_.end()));
  }

  Blocking run() && {
    b_.time = stage_.time;
    rank_axes();
    for (const Statement& each : stage_.statements) lay_out(each.place);
    find_outer_loops();
    narrow_edges();
    fit_cache();
    divide();
    return std::move(b_);
  }

 private:
  using Axis = Blocking::Axis;

  /// True if blocks of one position are all that the axis can have.
  bool is_sequential(Id axis) const {
    const auto counts_on_it = [&](Id id) {
      return p_[id].kind == Value::Kind::index && p_.depends_on(p_.count_of(id), axis);
    };
    return axis == stage_.time || std::ranges::any_of(values_, counts_on_it);
  }

  /// True if the position of each lane would have to be computed, should this axis be the lanes.
  bool is_scattered(Id access, Id axis) const {
    return std::ranges::any_of(p_[access].arguments, [&](Id position) {
      const Id rest = p_.affine(position).rest;
      return rest != none && p_.depends_on(rest, axis);
    });
  }

  /// True if some block of the access reaches beyond the array along this axis.
  bool overhangs(Id access, Id axis) const {
    for (int i = 0; i < std::ssize(p_[access].arguments); ++i) {
      if (p_.depends_on(p_[access].arguments[i], axis) && !p_.is_in_range(access, i)) return true;
    }
    return false;
  }

  /// True if a block of the access is rows of adjacent elements, should this axis be its lanes.
  bool is_contiguous(Id access, Id axis) const {
    const Placement& place = placements_[p_.array_of(access)];
    if (!place.is_laid_out) return true;
    std::int64_t stride = 0;
    for (int i = 0; i < std::ssize(p_[access].arguments); ++i)
      stride += p_.affine(p_[access].arguments[i]).coefficients[axis] * place.operand.strides[i];
    return stride == 1 && !is_scattered(access, axis);
  }

  /// About what the stage costs with this axis as its lanes. One lane of an operation costs 1.
  double cost_as_lanes(Id axis) const {
    constexpr double element_moved = 25;
    constexpr double element_located = 250;
    constexpr double lanes_folded = 400;
    const double count = std::max(p_.volume({axis}), 1.0);
    const double waste = count >= 64 ? 1 + 8 / count : 2 * std::ceil(count / 16) * 16 / count;
    const double folding = lanes_folded / std::min<double>(count, longest_lanes);
    double cost = 0;
    for (const Id id : values_) {
      const double volume = p_.volume(p_.axes_of(id));
      const bool has_it = p_.depends_on(id, axis);
      cost += volume * (has_it ? waste : 2);
      if (p_[id].kind == Value::Kind::read && has_it && !is_contiguous(id, axis))
        cost += volume * (is_scattered(id, axis) ? element_located : element_moved);
      if (p_[id].kind == Value::Kind::reduce && p_[id].arguments[0] == axis)
        cost += volume * count * folding;
    }
    for (const Statement& each : stage_.statements) {
      // Several rows are added up before their lanes are folded.
      if (contains(each.axes, axis) && !p_.depends_on(each.place, axis))
        cost += p_.volume(each.axes) * folding / Machine::groups;
    }
    return cost;
  }

  void rank_axes() {
    std::vector<std::pair<double, Id>> ranked;
    for (const Id id : values_) {
      if (p_[id].kind != Value::Kind::index) continue;
      ranked.emplace_back(is_sequential(id) ? HUGE_VAL : cost_as_lanes(id), id);
    }
    std::ranges::sort(ranked);
    for (const auto& [cost, id] : ranked) {
      const std::optional<std::int64_t> count = p_.integer_of(p_.count_of(id));
      const std::int64_t extent = count ? std::max<std::int64_t>(*count, 0) : -1;
      require(extent <= std::int64_t{1} << 40, p_.name, " has a loop of ", extent, " steps");
      const std::int64_t longest = cost == HUGE_VAL  ? 1
                                   : b_.axes.empty() ? longest_lanes
                                                     : longest_rows;
      b_.axes.push_back(
          {id, extent, extent < 0 ? longest : std::clamp<std::int64_t>(extent, 1, longest)});
    }
  }

  void lay_out(Id place) {
    Placement& placement = placements_[p_.array_of(place)];
    if (std::exchange(placement.is_laid_out, true)) return;
    const Ids& position = p_[place].arguments;
    Ids order(position.size());
    std::iota(order.rbegin(), order.rend(), 0);
    std::ranges::stable_sort(order.begin(), order.end() - int{placement.has_whole_steps}, {},
                             [&](int i) { return b_.number_of(position[i]); });
    std::int64_t stride = 1;
    for (const int i : order) {
      placement.operand.strides[i] = stride;
      stride = checked_multiply(stride, placement.operand.shape[i]);
    }
  }

  bool separates(Id axis, int array) const { return loops::separates(p_, accesses_, axis, array); }

  void find_outer_loops() {
    for (const Id axis : stage_.statements[0].axes) {
      const auto has_it = [&](const Statement& each) { return contains(each.axes, axis); };
      const auto is_open = [&](Id other) { return other == axis || contains(b_.outer, other); };
      if (axis != stage_.time && std::ranges::all_of(stage_.statements, has_it) &&
          std::ranges::all_of(p_.axes_of(axis), is_open) &&
          std::ranges::all_of(states_, [&](int state) { return separates(axis, state); })) {
        b_.outer.push_back(axis);
      }
    }
  }

  /// The values whose blocks are likely to be stored, and not just pass through registers.
  Ids stored_values() const {
    std::set<Id> stored;
    const auto is_in_place = [&](Id id) {
      if (p_[id].kind != Value::Kind::read || written_.contains(p_.array_of(id))) return false;
      const std::vector<int> axes = b_.blocked(p_.axes_of(id));
      if (axes.empty()) return false;
      // Along the other axes, only the first and last blocks reach beyond the array.
      const Id lanes = b_.axes[axes[0]].id;
      return !overhangs(id, lanes) && is_contiguous(id, lanes);
    };
    for (const Id id : values_) {
      const Value& value = p_[id];
      if (value.kind != Value::Kind::arithmetic && !is_in_place(id)) stored.insert(id);
      for (const Id argument : value.arguments) {
        const bool is_inside =
            value.kind == Value::Kind::reduce ||
            (value.kind == Value::Kind::arithmetic && p_.axes_of(argument) == p_.axes_of(id));
        const bool is_affine = value.kind == Value::Kind::read && p_.affine(argument).rest == none;
        if (!is_inside && !is_affine && p_[argument].kind == Value::Kind::arithmetic)
          stored.insert(argument);
      }
    }
    return {stored.begin(), stored.end()};
  }

  /// A tile of the machine is 4 rows of up to 64 lanes.
  void halve(Axis& axis) const {
    const std::int64_t unit = &axis == b_.axes.data() && axis.block > 64 ? 64
                              : axis.block > 4                           ? 4
                                                                         : 1;
    axis.block = round_up(ceil_div(axis.block, 2), unit);
  }

  /// Such a read is copied in the block at one end of a row, and used in place in the others.
  bool is_shifted_along_lanes(Id id) const {
    return p_[id].kind == Value::Kind::read && !b_.axes.empty() && overhangs(id, b_.axes[0].id) &&
           is_contiguous(id, b_.axes[0].id);
  }

  void narrow_edges() {
    if (std::ranges::none_of(values_, [&](Id id) { return is_shifted_along_lanes(id); })) return;
    Axis& lanes = b_.axes[0];
    while (lanes.block > std::max<std::int64_t>(128, lanes.extent / 4)) halve(lanes);
  }

  double readiness_to_halve(std::size_t number, double footprint) const {
    const Axis& axis = b_.axes[number];
    const double slack = static_cast<double>(axis.block) / (number == 0 ? 128 : 4);
    const bool is_outer = contains(b_.outer, axis.id);
    // Cutting an inner axis would keep its values from being hoisted or shared, so it comes last.
    const bool is_inner = axis.is_whole() && axis.extent <= 128 && !is_outer;
    const bool is_spared =
        (slack <= 1 || is_inner) && footprint <= largest_footprint && (number <= 1 || !is_outer);
    return axis.block == 1 || is_spared ? 0 : is_inner ? slack / 64 : slack;
  }

  void fit_cache() {
    std::vector<std::pair<std::vector<int>, int>> blocks;
    for (const Id id : stored_values()) {
      const int ends = is_shifted_along_lanes(id) && !b_.axes[0].is_whole() ? 2 : 1;
      blocks.emplace_back(b_.blocked(p_.axes_of(id)), size_of(p_[id].lane) / ends);
    }
    for (;;) {
      double footprint = 0;
      std::vector<double> shares(b_.axes.size());
      for (const auto& [axes, element_bytes] : blocks) {
        double bytes = element_bytes;
        for (const int axis : axes) bytes *= static_cast<double>(b_.axes[axis].block);
        for (const int axis : axes) shares[axis] += bytes;
        footprint += bytes;
      }
      if (footprint <= wanted_footprint) return;
      for (std::size_t i = 0; i < shares.size(); ++i) shares[i] *= readiness_to_halve(i, footprint);
      const auto most = std::ranges::max_element(shares);
      if (most == shares.end() || *most == 0) return;
      halve(b_.axes[most - shares.begin()]);
    }
  }

  /// Halves blocks until there are enough of them, as long as they stay efficient.
  std::int64_t cut(const Ids& axes, std::int64_t wanted) {
    for (;;) {
      std::int64_t trips = 1;
      Axis* longest = nullptr;
      for (const Id id : axes) {
        Axis& axis = b_.axes[b_.number_of(id)];
        trips = std::min(trips * axis.trips(), most_tasks);
        const bool can_halve = axis.extent > 0 && axis.block > (&axis == b_.axes.data() ? 128 : 1);
        if (can_halve && longest == nullptr) longest = &axis;
      }
      if (trips >= std::min<std::int64_t>(wanted, 8) || longest == nullptr)
        return std::min(trips, wanted);
      halve(*longest);
    }
  }

  void divide() {
    const double work = p_.work(stage_.statements);
    const auto wanted =
        static_cast<std::int64_t>(std::clamp<double>(work / least_task, 1, most_tasks));
    Ids axes = b_.outer;
    std::erase_if(axes, [&](Id axis) {
      return !std::ranges::all_of(written_, [&](int array) { return separates(axis, array); });
    });
    std::int64_t tasks = cut(axes, wanted);
    if (tasks < std::min<std::int64_t>(wanted, 4)) {
      double copied = 1;
      std::set<int> contested;
      for (const int array : written_) {
        if (std::ranges::all_of(b_.outer, [&](Id axis) { return separates(axis, array); }))
          continue;
        contested.insert(array);
        copied += p_.elements(array);
      }
      // The copies are doubles. They get 16 MB, and a small share of the time.
      const double affordable = std::min((2 << 20) / copied, work / (256 * copied));
      const auto adds = [&](const Statement& s) {
        return s.adds || !contested.contains(p_.array_of(s.place));
      };
      if (affordable >= 2 * static_cast<double>(tasks) &&
          std::ranges::all_of(stage_.statements, adds)) {
        axes = b_.outer;
        tasks = cut(axes, std::min({wanted, most_copies, static_cast<std::int64_t>(affordable)}));
        if (tasks > 1) b_.contested = contested;
      }
    }
    for (const Id id : axes) {
      Axis& axis = b_.axes[b_.number_of(id)];
      axis.parts = std::min(axis.trips(), tasks / b_.tasks);
      b_.tasks *= axis.parts;
    }
  }

  const Program& p_;
  const Stage& stage_;
  std::vector<Placement>& placements_;
  Ids values_;
  Ids accesses_ = accesses_of(p_, stage_);
  std::set<int> written_;
  /// The arrays that the stage both writes and reads.
  std::set<int> states_;
  Blocking b_;
};

}  // namespace

std::vector<int> Blocking::blocked(const Ids& ids) const {
  std::vector<int> numbers;
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (axes[i].block > 1 && contains(ids, axes[i].id)) numbers.push_back(i);
  }
  return numbers;
}

Blocking block_stage(const Program& program, const Stage& stage,
                     std::vector<Placement>& placements) {
  return Blocker(program, stage, placements).run();
}

}  // namespace tenon::detail::loops
