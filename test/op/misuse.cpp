/// Each MISUSE must fail to compile, with the sentence beside it as its only error.
/// All but those marked (long) must take at most 15 lines. `misuse_test.py` tries each.
/// With none chosen, this is a correct program.

#include <tenon/ops/attention.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/pass/passes.hpp>
#include <tenon/train/transforms.hpp>

using namespace tenon;

struct Scale {
  static constexpr auto sig = signature({
#if MISUSE == 1  // an operator's name must be an identifier
      .name = "My scale",
#else
      .name = "Scale",
#endif
#if MISUSE == 2  // a type variable is written as in
      .types = {"T: {f32 f64}"},
#elif MISUSE == 3  // neither a dtype nor declared in .types
      .types = {"U: {f32, f64}"},
#else
      .types = {"T: {f32, f64}"},
#endif
#if MISUSE == 4  // a port is written as in
      .inputs = {"x T"},
#elif MISUSE == 5  // a port's shape is a bracketed list of sizes
      .inputs = {"x: T[n,"},
#elif MISUSE == 6  // the signature declares one name twice
      .inputs = {"x: T", "x: T"},
#elif MISUSE == 7  // required ports come first
      .inputs = {"x?: T", "z: T"},
#else
      .inputs = {"x: T"},
#endif
      .outputs = {"y: T"}});

  float factor = 1;
#if MISUSE == 8  // every data member of a descriptor must be listed in its attrs
  float offset = 0;
#endif
  static constexpr auto attrs = fields(field("factor", &Scale::factor, {.min = 0}));

  template <class T>
#if MISUSE == 9  // a formula must be a const template that takes one argument for each input
  T operator()(T x){
#else
  T operator()(T x) const {
#endif
#if MISUSE == 10  // (long) a formula cannot branch on its arguments
      if (x < T(0)) return x;
#endif
  return T(factor) * x;
}
}
;

struct Shift {
  static constexpr auto sig = signature({.name = "Shift",
                                         .inputs = {"x: f32[n]"},
#if MISUSE == 25  // and outputs whose axes are listed
                                         .outputs = {"y: f32"}});
#else
                                         .outputs = {"y: f32[n]"}});
#endif

#if MISUSE == 26  // element() must be a const template that takes the index
  auto element(auto x) const { return x(0); }
#elif MISUSE == 50  // element() must return a value for each output
  auto element(auto index, auto x) const { return std::tuple{x(index[0]), 1}; }
#elif MISUSE == 51  // (long) declare it as math::Scalar
  auto element(auto index, auto x) const {
    double total = 0;
    total += x(index[0]);
    return total;
}
#elif MISUSE == 52  // (long) or math::sum for a loop
  auto element(auto index, auto x) const {
    math::Scalar total = 0;
    for (int k = 0; k <= index[0]; ++k) total += x(k);
    return total;
}
#elif MISUSE == 53  // (long) a reduction takes a range and a lambda of one `auto` position
  auto element(auto /*index*/, auto x) const {
    return math::sum(x.extent(0), [&](int k) {
    return x(k); });
}
#elif MISUSE == 54  // (long) a step must give a carry like the initial one
  auto element(auto index, auto x) const {
    return math::scan(index[0], 0, [&](auto h) {
    return h + x.row(); });
}
#elif MISUSE == 55  // scatter() must be a const template that takes one argument for each input
  void scatter(auto x) const { (void)x;
}
#elif MISUSE == 56  // (long) scatter() can only add to an output
  void scatter(auto x, auto y) const { y(0) = x(0);
}
#else
  auto element(auto index, auto x) const { return x(index[0] - 1);
}
#endif
};

struct Twin {
  static constexpr auto sig = signature({.name = "Scale", .outputs = {"y: f32"}});
};

struct Convert {
  static constexpr auto sig = signature({.name = "Convert",
                                         .types = {"T: floats"},
                                         .inputs = {"x: f32"},
                                         .outputs = {"y: T"},
                                         .aliases = {"Scale"}});
};

struct Report {
  using needs = Analyses<MemoryPlan>;
  int operator()(const Graph& g) const { return g.size(); }
};

void build(Graph& g, Value<float> x, [[maybe_unused]] Value<double> wide,
           [[maybe_unused]] Value<int> count) {
#if MISUSE == 11  // too few inputs for this operator
  x = g.add(ops::Add{}, x);
#elif MISUSE == 12  // too many inputs for this operator
  x = g.add(Scale{}, x, x);
#elif MISUSE == 13  // this operator does not take this element type
  g.add(Scale{}, count);
#elif MISUSE == 14  // (long) inputs that share a type variable must have the same element type
  x = x + wide;
#elif MISUSE == 15  // an attribute of this operator is outside its declared bounds
  x = g.add<Scale{.factor = -1}>(x);
#elif MISUSE == 16  // choose this operator's output type
  x = g.add(Convert{}, x);
#elif MISUSE == 17  // an operator's inputs must be values of a graph
  x = g.add(Scale{}, 1.0F);
#elif MISUSE == 18  // an operator needs `static constexpr auto sig
  x = g.add(Report{}, x);
#elif MISUSE == 19  // (long) two different operators in this registry have the same name
  const Registry registry = operators<Scale> | operators<Twin>;
#elif MISUSE == 20  // (long) two properties of one type at the same priority
    const Registry registry = with<Scale>(1) | with<Scale>(2, priority<20>) | with<Scale>(3);
#elif MISUSE == 21  // (long) two properties of one type at the same priority
    const Registry registry =
        with_all(operators<Scale>, 1) | with_all(operators<Scale, ops::Add>, 2);
#elif MISUSE == 22  // (long) two different operators in this registry have the same name
    const Registry registry = operators<Scale, Convert>;
#elif MISUSE == 23  // needs an analysis that no earlier pass provides
    g = (prune | fuse)(g);
#elif MISUSE == 24  // (long) that a pass in between has outdated
    [[maybe_unused]] const auto pipeline = infer | plan_memory | fuse | Report{};
#elif MISUSE == 40  // a score is a generic lambda of the score, its position, and each tensor
    attend(x, x, x, {.score = [](auto s, auto at, auto slopes) { return s + slopes(at.head); }});
#elif MISUSE == 41  // a mask is a generic lambda of the position, and each tensor
    attend(x, x, x, {.mask = [](int query, int key) { return key <= query; }});
#elif MISUSE == 60  // (long) inputs that share a type variable must have the same element type
    math::max(x, wide);
#elif MISUSE == 61  // the condition of math::where must be a value of bool
    math::where(x, x, 0);
#elif MISUSE == 62  // the lambda of formula() takes one auto argument for each value
    x = formula([](float each) { return each; }, x);
#elif MISUSE == 63  // formula() takes values of a graph
    x = formula(std::plus{}, x, 1);
#elif MISUSE == 64  // the values differ in type, so choose the result's
    formula(std::plus{}, x, wide);
#elif MISUSE == 65  // the lambda of repeat() takes each value of the state
    repeat(3, std::tuple{x, x}, [](auto only) { return only; });
#elif MISUSE == 66  // the lambda of repeat() must return each value of the next state
    repeat(3, std::tuple{x, x}, [](auto old, auto u) { return old + u; });
#elif MISUSE == 67  // the lambda of vmap() takes one argument for each value
    x = vmap([](auto a, auto b) { return a + b; }, x);
#else
    x = g.add(Shift{}, g.add(Scale{}, x));
    g.output("y", g.add<double>(Convert{}, g.add<Scale{.factor = 2}>(x)) + wide);
    (infer | fuse | plan_memory | Report{})(g);
#endif
}
