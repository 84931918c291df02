#include "portable/map.hpp"

#include "core/recycler.hpp"
#include "engine/registers.hpp"
#include "portable/activations.hpp"

namespace tenon::detail::kernels {
namespace {

/// In elements. A dozen live blocks of floats fit the smallest L1 cache in use.
constexpr std::int64_t largest_block = 512;
/// In elements. Smaller operands are likely to be in the L2 cache already.
constexpr std::int64_t least_streamed = 1 << 18;
/// Larger operands are likely to come from main memory.
constexpr std::int64_t least_uncached = 1 << 22;

template <class T>
concept Stored = !Complex<T> && !is_compact_element<T>;
template <class T>
concept Lane = compute_type(dtype_of<T>) == dtype_of<T> && !Complex<T>;
template <class T>
concept Wrapping = std::is_integral_v<T> && !std::is_same_v<T, bool>;

/// Out of line, so that the conversions to a type share it.
template <class T>
[[gnu::noinline]] void fill(T* y, std::int64_t count, T value) {
  std::fill_n(y, count, value);
}

template <class From, class To>
void convert_run(const std::byte* from, std::int64_t from_stride, std::byte* to,
                 std::int64_t to_stride, std::int64_t count) {
  const auto* x = reinterpret_cast<const From*>(from);
  auto* y = reinterpret_cast<To*>(to);
  // Conversions between u64 and other types are rare, and not worth the bytes of a vector loop.
  constexpr bool is_common =
      std::is_same_v<From, std::uint64_t> == std::is_same_v<To, std::uint64_t>;
  if (is_common && from_stride == 1 && to_stride == 1) {
    for (std::int64_t i = 0; i < count; ++i) y[i] = convert<To>(x[i]);
  } else if (from_stride == 0 && to_stride == 1) {
    fill(y, count, convert<To>(*x));
  } else {
    for (std::int64_t i = 0; i < count; ++i) y[i * to_stride] = convert<To>(x[i * from_stride]);
  }
}

/// Null unless one of the types is a lane and the other is stored as real numbers.
template <class From, class To>
constexpr Conversion conversion() {
  if constexpr (!(Lane<From> && Stored<To>) && !(Lane<To> && Stored<From>)) {
    return nullptr;
  } else if constexpr (Wrapping<To> && sizeof(To) < sizeof(std::int64_t)) {
    // The low bits are the same whether either type is signed or not, so those share a loop.
    return convert_run<std::conditional_t<Wrapping<From>, std::int64_t, From>,
                       std::make_unsigned_t<To>>;
  } else if constexpr (Wrapping<To> && std::is_integral_v<From>) {
    return convert_run<std::conditional_t<sizeof(From) == sizeof(To), std::int64_t, From>,
                       std::int64_t>;
  } else {
    return convert_run<From, To>;
  }
}

LaneLoops loops_for(const BlockLoops& loops, DType lane) {
  switch (lane) {
    case DType::f32: return loops.f32;
    case DType::f64: return loops.f64;
    case DType::i64: return loops.i64;
    case DType::u64: return loops.u64;
    default: fail("a formula cannot compute in ", lane);
  }
}

/// Null if there is none.
Conversion tuned_conversion(const BlockLoops& loops, DType from, DType to) {
  if (from == to && compute_type(to) == to) return loops_for(loops, to).move;
  if (to == DType::f32 && from == DType::u8) return loops.bytes.from_unsigned;
  if (to == DType::f32 && from == DType::i8) return loops.bytes.from_signed;
  const bool narrows = from == DType::f32 && (to == DType::u8 || to == DType::i8);
  return narrows ? loops.bytes.to_either : nullptr;
}

/// Fills `bytes` with copies of the `filled` at their start.
void repeat(std::byte* data, std::int64_t filled, std::int64_t bytes) {
  for (; filled < bytes; filled *= 2)
    std::memcpy(data + filled, data, std::min(filled, bytes - filled));
}

/// A single value is filled in at once, so it counts as having no cycle.
std::int64_t cycle_of(const Operand& operand) {
  int axis = 0;
  while (axis < operand.shape.size() && (operand.strides[axis] == 0 || operand.shape[axis] == 1))
    ++axis;
  const std::int64_t cycle = product(operand.shape.slice(axis, operand.shape.size()));
  return cycle > 1 ? cycle : operand.size();
}

std::int64_t size_of_literals(const Formula& formula) {
  std::int64_t bytes = 0;
  for (const Instruction& each : formula.code) {
    if (each.primitive == Primitive::literal) bytes += size_of(each.lane);
  }
  return bytes;
}

bool is_linkable(Primitive primitive) {
  using enum Primitive;
  return List<Primitive, 7>{neg, abs, add, sub, mul, min, max}.contains(primitive);
}

/// On which side an instruction reads `value`, if it does and nothing else does.
std::optional<Link::Side> sole_reader(const Instruction& instruction, int value,
                                      const RecycledVector<int>& readers) {
  const auto reads = std::ranges::count(arguments_of(instruction), value);
  if (reads == 0 || reads != readers[value]) return std::nullopt;
  if (reads == 1) return instruction.arguments[0] == value ? Link::Side::first : Link::Side::second;
  return instruction.primitive == Primitive::mul ? std::optional(Link::Side::both) : std::nullopt;
}

}  // namespace

Conversion find_conversion(DType from, DType to) {
  // The types that a formula can load and store come first.
  constexpr std::size_t types = static_cast<int>(DType::f64) + 1;
  static constexpr auto table = []<std::size_t... I>(std::index_sequence<I...>) {
    return std::array{conversion<element_t<static_cast<DType>(I / types)>,
                                 element_t<static_cast<DType>(I % types)>>()...};
  }(std::make_index_sequence<types * types>{});
  const auto row = static_cast<std::size_t>(from);
  const auto column = static_cast<std::size_t>(to);
  const Conversion found = row < types && column < types ? table[row * types + column] : nullptr;
  require(found != nullptr, "a formula cannot convert ", from, " to ", to);
  return found;
}

MapInterpreter::View::View(const Operand& operand)
    : address(operand.address), walk(operand), cycle(cycle_of(operand)) {
  constexpr std::int64_t short_run = 8;
  constexpr std::int64_t longest_period = 16;
  while (walk.run_length() < short_run && walk.run_length() < walk.size() &&
         std::ssize(phases) * walk.run_length() <= longest_period) {
    const std::size_t period = phases.size();
    for (std::size_t i = period; i < period * walk.run_length(); ++i) {
      phases.push_back(phases[i - period] + walk.run_stride());
    }
    walk = walk.over_runs();
  }
}

template <class F>
void MapInterpreter::View::for_each_run(std::int64_t first, std::int64_t count, const F& f) const {
  const std::int64_t period = std::ssize(phases);
  if (period == 1) return walk.for_each_run(first, count, f);
  for (std::int64_t i = 0; i < std::min(period, count); ++i) {
    const std::int64_t phase = phases[(first + i) % period];
    walk.for_each_run(
        (first + i) / period, ceil_div(count - i, period),
        [&](auto offset, auto done, auto length) { f(phase + offset, i + done * period, length); });
  }
}

MapInterpreter::MapInterpreter(const MapCall& call, const BlockLoops& loops, const Workers& workers,
                               Scratch& scratch)
    : loops_(loops),
      size_(call.outputs.front().size()),
      block_(std::min(largest_block, round_up(size_, 16))),
      first_input_bytes_(call.inputs.empty() ? 0 : size_of(call.inputs.front().dtype)) {
  Formula formula = call.formula;
  const auto activations = loops.activations != nullptr ? recognise_activations(formula)
                                                        : RecycledMap<int, Activation>();
  const auto& [code, results] = formula;
  const Registers registers(formula);
  const auto literals = std::ranges::count(code, Primitive::literal, &Instruction::primitive);
  // With few live blocks, longer ones fit the cache too, and keep more reads of memory in flight.
  if (size_ >= least_uncached && registers.count <= 6 && literals <= 4) block_ *= 2;
  // One line more than a block, or all registers would compete for the same cache sets.
  const std::int64_t register_bytes = block_ * size_of(DType::f64) + alignment;
  const auto in_register = [&](int number, DType dtype) {
    return Place{Place::Kind::in_register, dtype, number * register_bytes};
  };
  const int spare_register = registers.count;
  const auto add_cast = [&](Place value, DType through, const Place& own) {
    if (through != value.dtype && through != own.dtype)
      value = add_conversion(value, in_register(spare_register, through));
    return add_conversion(value, own);
  };
  registers_ = {scratch, workers, (registers.count + 1) * register_bytes};
  literals_ = Tensor::uninitialised(DType::u8, {size_of_literals(formula), block_});

  const RecycledVector<int> readers = count_readers(formula);
  RecycledVector<Place> places(code.size());
  // The last that was computed, and how many operations there were then.
  int latest = -1;
  std::size_t operations_then = 0;
  for (int i = 0; i < std::ssize(code); ++i) {
    if (registers.of[i] == Registers::dead) continue;
    const Instruction& instruction = code[i];
    const Place own = in_register(registers.of[i], instruction.lane);
    if (instruction.primitive == Primitive::literal) {
      places[i] = add_literal(instruction);
    } else if (instruction.primitive == Primitive::load) {
      const Place input = add_view(call.inputs[instruction.arguments[0]]);
      views_.back().is_first_input = instruction.arguments[0] == 0;
      // A result must outlast the store of another output, which may overwrite this input.
      const bool in_place = input.kind == Place::Kind::dense_view && input.dtype == own.dtype &&
                            std::ranges::count(results, i) == 0;
      places[i] = in_place ? input : add_conversion(input, own);
    } else if (instruction.primitive == Primitive::cast) {
      places[i] = add_cast(places[instruction.arguments[0]], instruction.through, own);
    } else {
      Operation operation{own, {}, instruction.primitive, loops_for(loops, instruction.lane).apply};
      if (activations.contains(i))
        operation.loop = loops.activations[static_cast<int>(activations.at(i))];
      operation.from.fill(places[instruction.arguments[0]]);
      std::ranges::transform(arguments_of(instruction), operation.from.begin(),
                             [&](int argument) { return places[argument]; });
      const bool follows = operations_then == operations_.size() && !activations.contains(i) &&
                           !activations.contains(latest);
      const auto side = follows ? sole_reader(instruction, latest, readers) : std::nullopt;
      if (!side || !add_link(operation, *side)) operations_.push_back(operation);
      latest = i;
      operations_then = operations_.size();
      places[i] = own;
    }
  }

  RecycledVector<Place> values(results.size());
  std::ranges::transform(results, values.begin(), [&](int result) { return places[result]; });
  add_stores(call.outputs, values);
}

bool MapInterpreter::add_link(const Operation& next, Link::Side side) {
  Operation& last = operations_.back();
  const auto linked = loops_for(loops_, next.to.dtype).linked;
  if (linked == nullptr || !is_linkable(last.primitive) || !is_linkable(next.primitive) ||
      last.links.size() == Link::most) {
    return false;
  }
  if (last.links.empty())
    last.links.push_back({{last.primitive, Link::Side::first, nullptr}, last.from[1]});
  last.links.push_back(
      {{next.primitive, side, nullptr}, next.from[side == Link::Side::second ? 0 : 1]});
  last.to = next.to;
  last.loop = nullptr;
  last.linked = linked;
  return true;
}

void MapInterpreter::add_stores(const RecycledVector<Operand>& outputs,
                                const RecycledVector<Place>& results) {
  if (results.size() == 2 && add_complex_store(outputs, results[0], results[1])) return;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Place output = add_view(outputs[i]);
    const Place& value = results[i];
    const bool store_directly = results.size() == 1 && value.kind == Place::Kind::in_register &&
                                output.kind == Place::Kind::dense_view &&
                                output.dtype == value.dtype;
    if (store_directly) {
      operations_.back().to = output;
    } else {
      add_conversion(value, output);
    }
  }
  if (size_ >= least_streamed && operations_.size() > 1) spread_prefetches();
}

