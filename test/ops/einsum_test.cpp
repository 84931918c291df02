#include <map>
#include <random>

#include <tenon/tenon.hpp>

#include "op/axes.hpp"
#include "op/lowering.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

using namespace ops;

Graph einsum_graph(const std::string& equation, const std::vector<Shape>& shapes,
                   DType dtype = DType::f32) {
  Graph g;
  std::vector<AnyValue> factors;
  factors.reserve(shapes.size());
  for (const Shape& shape : shapes)
    factors.push_back(g.input(std::to_string(g.size()), {dtype, shape}));
  g.output("y", g.add(Einsum{equation}, factors));
  return g;
}

std::string shape_of(const std::string& equation, const std::vector<Shape>& shapes) {
  const Graph g = einsum_graph(equation, shapes);
  return to_string(g.type(g.outputs()[0].entry).shape);
}

/// Explicit subscripts without an ellipsis. The last term is the output's.
struct Problem {
  std::vector<std::string> terms;
  std::vector<Ints> shapes;

  std::string equation() const {
    return detail::join(std::vector(terms.begin(), terms.end() - 1), ",") + "->" + terms.back();
  }

  /// The product of all tensors but `target`, added into that one, over every value of the letters.
  Tensor contract(const Tensors& tensors, std::size_t target) const {
    std::map<char, std::int64_t> sizes;
    std::vector<std::vector<c128>> values;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      values.push_back(tensors[i].to_vector<c128>());
      for (int axis = 0; axis < shapes[i].size(); ++axis) {
        sizes[terms[i][axis]] = std::max(sizes[terms[i][axis]], shapes[i][axis]);
      }
    }
    std::vector<c128> sums(values[target].size());
    std::map<char, std::int64_t> at;
    const auto position = [&](std::size_t i) {
      std::int64_t offset = 0;
      for (int axis = 0; axis < shapes[i].size(); ++axis) {
        offset = offset * shapes[i][axis] + at[terms[i][axis]] % shapes[i][axis];
      }
      return offset;
    };
    for (bool more = true; more;) {
      c128 term = 1;
      for (std::size_t i = 0; i < terms.size(); ++i) {
        const c128 value = i == target ? 1 : values[i][position(i)];
        // A factor's gradient has the conjugates of the other factors.
        term *= target + 1 < terms.size() && i + 1 < terms.size() ? std::conj(value) : value;
      }
      sums[position(target)] += term;
      more = std::ranges::any_of(sizes, [&](const auto& size) {
        return (at[size.first] = (at[size.first] + 1) % size.second) != 0;
      });
    }
    return Tensor::of(shapes[target], sums).cast(tensors[target].dtype());
  }
};

Problem random_problem(std::mt19937& bits) {
  const auto below = [&](std::size_t limit) { return bits() % limit; };
  std::map<char, std::int64_t> sizes;
  for (const char letter : {'a', 'b', 'c', 'D', 'E'})
    sizes[letter] = std::array{1, 2, 2, 3, 5, 7}[below(6)];
  Problem problem;
  std::map<char, std::int64_t> used;
  for (std::size_t factors = std::array{1, 2, 2, 2, 2, 3, 4}[below(7)]; factors > 0; --factors) {
    std::string& term = problem.terms.emplace_back();
    Ints& shape = problem.shapes.emplace_back();
    for (std::size_t draws = below(6); draws > 0; --draws) {
      const char letter = "abcDE"[below(5)];
      const std::size_t earlier = term.find(letter);
      if (earlier != std::string::npos && below(4) > 0) continue;
      const std::int64_t own = below(8) == 0 ? 1 : sizes[letter];
      shape.push_back(earlier == std::string::npos ? own : shape[static_cast<int>(earlier)]);
      term += letter;
      used[letter] = std::max(used[letter], shape.back());
    }
  }
  std::string& output = problem.terms.emplace_back();
  for (const auto& [letter, size] : used) {
    if (below(3) > 0) output.insert(below(output.size() + 1), 1, letter);
  }
  problem.shapes.emplace_back();
  for (const char letter : output) problem.shapes.back().push_back(used[letter]);
  return problem;
}

TEST_CASE("Einsum and its gradients equal plain loops") {
  std::mt19937 bits(1);
  for (int i = 0; i < 300; ++i) {
    const Problem problem = random_problem(bits);
    const DType dtype = i % 2 == 0 ? DType::f64 : DType::c128;
    Tensors tensors;
    for (const Ints& shape : problem.shapes)
      tensors.push_back(Tensor::random(dtype, shape, bits()));
    const std::size_t factors = tensors.size() - 1;
    const Graph g = gradient({.of = {"y"}, .takes_heads = true})(einsum_graph(
        problem.equation(), {problem.shapes.begin(), problem.shapes.end() - 1}, dtype));
    INFO(to_string(g));
    Tensors expected{problem.contract(tensors, factors)};
    for (std::size_t j = 0; j < factors; ++j) expected.push_back(problem.contract(tensors, j));
    check_close(run(g, tensors), expected, 1e-12);
  }
}

