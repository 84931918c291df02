#include "cuda/attention/tiling.hpp"

#include "cuda/generated/source.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

AttentionTiling largest_tiling(const FlexAttentionCall& call, const Resources& resources) {
  const auto padded = [](const Operand& heads) {
    return static_cast<int>(round_up(std::max<std::int64_t>(heads.shape[3], 1), 16));
  };
  return {call.y.dtype, padded(call.keys), padded(call.values),
          (call.y.dtype != DType::f32 || resources.options().tf32) &&
              resources.gpu()->compute_capability() >= 80};
}

/// Shrinks the tiles until the `bytes_held` and the staging fit in shared memory.
AttentionTiling fitted(AttentionTiling tiling, const Gpu& gpu, const auto& bytes_held) {
  // The least that a GPU of each generation lets a block ask for.
  const int most_bytes = (gpu.compute_capability() >= 80 ? 99 : 64) << 10;
  for (;;) {
    const auto row_bytes = [&](int length) { return length * size_of(tiling.dtype) + 16; };
    const int staging = tiling.uses_tensor_cores ? 0 : tiling.rows() * (tiling.columns + 4) * 4;
    tiling.shared_bytes =
        bytes_held(tiling, row_bytes(tiling.size), row_bytes(tiling.width)) + staging;
    if (tiling.shared_bytes <= most_bytes) return tiling;
    require(tiling.columns > 16 || tiling.threads > 32, "its heads are too large for the GPU");
    (tiling.columns > 16 && 4 * tiling.columns > tiling.threads ? tiling.columns
                                                                : tiling.threads) /= 2;
  }
}

bool is_product(const Operand& input) {
  return !input.address.constant && input.address.buffer == FlexAttentionCall::products;
}

/// The operands and the literals, which are named after `prefix`.
void print_members(Source& source, const MapCall& map, std::string_view prefix,
                   bool reads_everywhere) {
  for (std::size_t k = 0; k < map.inputs.size(); ++k) {
    const Operand& input = map.inputs[k];
    if (is_product(input)) continue;
    const auto varies = [&](int axis) { return int{reads_everywhere || input.strides[axis] != 0}; };
    source.line("ScoreOperand<", input.dtype, ", ", varies(2), ", ", varies(3), "> ", prefix, k,
                ";");
  }
  for (std::size_t i = 0; i < map.formula.code.size(); ++i) {
    if (map.formula.code[i].primitive == Primitive::literal)
      source.line("u64 ", prefix, "_literal", i, ";");
  }
}

void print_values(Source& source, const MapCall& map, std::string_view prefix) {
  print_formula(source, map.formula, [&](int i) {
    const Instruction& leaf = map.formula.code[i];
    if (leaf.primitive == Primitive::literal)
      return literal_from(concat(prefix, "_literal", i), leaf.lane);
    const int k = leaf.arguments[0];
    return concat("convert<", leaf.lane, ">(",
                  is_product(map.inputs[k]) ? "product" : concat(prefix, k, "(at)"), ")");
  });
}

}  // namespace

AttentionTiling AttentionTiling::for_result(const FlexAttentionCall& call,
                                            const Resources& resources) {
  AttentionTiling tiling = largest_tiling(call, resources);
  // With 32 rows a warp reads shared memory half as often, which is what bounds its speed. That
  // takes all its registers, and so do wide values.
  if (tiling.uses_tensor_cores && tiling.dtype != DType::f32 &&
      std::max(tiling.size, tiling.width) <= 64 && !call.score && !call.mask)
    tiling.warp_rows = 32;
  if (tiling.width > 128) tiling.columns = 32;
  return fitted(tiling, *resources.gpu(),
                [](const AttentionTiling& own, int key_bytes, int value_bytes) {
                  return own.rows() * key_bytes + own.columns * (key_bytes + value_bytes);
                });
}

AttentionTiling AttentionTiling::for_gradient(const FlexAttentionCall& call,
                                              const Resources& resources) {
  AttentionTiling tiling = largest_tiling(call, resources);
  // The registers hold two tiles, and the sums for dK and dV.
  tiling.columns = tiling.size + tiling.width > 192 ? 16 : 32;
  return fitted(tiling, *resources.gpu(),
                [](const AttentionTiling& own, int key_bytes, int value_bytes) {
                  return (own.rows() + 2 * own.columns) * (key_bytes + value_bytes);
                });
}

std::string AttentionTiling::type() const {
  return concat("Tiles<", dtype, ", ", size, ", ", width, ", ", warp_rows, ", ", columns,
                ", threads, ", int{uses_tensor_cores}, ">");
}

void add_heads(Arguments& arguments, const Operand& operand, Resources& resources) {
  arguments.add(resources.resident(operand));
  for (const std::int64_t stride : operand.strides) arguments.add(stride);
}

void add_sequences(Arguments& arguments, const FlexAttentionCall& call, Resources& resources) {
  const Ints& queries = call.queries.shape;
  const Ints& keys = call.keys.shape;
  const std::int64_t group = queries[1] / keys[1];
  // The kernels count steps in 32 bits.
  require(std::max(group * queries[2], keys[2]) < 1 << 30, "its sequences are too long for a GPU");
  for (const Operand* each : {&call.queries, &call.keys, &call.values, &call.y})
    add_heads(arguments, *each, resources);
  arguments.add(Divisor(keys[1]));
  for (const std::int64_t each : {group, queries[2], keys[2], keys[3], call.y.shape[3]})
    arguments.add(each);
  arguments.add(std::bit_cast<std::uint32_t>(call.scale));
}

PrintedFormulas::PrintedFormulas(const FlexAttentionCall& call, bool reads_everywhere,
                                 Resources& resources)
    : call_(call), resources_(resources) {
  Source source;
  source.line("struct Formulas {");
  source.line("static constexpr bool has_mask = ", int{call.mask.has_value()},
              ", has_score = ", int{call.score.has_value()}, ";");
  source.line("static constexpr int results = ", call.score ? call.score->outputs.size() : 1, ";");
  if (call.mask) {
    print_members(source, *call.mask, "mask", reads_everywhere);
    source.line("__device__ __forceinline__ bool sees(const Position& at) const {");
    print_values(source, *call.mask, "mask");
    source.line("return v", call.mask->formula.results[0], " != 0;");
    source.line("}");
  }
  if (call.score) {
    print_members(source, *call.score, "score", reads_everywhere);
    source.line(
        "__device__ __forceinline__ void score(f32 product, const Position& at, f32* y) const {");
    print_values(source, *call.score, "score");
    for (int k = 0; const int result : call.score->formula.results)
      source.line("y[", k++, "] = convert<f32>(v", result, ");");
    source.line("}");
  }
  source.line("};");
  text_ = source.text();
}

void PrintedFormulas::add_to(Arguments& arguments) const {
  const auto add = [&](const MapCall& map) {
    for (const Operand& input : map.inputs) {
      if (!is_product(input)) add_heads(arguments, input, resources_);
    }
    for (const Instruction& each : map.formula.code) {
      if (each.primitive == Primitive::literal)
        arguments.add(std::bit_cast<std::int64_t>(each.bits));
    }
  };
  if (call_.mask) add(*call_.mask);
  if (call_.score) add(*call_.score);
  // Even a struct without members takes room.
  arguments.add(0);
}

}  // namespace tenon::detail::kernels::cuda
