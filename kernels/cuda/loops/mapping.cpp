#include "cuda/loops/mapping.hpp"

#include "cuda/device/indexing.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

using loops::Value;

class Mapper {
 public:
  Mapper(loops::Program& program, LoopKernel kernel, const std::vector<loops::Lifetime>& lifetimes)
      : p_(program), kernel_(std::move(kernel)), lifetimes_(lifetimes) {
    rename_sums_over_given_axes();
    find_free_axes();
  }

  PrintedKernel best() {
    PrintedKernel best = print_kernel(p_, with_team_axes({}), lifetimes_);
    for (const Ids& axes : choices_of_team_axes()) {
      LoopKernel kernel = with_team_axes(axes);
      for (const int team : {1, 4, 16, 32, 64, 128, 256, 512, 1024}) {
        if (!fit(kernel, team)) continue;
        PrintedKernel printed = print_kernel(p_, kernel, lifetimes_);
        if (printed.cycles < best.cycles) best = std::move(printed);
      }
    }
    return best;
  }

 private:
  bool is_given(Id axis) const {
    return axis == kernel_.stage.time || loops::contains(kernel_.grid, axis);
  }

  /// A gradient may sum over an axis that is also a loop around the sum.
  void rename_sums_over_given_axes() {
    std::map<Id, Id> renamed;
    p_.rewrite(kernel_.stage, [&](Id id) {
      Value value = p_[id];
      if (value.kind != Value::Kind::reduce || !is_given(value.arguments[0])) return id;
      const Id axis = value.arguments[0];
      const Id own = renamed.try_emplace(axis, p_.new_axis(p_.count_of(axis))).first->second;
      value.arguments = {own, p_.substitute(value.arguments[1], axis, own)};
      return p_.add(value);
    });
  }

  /// Also notes which of them are nested, and how much work there is along each.
  void find_free_axes() {
    std::map<Id, double> work;
    const auto note = [&](const Ids& axes) {
      for (const Id axis : axes) {
        if (is_given(axis)) continue;
        work[axis] += likely_volume(p_, axes);
        for (const Id other : axes) nested_.emplace(axis, other);
      }
    };
    for (const Id id : p_.reached_from(kernel_.stage.statements)) {
      Ids axes = p_.axes_of(id);
      if (p_[id].kind == Value::Kind::reduce) axes.push_back(p_[id].arguments[0]);
      note(axes);
      if (p_[id].kind == Value::Kind::index)
        std::ranges::copy(p_.axes_of(p_.count_of(id)), inserter(in_counts_, in_counts_.end()));
    }
    for (const loops::Statement& each : kernel_.stage.statements) note(each.axes);
    for (const auto& [axis, total] : work) free_.push_back(axis);
    std::ranges::stable_sort(free_, std::greater{}, [&](Id axis) { return work[axis]; });
  }

  bool is_apart(Id axis, const Ids& others) const {
    return std::ranges::none_of(others, [&](Id other) { return nested_.contains({axis, other}); });
  }

  /// Each starts from one axis, and takes all that can join it. All threads of a team must make the
  /// same trips, so no count may depend on a team axis.
  std::set<Ids> choices_of_team_axes() const {
    constexpr std::size_t most_choices = 4;
    Ids candidates = free_;
    std::erase_if(candidates, [&](Id axis) { return in_counts_.contains(axis); });
    std::set<Ids> choices;
    for (const Id first : candidates) {
      Ids axes{first};
      for (const Id axis : candidates) {
        if (is_apart(axis, axes)) axes.push_back(axis);
      }
      std::ranges::sort(axes);
      choices.insert(axes);
      if (choices.size() == most_choices) break;
    }
    return choices;
  }

