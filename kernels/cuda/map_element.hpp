#pragma once

/// The map engine as a function of one index. It needs nothing from CUDA, so the source that a
/// kernel runs can be tested on the host.

#include "engine/engines.hpp"
#include "engine/registers.hpp"

namespace tenon::detail::kernels::cuda {

/// An instruction whose arguments are registers, except that a `load` still names its input.
struct Operation {
  Instruction instruction;
  /// The lane of a `cast`'s argument.
  DType from;
  int target;
};

struct View {
  std::byte* data;
  DType dtype;
  std::int64_t strides[max_rank];
  /// For an output, the register to store and its lane.
  int source;
  DType lane;
};

/// Calls `f(T{})` for the real type that stores `dtype`.
template <class F>
TENON_FN void visit_real(DType dtype, const F& f) {
  visit(dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (!Complex<T>) f(T{});
  });
}

template <class F>
TENON_FN void visit_lane(DType lane, const F& f) {
  switch (lane) {
    case DType::f32: return f(float{});
    case DType::f64: return f(double{});
    case DType::i64: return f(std::int64_t{});
    default: return f(std::uint64_t{});
  }
}

/// Holds a value of any real type.
class Register {
 public:
  template <class T>
  TENON_FN T get() const {
    T value;
    std::memcpy(static_cast<void*>(&value), &bits_, sizeof value);
    return value;
  }
  template <class T>
  TENON_FN void set(T value) {
    std::memcpy(&bits_, &value, sizeof value);
  }

  TENON_FN void widen(DType from, DType lane) {
    visit_real(from, [&]<class From>(From) {
      visit_lane(lane, [&]<class Lane>(Lane) { set(convert<Lane>(get<From>())); });
    });
  }
  TENON_FN void narrow(DType lane, DType to) {
    visit_lane(lane, [&]<class Lane>(Lane) {
      visit_real(to, [&]<class To>(To) { set(convert<To>(get<Lane>())); });
    });
  }

 private:
  std::uint64_t bits_ = 0;
};

/// A whole call as one value, which fits the 4 KB of a kernel's parameters. A launch therefore
/// allocates and uploads nothing.
struct MapElement {
  static constexpr int register_count = 32;

  Ints shape;
  List<Operation, 56> code;
  List<View, 8> inputs;
  List<View, 2> outputs;

  TENON_FN void operator()(std::int64_t index) const {
    Register registers[register_count];
    for (const Operation& operation : code) {
      registers[operation.target] = compute(operation, registers, index);
    }
    for (const View& output : outputs) {
      Register value = registers[output.source];
      value.narrow(output.lane, output.dtype);
      const std::int64_t at = offset(output, index);
      visit_real(output.dtype,
                 [&]<class T>(T) { reinterpret_cast<T*>(output.data)[at] = value.get<T>(); });
    }
  }

 private:
  TENON_FN std::int64_t offset(const View& view, std::int64_t index) const {
    std::int64_t offset = 0;
    for (int axis = shape.size() - 1; axis >= 0; --axis) {
      offset += index % shape[axis] * view.strides[axis];
      index /= shape[axis];
    }
    return offset;
  }

  TENON_FN Register compute(const Operation& operation, const Register* registers,
                            std::int64_t index) const {
    const Instruction& instruction = operation.instruction;
    const std::int32_t* arguments = instruction.arguments;
    Register value;
    if (instruction.primitive == Primitive::literal) {
      value.set(instruction.bits);
    } else if (instruction.primitive == Primitive::load) {
      const View& input = inputs[arguments[0]];
      const std::int64_t at = offset(input, index);
      visit_real(input.dtype,
                 [&]<class T>(T) { value.set(reinterpret_cast<const T*>(input.data)[at]); });
      value.widen(input.dtype, instruction.lane);
    } else if (instruction.primitive == Primitive::cast) {
      value = registers[arguments[0]];
      value.narrow(operation.from, instruction.through);
      value.widen(instruction.through, instruction.lane);
    } else {
      visit_lane(instruction.lane, [&]<class T>(T) {
        value.set(evaluate(instruction.primitive, registers[arguments[0]].get<T>(),
                           registers[arguments[1]].get<T>(), registers[arguments[2]].get<T>()));
      });
    }
    return value;
  }
};
static_assert(sizeof(MapElement) + sizeof(std::int64_t) <= 4096);

/// A MapElement that waits for its addresses.
class UnboundMap {
 public:
  /// Throws if the call is larger than a MapElement holds.
  explicit UnboundMap(const MapCall& call) {
    const auto& [code, results] = call.formula;
    const Registers registers(call.formula);
    require_at_most(registers.count, MapElement::register_count, "live values");
    require_at_most(std::ssize(code), decltype(element_.code)::capacity(), "instructions");
    require_at_most(std::ssize(call.inputs), decltype(element_.inputs)::capacity(), "inputs");
    require_at_most(std::ssize(call.outputs), decltype(element_.outputs)::capacity(), "outputs");

    element_.shape = call.outputs.front().shape;
    for (std::size_t i = 0; i < code.size(); ++i) {
      if (registers.of[i] == Registers::dead) continue;
      Operation operation{code[i], code[i].lane, registers.of[i]};
      if (const auto arguments = arguments_of(code[i]); !arguments.empty()) {
        operation.from = code[arguments[0]].lane;
        std::ranges::fill(operation.instruction.arguments, 0);
        std::ranges::transform(arguments, operation.instruction.arguments,
                               [&](int argument) { return registers.of[argument]; });
      }
      element_.code.push_back(operation);
    }
    for (const Operand& input : call.inputs) element_.inputs.push_back(add_view(input));
    for (std::size_t i = 0; i < results.size(); ++i) {
      View output = add_view(call.outputs[i]);
      output.source = registers.of[results[i]];
      output.lane = code[results[i]].lane;
      element_.outputs.push_back(output);
    }
  }

  MapElement bind(const Frame& frame) const {
    MapElement element = element_;
    auto address = addresses_.begin();
    for (View& input : element.inputs) input.data = frame.at(*address++);
    for (View& output : element.outputs) output.data = frame.at(*address++);
    return element;
  }

 private:
  static void require_at_most(std::int64_t count, int limit, const char* things) {
    require(count <= limit, "a CUDA formula has at most ", limit, " ", things, ", got ", count);
  }

  View add_view(const Operand& operand) {
    addresses_.push_back(operand.address);
    View view{};
    view.dtype = operand.dtype;
    std::ranges::copy(operand.strides, view.strides);
    return view;
  }

  MapElement element_;
  /// The inputs', then the outputs'.
  std::vector<Address> addresses_;
};

}  // namespace tenon::detail::kernels::cuda
