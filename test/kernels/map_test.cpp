#include "harness.hpp"
#include "support/setting.hpp"

namespace tenon::detail::test {
namespace {

/// A value in its lane.
using Scalar = std::variant<float, double, std::int64_t, std::uint64_t>;

/// Calls `f(T{})` for the real type that stores `dtype`.
void visit_real(DType dtype, const auto& f) {
  visit(dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (!Complex<T>) f(T{});
  });
}

Scalar in_lane(DType lane, auto value) {
  if (lane == DType::f32) return convert<float>(value);
  if (lane == DType::f64) return convert<double>(value);
  if (lane == DType::i64) return convert<std::int64_t>(value);
  return convert<std::uint64_t>(value);
}

template <class T>
T converted(const Scalar& value) {
  return std::visit([](auto held) { return convert<T>(held); }, value);
}

/// The definition of a map, at one index.
void map_naively(const MapCall& call, const Frame& frame, const Ints& index) {
  const auto element = [&]<class T>(const Operand& view, T) -> T& {
    return frame.at<T>(view.address)[dot(index, view.strides)];
  };
  std::vector<Scalar> values;
  for (const Instruction& step : call.formula.code) {
    Scalar value = in_lane(step.lane, 0);
    if (step.primitive == Primitive::load) {
      const Operand& input = call.inputs[step.arguments[0]];
      visit_real(input.dtype, [&](auto type) { value = in_lane(step.lane, element(input, type)); });
    } else if (step.primitive == Primitive::cast) {
      visit_real(step.through, [&]<class T>(T) {
        value = in_lane(step.lane, converted<T>(values[step.arguments[0]]));
      });
    } else {
      const auto compute = [&]<class T>(T& result) {
        const auto argument = [&](int i) { return converted<T>(values[step.arguments[i]]); };
        result = step.primitive == Primitive::literal
                     ? step.literal<T>()
                     : evaluate(step.primitive, argument(0), argument(1), argument(2));
      };
      std::visit(compute, value);
    }
    values.push_back(value);
  }
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    visit_real(call.outputs[i].dtype, [&]<class T>(T type) {
      element(call.outputs[i], type) = converted<T>(values[call.formula.results[i]]);
    });
  }
}

void check_map(Memory& memory, const MapCall& call) {
  std::vector<Tensor> before, expected;
  for (const Operand& y : call.outputs) before.push_back(memory[y].clone());
  const Ints& shape = call.outputs[0].shape;
  for (std::int64_t i = 0; i < product(shape); ++i) {
    map_naively(call, {memory.pointers().data()}, unravel(i, shape));
  }
  for (const Operand& y : call.outputs) expected.push_back(memory[y].clone());
  for (const auto& engines : back_ends()) {
    INFO(engines->description());
    for (std::size_t j = 0; j < before.size(); ++j) {
      std::copy_n(before[j].data(), before[j].byte_size(), memory[call.outputs[j]].data());
    }
    memory.run(*engines, call);
    for (std::size_t j = 0; j < before.size(); ++j)
      REQUIRE(first_difference(memory[call.outputs[j]], expected[j]) == -1);
  }
}

DType random_real(Random& random) {
  return random.one_in(2) ? DType::f32
                          : static_cast<DType>(random.between(0, static_cast<int>(DType::f64)));
}

/// Of primitives that are exact everywhere, over several lanes, with shared and dead values.
Formula random_formula(Random& random, int inputs, int outputs) {
  using enum Primitive;
  FormulaBuilder formula;
  const auto recent = [&] {
    const std::int64_t size = std::ssize(formula.code);
    return static_cast<int>(random.between(std::max<std::int64_t>(0, size - 4), size - 1));
  };
  const auto argument = [&] {
    const int value = recent();
    if (formula.code[value].lane == formula.lane && !random.one_in(8)) return value;
    return formula.push({cast, formula.lane, random_real(random), {value}});
  };
  for (int input = 0; input < inputs; ++input) {
    formula.lane = compute_type(random_real(random));
    formula.load(input);
  }
  for (std::int64_t steps = random.between(0, 10); steps > 0; --steps) {
    if (random.one_in(4)) formula.lane = compute_type(random_real(random));
    if (is_float(formula.lane) && random.one_in(4)) formula.literal(1.5);
    const int a = argument();
    const int b = argument();
    const int c = argument();
    formula.apply(random.among({neg, abs, floor, add, sub, mul, div, min, max, less, equal, where}),
                  a, b, c);
  }
  std::vector<int> results(outputs);
  std::ranges::generate(results, recent);
  return {formula.code, results};
}

