/// The plain machine, whose accumulator is an array.

#include "loops/machine.hpp"

#include <algorithm>

namespace tenon::detail::loops {
namespace {

constexpr std::int64_t plain_width = 128;

template <class T>
class PlainMachine {
 public:
  static void run(const MachineRun& run) {
    PlainMachine machine(run);
    for (machine.row_ = 0; machine.row_ < run.rows; ++machine.row_) {
      for (machine.lane_ = 0; machine.lane_ < run.lanes; machine.lane_ += plain_width) {
        machine.count_ = std::min(plain_width, run.lanes - machine.lane_);
        for (const Operation* each = run.begin; each != run.end; ++each) machine.perform(*each);
      }
    }
  }

  static void fold(Primitive primitive, void* to, const void* from, std::int64_t count) {
    const auto* parts = static_cast<const T*>(from);
    for (std::int64_t i = 0; i < count; ++i, parts += plain_width) {
      T total = parts[0];
      for (int k = 1; k < plain_width; ++k) total = evaluate(primitive, total, parts[k]);
      static_cast<T*>(to)[i] = total;
    }
  }

 private:
  explicit PlainMachine(const MachineRun& run) : run_(run) {}  // NOLINT(*-member-init)

  T* at(int number) const {
    const Strand& strand = run_.strands[number];
    return reinterpret_cast<T*>(strand.data + row_ * strand.row + lane_ * strand.lane);
  }

  const T* fetch(int number, T* room) const {
    if (!run_.strands[number].is_scalar) return at(number);
    std::fill_n(room, count_, *at(number));
    return room;
  }

  void apply(Primitive primitive, T* y, const T* a, const T* b) const {
    run_.apply(primitive, y, a, b, a, count_);
  }

  void apply(const Operation& operation) {
    const int operands = arity(operation.primitive) - 1;
    const T* x[3]{a_, operands > 0 ? fetch(operation.b, b_) : a_,
                  operands > 1 ? fetch(operation.c, c_) : a_};
    std::rotate(x, x + 1, x + 1 + operation.side);
    run_.apply(operation.primitive, a_, x[0], x[1], x[2], count_);
  }

  void perform(const Operation& operation) {
    using enum Primitive;
    const auto [code, primitive, side, b, c, number] = operation;
    switch (code) {
      case Code::load: std::copy_n(fetch(b, b_), count_, a_); return;
      case Code::store: std::copy_n(a_, count_, at(b)); return;
      case Code::accumulate: return apply(primitive, at(b), at(b), a_);
      case Code::accumulate_product:
        apply(mul, c_, a_, fetch(c, c_));
        return apply(add, at(b), at(b), c_);
      case Code::apply: return apply(operation);
      case Code::square: return apply(mul, a_, a_, a_);
      case Code::square_add: apply(mul, a_, a_, a_); return apply(add, a_, a_, fetch(b, b_));
      case Code::multiply_add:
        apply(mul, a_, a_, fetch(b, b_));
        return apply(add, a_, a_, fetch(c, c_));
      case Code::add_product:
        apply(mul, b_, fetch(b, b_), fetch(c, c_));
        return apply(add, a_, b_, a_);
      case Code::add_distance:
        apply(sub, b_, fetch(b, b_), fetch(c, c_));
        apply(mul, b_, b_, b_);
        return apply(add, a_, b_, a_);
      case Code::reciprocal_root:
        apply(sqrt, a_, a_, a_);
        std::fill_n(b_, count_, T{1});
        return apply(div, a_, b_, a_);
    }
  }

  const MachineRun& run_;
  std::int64_t row_;
  std::int64_t lane_;
  std::int64_t count_;
  T a_[plain_width];
  T b_[plain_width];
  T c_[plain_width];
};

template <class T>
Machine plain_machine(const kernels::LaneLoops& loops) {
  return {plain_width, PlainMachine<T>::run, PlainMachine<T>::fold, loops.apply};
}

void add_floats_to_doubles(double* to, const float* from, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) to[i] += from[i];
}

}  // namespace

Machines::Machines(const kernels::BlockLoops& loops, const VectorMachines* vectors)
    : reals_{plain_machine<float>(loops.f32), plain_machine<double>(loops.f64),
             add_floats_to_doubles},
      i64_(plain_machine<std::int64_t>(loops.i64)),
      u64_(plain_machine<std::uint64_t>(loops.u64)) {
  if (vectors == nullptr) return;
  reals_ = *vectors;
  reals_.f32.apply = loops.f32.apply;
  reals_.f64.apply = loops.f64.apply;
}

const Machine& Machines::of(DType lane) const {
  if (is_float(lane)) return lane == DType::f32 ? reals_.f32 : reals_.f64;
  return lane == DType::i64 ? i64_ : u64_;
}

}  // namespace tenon::detail::loops
