#pragma once

/// Elementwise comparisons, boolean logic and selection: `g.add(ops::Where{}, condition, a, b)`.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct Equal {
  static constexpr auto sig = signature({.name = "Equal",
                                         .types = {"T: any"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: bool"},
                                         .traits = {.commutative = true},
                                         .doc = "a == b."});

  template <class T>
  TENON_FN auto operator()(T a, T b) const {
    return a == b;
  }
};

struct Less {
  static constexpr auto sig = signature({.name = "Less",
                                         .types = {"T: reals"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: bool"},
                                         .doc = "a < b."});

  template <class T>
  TENON_FN auto operator()(T a, T b) const {
    return a < b;
  }
};

struct LessOrEqual {
  static constexpr auto sig = signature({.name = "LessOrEqual",
                                         .types = {"T: reals"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: bool"},
                                         .doc = "a <= b."});

  template <class T>
  TENON_FN auto operator()(T a, T b) const {
    return a <= b;
  }
};

struct Greater {
  static constexpr auto sig = signature({.name = "Greater",
                                         .types = {"T: reals"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: bool"},
                                         .doc = "a > b."});

  template <class T>
  TENON_FN auto operator()(T a, T b) const {
    return a > b;
  }
};

struct GreaterOrEqual {
  static constexpr auto sig = signature({.name = "GreaterOrEqual",
                                         .types = {"T: reals"},
                                         .inputs = {"a: T", "b: T"},
                                         .outputs = {"y: bool"},
                                         .doc = "a >= b."});

  template <class T>
  TENON_FN auto operator()(T a, T b) const {
    return a >= b;
  }
};

struct Not {
  static constexpr auto sig = signature({.name = "Not",
                                         .inputs = {"x: bool"},
                                         .outputs = {"y: bool"},
                                         .doc = "True where x is false."});

  template <class T>
  TENON_FN T operator()(T x) const {
    return !x;
  }
};

struct And {
  static constexpr auto sig = signature({.name = "And",
                                         .inputs = {"a: bool", "b: bool"},
                                         .outputs = {"y: bool"},
                                         .traits = {.commutative = true},
                                         .doc = "True where both are."});

  template <class T>
  TENON_FN T operator()(T a, T b) const {
    return a && b;
  }
};

struct Or {
  static constexpr auto sig = signature({.name = "Or",
                                         .inputs = {"a: bool", "b: bool"},
                                         .outputs = {"y: bool"},
                                         .traits = {.commutative = true},
                                         .doc = "True where either is."});

  template <class T>
  TENON_FN T operator()(T a, T b) const {
    return a || b;
  }
};

struct Xor {
  static constexpr auto sig = signature({.name = "Xor",
                                         .inputs = {"a: bool", "b: bool"},
                                         .outputs = {"y: bool"},
                                         .traits = {.commutative = true},
                                         .doc = "True where exactly one is."});

  template <class T>
  TENON_FN T operator()(T a, T b) const {
    return a != b;
  }
};

struct Where {
  static constexpr auto sig = signature({.name = "Where",
                                         .types = {"T: any"},
                                         .inputs = {"condition: bool", "a: T", "b: T"},
                                         .outputs = {"y: T"},
                                         .doc = "a where the condition holds, and b elsewhere."});

  template <class C, class T>
  TENON_FN T operator()(C condition, T a, T b) const {
    return math::where(condition, a, b);
  }
};

inline constexpr auto logic =
    operators<Equal, Less, LessOrEqual, Greater, GreaterOrEqual, Not, And, Or, Xor, Where>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::logic)&);

}  // namespace tenon