void MapInterpreter::spread_prefetches() {
  RecycledMap<std::int64_t, Place> streams;
  for (const Operation& operation : operations_) {
    const auto note = [&](const Place& place) {
      if (place.kind == Place::Kind::dense_view) streams.emplace(place.index, place);
    };
    std::ranges::for_each(operation.from, note);
    for (const auto& [link, other] : operation.links) note(other);
    note(operation.to);
  }
  const std::int64_t turns = std::ssize(operations_);
  for (const auto& [index, view] : streams) {
    const std::int64_t lines = block_ * view.element_bytes / alignment;
    for (std::int64_t turn = 0; turn < turns; ++turn) {
      operations_[turn].ahead.push_back(
          {view, lines * turn / turns * alignment, lines * (turn + 1) / turns * alignment});
    }
  }
}

MapInterpreter::Place MapInterpreter::add_view(const Operand& operand) {
  views_.emplace_back(operand);
  return {views_.back().is_dense() ? Place::Kind::dense_view : Place::Kind::strided_view,
          operand.dtype, std::ssize(views_) - 1};
}

MapInterpreter::Place MapInterpreter::add_literal(const Instruction& instruction) {
  const Place place{Place::Kind::literal, instruction.lane, literal_bytes_};
  const std::int64_t bytes = block_ * size_of(instruction.lane);
  std::byte* block = literals_.data() + literal_bytes_;
  std::memcpy(block, &instruction.bits, size_of(instruction.lane));
  repeat(block, size_of(instruction.lane), bytes);
  literal_bytes_ += bytes;
  return place;
}

