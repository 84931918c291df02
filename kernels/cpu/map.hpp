#pragma once

#include <array>
#include <vector>

#include "cpu/block_loop.hpp"
#include "cpu/walk.hpp"
#include "cpu/workers.hpp"

namespace tenon::detail::kernels {

/// Runs a formula one instruction at a time over blocks small enough to stay in the L1 cache, so
/// that the cost of interpreting is spread over a block and memory is crossed once.
class MapInterpreter {
 public:
  MapInterpreter(const MapCall& call, const BlockLoops& loops, const Workers& workers,
                 Scratch& scratch);

  /// Computes the elements from `first` up to `last`, counted in row-major order.
  void run(const Frame& frame, std::int64_t first, std::int64_t last, int worker) const;

 private:
  using Conversion = void (*)(const std::byte* from, std::int64_t from_stride, std::byte* to,
                              std::int64_t to_stride, std::int64_t count);

  struct View {
    Address address;
    Walk walk;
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

  /// Either a loop or a conversion. Only a conversion touches a strided view, and at most one.
  struct Operation {
    Place to;
    std::array<Place, 3> from;
    Primitive primitive = Primitive::cast;
    BlockLoop loop = nullptr;
    Conversion conversion = nullptr;
  };

  Place add_view(const Operand& operand);
  Place add_literal(const Instruction& instruction);
  Place add_conversion(const Place& from, const Place& to);
  void run_block(const Frame& frame, std::int64_t first, std::int64_t count,
                 std::byte* registers) const;

  std::int64_t block_;
  std::vector<Operation> operations_;
  std::vector<View> views_;
  std::int64_t literal_bytes_ = 0;
  Tensor literals_;
  PerWorker<std::byte> registers_;
};

Step prepare_map(const MapCall& call, const BlockLoops& loops, const Workers& workers,
                 Scratch& scratch);

}  // namespace tenon::detail::kernels