TEST_CASE("Einsum reads equations as NumPy does") {
  CHECK(shape_of("ij,jk", {{2, 3}, {3, 4}}) == "[2,4]");
  CHECK(shape_of("baA", {{2, 3, 4}}) == "[4,3,2]");
  CHECK(shape_of("ii", {{3, 3}}) == "[]");
  CHECK(shape_of("i...j, ...j", {{2, 5, 1, 3}, {7, 3}}) == "[5,7,2]");
  CHECK(shape_of(" i... -> ...i ", {{2, 3, 4}}) == "[3,4,2]");
  CHECK(shape_of("...i->i", {{2}}) == "[2]");
  CHECK(shape_of(",i", {{}, {2}}) == "[2]");
  CHECK(shape_of("ni,ij->nj", {{"batch", 3}, Shape::unknown()}) == "[batch,?]");

  CHECK_ERROR(shape_of("ij,jk", {{2, 3}, {4, 5}}), "subscript j has both size 3 and size 4");
  CHECK_ERROR(shape_of("ii", {{1, 3}}), "subscript i has both size 1 and size 3");
  CHECK_ERROR(shape_of("ij", {{2, 3, 4}}), "do not suit a tensor of rank 3");
  CHECK_ERROR(shape_of("i->j", {{2}}), "subscript j is in no input");
  CHECK_ERROR(shape_of("i->ii", {{2}}), "has subscript i twice");
  CHECK_ERROR(shape_of("...i->i", {{2, 3}}), "the output needs an ellipsis");
  for (const char* equation : {"i1", "i..", "......", "i->i->i", "i-i"}) {
    CHECK_ERROR(shape_of(equation, {{2}}), "only letters and one ellipsis");
  }
  CHECK_THROWS_AS(shape_of("i,j", {{2}}), Error);
}

TEST_CASE("a sum over an empty axis is zero") {
  const Graph g = einsum_graph("ij,jk", {{2, 0}, {0, 1}});
  check_close(run(g, random_inputs(g)), {floats({2, 1}, {0, 0})}, 0);
}

TEST_CASE("Einsum states the role of each axis") {
  const auto roles = [](const std::string& equation, const std::vector<Shape>& shapes) {
    const Graph g = einsum_graph(equation, shapes);
    const NodeId id = g.outputs()[0].entry.node;
    const AxisMap map = detail::axis_map(g[id].op, g.ports(id)).value_or(AxisMap{});
    std::string text;
    for (const Ints& labels : map.inputs) {
      for (const std::int64_t label : labels) text += "mbrwo"[static_cast<int>(map.roles[label])];
      text += ' ';
    }
    return text;
  };
  CHECK(roles("stbf,sij->tbfij", {{9, 2, 3, 4}, {9, 2, 2}}) == "rmmm rmm ");
  CHECK(roles("nmij,nmjk->nmik", {{1, 4, 2, 1}, {5, 4, 3, 2}}) == "bmmr bmrm ");
  CHECK(roles("iij->i", {{2, 2, 3}}) == "oor ");
}

TEST_CASE("Einsum reads and writes its operands where they lie") {
  const auto calls_of = [](const std::string& equation, const std::vector<Ints>& shapes) {
    std::vector<std::optional<detail::Operand>> inputs;
    for (int i = 1; i <= 2; ++i)
      inputs.emplace_back(detail::Operand{{.buffer = i}, DType::c128, shapes[i - 1]});
    detail::Scratch scratch(0);
    detail::RecycledVector<detail::Call> calls;
    detail::Lowering node(inputs, {{{.buffer = 3}, DType::c128, shapes[2]}}, scratch, calls);
    Einsum{equation}.lower(node);
    return calls;
  };
  const auto is_one = []<class Kind>(const detail::RecycledVector<detail::Call>& calls,
                                     const Kind& /*kind*/) {
    return calls.size() == 1 && std::holds_alternative<Kind>(calls[0]);
  };
  const Ints large{100, 2, 5, 64};
  const Ints small{100, 2, 2};
  const Ints summed{2, 5, 64, 2, 2};
  const detail::MatMulCall product{};
  CHECK(is_one(calls_of("stbf,sij->tbfij", {large, small, summed}), product));
  CHECK(is_one(calls_of("tbfij,stbf->sij", {summed, large, small}), product));
  CHECK(is_one(calls_of("tbfij,sij->stbf", {summed, small, large}), product));
  CHECK(is_one(calls_of("bhqd,bhkd->bhqk", {{2, 3, 40, 16}, {2, 3, 50, 16}, {2, 3, 40, 50}}),
               product));
  CHECK(is_one(calls_of("...ij,...kj->...ik", {summed, summed, summed}), detail::MapCall{}));
}

TEST_CASE("MatMul absorbs transposes of its last two axes") {
  Graph g;
  const AnyValue a = g.input<float>("a", {2, 4, 3});
  const AnyValue b = g.input<float>("b", {5, 4});
  const AnyValue left = g.add(Transpose{{0, 2, 1}}, a);
  g.output("", g.add(MatMul{}, left, g.add(Transpose{}, b)));
  g.output("", g.add(MatMul{.transpose_a = true}, left, g.input<float>("v", {3})));
  const Graph simplified = simplify(g);
  CHECK(outline(simplified) == "MatMul MatMul");
  check_equivalent(g, simplified);

  g.output("", g.add(MatMul{.transpose_b = true}, g.add(Transpose{{2, 0, 1}}, a), b));
  CHECK(outline(simplify(g)) == "MatMul MatMul Transpose MatMul");
}

}  // namespace
}  // namespace tenon::test
