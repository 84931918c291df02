/// The calls that are one template of `headers` each.

#include "ahead/calls.hpp"

#include "ahead/nest.hpp"
#include "loops/program.hpp"

namespace tenon::detail::kernels::ahead {
namespace {

/// The last arguments of the templates in `headers/reductions.hpp`.
struct Combiner {
  DType wide;
  std::string arguments;

  Combiner(Primitive primitive, DType dtype)
      : wide(dtype == DType::f32 && primitive < Primitive::min ? DType::f64 : dtype) {
    if (is_complex(dtype)) refuse("a reduction of complex numbers");
    const std::string none =
        primitive == Primitive::mul
            ? concat(wide, "(1)")
            : print::literal_from(concat(loops::identity_of(primitive, wide).bits, "ULL"), wide);
    arguments = concat("a0, a1, ", none, ", [](auto a, auto b) TENON_INLINED { return ",
                       print::applied(primitive, std::array<std::string, 2>{"a", "b"}), "; }");
  }
};

class CallPrinter {
 public:
  CallPrinter(Code& code, Scratch& scratch) : code_(code), scratch_(scratch) {}

  void operator()(const MapCall& call) { print_map(code_, call); }
  void operator()(const CopyCall& call) { print_copy(code_, call); }
  void operator()(const MatMulCall& call) { print_matmul(code_, call, scratch_); }
  void operator()(const ConvCall& call) { print_conv(code_, call, scratch_); }
  void operator()(const ConvTransposeCall& call) { print_conv_transpose(code_, call, scratch_); }
  void operator()(const LoopsCall& call) { print_loop_program(code_, call, scratch_); }

  void operator()(const GatherCall& call) {
    const Ints& x = call.x.shape;
    step_.line("return gather<", x[0], ", ", x[1], ", ", call.y.shape[1], ", ",
               x[2] * size_of(call.x.dtype), ">(a0, a1, a2);");
    code_.call(step_, {call.x, call.indices, call.y}, "an index is out of range");
  }

  void operator()(const ScatterCall& call) {
    const Ints& y = call.y.shape;
    const bool widens = call.y.dtype == DType::f32 && call.has_long_sums();
    const Operand sums =
        widens ? Operand{scratch_.allocate(call.y.size() * size_of(DType::f64)), DType::f64, y}
               : call.y;
    print_zeros(code_, sums);
    step_.line("return scatter<", y[0], ", ", y[1], ", ", call.x.shape[1], ", ",
               y[2] * parts_of(call.y.dtype), ">(a0, a1, a2);");
    code_.call(step_, {call.x, call.indices, sums}, "an index is out of range");
    const Instruction load{.primitive = Primitive::load, .lane = DType::f64};
    if (widens) print_map(code_, {{{load}, {0}}, {sums}, {call.y}});
  }

  void operator()(const ReduceCall& call) {
    using enum Primitive;
    constexpr Primitive primitives[] = {add, add, mul, min, max};
    const Combiner combiner(primitives[static_cast<int>(call.kind)], call.x.dtype);
    const std::int64_t divisor = call.kind == ReduceCall::Kind::mean ? call.x.shape[1] : 1;
    step_.line("reduce<", combiner.wide, ", ", join(call.x.shape, ", "), ", ", divisor, ">(",
               combiner.arguments, ");");
    code_.call(step_, {call.x, call.y});
  }

  void operator()(const ScanCall& call) {
    const Combiner combiner(call.multiplies ? Primitive::mul : Primitive::add, call.x.dtype);
    step_.line("scan<", combiner.wide, ", ", join(call.x.shape, ", "), ", ", call.exclusive, ", ",
               call.reverse, ">(", combiner.arguments, ");");
    code_.call(step_, {call.x, call.y});
  }

  void operator()(const PoolCall& call) {
    const bool is_mean = call.kind != PoolCall::Kind::max;
    const Combiner combiner(is_mean ? Primitive::add : Primitive::max, call.x.dtype);
    const Window& w = call.window;
    std::vector<std::string> slides;
    for (int i = 0; i < 3; ++i) {
      const Ints sizes{call.x.shape[1 + i], call.y.shape[1 + i], w.taps[i],   w.stride[i],
                       w.dilation[i],       w.pad_begin[i],      w.pad_end[i]};
      slides.push_back(concat("{", join(sizes, ", "), "}"));
    }
    step_.line("constexpr Slide slides[] = {", join(slides, ", "), "};");
    step_.line("pool<", call.x.shape[0], ", ", call.x.shape[4], ", ", is_mean, ", ",
               call.kind == PoolCall::Kind::mean_with_padding, ">(slides, ", combiner.arguments,
               ");");
    code_.call(step_, {call.x, call.y});
  }

  void operator()(const NarrowProductCall& /*call*/) { refuse("a product with narrow weights"); }
  void operator()(const IntegerProductCall& /*call*/) { refuse("a product of packed bytes"); }
  void operator()(const DynamicQuantiseCall& /*call*/) { refuse("dynamic quantisation"); }
  /// The others are those of windows.
  void operator()(const auto& /*call*/) { refuse("a kernel for gradients"); }

 private:
  Code& code_;
  Scratch& scratch_;
  Source step_;
};

}  // namespace

void print_call(Code& code, const Call& call, Scratch& scratch) {
  std::visit(CallPrinter(code, scratch), call);
}

void refuse(std::string_view what) { throw Unsupported(concat(what, " cannot be printed as C++")); }

}  // namespace tenon::detail::kernels::ahead