TEST_CASE("maps equal the definition on random formulas and views") {
  Random random(11);
  for (int i = 0; i < 250; ++i) {
    CAPTURE(i);
    const Ints shape =
        i % 50 == 0 ? Ints{170, 200}
                    : random.among<Ints>(
                          {{}, {3}, {1100}, {4, 1, 17}, {3, 5, 7, 6}, {2, 600}, {150, 3, 2}});
    const int inputs = random.among({1, 2, 3});
    const int outputs = random.among({1, 1, 2});
    Memory memory;
    MapCall call{random_formula(random, inputs, outputs), {}, {}};
    for (int j = 0; j < inputs + outputs; ++j) {
      (j < inputs ? call.inputs : call.outputs)
          .push_back(random.view(memory, random_real(random), shape, j < inputs));
    }
    if (random.one_in(3)) call.inputs[0] = call.outputs[0];
    check_map(memory, call);
  }
}

TEST_CASE("the parts of complex numbers are read and written, even in place") {
  Random random(13);
  for (const DType dtype : {DType::c64, DType::c128}) {
    for (const std::int64_t size : {1, 3, 8, 13, 16, 512, 1109}) {
      const DType lane = real_type(dtype);
      const auto parts = [&](const Operand& z) {
        std::vector<Operand> both(2, {z.address, lane, {size}, {2}});
        both[1].address.offset += size_of(lane);
        return both;
      };
      FormulaBuilder f{lane};
      const int real = f.load(0);
      const int minus_imaginary = f.apply(Primitive::neg, f.load(1));
      const Formula times_i{f.code, {minus_imaginary, real}};
      const Tensor x = random.integers(dtype, {size});
      Values expected = x.to_vector<c128>();
      for (c128& value : expected) value *= c128(0, 1);

      Memory memory;
      const Operand y = memory.output(dtype, {size});
      memory.check_everywhere(MapCall{times_i, parts(memory.variable(x)), parts(y)}, y,
                              tensor_of(dtype, {size}, expected));
      for (const auto& engines : back_ends()) {
        const Operand z = memory.variable(x.clone());
        memory.run(*engines, MapCall{times_i, parts(z), parts(z)});
        CHECK(first_difference(memory[z], memory[y]) == -1);
      }
    }
  }
}

TEST_CASE("a long run of cheap primitives is exact, on whichever side each takes the last") {
  using enum Primitive;
  Random random(12);
  for (int i = 0; i < 40; ++i) {
    FormulaBuilder f;
    f.lane = random.among({DType::f32, DType::f64});
    const std::array others{f.load(0), f.load(1), f.literal(0.5)};
    int last = others[0];
    for (std::int64_t links = random.between(2, 40); links > 0; --links) {
      const int other = random.one_in(8) ? last : others[random.between(0, 2)];
      const Primitive primitive = random.among({neg, abs, add, sub, mul, min, max});
      last = random.one_in(2) ? f.apply(primitive, last, other) : f.apply(primitive, other, last);
    }
    Memory memory;
    const Ints shape{random.between(1, 1200)};
    const auto view = [&](bool is_input) { return random.view(memory, f.lane, shape, is_input); };
    MapCall call{f.returning(last), {view(true), view(true)}, {view(false)}};
    if (random.one_in(3)) call.inputs[1] = call.outputs[0];
    check_map(memory, call);
  }
}

