#include "ahead/contraction.hpp"

#include <bit>

#include "ahead/calls.hpp"

namespace tenon::detail::kernels::ahead {
namespace {

constexpr int of_x = Contraction::of_x;
constexpr int of_weights = Contraction::of_weights;
constexpr int of_y = Contraction::of_y;
constexpr int of_column = Contraction::of_column;

Operand moved(Operand operand, std::int64_t elements) {
  operand.address.offset += elements * size_of(operand.dtype);
  return operand;
}

void copy_now(const std::byte* from, std::byte* to, std::int64_t bytes,
              std::span<const Axis> nest) {
  if (nest.empty()) return void(std::copy_n(from, bytes, to));
  for (std::int64_t i = 0; i < nest[0].size; ++i) {
    copy_now(from + i * nest[0].strides[0] * bytes, to + i * nest[0].strides[1] * bytes, bytes,
             nest.subspan(1));
  }
}

/// How the weights are packed. It is the same for every instruction set: a panel is at most a cache
/// line wide, which is a whole number of vectors on any.
struct Panels {
  std::int64_t columns;
  std::int64_t fold = 1;
  bool is_full = false;

  explicit Panels(const Contraction& c) {
    const std::int64_t line = alignment / size_of(c.y.dtype);
    const std::int64_t narrowest = line / 4;
    const auto count = static_cast<std::uint64_t>(c.columns.size);
    if (c.columns.strides[of_x] != 0) {
      // Whole vectors are read from x, so none may reach past its channels.
      columns = std::min(line, std::int64_t{1} << std::countr_zero(count));
      if (columns < narrowest) columns = 1;
    } else {
      columns = std::min(line, static_cast<std::int64_t>(std::bit_ceil(count)));
      const bool can_fold = c.y.dtype == DType::f32 && c.depth.strides[of_x] == 1;
      while (can_fold && fold < 4 && columns * fold < line && c.depth.size % (2 * fold) == 0)
        fold *= 2;
      columns = std::max(columns, narrowest / fold);
    }
    is_full = columns * fold == line && c.columns.size % columns == 0;
  }
};

/// For each input of an epilogue, how it is found from a result's `index` in y and its `column`.
/// Nothing if the epilogue is better run apart: then its vectors are full, whatever the columns.
std::optional<std::vector<std::string>> inlined_loads(const MapCall& epilogue,
                                                      const Contraction& c) {
  const Panels panels(c);
  if (!panels.is_full || c.y.dtype != DType::f32 || !runs_on_vectors(epilogue.formula) ||
      !epilogue.outputs[0].is_dense()) {
    return std::nullopt;
  }
  std::vector<std::string> loads{"like"};
  for (std::size_t k = 1; k < epilogue.inputs.size(); ++k) {
    const Nest walk = merged_loops(nest_of({epilogue.inputs[k]}));
    const bool is_row = walk.size() == 2 && walk[0].strides[0] == 0 && walk[1].strides[0] == 1 &&
                        walk[1].size == c.y.shape.back();
    const std::string name = concat("a", 3 + k);
    if (epilogue.inputs[k].is_dense()) {
      loads.push_back(concat("load<f32>(", name, " + index)"));
    } else if (walk.size() == 1 && walk[0].strides[0] == 0) {
      loads.push_back(concat("load<f32, 0>(", name, ")"));
    } else if (is_row && panels.fold == 1) {
      loads.push_back(concat("load<f32>(", name, " + column)"));
    } else {
      return std::nullopt;
    }
  }
  return loads;
}

class ContractionPrinter {
 public:
  ContractionPrinter(Code& code, const Contraction& contraction)
      : code_(code),
        c_(contraction),
        panels_(c_),
        panel_size_(panels_.columns * (panels_.fold + volume_of(c_.taps) * c_.depth.size)),
        outer_(merged_loops(c_.outer)),
        rows_(take_pixels()),
        lines_(take_pixels()) {}

