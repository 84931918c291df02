#pragma once

/// ONNX's Fourier transforms and what surrounds them. The last axis of a signal or a spectrum has
/// size 1 for real numbers, or 2 for real and imaginary parts. `numerics/fourier.hpp` has the
/// transforms of complex tensors.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct DFT {
  static constexpr auto sig = signature(
      {.name = "DFT",
       .types = {"T: floats"},
       .inputs = {"x: T // Its last axis holds a real part, and perhaps an imaginary one."},
       .outputs = {"y: T"},
       .doc = "The discrete Fourier transform in ONNX's form. FFT takes complex tensors."});
  std::int64_t axis = -2;
  std::int64_t length = 0;
  bool inverse = false;
  bool onesided = false;
  static constexpr auto attrs =
      fields(field("axis", &DFT::axis),
             field("length", &DFT::length,
                   {.min = 0,
                    .max = 1 << 30,
                    .doc = "x is cut or padded to suit it. 0 means what x implies."}),
             field("inverse", &DFT::inverse, {.doc = "It divides by the length."}),
             field("onesided", &DFT::onesided,
                   {.doc = "The signal is real, so its spectrum has only length / 2 + 1 bins."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x) const;
};

struct STFT {
  static constexpr auto sig =
      signature({.name = "STFT",
                 .types = {"T: floats"},
                 .inputs = {"x: T // [batch, time, parts], or [batch, time] if it is real.",
                            "window?: T[length] // It multiplies each frame."},
                 .outputs = {"y: T[batch, frames, bins, 2]"},
                 .doc = "The DFT of each whole frame of a signal."});
  std::int64_t step = 1;
  std::int64_t length = 0;
  bool onesided = true;
  static constexpr auto attrs = fields(
      field("step", &STFT::step, {.min = 1, .doc = "From one frame to the next."}),
      field("length", &STFT::length,
            {.min = 0, .doc = "Of a frame. 0 means that of the window, or else of the signal."}),
      field("onesided", &STFT::onesided, {.doc = "As in DFT."}));

  AnyValue compose(AnyValue x, AnyValue window) const;
};

struct CosineWindow {
  static constexpr auto sig =
      signature({.name = "CosineWindow",
                 .types = {"T: floats"},
                 .inputs = {"x: T[..., n]"},
                 .outputs = {"y: T[..., n]"},
                 .doc = "Multiplies each row by a0 - a1 cos t + a2 cos 2t - ..., for t from 0 to "
                        "2 pi. By default that is Hann's window."});
  List<double, 5> coefficients{0.5, 0.5};
  bool periodic = true;
  static constexpr auto attrs = fields(
      field("coefficients", &CosineWindow::coefficients),
      field("periodic", &CosineWindow::periodic, {.doc = "t stops one step short of 2 pi."}));

  AnyValue compose(AnyValue x) const;
};

struct MelWeightMatrix {
  static constexpr auto sig =
      signature({.name = "MelWeightMatrix",
                 .types = {"T: floats"},
                 .inputs = {"low: T[] // In hertz.", "high: T[]"},
                 .outputs = {"weights: T[bins, bands]"},
                 .doc = "Triangles with their corners on whole bins, as ONNX defines them, which "
                        "take a one-sided spectrum to the mel scale."});
  std::int64_t bands = 1;
  std::int64_t length = 1;
  std::int64_t sample_rate = 1;
  static constexpr auto attrs = fields(
      field("bands", &MelWeightMatrix::bands, {.min = 0, .max = 1 << 30}),
      field("length", &MelWeightMatrix::length, {.min = 1, .max = 1 << 30, .doc = "Of the DFT."}),
      field("sample_rate", &MelWeightMatrix::sample_rate, {.min = 1}));

  AnyValue compose(AnyValue low, AnyValue high) const;
};

inline constexpr auto signals = operators<DFT, STFT, CosineWindow, MelWeightMatrix>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::signals)&);

}  // namespace tenon
