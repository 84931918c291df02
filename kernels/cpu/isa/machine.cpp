/// The accumulator machine of loop programs, on the vectors of one instruction set. The build names
/// its table in TENON_MACHINES.

#include "cpu/isa/exponential.hpp"
#include "cpu/isa/reduce.hpp"
#include "cpu/machines.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {
namespace {

using loops::Code;
using loops::Machine;
using loops::MachineRun;
using loops::opcode;
using loops::Operation;
using loops::Strand;

/// The accumulator takes half of the registers.
constexpr int group_vectors = register_count / 2 / Machine::groups;

template <class T>
TENON_INLINE Vector<T> reciprocal_root(Vector<T> x) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    // One step of Newton's method on the processor's estimate. At 0 and infinity the step is NaN,
    // and the estimate is exact.
    const Floats y = _mm512_rsqrt14_ps(x);
    const Floats error = _mm512_fnmadd_ps(x * y, y, Floats(1));
    return _mm512_mask3_fmadd_ps(error, y * Floats(0.5F), y,
                                 _mm512_cmp_ps_mask(error, error, _CMP_ORD_Q));
  }
#endif
  return quotient(Vector<T>(1), square_root(x));
}

/// Runs operations on `Groups` groups of `Vectors` vectors. If `Partial`, a vector has `count`
/// lanes.
template <class T, int Groups, int Vectors, bool Partial>
class Tile {
  using V = Vector<T>;
  static constexpr int size = Groups * Vectors;

 public:
  /// With `direction` 0 the groups are rows, and with 1 they follow each other in a row.
  TENON_INLINE Tile(const MachineRun& run, int direction) : run_(run), direction_(direction) {}

  TENON_INLINE void run_at(std::int64_t row, std::int64_t lane) {
    row_ = row;
    lane_ = lane;
    if constexpr (Partial) count_ = run_.lanes - lane;
    for (const Operation* each = run_.begin; each != run_.end; ++each) perform(*each);
  }

 private:
  // NOLINTNEXTLINE(readability-function-cognitive-complexity): it is a table.
  TENON_INLINE void perform(const Operation& op) {
    using enum Primitive;
    constexpr auto applying = [](Primitive p, int side = 0) {
      return opcode(Code::apply, p, side);
    };
    constexpr auto truth = [](auto holds) TENON_LAMBDA { return xsimd::select(holds, V(1), V(0)); };
    // clang-format off
    switch (op.number) {
      case opcode(Code::load): return binary(op, [](V, V b) TENON_LAMBDA { return b; });
      case opcode(Code::store): return write(op.b);
      case opcode(Code::accumulate, add): return accumulate<add>(op.b);
      case opcode(Code::accumulate, min): return accumulate<min>(op.b);
      case opcode(Code::accumulate, max): return accumulate<max>(op.b);
      case opcode(Code::accumulate_product): return accumulate_product(op);
      case opcode(Code::square): return unary([](V a) TENON_LAMBDA { return a * a; });
      case opcode(Code::reciprocal_root): return unary([](V a) TENON_LAMBDA { return reciprocal_root(a); });
      case opcode(Code::square_add): return binary(op, [](V a, V b) TENON_LAMBDA { return multiply_add(a, a, b); });
      case opcode(Code::multiply_add): return ternary(op, [](V a, V b, V c) TENON_LAMBDA { return multiply_add(a, b, c); });
      case opcode(Code::add_product): return ternary(op, [](V a, V b, V c) TENON_LAMBDA { return multiply_add(b, c, a); });
      case opcode(Code::add_distance): return ternary(op, [](V a, V b, V c) TENON_LAMBDA { return multiply_add(b - c, b - c, a); });
      case applying(neg): return unary([](V a) TENON_LAMBDA { return a ^ V(T{-0.0}); });
      case applying(abs): return unary([](V a) TENON_LAMBDA { return xsimd::abs(a); });
      case applying(sqrt): return unary([](V a) TENON_LAMBDA { return square_root(a); });
      case applying(add): return binary(op, [](V a, V b) TENON_LAMBDA { return a + b; });
      case applying(mul): return binary(op, [](V a, V b) TENON_LAMBDA { return a * b; });
      case applying(min): return binary(op, [](V a, V b) TENON_LAMBDA { return combine<min>(a, b); });
      case applying(max): return binary(op, [](V a, V b) TENON_LAMBDA { return combine<max>(a, b); });
      case applying(sub): return binary(op, [](V a, V b) TENON_LAMBDA { return a - b; });
      case applying(sub, 1): return binary(op, [](V a, V b) TENON_LAMBDA { return b - a; });
      case applying(div): return binary(op, [](V a, V b) TENON_LAMBDA { return quotient(a, b); });
      case applying(div, 1): return binary(op, [](V a, V b) TENON_LAMBDA { return quotient(b, a); });
      case applying(equal): return binary(op, [&](V a, V b) TENON_LAMBDA { return truth(a == b); });
      case applying(less): return binary(op, [&](V a, V b) TENON_LAMBDA { return truth(a < b); });
      case applying(less, 1): return binary(op, [&](V a, V b) TENON_LAMBDA { return truth(b < a); });
      case applying(less_equal): return binary(op, [&](V a, V b) TENON_LAMBDA { return truth(a <= b); });
      case applying(less_equal, 1): return binary(op, [&](V a, V b) TENON_LAMBDA { return truth(b <= a); });
      case applying(where): return ternary(op, [](V a, V b, V c) TENON_LAMBDA { return xsimd::select(a == V(0), c, b); });
      case applying(where, 1): return ternary(op, [](V a, V b, V c) TENON_LAMBDA { return xsimd::select(b == V(0), c, a); });
      case applying(where, 2): return ternary(op, [](V a, V b, V c) TENON_LAMBDA { return xsimd::select(b == V(0), a, c); });
      case applying(exp): if constexpr (sizeof(T) == 4) return unary([](V a) TENON_LAMBDA { return exponential(a); }); [[fallthrough]];
      default: return call_out(op);
    }
    // clang-format on
  }