  /// `loads` is empty if the epilogue is not inlined.
  void print(const std::optional<MapCall>& epilogue, const std::vector<std::string>& loads,
             Scratch& scratch) {
    const Operand weights = packed(scratch);
    const auto [offsets, depth] = runs();
    const Address table = c_.tap_offsets
                              ? *c_.tap_offsets
                              : code_.add_weights({reinterpret_cast<const char*>(offsets.data()),
                                                   offsets.size() * sizeof offsets[0]});
    const Operand x{code_.resident(c_.x), c_.x.dtype};
    std::vector<Operand> operands{moved(x, c_.x_start + (offsets.size() == 1 ? offsets[0] : 0)),
                                  {table, DType::i64},
                                  weights,
                                  moved(c_.y, c_.y_start)};
    Source step;
    step.line("struct S {");
    step.line("using T = ", c_.y.dtype, ";");
    step.line("enum : i64 {");
    step.line("lines = ", lines_.size, ", x_line = ", lines_.strides[of_x],
              ", y_line = ", lines_.strides[of_y], ",");
    step.line("rows = ", rows_.size, ", x_row = ", rows_.strides[of_x],
              ", y_row = ", rows_.strides[of_y], ",");
    step.line("taps = ", offsets.size(), ", depth = ", depth, ", x_step = ", c_.depth.strides[of_x],
              ", is_depthwise = ", c_.columns.strides[of_x], ",");
    step.line("columns = ", c_.columns.size, ", panel = ", panels_.columns,
              ", fold = ", panels_.fold);
    step.line("};");
    step.line("};");
    step.line("const auto finish = [=](auto like, i64 index, i64 column) TENON_INLINED {");
    if (epilogue && !loads.empty()) {
      for (const Operand& input : std::span(epilogue->inputs).subspan(1)) {
        const Operand whole{code_.resident(input), input.dtype};
        operands.push_back(moved(whole, input.is_dense() ? c_.y_start : 0));
      }
      step.line("using f32 = decltype(like);");
      print_values(step, epilogue->formula, [&](int k, DType /*lane*/) { return loads[k]; });
      step.line("return v", epilogue->formula.results[0], ";");
    } else {
      step.line("return like;");
    }
    step.line("};");
    print_loops(step, outer_, [&] {
      step.line("product<S>(a0", offset_in(outer_, of_x), ", a1, a2", offset_in(outer_, of_weights),
                ", a3, 0", offset_in(outer_, of_y), ", 0", offset_in(outer_, of_column),
                ", finish);");
    });
    code_.call(step, operands);
  }

 private:
  static bool shares_weights(const Axis& axis) {
    return axis.strides[of_weights] == 0 && axis.strides[of_column] == 0;
  }

  Axis take_pixels() {
    if (outer_.empty() || !shares_weights(outer_.back())) return {1, {0, 0, 0, 0}};
    Axis axis = std::move(outer_.back());
    outer_.pop_back();
    return axis;
  }

  /// Where each run of neighbours starts in x, and their length. Taps that follow each other in
  /// memory are one run.
  std::pair<std::vector<std::int64_t>, std::int64_t> runs() const {
    Nest taps = merged_loops(c_.taps);
    std::int64_t depth = c_.depth.size;
    while (!c_.tap_offsets && !taps.empty() &&
           taps.back().strides[of_x] == depth * c_.depth.strides[of_x]) {
      depth *= taps.back().size;
      taps.pop_back();
    }
    std::vector<std::int64_t> offsets{0};
    for (const Axis& axis : taps) {
      for (const std::int64_t outer : std::exchange(offsets, {})) {
        for (std::int64_t i = 0; i < axis.size; ++i)
          offsets.push_back(outer + i * axis.strides[of_x]);
      }
    }
    return {offsets, depth};
  }

  /// A copy into the panels.
  struct Filling {
    Operand source;
    std::int64_t from;
    std::int64_t to;
    Nest nest;
  };

