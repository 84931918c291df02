#include "op/map_call.hpp"

#include "core/recycler.hpp"
#include "op/attributes.hpp"
#include "op/compact.hpp"
#include "op/term.hpp"
#include "op/views.hpp"

namespace tenon::detail {
namespace {

/// Turns terms into instructions, each distinct instruction once.
class Assembler {
 public:
  using Source = AssembledMap::Source;

  /// Assembles a value that will be stored as `dtype`.
  void add_result(const Term& term, DType dtype) {
    const bool store_casts = term.primitive == Primitive::cast && term.dtype == dtype;
    const Term& value = store_casts ? *term.arguments[0] : term;
    const DType fallback = dtype == DType::boolean ? DType::f32 : compute_type(dtype);
    formula_.results.push_back(emit(value, value.lane().value_or(fallback)));
  }

  /// Numbers the loads by the order of their sources, and returns those.
  RecycledVector<Source> finish(Formula& formula) {
    RecycledVector<Source> sources;
    for (const auto& [source, loads] : loads_) {
      for (const int load : loads) {
        formula_.code[load].arguments[0] = static_cast<int>(sources.size());
      }
      sources.push_back(source);
    }
    formula = std::move(formula_);
    return sources;
  }

  Formula alone(const Term& term, DType lane) && {
    formula_.results = {emit(term, lane)};
    for (const auto& [source, loads] : loads_) {
      for (const int load : loads) formula_.code[load].arguments[0] = source.first;
    }
    return std::move(formula_);
  }

 private:
  int emit(const Term& term, DType lane) {
    if (const auto known = emitted_.find({&term, lane}); known != emitted_.end()) {
      return known->second;
    }
    const int position = assemble(term, lane);
    emitted_[{&term, lane}] = position;
    return position;
  }

  int assemble(const Term& term, DType lane) {
    switch (term.primitive) {
      case Primitive::literal: return literal(term, lane);
      case Primitive::load: return load({term.input, term.imaginary}, lane);
      case Primitive::cast: {
        const Term& argument = *term.arguments[0];
        const DType through = term.dtype.value_or(lane);
        // A load or a cast converts to any lane by itself, so integers need not pass through i64.
        const bool skips_lane =
            through == DType::f32 && argument.dtype && is_integer(*argument.dtype) &&
            (argument.primitive == Primitive::load || argument.primitive == Primitive::cast);
        const DType from = skips_lane ? through : argument.lane().value_or(compute_type(through));
        return cast(emit(argument, from), through, lane);
      }
      default: break;
    }
    const DType own = own_lane(term, lane);
    Instruction instruction{term.primitive, own};
    for (int i = 0; i < arity(term.primitive); ++i) {
      instruction.arguments[i] = emit(*term.arguments[i], own);
    }
    return cast(intern(instruction), own, lane);
  }

  static DType own_lane(const Term& term, DType wanted) {
    if (!is_comparison(term.primitive)) return term.lane().value_or(wanted);
    const Term& a = *term.arguments[0];
    const Term& b = *term.arguments[1];
    // Only floats have vector loops, and a double holds such an integer exactly. So a mask or a
    // one-hot code that is made from integers never passes through their lane.
    const auto is_short_integer = [](const Term& term) {
      return term.primitive == Primitive::load && term.dtype && is_integer(*term.dtype) &&
             size_of(*term.dtype) <= 4;
    };
    if (is_float(wanted) && is_short_integer(a) && is_short_integer(b)) return DType::f64;
    const bool logical = term.primitive == Primitive::equal && a.dtype == DType::boolean;
    return common_lane(a, b).value_or(logical ? wanted : DType::f64);
  }

  int literal(const Term& term, DType lane) {
    const DType own = term.dtype == DType::u64 ? DType::u64 : lane;
    const auto in_lane = [&]<class T>(std::type_identity<T>) {
      if constexpr (sizeof(T) <= sizeof(Instruction::bits)) {
        return std::visit([](auto value) { return Instruction::literal(convert<T>(value)); },
                          term.value);
      } else {
        return Instruction{};
      }
    };
    return cast(intern(visit(own, in_lane)), own, lane);
  }

  int load(Source source, DType lane) {
    const int key = 2 * source.first + (source.second ? 1 : 0);
    const int position = intern({.primitive = Primitive::load, .lane = lane, .arguments = {key}});
    loads_[source].push_back(position);
    return position;
  }

  int cast(int value, DType through, DType lane) {
    if (through == lane && formula_.code[value].lane == lane) return value;
    return intern({Primitive::cast, lane, through, {value}});
  }

  int intern(const Instruction& instruction) {
    const auto [found, is_new] =
        positions_.try_emplace(instruction, static_cast<int>(formula_.code.size()));
    if (is_new) formula_.code.push_back(instruction);
    return found->second;
  }

  Formula formula_;
  RecycledMap<std::pair<const Term*, DType>, int> emitted_;
  RecycledMap<Instruction, int> positions_;
  RecycledMap<Source, RecycledVector<int>> loads_;
};

/// The real or imaginary parts of a complex operand; the bytes of a compact one; any other as it
/// is.
Operand part(Operand operand, bool imaginary) {
  if (is_compact(operand.dtype)) operand.dtype = DType::u8;
  if (!is_complex(operand.dtype)) return operand;
  operand.dtype = real_type(operand.dtype);
  for (std::int64_t& stride : operand.strides) stride *= 2;
  if (imaginary) operand.address.offset += size_of(operand.dtype);
  return operand;
}

}  // namespace

Traced trace_operand(int index, const Operand& operand) {
  if (is_compact(operand.dtype)) return decoded(operand.dtype, Traced::input(index, DType::u8));
  if (!operand.address.constant || operand.size() != 1 || is_complex(operand.dtype)) {
    return Traced::input(index, operand.dtype);
  }
  const Tensor value =
      Tensor::borrow(operand.dtype, {}, operand.address.constant.get() + operand.address.offset);
  const Traced literal =
      is_float(operand.dtype) ? Traced(real_at(value, 0)) : Traced(integer_at(value, 0));
  return literal.cast(operand.dtype);
}

Formula assembled(const Traced& value, DType lane) { return Assembler().alone(value.term(), lane); }

AssembledMap::AssembledMap(std::span<const Store> stores) {
  Assembler assembler;
  // The assembler knows terms by their addresses, so they must outlive it.
  RecycledVector<Traced> parts;
  for (const auto& [value, output] : stores) {
    const Traced stored =
        is_compact(output.dtype) ? encoded(output.dtype, value) : value.cast(output.dtype);
    for (int i = 0; i < (stored.is_complex() ? 2 : 1); ++i) {
      parts.push_back(i == 0 ? stored.real() : stored.imag());
      assembler.add_result(parts.back().term(), part(output, i == 1).dtype);
    }
  }
  sources = assembler.finish(formula);
}

MapCall AssembledMap::call(std::span<const Operand> inputs,
                           std::span<const Operand> outputs) const {
  MapCall call{formula, {}, {}};
  for (const Operand& output : outputs) {
    for (int i = 0; i < parts_of(output.dtype); ++i) call.outputs.push_back(part(output, i == 1));
  }
  call.inputs.reserve(sources.size());
  for (const auto& [input, imaginary] : sources) {
    call.inputs.push_back(part(broadcast_to(inputs[input], outputs.front().shape), imaginary));
  }
  return call;
}

MapCall map_call(std::span<const Store> stores, std::span<const Operand> inputs) {
  RecycledVector<Operand> outputs;
  for (const Store& store : stores) outputs.push_back(store.output);
  return AssembledMap(stores).call(inputs, outputs);
}

}  // namespace tenon::detail
