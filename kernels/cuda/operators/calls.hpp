#pragma once

/// The built-in operators that are kernels on the CPU, and so make no engine calls. These are their
/// calls on a GPU. Operands are dense, and mean what the operator's ports of those names do.

#include <variant>

#include "engine/engines.hpp"

namespace tenon::detail::kernels::cuda {

struct SortCall {
  Operand x;
  Operand positions;
  bool descending;
};

struct UniqueCall {
  Operand rows;
  Operand firsts;
  Operand labels;
  Operand counts;
  Operand distinct;
  bool sorted;
};

struct SuppressionCall {
  Operand boxes;
  Operand scores;
  Operand kept;
  Operand count;
  Operand workspace;
  float max_overlap;
  float score_threshold;
  bool centred;
};

struct RowScatterCall {
  Operand x;
  Operand updates;
  Operand rows;
  Operand y;
  /// The name of a primitive, such as "max". Without one, the last update wins.
  std::string_view combine;
};

struct RegionCall {
  enum class Kind : std::uint8_t { average, max, gradient_of_average, max_of_pixels };
  Kind kind;
  /// A gradient reads the bins and writes the images.
  Operand images;
  Operand regions;
  Operand bins;
  float scale;
  std::int64_t samples = 0;
  bool half_pixel = false;
  /// Only for `max_of_pixels`.
  Operand positions{};
};

struct FourierCall {
  Operand x;
  Operand y;
  int axis;
  bool inverse;
  /// The result is divided by the number of points to this power.
  double power;
};

struct CholeskyCall {
  Operand a;
  Operand l;
  bool check;
};

struct SolveCall {
  struct Triangle {
    bool lower;
    bool adjoint;
    bool unit_diagonal;
  };
  Operand a;
  Operand b;
  Operand x;
  bool check;
  std::optional<Triangle> triangle{};
};

struct QrCall {
  Operand a;
  Operand q;
  Operand r;
};

struct EighCall {
  Operand a;
  Operand values;
  Operand vectors;
};

struct SvdCall {
  Operand a;
  Operand u;
  Operand s;
  Operand vh;
};

/// The processes that train together, and the way in which they find each other.
struct ProcessGroup {
  int rank;
  int size;
  /// Gives every process the bytes of the first.
  void (*broadcast)(std::span<std::byte> bytes);
};

/// y is not to be touched until a `FinishAllReduceCall` has run. It may be x.
struct StartAllReduceCall {
  Operand x;
  Operand y;
  bool mean;
  /// It is first called in a run.
  ProcessGroup (*group)();
};

/// Waits for all that have been started. y may be x.
struct FinishAllReduceCall {
  Operand x;
  Operand y;
};

using OperatorCall = std::variant<SortCall, UniqueCall, SuppressionCall, RowScatterCall, RegionCall,
                                  FourierCall, CholeskyCall, SolveCall, QrCall, EighCall, SvdCall,
                                  StartAllReduceCall, FinishAllReduceCall>;

struct OperatorStep {
  Step step;
  /// Whether the host may wait for the GPU in it, which no CUDA graph can hold.
  bool waits = false;
};

/// `engines` are those of a GPU.
OperatorStep prepare_operator(const OperatorCall& call, const Engines& engines, Scratch& scratch);

}  // namespace tenon::detail::kernels::cuda