MapInterpreter::Place MapInterpreter::add_conversion(const Place& from, const Place& to) {
  const Conversion tuned = tuned_conversion(loops_, from.dtype, to.dtype);
  operations_.push_back(
      {.to = to,
       .from = {from},
       .conversion = tuned != nullptr ? tuned : find_conversion(from.dtype, to.dtype)});
  return to;
}

bool MapInterpreter::add_complex_store(const RecycledVector<Operand>& outputs, const Place& real,
                                       const Place& imaginary) {
  const DType lane = real.dtype;
  const StridedOffsets pairs({outputs[0].size()}, {2});
  const auto is_part = [&](const Operand& output) {
    return output.dtype == lane && StridedOffsets(output) == pairs;
  };
  Address next = outputs[0].address;
  next.offset += size_of(lane);
  const auto interleave = loops_for(loops_, lane).interleave;
  if (interleave == nullptr || imaginary.dtype != lane || outputs[1].address != next ||
      !std::ranges::all_of(outputs, is_part)) {
    return false;
  }
  operations_.push_back(
      {.to = add_view(outputs[0]), .from = {real, imaginary}, .interleave = interleave});
  return true;
}

void MapInterpreter::run(const Frame& frame, std::int64_t first, std::int64_t last, int worker,
                         const std::byte* given) const {
  std::byte* registers = registers_.at(frame, worker);
  for (std::int64_t at = first; at < last; at += block_) {
    run_block(frame, at, std::min(block_, last - at), registers,
              given != nullptr ? given + (at - first) * first_input_bytes_ : nullptr);
  }
}

