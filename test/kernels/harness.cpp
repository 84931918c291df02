#include "harness.hpp"

#include <numeric>

#include "engine/device.hpp"
#include "support/allocations.hpp"

namespace tenon::detail::test {
namespace {

/// As a float this is NaN, which no arithmetic can hide.
void spoil(const Tensor& tensor) {
  std::fill_n(tensor.data(), tensor.byte_size(), std::byte{0xff});
}

}  // namespace

Operand Memory::variable(const Tensor& tensor) {
  buffers_.push_back(tensor);
  return {{.buffer = static_cast<int>(buffers_.size()) - 1}, tensor.dtype(), tensor.shape()};
}

Operand Memory::constant(const Tensor& tensor) {
  return {{.constant = tensor.storage()}, tensor.dtype(), tensor.shape()};
}

std::vector<std::byte*> Memory::pointers() const {
  std::vector<std::byte*> table(buffers_.size());
  std::ranges::transform(buffers_, table.begin(), &Tensor::data);
  return table;
}

void Memory::run(const Engines& engines, const Call& call) {
  Scratch scratch(0);
  const Step step = engines.prepare(call, scratch);
  if (engines.device()) return run_on(*engines.device(), step, scratch.end());
  run(step, scratch.end());
}

void Memory::run_on(const Device& device, const Step& step, std::int64_t scratch_bytes) {
  buffers_.front() = Tensor::uninitialised(DType::u8, {scratch_bytes});
  spoil(buffers_.front());
  std::vector<std::shared_ptr<std::byte>> copies;
  std::vector<std::byte*> table;
  const std::unique_ptr<Queue> queue = device.make_queue();
  for (const Tensor& buffer : buffers_) {
    table.push_back(copies.emplace_back(device.allocate(buffer.byte_size())).get());
    queue->copy(table.back(), buffer.data(), buffer.byte_size());
  }
  step({table.data(), queue.get()});
  for (std::size_t i = 1; i < buffers_.size(); ++i) {
    queue->copy(buffers_[i].data(), table[i], buffers_[i].byte_size());
  }
  queue->wait();
}

void Memory::run(const Step& step, std::int64_t scratch_bytes) {
  buffers_.front() = Tensor::uninitialised(DType::u8, {scratch_bytes});
  spoil(buffers_.front());
  const std::vector<std::byte*> table = pointers();
  const std::int64_t before = tenon::test::allocation_count();
  step({table.data()});
  const std::int64_t allocated = tenon::test::allocation_count() - before;
  CHECK(allocated == 0);
}

void Memory::check_everywhere(const Call& call, const Operand& y, const Tensor& expected) {
  for (const auto& engines : back_ends()) {
    INFO(engines->description(), ": ", to_string(y.dtype), to_string(y.shape));
    spoil((*this)[y]);
    run(*engines, call);
    REQUIRE(first_difference((*this)[y], expected) == -1);
  }
}

std::int64_t first_difference(const Tensor& a, const Tensor& b) {
  return visit(a.dtype(), [&]<class T>(std::type_identity<T>) -> std::int64_t {
    const auto x = a.values<T>();
    const auto y = b.values<T>();
    const auto is_nan = [](T value) { return std::isnan(convert<double>(value)); };
    const auto [left, right] =
        std::ranges::mismatch(x, y, [&](T p, T q) { return p == q || (is_nan(p) && is_nan(q)); });
    return left == x.end() && right == y.end() ? -1 : left - x.begin();
  });
}

Tensor tensor_of(DType dtype, const Ints& shape, const std::vector<c128>& values) {
  Tensor tensor(dtype, shape);
  visit(dtype, [&]<class T>(std::type_identity<T>) {
    std::ranges::transform(values, tensor.values<T>().begin(), convert<T, c128>);
  });
  return tensor;
}

Tensor Random::integers(DType dtype, const Ints& shape) {
  const int lowest = dtype >= DType::u8 && dtype <= DType::u64 ? 0 : -3;
  const auto draw = [&] { return static_cast<double>(between(lowest, 3)); };
  std::vector<c128> values(product(shape));
  for (c128& value : values) value = {draw(), is_complex(dtype) ? draw() : 0};
  return tensor_of(dtype, shape, values);
}

Operand Random::view(Memory& memory, DType dtype, const Ints& shape, bool may_repeat) {
  if (one_in(3)) return memory.variable(integers(dtype, shape));
  Ints order = iota(shape.size());
  for (int i = 1; i < order.size(); ++i) std::swap(order[i], order[between(0, i)]);
  Ints strides = shape;
  std::int64_t size = 1;
  std::int64_t start = 0;
  for (const std::int64_t axis : order) {
    const std::int64_t step = may_repeat && one_in(4) ? 0 : among({1, 1, 1, 2, -1});
    strides[axis] = step * size;
    if (step < 0) start += (shape[axis] - 1) * size;
    if (step != 0) size *= std::abs(step) * shape[axis];
  }
  Address address = memory.variable(integers(dtype, {size})).address;
  address.offset = start * size_of(dtype);
  return {address, dtype, shape, strides};
}

Window Random::window(Ints& x, Ints& y, std::int64_t channels, std::int64_t filters) {
  const std::int64_t images = between(1, 2);
  x = {images, 1, 1, 1, channels};
  y = {images, 1, 1, 1, filters};
  Window window;
  const int first_axis = among({0, 1, 1, 1, 2});
  const bool pointwise = one_in(6);
  for (int axis = first_axis; axis < 3; ++axis) {
    if (!pointwise) {
      window.taps[axis] = between(1, axis == 2 ? 5 : 3);
      window.stride[axis] = among({1, 1, 2, 3});
      window.dilation[axis] = among({1, 1, 1, 2});
      window.pad_begin[axis] = between(0, 2);
      window.pad_end[axis] = between(0, 2);
    }
    const std::int64_t reach = (window.taps[axis] - 1) * window.dilation[axis] + 1;
    const std::int64_t padding = window.pad_begin[axis] + window.pad_end[axis];
    x[axis + 1] = std::max(between(1, axis == 2 ? 20 : 5), reach - padding);
    // Rounding up lets the last window reach past the padding.
    const std::int64_t rounding = one_in(3) ? window.stride[axis] - 1 : 0;
    y[axis + 1] = (x[axis + 1] + padding - reach + rounding) / window.stride[axis] + 1;
  }
  return window;
}

std::optional<MapCall> random_epilogue(Random& random, Memory& memory, const Operand& y,
                                       Values& expected) {
  if (!is_float(y.dtype) || random.one_in(5)) return std::nullopt;
  MapCall call{{}, {y}, {y}};
  FormulaBuilder formula{y.dtype};
  const int sums = formula.load(0);
  const Values original = expected;
  int value = sums;

  const auto extend = [&](Primitive primitive, int other, const auto& other_at) {
    value = random.one_in(2) ? formula.apply(primitive, value, other)
                             : formula.apply(primitive, other, value);
    for (std::int64_t i = 0; i < y.size(); ++i) {
      expected[i] = evaluate<double>(primitive, expected[i].real(), other_at(i));
    }
  };
  const auto add_input = [&](const Ints& shape) {
    const Tensor tensor = random.integers(y.dtype, shape);
    Operand input = memory.variable(tensor);
    for (int i = 0; i < shape.size(); ++i) input.strides[i] *= shape[i] == 1 ? 0 : 1;
    input.shape = y.shape;
    call.inputs.push_back(input);
    const auto values = tensor.to_vector<double>();
    extend(Primitive::add, formula.load(static_cast<int>(call.inputs.size()) - 1),
           [&](std::int64_t i) { return values[dot(unravel(i, y.shape), input.strides)]; });
  };
  const auto use_literal = [&](Primitive primitive, double literal) {
    extend(primitive, formula.literal(literal), [=](std::int64_t) { return literal; });
  };

  const Ints leading = y.shape.slice(0, y.shape.size() - 1);
  if (random.one_in(8)) use_literal(Primitive::min, 9);
  if (random.one_in(8)) add_input(leading + Ints{1});
  if (random.one_in(2)) add_input(Ints::filled(leading.size(), 1) + Ints{y.shape.back()});
  if (random.one_in(2)) add_input(y.shape);
  if (random.one_in(2)) use_literal(Primitive::max, -2);
  if (random.one_in(2)) use_literal(Primitive::min, 6);
  if (random.one_in(4)) add_input(y.shape);
  if (random.one_in(4)) use_literal(Primitive::mul, 0.5);
  if (random.one_in(6)) extend(Primitive::add, sums, [&](auto i) { return original[i].real(); });
  call.formula = formula.returning(value);
  return call;
}

Ints unravel(std::int64_t position, const Ints& shape) {
  Ints index = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

std::int64_t dot(const Ints& index, const Ints& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

}  // namespace tenon::detail::test
