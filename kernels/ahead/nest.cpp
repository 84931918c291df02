#include "ahead/nest.hpp"

#include "engine/registers.hpp"

namespace tenon::detail::kernels::ahead {
namespace {

/// The inputs come first among the operands. All loads come before the first store, so outputs may
/// overwrite inputs.
void print_nest(Code& code, const Formula& formula, const std::vector<Operand>& operands,
                const Nest& whole) {
  Nest nest = merged_loops(whole);
  const Axis inner =
      nest.empty() ? Axis{1, std::vector<std::int64_t>(operands.size())} : nest.back();
  if (!nest.empty()) nest.pop_back();
  const auto place = [&](std::size_t k) {
    return concat("a", k, offset_in(nest, k), " + i * ", inner.strides[k]);
  };
  Source step;
  print_loops(step, nest, [&] {
    step.line("in_vectors<f32, ", inner.size, runs_on_vectors(formula) ? "" : ", 1",
              ">([&](auto like, i64 i) TENON_INLINED {");
    step.line("using f32 = decltype(like);");
    print_values(step, formula, [&](int k, DType lane) {
      return concat("load<", lane, ", ", inner.strides[k], ">(", place(k), ")");
    });
    std::size_t k = operands.size() - formula.results.size();
    for (const int result : formula.results) {
      step.line("store<", inner.strides[k], ">(", place(k), ", v", result, ");");
      ++k;
    }
    step.line("});");
  });
  code.call(step, operands);
}

}  // namespace

Nest nest_of(const std::vector<Operand>& operands) {
  Nest nest;
  for (int i = 0; i < operands.back().shape.size(); ++i) {
    nest.push_back({operands.back().shape[i]});
    for (const Operand& operand : operands) nest.back().strides.push_back(operand.strides[i]);
  }
  return nest;
}

Nest merged_loops(const Nest& nest) {
  Nest result;
  for (const Axis& axis : nest) {
    if (axis.size == 1) continue;
    const auto continues = [&](std::int64_t outer, std::int64_t inner) {
      return outer == axis.size * inner;
    };
    if (!result.empty() && std::ranges::equal(result.back().strides, axis.strides, continues)) {
      result.back() = {result.back().size * axis.size, axis.strides};
    } else {
      result.push_back(axis);
    }
  }
  return result;
}

std::int64_t volume_of(const Nest& nest) {
  std::int64_t volume = 1;
  for (const Axis& axis : nest) volume = checked_multiply(volume, axis.size);
  return volume;
}

void print_loops(Source& source, const Nest& nest, const std::function<void()>& body) {
  for (std::size_t i = 0; i < nest.size(); ++i)
    source.line("for (i64 i", i, " = 0; i", i, " < ", nest[i].size, "; ++i", i, ") {");
  body();
  for (std::size_t i = 0; i < nest.size(); ++i) source.line("}");
}

std::string offset_in(const Nest& nest, std::size_t operand) {
  std::string text;
  for (std::size_t i = 0; i < nest.size(); ++i) {
    if (nest[i].strides[operand] != 0) text += concat(" + i", i, " * ", nest[i].strides[operand]);
  }
  return text;
}

bool runs_on_vectors(const Formula& formula) {
  const RecycledVector<int> readers = count_readers(formula);
  for (std::size_t i = 0; i < readers.size(); ++i) {
    const Instruction& each = formula.code[i];
    const bool rounds = each.primitive == Primitive::cast && each.through != DType::f32 &&
                        each.through != DType::boolean;
    if (readers[i] > 0 && (each.lane != DType::f32 || rounds)) return false;
  }
  return true;
}

void print_values(Source& source, const Formula& formula,
                  const std::function<std::string(int, DType)>& load) {
  print::print_formula(source, formula, [&](int i) {
    const Instruction& leaf = formula.code[i];
    return leaf.primitive == Primitive::load
               ? load(leaf.arguments[0], leaf.lane)
               : print::literal_from(concat(leaf.bits, "ULL"), leaf.lane);
  });
}

void print_map(Code& code, const MapCall& call) {
  std::vector<Operand> operands(call.inputs.begin(), call.inputs.end());
  operands.insert(operands.end(), call.outputs.begin(), call.outputs.end());
  print_nest(code, call.formula, operands, nest_of(operands));
}

void print_copy(Code& code, const CopyCall& call) {
  if (call.to.size() == 0) return;
  const Operand from{code.resident(call.from), call.from.dtype};
  print_copy(code, from, call.to, nest_of({call.from, call.to}));
}

void print_copy(Code& code, Operand from, Operand to, Nest nest) {
  if (volume_of(nest) == 0) return;
  std::ranges::stable_sort(nest, std::greater{},
                           [](const Axis& axis) { return std::abs(axis.strides[1]); });
  if (is_complex(to.dtype)) {
    for (Axis& axis : nest) axis.strides = {2 * axis.strides[0], 2 * axis.strides[1]};
    nest.push_back({2, {1, 1}});
  }
  // Halves move as integers, since a conversion would change the bits of a NaN.
  from.dtype = to.dtype = size_of(to.dtype) == 2 ? DType::u16 : storage_type(to.dtype);
  const Instruction load{.primitive = Primitive::load, .lane = compute_type(to.dtype)};
  print_nest(code, {{load}, {0}}, {from, to}, nest);
}

void print_zeros(Code& code, const Operand& to) {
  const Address zero = code.add_weights(std::string(size_of(to.dtype), '\0'));
  print_copy(code, {{zero, to.dtype, to.shape, Ints::filled(to.shape.size(), 0)}, to});
}

}  // namespace tenon::detail::kernels::ahead