  /// Adds a filling of the whole panels and one of the last. `nest` has all axes but the columns.
  void add_fillings(const Filling& filling, std::int64_t stride) {
    const std::int64_t width = panels_.columns;
    const std::int64_t whole = c_.columns.size / width;
    for (const bool is_last : {false, true}) {
      Filling part = filling;
      part.from += is_last ? whole * width * stride : 0;
      part.to += is_last ? whole * panel_size_ : 0;
      part.nest.push_back({is_last ? 1 : whole, {width * stride, panel_size_}});
      part.nest.push_back({is_last ? c_.columns.size % width : width, {stride, panels_.fold}});
      if (volume_of(part.nest) > 0) fillings_.push_back(std::move(part));
    }
  }

  /// Lists the fillings, gives the outer axes their strides in the packed weights, and returns the
  /// size of those.
  std::int64_t plan_packing() {
    const std::int64_t fold = panels_.fold;
    const std::int64_t width = panels_.columns * fold;
    const std::int64_t step = c_.depth.strides[of_weights];
    Nest weights{{fold, {step, 1}}, {c_.depth.size / fold, {fold * step, width}}};
    Nest biases;
    std::int64_t size = panels_.columns * c_.depth.size;
    for (auto i = std::ssize(c_.taps) - 1; i >= 0; --i) {
      weights.push_back({c_.taps[i].size, {c_.taps[i].strides[of_weights], size}});
      size *= c_.taps[i].size;
    }
    size = checked_multiply(ceil_div(c_.columns.size, panels_.columns), panel_size_);
    for (auto i = std::ssize(outer_) - 1; i >= 0; --i) {
      Axis& axis = outer_[i];
      if (shares_weights(axis)) continue;
      weights.push_back({axis.size, {std::exchange(axis.strides[of_weights], size), size}});
      biases.push_back({axis.size, {axis.strides[of_column], size}});
      size = checked_multiply(size, axis.size);
    }
    add_fillings({c_.weights, c_.weights_start, width, weights}, c_.columns.strides[of_weights]);
    if (c_.bias) add_fillings({*c_.bias, 0, 0, biases}, 1);
    return size;
  }

  /// Constant weights are packed now, and others in each run.
  Operand packed(Scratch& scratch) {
    const std::int64_t element = size_of(c_.y.dtype);
    Operand result{{}, c_.y.dtype, {plan_packing()}};
    const std::int64_t bytes = checked_multiply(result.size(), element);
    const auto is_constant = [](const Filling& each) {
      return each.source.address.constant != nullptr;
    };
    if (std::ranges::all_of(fillings_, is_constant)) {
      std::string panels(bytes, '\0');
      for (const auto& [source, from, to, nest] : fillings_) {
        copy_now(Frame{}.at(source.address) + from * element,
                 reinterpret_cast<std::byte*>(panels.data()) + to * element, element, nest);
      }
      result.address = code_.add_weights(panels);
      return result;
    }
    result.address = scratch.allocate(bytes);
    print_zeros(code_, result);
    for (const auto& [source, from, to, nest] : fillings_)
      print_copy(code_, moved({code_.resident(source), source.dtype}, from), moved(result, to),
                 nest);
    return result;
  }

  Code& code_;
  const Contraction& c_;
  Panels panels_;
  std::int64_t panel_size_;
  /// The loops around the template, which has the next two.
  Nest outer_;
  Axis rows_;
  Axis lines_;
  std::vector<Filling> fillings_;
};

}  // namespace

void print_contractions(Code& code, const std::vector<Contraction>& parts,
                        const std::optional<MapCall>& epilogue, Scratch& scratch) {
  if (is_complex(parts[0].y.dtype)) refuse("a product of complex numbers");
  const auto loads = epilogue ? inlined_loads(*epilogue, parts[0]) : std::nullopt;
  for (const Contraction& part : parts)
    ContractionPrinter(code, part)
        .print(epilogue, loads.value_or(std::vector<std::string>()), scratch);
  if (epilogue && !loads) print_map(code, *epilogue);
}

}  // namespace tenon::detail::kernels::ahead
