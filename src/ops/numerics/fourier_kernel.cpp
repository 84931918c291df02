/// The kernel of AxisFFT. It copies a few lines of the tensor into the lanes of a buffer of
/// vectors, has pocketfft transform them all at once, and copies them out.

#include <bit>
#include <utility>
#include <vector>

#include <tenon/op/workspace.hpp>
#include <tenon/ops/numerics/fourier.hpp>

#include "core/fork.hpp"
#include "ops/numerics/pocketfft.hpp"

namespace tenon::detail {
namespace {

namespace fft = pocketfft::detail;

/// Returns the plan for a length, which holds its twiddle factors. The latest few are kept.
template <class Plan>
std::shared_ptr<const Plan> plan_for(std::size_t length) {
  constexpr std::size_t most_plans = 16;
  static Guarded<std::vector<std::shared_ptr<const Plan>>> cache;
  const auto plans = cache.lock();
  auto found = std::ranges::find(*plans, length, &Plan::length);
  if (found == plans->end()) {
    if (plans->size() == most_plans) plans->pop_back();
    found = plans->insert(plans->end(), std::make_shared<const Plan>(length));
  }
  std::rotate(plans->begin(), found, found + 1);
  return plans->front();
}

/// The lines of a tensor along one axis. Offsets count real numbers.
struct Lines {
  Lines(DType dtype, const Ints& shape, int axis)
      : parts(is_complex(dtype) ? 2 : 1),
        length(shape[axis]),
        inner(product(shape.slice(axis + 1, shape.size()))),
        count(product(shape.slice(0, axis)) * inner) {}

  std::int64_t start(std::int64_t line) const {
    return (line / inner * length * inner + line % inner) * parts;
  }
  std::int64_t stride() const { return inner * parts; }

  std::int64_t parts;
  std::int64_t length;
  std::int64_t inner;
  std::int64_t count;
};

/// The same few lines of a tensor, whose elements at one position make up a `Pack`.
template <class T, class Pack>
class LineGroup {
 public:
  static constexpr std::size_t lanes = std::is_same_v<Pack, T> ? 1 : fft::VLEN<T>::val;

  LineGroup(void* data, const Lines& lines, std::int64_t first) : lines_(lines) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      starts_[lane] = static_cast<T*>(data) + lines.start(first + static_cast<std::int64_t>(lane));
    }
  }

  void read(Pack* buffer) const {
    for_each_number(buffer, [&](Pack& pack, std::int64_t offset) {
      pack = [&]<std::size_t... Lane>(std::index_sequence<Lane...>) {
        return Pack{starts_[Lane][offset]...};
      }(std::make_index_sequence<lanes>{});
    });
  }

  void write(Pack* buffer) const {
    for_each_number(buffer, [&](const Pack& pack, std::int64_t offset) {
      const auto numbers = std::bit_cast<std::array<T, lanes>>(pack);
#pragma GCC unroll 4
      for (std::size_t lane = 0; lane < lanes; ++lane) starts_[lane][offset] = numbers[lane];
    });
  }

 private:
  template <class Visit>
  void for_each_number(Pack* buffer, const Visit& visit) const {
    const std::int64_t length = lines_.length;
    const std::int64_t stride = lines_.stride();
    if (lines_.parts == 1) {
      for (std::int64_t i = 0; i < length; ++i) visit(buffer[i], i * stride);
      return;
    }
    for (std::int64_t i = 0; i < length; ++i) {
      visit(buffer[2 * i], i * stride);
      visit(buffer[2 * i + 1], i * stride + 1);
    }
  }

  const Lines& lines_;
  std::array<T*, lanes> starts_;
};

/// One node's work. A task is as many lines as fill a vector, or else one of those left over. So
/// which lines go together follows from the shape alone.
struct Transform {
  Transform(const ops::AxisFFT& descriptor, DType x_type, const Ints& x_shape, DType y_type,
            const Ints& y_shape)
      : op(descriptor),
        x(x_type, x_shape, axis_in(x_shape)),
        y(y_type, y_shape, axis_in(x_shape)),
        points(op.inverse ? y.length : x.length),
        is_single(real_type(x_type) == DType::f32),
        lanes(is_single ? int{fft::VLEN<float>::val} : int{fft::VLEN<double>::val}),
        groups(x.count / lanes) {}

  int axis_in(const Ints& shape) const {
    return static_cast<int>(op.axis < 0 ? op.axis + shape.size() : op.axis);
  }
  std::int64_t tasks() const { return groups + x.count % lanes; }