  TENON_INLINE T* first_of(int number) const {
    const Strand& strand = run_.strands[number];
    return reinterpret_cast<T*>(strand.data + row_ * strand.row + lane_ * strand.lane);
  }
  TENON_INLINE std::int64_t stride_of(int number) const {
    return run_.strands[number].group[direction_];
  }

  /// Gives the addresses of a strand's vectors, which must be asked for in their order.
  struct Walk {
    T* at;
    std::int64_t stride;

    TENON_INLINE T* operator()(int group, int vector) {
      auto* bytes = reinterpret_cast<std::byte*>(at);
      if (vector == 0) advance(bytes, group == 0 ? 0 : stride);
      at = reinterpret_cast<T*>(bytes);
      return at + vector * width_of<T>;
    }
  };

  /// Calls `f(operand)`, where `operand(group, vector)` gives each vector in turn. Loads are dearer
  /// than arithmetic, so what the groups or the lanes have in common is loaded once.
  template <class F>
  TENON_INLINE void with_operand(int number, const F& f) const {
    Walk walk{first_of(number), stride_of(number)};
    V held[Vectors];
    if (run_.strands[number].is_scalar) {
      f([&](int g, int v) TENON_LAMBDA { return v == 0 ? held[0] = V(*walk(g, v)) : held[0]; });
    } else if (Groups > 1 && Vectors > 1 && walk.stride == 0) {
      f([&](int g, int v)
            TENON_LAMBDA { return g == 0 ? held[v] = in_register(load(walk(g, v))) : held[v]; });
    } else {
      f([&](int g, int v) TENON_LAMBDA { return load(walk(g, v), count_); });
    }
  }

  template <class F>
  TENON_INLINE static void each(const F& f) {
    TENON_UNROLL
    for (int group = 0; group < Groups; ++group) {
      TENON_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) f(group, vector);
    }
  }

  template <class F>
  TENON_INLINE void unary(const F& f) {
    each([&](int g, int v) TENON_LAMBDA { a_[g][v] = f(a_[g][v]); });
  }
  template <class F>
  TENON_INLINE void binary(const Operation& op, const F& f) {
    with_operand(op.b, [&](const auto& b) TENON_LAMBDA {
      each([&](int g, int v) TENON_LAMBDA { a_[g][v] = f(a_[g][v], b(g, v)); });
    });
  }
  template <class F>
  TENON_INLINE void ternary(const Operation& op, const F& f) {
    with_operand(op.c, [&](const auto& c) TENON_LAMBDA {
      with_operand(op.b, [&](const auto& b) TENON_LAMBDA {
        each([&](int g, int v) TENON_LAMBDA { a_[g][v] = f(a_[g][v], b(g, v), c(g, v)); });
      });
    });
  }

  TENON_INLINE void write(int number) const {
    Walk walk{first_of(number), stride_of(number)};
    each([&](int g, int v) TENON_LAMBDA { store(walk(g, v), a_[g][v], count_); });
  }

  /// Combines `term(g, v)` into a strand, which `onto(old, g, v)` does in one step. Groups that
  /// share their place are combined first.
  template <Primitive P>
  TENON_INLINE void update(int number, const auto& term, const auto& onto) const {
    Walk walk{first_of(number), stride_of(number)};
    if (Groups > 1 && walk.stride == 0) {
      V totals[Vectors];
      each([&](int g, int v)
               TENON_LAMBDA { totals[v] = g == 0 ? term(g, v) : onto(totals[v], g, v); });
      TENON_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        T* at = walk(0, v);
        store(at, combine<P>(load(at, count_), totals[v]), count_);
      }
    } else {
      each([&](int g, int v) TENON_LAMBDA {
        T* at = walk(g, v);
        store(at, onto(load(at, count_), g, v), count_);
      });
    }
  }
  template <Primitive P>
  TENON_INLINE void accumulate(int number) const {
    update<P>(
        number, [&](int g, int v) TENON_LAMBDA { return a_[g][v]; },
        [&](V old, int g, int v) TENON_LAMBDA { return combine<P>(old, a_[g][v]); });
  }
  TENON_INLINE void accumulate_product(const Operation& op) const {
    with_operand(op.c, [&](const auto& c) TENON_LAMBDA {
      update<Primitive::add>(
          op.b, [&](int g, int v) TENON_LAMBDA { return a_[g][v] * c(g, v); },
          [&](V old, int g, int v) TENON_LAMBDA { return multiply_add(a_[g][v], c(g, v), old); });
    });
  }

  TENON_INLINE void call_out(const Operation& op) {
    alignas(line_bytes) T a[Groups][Vectors][width_of<T>];
    alignas(line_bytes) T b[Groups][Vectors][width_of<T>];
    const bool is_binary = op.primitive >= Primitive::add;
    each([&](int g, int v) TENON_LAMBDA { store(a[g][v], a_[g][v]); });
    if (is_binary) {
      with_operand(op.b, [&](const auto& other) TENON_LAMBDA {
        each([&](int g, int v) TENON_LAMBDA { store(b[g][v], other(g, v)); });
      });
    }
    run_.apply(op.primitive, a, op.side == 0 ? a : b, is_binary && op.side == 0 ? b : a, a,
               size * width_of<T>);
    each([&](int g, int v) TENON_LAMBDA { a_[g][v] = load(a[g][v]); });
  }

  MachineRun run_;
  int direction_;
  std::int64_t row_ = 0;
  std::int64_t lane_ = 0;
  std::int64_t count_ = width_of<T>;
  V a_[Groups][Vectors]{};
};

