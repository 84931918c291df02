/// A scan's carry becomes a local array, its *state*, with one step more than the scan has. A stage
/// sets the first step to the initial value, and another computes each step from the one before.
/// The state also has an axis for each loop around the scan that the carry depends on.

#include "op/term.hpp"
#include "ops/loops/trace.hpp"

namespace tenon::detail {
namespace loops {
namespace {

class ScanTracer {
 public:
  ScanTracer(Id time, bool backwards, const Arrays& initial)
      : trace_(Trace::current()),
        p_(trace_.program),
        time_(time),
        backwards_(backwards),
        initial_(initial),
        types_(initial.size()) {}

  /// The carry's types and axes are known only once the step has been traced, and the step needs
  /// them. So it is traced again until they stop growing.
  void run(const ScanStep& step) {
    learn(initial_);
    const std::vector<Stage> stages = p_.stages;
    for (;; p_.stages = stages) {
      add_states();
      Arrays carry = at_step(backwards_ ? plus_one(time_) : time_);
      trace_.unfinished_states.insert(states_.begin(), states_.end());
      const InsideExpression inside;
      Arrays next = step(carry);
      for (const int state : states_) trace_.unfinished_states.erase(state);
      for (std::size_t i = 0; i < next.size(); ++i)
        next[i] = {initial_[i].axes(), trace_.aligned(next[i], initial_[i].axes())};
      if (!learn(next) && !give_default_types(next)) return add_stages(next);
    }
  }

  Arrays after_current_step() { return at_step(backwards_ ? time_ : plus_one(time_)); }
  Arrays after_last_step() { return at_step(p_.count_of(time_)); }

 private:
  struct Type {
    /// It has none while the carry is only literals.
    std::optional<DType> lane;
    bool is_complex = false;

    friend bool operator==(const Type&, const Type&) = default;
  };

  Id plus_one(Id id) const { return p_.apply(Primitive::add, {id, p_.integer(1)}); }

  Ids own_axes(std::size_t i) const {
    Ids axes;
    for (const Traced& axis : initial_[i].axes()) axes.push_back(axis.term().input);
    return axes;
  }

  /// Returns whether anything was new.
  bool learn(const Arrays& carry) {
    const auto before = std::pair(types_, shared_);
    for (std::size_t i = 0; i < carry.size(); ++i) {
      const Traced& element = carry[i].element();
      types_[i] = {
          std::max({types_[i].lane, element.real().term().lane(), element.imag().term().lane()}),
          types_[i].is_complex || element.is_complex()};
      for (const Id part :
           {trace_.value_of(element.real()), trace_.value_of(element.imag()), time_}) {
        for (const Id axis : p_.axes_of(part)) {
          if (axis != time_ && !contains(own_axes(i), axis)) shared_.insert(axis);
        }
      }
    }
    return before != std::pair(types_, shared_);
  }

  bool give_default_types(const Arrays& next) {
    const std::vector<Type> before = types_;
    for (std::size_t i = 0; i < next.size(); ++i) {
      if (types_[i].lane) continue;
      types_[i].lane =
          std::max(trace_.lane_of(initial_[i].element()), trace_.lane_of(next[i].element()));
    }
    return before != types_;
  }

  /// An axis whose count is computed gets room for the longest axis of any port.
  Id room_for(Id axis) const {
    if (p_.is_fixed(p_.count_of(axis))) return p_.count_of(axis);
    Id longest = p_.integer(0);
    for (const Trace::Port& port : trace_.ports) {
      for (const Id size : p_.arrays[port.array].shape)
        longest = p_.apply(Primitive::max, {longest, size});
    }
    return longest;
  }

  Ids axes_beside_time(std::size_t i) const {
    Ids axes(shared_.begin(), shared_.end());
    for (const Id axis : own_axes(i)) axes.push_back(axis);
    return axes;
  }

  /// Each part of the carry has two arrays, of which a real one leaves the second unused.
  void add_states() {
    states_.clear();
    for (std::size_t i = 0; i < types_.size(); ++i) {
      Ids shape{plus_one(room_for(time_))};
      for (const Id axis : axes_beside_time(i)) shape.push_back(room_for(axis));
      require(std::ssize(shape) <= max_rank, "a scan depends on too many axes");
      for (int part = 0; part < 2; ++part)
        states_.push_back(p_.add_array({"carry", types_[i].lane.value_or(DType::f32), shape}));
    }
  }

  Ids places(std::size_t i, Id step) const {
    Ids position = axes_beside_time(i);
    position.insert(position.begin(), step);
    Ids reads{p_.read(states_[2 * i], position)};
    if (types_[i].is_complex) reads.push_back(p_.read(states_[2 * i + 1], position));
    return reads;
  }

  Arrays at_step(Id step) const {
    Arrays carry = initial_;
    for (std::size_t i = 0; i < carry.size(); ++i) {
      if (types_[i].lane) carry[i] = {initial_[i].axes(), trace_.read(places(i, step))};
    }
    return carry;
  }

  void add_stages(const Arrays& next) {
    Stage start;
    Stage steps{{}, time_, backwards_};
    for (std::size_t i = 0; i < next.size(); ++i) {
      Ids axes = axes_beside_time(i);
      const Traced& first = initial_[i].element();
      for (const Id id : {trace_.value_of(first.real()), trace_.value_of(first.imag())})
        require(!p_.depends_on(id, time_), "the initial value of a scan depends on its position");
      for (const Id axis : axes)
        require(!p_.depends_on(axis, time_), "a scan depends on a range that follows its position");
      trace_.write(start.statements, places(i, backwards_ ? p_.count_of(time_) : p_.integer(0)),
                   first, false, axes);
      axes.insert(std::ranges::upper_bound(axes.begin(), axes.begin() + std::ssize(shared_), time_),
                  time_);
      trace_.write(steps.statements, places(i, backwards_ ? time_ : plus_one(time_)),
                   next[i].element(), false, axes);
    }
    for (const Stage* stage : {&start, &steps}) {
      for (const Statement& each : stage->statements) {
        for (const Id read : p_.reads_of(each)) {
          require(!trace_.unfinished_states.contains(p_.array_of(read)),
                  "a scan, product or fold inside another's step cannot use that one's carry");
        }
      }
    }

    // Scans along one axis share their loop.
    std::vector<Stage>& stages = p_.stages;
    if (stages.empty() || stages.back().time != time_ || stages.back().backwards != backwards_)
      stages.push_back({{}, time_, backwards_});
    std::ranges::copy(steps.statements, std::back_inserter(stages.back().statements));
    stages.insert(stages.end() - 1, std::move(start));
  }

  Trace& trace_;
  Program& p_;
  Id time_;
  bool backwards_;
  const Arrays& initial_;
  std::vector<Type> types_;
  /// The axes around the scan that any part of the carry depends on.
  std::set<Id> shared_;
  std::vector<int> states_;
};

}  // namespace
}  // namespace loops

Arrays trace_scan(const Traced& index, bool backwards, const Arrays& initial,
                  const ScanStep& step) {
  loops::Trace& trace = loops::Trace::current();
  const loops::Id time = trace.position_of(index);
  require(trace.program[time].kind == loops::Value::Kind::index,
          "a scan runs along an axis of the output, or along the position of a loop from 0");
  loops::ScanTracer scan(time, backwards, initial);
  scan.run(step);
  return scan.after_current_step();
}

Arrays trace_fold(const TracedLoop& loop, const Arrays& initial, const ScanStep& step) {
  loops::ScanTracer scan(loop.index.term().input, false, initial);
  scan.run(step);
  return scan.after_last_step();
}

}  // namespace tenon::detail