  /// Axes of one role and one count become the same axis, unless they are nested. They then share
  /// their values, and reductions over them share their loop.
  LoopKernel with_team_axes(const Ids& team_axes) {
    std::map<std::pair<bool, Id>, std::vector<Ids>> classes;
    std::map<Id, Id> new_ids;
    LoopKernel kernel = kernel_;
    p_.rewrite(kernel.stage, [&](Id old, Id id) {
      if (!loops::contains(free_, old) || in_counts_.contains(old)) return id;
      const bool is_spread = loops::contains(team_axes, old);
      std::vector<Ids>& alike = classes[{is_spread, p_.count_of(id)}];
      auto own = std::ranges::find_if(alike, [&](const Ids& each) { return is_apart(old, each); });
      if (own == alike.end()) own = alike.emplace(alike.end());
      own->push_back(old);
      const Id axis = new_ids.try_emplace(own->front(), id).first->second;
      if (is_spread) kernel.team_axes[axis] = {};
      return axis;
    });
    return kernel;
  }

  /// How many elements a thread may hold, so that it neither runs out of registers nor has too many
  /// copies of the code.
  int most_held(const LoopKernel& kernel, Id axis) const {
    constexpr int most_instructions = 1024;
    const int registers = kernel.team <= 256 ? 112 : kernel.team == 512 ? 64 : 24;
    // Each of these may be live throughout, and so may a few intermediate values.
    int live = 2;
    int instructions = 1;
    for (const Id id : p_.reached_from(kernel.stage.statements)) {
      if (!p_.depends_on(id, axis)) continue;
      ++instructions;
      const int words = size_of(p_[id].lane) / 4;
      live += p_[id].kind == Value::Kind::reduce ? 3 : p_[id].kind == Value::Kind::read ? words : 0;
    }
    return std::clamp(std::min(registers / live, most_instructions / instructions), 1, 16);
  }

  /// As many as fill 16 bytes of the narrowest array that has the axis last.
  int widest_pack(const LoopKernel& kernel, Id axis) const {
    int width = 1;
    for (const Id access : accesses_of(p_, kernel.stage)) {
      const Ids& position = p_[access].arguments;
      if (position.empty() || p_.affine(position.back()).shifted_axis() != axis) continue;
      const int bytes = size_of(p_.arrays[p_.array_of(access)].dtype);
      width = std::max(width, widest_word / std::max(bytes, 2));
    }
    return width;
  }

  /// Returns whether a team of this size is worth trying.
  bool fit(LoopKernel& kernel, int team) const {
    kernel.team = team;
    bool has_use = false;
    for (auto& [axis, shape] : kernel.team_axes) {
      const double count = likely_volume(p_, {axis});
      const int limit = most_held(kernel, axis);
      shape.width = widest_pack(kernel, axis);
      while (shape.width > 1 && (shape.width > limit || shape.width * team >= 2 * count))
        shape.width /= 2;
      const double packs = std::ceil(count / (team * shape.width));
      shape.is_whole = p_.integer_of(p_.count_of(axis)) > 0 && packs * shape.width <= limit;
      // A chunk has a few elements for each thread, so that their loads overlap.
      const int in_chunk =
          std::max(1, static_cast<int>(std::bit_floor<unsigned>(std::min(4, limit))) / shape.width);
      shape.packs = shape.is_whole ? static_cast<int>(packs) : in_chunk;
      // Part of a warp would read a long row in pieces that are too short for memory.
      const bool is_wide_enough =
          shape.is_whole || team >= (p_.is_fixed(p_.count_of(axis)) ? 32 : 4);
      has_use = has_use || (is_wide_enough && team < 2 * count);
    }
    // The largest blocks leave a thread few registers.
    constexpr std::size_t most_values_in_large_team = 96;
    return has_use && (team <= 256 || p_.reached_from(kernel.stage.statements).size() <=
                                          most_values_in_large_team);
  }

  loops::Program& p_;
  LoopKernel kernel_;
  const std::vector<loops::Lifetime>& lifetimes_;
  /// The axes that are neither the grid's nor time, with the most work first.
  Ids free_;
  /// The pairs of axes that some value depends on.
  std::set<std::pair<Id, Id>> nested_;
  /// The axes that another's count depends on.
  std::set<Id> in_counts_;
};

}  // namespace

PrintedKernel best_mapping(loops::Program& program, LoopKernel kernel,
                           const std::vector<loops::Lifetime>& lifetimes) {
  return Mapper(program, std::move(kernel), lifetimes).best();
}

}  // namespace tenon::detail::kernels::cuda