/// Covers some rows, from `first_lane` for as long as a tile fits. Returns the first lane that is
/// left.
template <class T, int Groups, int Vectors, bool Partial = false>
[[gnu::noinline]] std::int64_t run_tiles(const MachineRun& run, std::int64_t row,
                                         std::int64_t last_row, std::int64_t first_lane,
                                         int direction = 0) {
  const std::int64_t step = (direction == 1 ? Groups : 1) * Vectors * width_of<T>;
  const std::int64_t last_lane = run.lanes - (Partial ? 1 : step);
  Tile<T, Groups, Vectors, Partial> tile(run, direction);
  std::int64_t lane = first_lane;
  for (; row < last_row; row += direction == 1 ? 1 : Groups) {
    for (lane = first_lane; lane <= last_lane; lane += step) tile.run_at(row, lane);
  }
  return lane;
}

template <class T>
void run_machine(const MachineRun& run) {
  constexpr int groups = Machine::groups;
  constexpr std::int64_t width = group_vectors * width_of<T>;
  const std::int64_t tall =
      !run.shares_rows && run.lanes % (groups * width) == 0 ? 0 : run.rows / groups * groups;
  if (tall > 0) {
    const std::int64_t lane =
        run.lanes < width ? 0 : run_tiles<T, groups, group_vectors>(run, 0, tall, 0);
    if (lane < run.lanes) run_tiles<T, groups, 1, true>(run, 0, tall, lane);
  }
  if (tall == run.rows) return;
  std::int64_t lane = run.lanes < groups * width
                          ? 0
                          : run_tiles<T, groups, group_vectors>(run, tall, run.rows, 0, 1);
  if (run.lanes - lane >= width) lane = run_tiles<T, 1, group_vectors>(run, tall, run.rows, lane);
  if (lane < run.lanes) run_tiles<T, 1, 1, true>(run, tall, run.rows, lane);
}

template <Primitive P, class T>
void fold_with(T* to, const T* from, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i, from += group_vectors * width_of<T>) {
    Vector<T> total = load(from);
    TENON_UNROLL
    for (int v = 1; v < group_vectors; ++v) total = combine<P>(total, load(from + v * width_of<T>));
    to[i] = reduce_lanes<P, width_of<T> / 2>(total, lanes_of<T>);
  }
}

template <class T>
void fold(Primitive primitive, void* to, const void* from, std::int64_t count) {
  const auto loop = primitive == Primitive::add   ? fold_with<Primitive::add, T>
                    : primitive == Primitive::min ? fold_with<Primitive::min, T>
                                                  : fold_with<Primitive::max, T>;
  loop(static_cast<T*>(to), static_cast<const T*>(from), count);
}

void add_widely(double* to, const float* from, std::int64_t count) {
  constexpr int lanes = width_of<double>;
  std::int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    store(to + i, load(to + i) + load_as<double>(from + i, lanes));
  for (; i < count; ++i) to[i] += from[i];
}

template <class T>
constexpr Machine machine{group_vectors * width_of<T>, run_machine<T>, fold<T>, nullptr};

constexpr loops::VectorMachines machines{machine<float>, machine<double>, add_widely};

}  // namespace
}  // namespace tenon::detail::kernels::simd::TENON_ISA

constinit const tenon::detail::loops::VectorMachines tenon::detail::kernels::simd::TENON_MACHINES =
    TENON_ISA::machines;
