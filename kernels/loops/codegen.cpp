#include "loops/codegen.hpp"

namespace tenon::detail::loops {
namespace {

/// The two factors and the addend, if the value is a product that is added.
std::optional<Ids> fused_product(const Program& p, Id id) {
  const Ids& x = p[id].arguments;
  if (!is_float(p[id].lane) || !p[id].is(Primitive::add)) return std::nullopt;
  for (const int side : {1, 0}) {
    if (p[x[side]].is(Primitive::mul) && p.axes_of(x[side]) == p.axes_of(id))
      return Ids{p[x[side]].arguments[0], p[x[side]].arguments[1], x[1 - side]};
  }
  return std::nullopt;
}

/// The two points and the addend, if that product is the squared distance within a pair.
std::optional<Ids> fused_distance(const Program& p, Id id) {
  const std::optional<Ids> x = fused_product(p, id);
  if (!x || (*x)[0] != (*x)[1] || !p[(*x)[0]].is(Primitive::sub)) return std::nullopt;
  const Ids& points = p[(*x)[0]].arguments;
  const auto is_smaller = [&](Id point) { return p.axes_of(point) != p.axes_of(id); };
  if (!std::ranges::all_of(points, is_smaller)) return std::nullopt;
  return Ids{points[0], points[1], (*x)[2]};
}

class CodeGenerator {
 public:
  CodeGenerator(const Program& p, const SegmentTask& task, Segment& segment)
      : p_(p), task_(task), segment_(segment), homes_(task.given) {
    for (const SegmentTask::Sink& sink : task.sinks) {
      for (const Id id : sink.needs(p_)) count_use(id);
    }
  }

  int run() && {
    for (const SegmentTask::Sink& sink : task_.sinks) {
      const Ids needs = sink.needs(p_);
      const int held = gather(needs);
      if (needs.size() == 2) {
        emit({.code = Code::accumulate_product,
              .b = strand(sink.buffer),
              .c = strand(homes_.at(needs[1 - held]))});
      } else {
        emit({.code = sink.combination ? Code::accumulate : Code::store,
              .primitive = sink.combination.value_or(Primitive::load),
              .b = strand(sink.buffer)});
      }
      release(needs);
    }
    return tile_count_;
  }

 private:
  void count_use(Id id) {
    if (uses_[id]++ > 0 || task_.given.contains(id)) return;
    for (const Id operand : operands_of(p_, id)) count_use(operand);
  }

  void emit(const Operation& operation) { segment_.code.push_back(operation); }

  int strand(int home) {
    std::vector<int>& operands = segment_.operands;
    const auto number = std::ranges::find(operands, home) - operands.begin();
    if (number == std::ssize(operands)) operands.push_back(home);
    return static_cast<int>(number);
  }

  /// Stores the accumulator if its value has no other home, and has more uses than these.
  void keep_beyond(int uses) {
    if (held_ == none || homes_.contains(held_) || uses_[held_] <= uses) return;
    if (free_tiles_.empty()) free_tiles_.push_back(-++tile_count_);
    homes_[held_] = free_tiles_.back();
    free_tiles_.pop_back();
    emit({.code = Code::store, .b = strand(homes_[held_])});
  }

  void release(const Ids& used) {
    for (const Id id : used) {
      const auto home = homes_.find(id);
      if (--uses_[id] == 0 && home != homes_.end() && home->second < 0)
        free_tiles_.push_back(home->second);
    }
  }

  /// Puts one of the values in the accumulator and the others in memory, and returns which.
  int gather(const Ids& values) {
    for (const Id id : values) {
      if (id != held_ && !homes_.contains(id)) compute(id);
    }
    if (!contains(values, held_)) {
      keep_beyond(0);
      // Loading the operand that varies most leaves the others to be broadcast.
      held_ = *std::ranges::max_element(values, {}, [&](Id id) { return p_.axes_of(id).size(); });
      emit({.code = Code::load, .b = strand(homes_.at(held_))});
    }
    if (std::ranges::count(values, held_) > 1) keep_beyond(0);
    return static_cast<int>(std::ranges::find(values, held_) - values.begin());
  }

  void compute_distance(Id id, const Ids& x) {
    for (const Id point : {x[0], x[1]}) {
      if (homes_.contains(point)) continue;
      gather({point});
      keep_beyond(0);
    }
    gather({x[2]});
    keep_beyond(1);
    emit({.code = Code::add_distance, .b = strand(homes_.at(x[0])), .c = strand(homes_.at(x[1]))});
    release(x);
    held_ = id;
  }

  void compute(Id id) {
    if (const std::optional<Ids> pair = fused_distance(p_, id)) return compute_distance(id, *pair);
    const Value& value = p_[id];
    Ids x = operands_of(p_, id);
    const Ids used = x;
    const bool is_fused = value.is(Primitive::add) && x.size() == 3;
    const bool squares = (is_fused || value.is(Primitive::mul)) && x[0] == x[1];
    // The square is computed last, so that it is the one to stay in the accumulator.
    if (squares && is_fused && x[2] != held_ && !homes_.contains(x[2])) compute(x[2]);
    const bool is_square = squares && x.back() != x[0] ? holds(x[0], x[2]) : squares && !is_fused;
    const int side = is_square ? gather({x[0]}) : gather(x);
    keep_beyond(is_square ? 2 : 1);
    x.erase(x.begin() + side, x.begin() + side + (is_square ? 2 : 1));
    const int b = x.empty() ? 0 : strand(homes_.at(x[0]));
    const int c = x.size() < 2 ? 0 : strand(homes_.at(x[1]));

    if (is_square) {
      emit({.code = is_fused ? Code::square_add : Code::square, .b = b});
    } else if (is_fused) {
      emit({.code = side == 2 ? Code::add_product : Code::multiply_add, .b = b, .c = c});
    } else if (used.size() < value.arguments.size()) {
      emit({Code::reciprocal_root});
    } else {
      using enum Primitive;
      const bool commutes = List<Primitive, 5>{add, mul, min, max, equal}.contains(value.primitive);
      emit({Code::apply, value.primitive, static_cast<std::uint8_t>(commutes ? 0 : side), b, c});
    }
    release(used);
    held_ = id;
  }

  /// Whether `base` is to be in the accumulator for `base * base + addend`.
  bool holds(Id base, Id addend) const { return held_ != addend || !homes_.contains(base); }

  const Program& p_;
  const SegmentTask& task_;
  Segment& segment_;
  /// Where the values in memory are, as in `Segment::operands`.
  std::map<Id, int> homes_;
  /// How often each value is still to be read.
  std::map<Id, int> uses_;
  Id held_ = none;
  std::vector<int> free_tiles_;
  int tile_count_ = 0;
};

}  // namespace

Ids operands_of(const Program& program, Id id) {
  const Value& value = program[id];
  const Ids& x = value.arguments;
  if (!is_float(value.lane)) return x;
  if (value.is(Primitive::div) && program.is_literal(x[0], 1) && program[x[1]].is(Primitive::sqrt))
    return program[x[1]].arguments;
  return fused_distance(program, id).value_or(fused_product(program, id).value_or(x));
}

int generate_code(const Program& program, const SegmentTask& task, Segment& segment) {
  return CodeGenerator(program, task, segment).run();
}

}  // namespace tenon::detail::loops