TEST_CASE("a leaky rectifier is exact, whatever its slope") {
  constexpr float tiny = std::numeric_limits<float>::denorm_min();
  const std::vector<float> x{-INFINITY, -3, -tiny, -0.0F, 0, tiny, 2, INFINITY, NAN};
  for (const float slope : {0.1F, 1.0F, 0.0F, 1.5F, -0.5F}) {
    CAPTURE(slope);
    FormulaBuilder f;
    const int value = f.load(0);
    const int is_negative = f.apply(Primitive::less, value, f.literal(0));
    const int scaled = f.apply(Primitive::mul, f.literal(slope), value);
    const Formula formula = f.returning(f.apply(Primitive::where, is_negative, scaled, value));
    std::vector<float> expected = x;
    for (float& each : expected) each = each < 0 ? slope * each : each;
    Memory memory;
    const Ints shape{std::ssize(x)};
    const Operand y = memory.output(DType::f32, shape);
    memory.check_everywhere(MapCall{formula, {memory.variable(Tensor::of(shape, x))}, {y}}, y,
                            Tensor::of(shape, expected));
  }
}

TEST_CASE("a value survives in its register until its last reader") {
  // y = (x + 1) (x + 2) - i8(100 x), where the cast wraps.
  FormulaBuilder f;
  const int x = f.load(0);
  const int first = f.apply(Primitive::add, x, f.literal(1));
  const int both = f.apply(Primitive::mul, first, f.apply(Primitive::add, x, f.literal(2)));
  const int scaled = f.apply(Primitive::mul, x, f.literal(100));
  const int wrapped = f.push({Primitive::cast, DType::f32, DType::i8, {scaled}});
  Memory memory;
  const MapCall call{f.returning(f.apply(Primitive::sub, both, wrapped)),
                     {memory.variable(Tensor::of<std::int16_t>({3}, {0, 1, 2}))},
                     {memory.output(DType::f64, {3})}};
  memory.check_everywhere(call, call.outputs[0], Tensor::of<double>({3}, {2, -94, 68}));
}

TEST_CASE("maps in f32 read and write every type, however the rows are aligned") {
  Random random(12);
  for (int i = 0; i < 100; ++i) {
    CAPTURE(i);
    const Ints shape = random.among<Ints>({{4099}, {2048}, {130, 36}, {7, 3, 8}, {600, 6}});
    Memory memory;
    const auto view = [&](bool may_repeat) {
      const DType dtype = random.among(
          {DType::f32, DType::f32, DType::f16, DType::bf16, DType::boolean, DType::i8});
      if (random.one_in(2)) return random.view(memory, dtype, shape, may_repeat);
      const std::int64_t skipped = random.among({0, 0, 1, 2});
      Address address = memory.variable(random.integers(dtype, {product(shape) + skipped})).address;
      address.offset = skipped * size_of(dtype);
      return Operand{address, dtype, shape};
    };
    FormulaBuilder f;
    const int a = f.load(0);
    const int third = f.apply(Primitive::div, f.apply(Primitive::sub, f.load(1), a), f.literal(3));
    const DType through = random.among({DType::f16, DType::bf16, DType::boolean, DType::i8});
    const int rounded = f.push({Primitive::cast, DType::f32, through, {third}});
    const int chosen = f.apply(Primitive::where, a, rounded, third);
    check_map(memory,
              {{f.code, {chosen, rounded}}, {view(true), view(true)}, {view(false), view(false)}});
  }
}

TEST_CASE("a formula may be long, with many inputs that are all live at once") {
  const tenon::test::Setting spills("TENON_DOUBLE_ALLOWS_SPILLS", "1");
  Random random(13);
  for (const DType lane : {DType::f32, DType::f64}) {
    for (const int inputs : {5, 10, 15, 20, 40, 150}) {
      CAPTURE(inputs);
      const Ints shape{9, 5, 28};
      Memory memory;
      MapCall call{{}, {}, {memory.output(lane, shape)}};
      FormulaBuilder f{lane};
      int total = f.literal(1);
      std::vector<int> loads;
      for (int input = 0; input < inputs; ++input) {
        call.inputs.push_back(random.view(memory, lane, shape, true));
        total = f.apply(Primitive::add, total, loads.emplace_back(f.load(input)));
      }
      for (const int load : loads) {
        total = f.apply(Primitive::sub, f.apply(Primitive::mul, load, f.literal(load)), total);
      }
      call.formula = f.returning(total);
      check_map(memory, call);
    }
  }
}

}  // namespace
}  // namespace tenon::detail::test