void MapInterpreter::run_block(const Frame& frame, std::int64_t first, std::int64_t count,
                               std::byte* registers, const std::byte* given) const {
  const auto element = [&](const Place& place, std::int64_t offset) {
    const View& view = views_[place.index];
    if (given != nullptr && view.is_first_input)
      return const_cast<std::byte*>(given) + (offset - first) * place.element_bytes;
    return frame.at(view.address) + offset * place.element_bytes;
  };
  const auto block = [&](const Place& place) {
    if (place.kind == Place::Kind::in_register) return registers + place.index;
    if (place.kind == Place::Kind::literal) return literals_.data() + place.index;
    return element(place, first);
  };

  for (const Operation& operation : operations_) {
    for (const auto& [view, begin, end] : operation.ahead) {
      if (first + count + block_ > size_) break;
      const std::byte* next = element(view, first + count);
      for (std::int64_t at = begin; at < end; at += alignment) __builtin_prefetch(next + at, 0, 3);
    }
    const Place& to = operation.to;
    const Place& from = operation.from[0];
    if (operation.loop != nullptr) {
      operation.loop(operation.primitive, block(to), block(from), block(operation.from[1]),
                     block(operation.from[2]), count);
    } else if (operation.linked != nullptr) {
      Link links[Link::most];
      std::ranges::transform(operation.links, links, [&](const auto& each) {
        return Link{each.first.primitive, each.first.side, block(each.second)};
      });
      operation.linked(links, static_cast<int>(operation.links.size()), block(to), block(from),
                       count);
    } else if (operation.interleave != nullptr) {
      operation.interleave(element(to, 2 * first), block(from), block(operation.from[1]), count);
    } else if (from.kind == Place::Kind::strided_view) {
      const View& view = views_[from.index];
      const std::int64_t loaded = std::min(count, view.cycle);
      view.for_each_run(first, loaded, [&](auto offset, auto done, auto length) {
        operation.conversion(element(from, offset), view.walk.run_stride(),
                             block(to) + done * to.element_bytes, std::ssize(view.phases), length);
      });
      repeat(block(to), loaded * to.element_bytes, count * to.element_bytes);
    } else if (to.kind == Place::Kind::strided_view) {
      const View& view = views_[to.index];
      view.for_each_run(first, count, [&](auto offset, auto done, auto length) {
        operation.conversion(block(from) + done * from.element_bytes, std::ssize(view.phases),
                             element(to, offset), view.walk.run_stride(), length);
      });
    } else {
      operation.conversion(block(from), 1, block(to), 1, count);
    }
  }
}

Step prepare_map(const MapCall& call, const BlockLoops& loops, const Workers& workers,
                 Scratch& scratch) {
  const std::int64_t size = call.outputs.front().size();
  const std::int64_t block_cost = largest_block * ceil_div(std::ssize(call.formula.code), 4);
  const std::int64_t blocks = ceil_div(size, largest_block);
  const Workers team = workers.for_cost(blocks * block_cost);
  return [=, interpreter = MapInterpreter(call, loops, team, scratch)](const Frame& frame) {
    team.parallel_ranges(blocks, block_cost, [&](auto first, auto last, int worker) {
      interpreter.run(frame, first * largest_block, std::min(size, last * largest_block), worker);
    });
  };
}

}  // namespace tenon::detail::kernels
