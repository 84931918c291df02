#pragma once

#include <array>

#include "portable/block_loop.hpp"
#include "portable/strided_offsets.hpp"
#include "portable/workers.hpp"

namespace tenon::detail::kernels {

/// Runs a formula one instruction at a time over blocks small enough to stay in the L1 cache, so
/// that the cost of interpreting is spread over a block and memory is crossed once.
class MapInterpreter {
 public:
  [[gnu::cold]] MapInterpreter(const MapCall& call, const BlockLoops& loops, const Workers& workers,
                               Scratch& scratch);

  /// Computes the elements from `first` up to `last`, counted in row-major order. If `given`
  /// is set, it holds those elements of input 0, which must be dense.
  void run(const Frame& frame, std::int64_t first, std::int64_t last, int worker,
           const std::byte* given = nullptr) const;

 private:
  /// Element `i` is at `phases[i % period] + walk.offset(i / period)`. The period takes in the last
  /// axes if they are too short to loop over, as those of 2 by 2 matrices are.
  struct View {
    Address address;
    StridedOffsets walk;
    RecycledVector<std::int64_t> phases{0};
    /// The elements repeat after this many, as those of a value for each channel do.
    std::int64_t cycle;
    bool is_first_input = false;

    [[gnu::cold]] explicit View(const Operand& operand);
    bool is_dense() const { return phases.size() == 1 && walk.is_dense(); }
    /// Calls `f(offset, done, length)` for runs that make up `count` elements from `first`. Within
    /// a block, a run starts at `done` and has the period as its stride.
    template <class F>
    void for_each_run(std::int64_t first, std::int64_t count, const F& f) const;
  };

  /// Where a block of values is.
  struct Place {
    enum class Kind : std::uint8_t { in_register, literal, dense_view, strided_view };

    Kind kind = Kind::in_register;
    DType dtype = DType::f32;
    /// A byte offset into the registers or the literals, or a position among the views.
    std::int64_t index = 0;
    int element_bytes = size_of(dtype);
  };

  /// Bytes of a dense view's next block.
  struct Prefetch {
    Place view;
    std::int64_t begin;
    std::int64_t end;
  };

  /// Has one of the four functions. Only a conversion walks a strided view, and at most one.
  struct Operation {
    Place to;
    std::array<Place, 3> from;
    Primitive primitive = Primitive::cast;
    BlockLoop loop = nullptr;
    Conversion conversion = nullptr;
    decltype(LaneLoops::interleave) interleave = nullptr;
    decltype(LaneLoops::linked) linked = nullptr;
    RecycledVector<std::pair<Link, Place>> links{};
    RecycledVector<Prefetch> ahead{};
  };

  [[gnu::cold]] Place add_view(const Operand& operand);
  [[gnu::cold]] Place add_literal(const Instruction& instruction);
  /// Makes `next` a link of the last operation, and says whether it could. It alone reads that
  /// one's result, on this side.
  [[gnu::cold]] bool add_link(const Operation& next, Link::Side side);
  [[gnu::cold]] Place add_conversion(const Place& from, const Place& to);
  [[gnu::cold]] void add_stores(const RecycledVector<Operand>& outputs,
                                const RecycledVector<Place>& results);
  /// If the outputs are the parts of one dense complex array, stores both at once and says so.
  [[gnu::cold]] bool add_complex_store(const RecycledVector<Operand>& outputs, const Place& real,
                                       const Place& imaginary);
  /// Only the first and last operations touch memory, which would otherwise idle during the rest.
  [[gnu::cold]] void spread_prefetches();
  void run_block(const Frame& frame, std::int64_t first, std::int64_t count, std::byte* registers,
                 const std::byte* given) const;

  BlockLoops loops_;
  std::int64_t size_;
  std::int64_t block_;
  int first_input_bytes_;
  RecycledVector<Operation> operations_;
  RecycledVector<View> views_;
  std::int64_t literal_bytes_ = 0;
  Tensor literals_;
  PerWorker<std::byte> registers_;
};

/// One of the two types must be a lane, and neither may be complex or compact.
Conversion find_conversion(DType from, DType to);

[[gnu::cold]] Step prepare_map(const MapCall& call, const BlockLoops& loops, const Workers& workers,
                               Scratch& scratch);

}  // namespace tenon::detail::kernels