  double factor() const {
    const auto n = static_cast<double>(points);
    if (op.norm == ops::FourierNorm::ortho) return 1 / std::sqrt(n);
    return op.inverse == (op.norm == ops::FourierNorm::backward) ? 1 / n : 1;
  }

  /// The buffer, and pocketfft's own arrays. Those are one more buffer, unless the length has a
  /// large prime factor. Bluestein's method then convolves at about twice the length.
  std::int64_t scratch_bytes() const {
    constexpr std::int64_t padding = 1024;
    const auto n = static_cast<std::size_t>(points);
    const std::size_t prime = fft::util::largest_prime_factor(n);
    std::size_t numbers = op.onesided ? 2 * n + 2 : 4 * n;
    if (prime > 5) numbers += 2 * prime;
    if (prime * prime > n) numbers += 4 * fft::util::good_size_cmplx(2 * n - 1) + n;
    return static_cast<std::int64_t>(numbers) * (is_single ? 4 : 8) * (groups > 0 ? lanes : 1) +
           padding;
  }

  const ops::AxisFFT& op;
  Lines x;
  Lines y;
  std::int64_t points;
  bool is_single;
  std::int64_t lanes;
  std::int64_t groups;
};

template <class T, class Pack>
void execute(const fft::pocketfft_c<T>& plan, Pack* buffer, T factor, bool inverse) {
  plan.exec(reinterpret_cast<fft::cmplx<Pack>*>(buffer), factor, !inverse);
}

/// The buffer holds a signal or whole bins. pocketfft leaves out the imaginary parts that are
/// always 0, so its array starts one place later, with the first real part moved up to it.
template <class T, class Pack>
void execute(const fft::pocketfft_r<T>& plan, Pack* buffer, T factor, bool inverse) {
  if (inverse) buffer[1] = buffer[0];
  plan.exec(buffer + 1, factor, !inverse);
  if (inverse) return;
  buffer[0] = std::exchange(buffer[1], Pack{});
  buffer[plan.length() + 1] = Pack{};
}

template <class T, class Pack, class Plan>
void transform_lines(const Transform& work, const Plan& plan, void* x, void* y, std::int64_t first,
                     std::span<std::byte> scratch) {
  const LentMemory lent(scratch);
  fft::arr<Pack> buffer(work.op.onesided ? work.points + 2 : 2 * work.points);
  // A real signal starts at the second place.
  LineGroup<T, Pack>(x, work.x, first).read(buffer.data() + (2 - work.x.parts));
  execute(plan, buffer.data(), static_cast<T>(work.factor()), work.op.inverse);
  LineGroup<T, Pack>(y, work.y, first).write(buffer.data() + (2 - work.y.parts));
}

template <template <class> class Plan, class T>
void transform_all(const Transform& work, void* x, void* y, Workspace& workspace) {
  const auto plan = plan_for<Plan<T>>(work.points);
  const std::int64_t bytes = work.scratch_bytes();
  const auto run_task = [&](std::int64_t task, ScratchSpace own) {
    const std::span<std::byte> scratch = own.take<std::byte>(bytes);
    if (task < work.groups) {
      transform_lines<T, fft::vtype_t<T>>(work, *plan, x, y, task * work.lanes, scratch);
    } else {
      transform_lines<T, T>(work, *plan, x, y, task + work.groups * (work.lanes - 1), scratch);
    }
  };
  // Fewer points would not repay waking a thread.
  constexpr std::int64_t least_points = 8192;
  workspace.parallel_for(work.tasks(), run_task, least_points / (work.points * work.lanes));
}

}  // namespace
}  // namespace tenon::detail

namespace tenon::ops {

ScratchSizes AxisFFT::scratch(const Ports& ports) const {
  const detail::Transform work(*this, ports.input_type(0).element(), ports.input(0).sizes(),
                               ports.output_type(0).element(), ports.output(0).sizes());
  return {.per_thread = work.scratch_bytes()};
}

void AxisFFT::compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace) {
  using namespace detail;
  const RawTensor& x = inputs[0];
  const RawTensor& y = outputs[0];
  const Transform work(detail::self<AxisFFT>(self), x.dtype, *x.shape, y.dtype, *y.shape);
  const auto run = [&]<class T>(T /*zero*/) {
    if (work.op.onesided)
      return transform_all<fft::pocketfft_r, T>(work, x.data, y.data, workspace);
    transform_all<fft::pocketfft_c, T>(work, x.data, y.data, workspace);
  };
  work.is_single ? run(0.0F) : run(0.0);
}

}  // namespace tenon::ops
