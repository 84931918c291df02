#pragma once

#include <functional>

#include <tenon/graph/graph.hpp>

#include "data.hpp"
#include "kit/compare.hpp"

namespace tenon::test {

using detail::kit::Tensors;

/// A seed for each step of building a graph. Without some of them it still makes a valid graph,
/// which is how a failure shrinks.
using Recipe = std::vector<std::uint64_t>;

struct Case {
  Graph graph;
  Tensors inputs;
};

Recipe recipe_for(std::uint64_t seed);
Case make_case(const Recipe& recipe);

/// A random graph under construction. Any value that it has made may be read again, or be an
/// output, so that no pattern is safe from outside readers.
class Draft : public Dice {
 public:
  using Values = std::vector<AnyValue>;

  explicit Draft(const Registry& registry) : graph_(registry) {}

  /// A size around the widths of vectors and tiles.
  std::int64_t size() { return one_of<std::int64_t>({1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33}); }
  Ints shape(int rank);
  Ints order(int rank);
  /// A shape that broadcasts to `shape`.
  Ints broadcasting(Ints shape);

  Graph& graph() { return graph_; }
  /// Some have holes. The name tells the distribution, which is chosen at random if none is given.
  AnyValue input(DType dtype, const Ints& shape, std::optional<Distribution> distribution = {});
  AnyValue constant(DType dtype, const Ints& shape, double deviation = 0.5);
  AnyValue number(DType dtype, double value);
  /// A constant, an input or an earlier value.
  AnyValue operand(DType dtype, const Ints& shape, double deviation = 0.5);
  /// An earlier value that passes the test, most often the last. Null if there is none.
  AnyValue earlier(const std::function<bool(const AnyValue&)>& test);
  AnyValue any();
  /// A value of a float type, with a rank in this range.
  AnyValue real(int least_rank, int most_rank);

  /// Returns the first output. Throws if the node is invalid or large.
  AnyValue add(const Op& op, const Values& inputs, const std::vector<TensorType>& outputs = {});
  void output(const AnyValue& value);

  /// What nothing reads becomes an output.
  Case finish() &&;

 private:
  Graph graph_;
  Tensors inputs_;
  Values values_;
};

}  // namespace tenon::test
