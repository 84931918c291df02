#pragma once

/// Rewrite rules, which the passes `rewrite` and `simplify` apply. This one turns -(-x) into x:
///
///     Rule{.name = "negate-twice",
///          .pattern = Pattern::of<ops::Neg>(Pattern::of<ops::Neg>("x")),
///          .replace = [](const Match& match) { return match["x"]; }}

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <tenon/graph/graph.hpp>

namespace tenon {

/// A tree of operators to look for. A bare name stands for any value, or for an optional input that
/// was left out; where a name recurs, so must the value.
struct Pattern {
  Pattern(const char* name) : name(name) {}

  /// Matches a `D` whose first inputs match `inputs`, in either order if it is commutative.
  template <Descriptor D, class... Inputs>
  static Pattern of(const Inputs&... inputs) {
    return {&detail::type_tag<D>, {Pattern(inputs)...}};
  }
  /// Matches a value that is computed from constants alone.
  static Pattern constant(const char* name) {
    Pattern pattern(name);
    pattern.must_be_constant = true;
    return pattern;
  }

  /// Lets the rule refer to this node by a name.
  [[nodiscard]] Pattern named(const char* new_name) const {
    Pattern pattern = *this;
    pattern.name = new_name;
    return pattern;
  }
  /// Lets this node match although others read it too. It then stays in the graph for them.
  [[nodiscard]] Pattern shared() const {
    Pattern pattern = *this;
    pattern.may_be_shared = true;
    return pattern;
  }

  // Internal.
  std::string name;
  const void* op = nullptr;
  std::vector<Pattern> inputs;
  bool must_be_constant = false;
  bool may_be_shared = false;

 private:
  /// Out of line, so that each `of` is only a call.
  [[gnu::noinline]] Pattern(const void* op, std::initializer_list<Pattern> inputs)
      : op(op), inputs(inputs) {}
};

/// The values that a pattern's names stand for.
class Match {
 public:
  Match(AnyValue root, std::map<std::string, AnyValue, std::less<>> named)
      : root_(root), named_(std::move(named)) {}

  /// Returns the value that the whole pattern matched, and that is to be replaced.
  AnyValue root() const { return root_; }
  Graph& graph() const { return root_.graph(); }

  AnyValue operator[](std::string_view name) const {
    const auto found = named_.find(name);
    require(found != named_.end(), "the pattern has no name \"", name, "\"");
    return found->second;
  }
  /// Returns the descriptor of a named node.
  template <Descriptor D>
  const D& op(std::string_view name) const {
    const D* descriptor = (*this)[name].node().op.as<D>();
    require(descriptor != nullptr, "\"", name, "\" is not a ", detail::signature_of<D>.name);
    return *descriptor;
  }

 private:
  AnyValue root_;
  std::map<std::string, AnyValue, std::less<>> named_;
};

/// An equation between graphs, applied from left to right. The pass that applies it takes care of
/// the matched nodes' other readers, of variables and of control edges.
struct Rule {
  std::string name;
  Pattern pattern;
  /// An optional condition. If it asks for a shape that is not known, it counts as false.
  std::function<bool(const Match&)> when{};
  std::function<AnyValue(const Match&)> replace;
};

}  // namespace tenon
