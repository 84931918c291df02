#pragma once

/// Builds complex tensors and takes them apart: `g.add(ops::MakeComplex{}, re, im)`.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct MakeComplex {
  static constexpr auto sig = signature({.name = "MakeComplex",
                                         .types = {"T: {f32, f64}"},
                                         .inputs = {"re: T", "im: T"},
                                         .outputs = {"z: complex"},
                                         .doc = "re + i im."});

  template <class T>
  auto operator()(T re, T im) const {
    return math::complex(re, im);
  }
  void infer(Inference& types) const;
};

struct Real {
  static constexpr auto sig = signature({.name = "Real",
                                         .types = {"T: complex"},
                                         .inputs = {"z: T"},
                                         .outputs = {"re: floats"},
                                         .doc = "The real part."});

  template <class T>
  auto operator()(T z) const {
    return math::real(z);
  }
  void infer(Inference& types) const;
};

struct Imag {
  static constexpr auto sig = signature({.name = "Imag",
                                         .types = {"T: complex"},
                                         .inputs = {"z: T"},
                                         .outputs = {"im: floats"},
                                         .doc = "The imaginary part."});

  template <class T>
  auto operator()(T z) const {
    return math::imag(z);
  }
  void infer(Inference& types) const;
};

struct SquaredMagnitude {
  static constexpr auto sig = signature({.name = "SquaredMagnitude",
                                         .types = {"T: complex"},
                                         .inputs = {"z: T"},
                                         .outputs = {"y: floats"},
                                         .doc = "|z|^2."});

  template <class T>
  auto operator()(T z) const {
    return math::real(z) * math::real(z) + math::imag(z) * math::imag(z);
  }
  void infer(Inference& types) const;
};

struct Conj {
  static constexpr auto sig =
      signature({.name = "Conj",
                 .types = {"T: numbers"},
                 .inputs = {"z: T"},
                 .outputs = {"y: T"},
                 .doc = "The complex conjugate. A real number is its own."});

  template <class T>
  T operator()(T z) const {
    return math::conj(z);
  }
  static std::vector<Rule> rules();
};

inline constexpr auto complex = operators<MakeComplex, Real, Imag, SquaredMagnitude, Conj>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::complex)&);

}  // namespace tenon
