#pragma once

/// Fast Fourier transforms, as in `numpy.fft`:
///
///     AnyValue spectrum = g.add(ops::RFFT{.axes = {-2, -1}}, image);   // rfft2
///     AnyValue again = g.add(ops::IRFFT{.axes = {-2, -1}}, spectrum);  // irfft2

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

/// Which direction divides by the number of points. With `ortho`, both divide by its square root.
enum class FourierNorm : std::uint8_t { backward, ortho, forward };

/// What the others are composed of.
struct AxisFFT {
  static constexpr auto sig =
      signature({.name = "AxisFFT",
                 .types = {"T: {f32, f64, c64, c128}"},
                 .inputs = {"x: T // Complex, unless the transform is one-sided and forward."},
                 .outputs = {"y: numbers"},
                 .doc = "The step along one axis that FFT, IFFT, RFFT and IRFFT are made of."});
  std::int64_t axis = -1;
  bool inverse = false;
  bool onesided = false;
  bool odd = false;
  FourierNorm norm = FourierNorm::backward;
  static constexpr auto attrs = fields(
      field("axis", &AxisFFT::axis), field("inverse", &AxisFFT::inverse),
      field("onesided", &AxisFFT::onesided,
            {.doc = "The signal is real, so its spectrum has only n / 2 + 1 bins."}),
      field("odd", &AxisFFT::odd,
            {.doc = "A one-sided inverse gives 2 bins - 1 points, not 2 bins - 2."}),
      field("norm", &AxisFFT::norm, {.choices = "backward|ortho|forward", .doc = "As in FFT."}));
  static constexpr auto axis_roles = along("axis", AxisRole::opaque);

  void infer(Inference& types) const;
  ScratchSizes scratch(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

}  // namespace ops

namespace detail {

template <bool Inverse, bool Real>
struct Fourier {
  static constexpr auto sig = signature(
      {.name = Real ? (Inverse ? "IRFFT" : "RFFT") : (Inverse ? "IFFT" : "FFT"),
       .types = {Real && !Inverse ? "T: {f32, f64}" : "T: {f32, f64, c64, c128}"},
       .inputs = {"x: T"},
       .outputs = {Real && Inverse ? "y: floats" : "y: complex"},
       .doc =
           Real ? (Inverse ? "The inverse of RFFT. It ignores imaginary parts that a real "
                             "signal cannot have."
                           : "The FFT of real numbers, with only the first n / 2 + 1 bins along "
                             "the last of its axes.")
                : (Inverse ? "The inverse of FFT."
                           : "The discrete Fourier transform, in n log n steps for any length.")});
  Ints axes{-1};
  Ints lengths{};
  ops::FourierNorm norm = ops::FourierNorm::backward;
  static constexpr auto attrs = fields(
      field("axes", &Fourier::axes, {.doc = "Empty means all."}),
      field("lengths", &Fourier::lengths,
            {.doc = "Of the signal, along each of those. x is cut or padded with zeros to suit "
                    "them. Empty means what x implies, which for a one-sided spectrum is even."}),
      field("norm", &Fourier::norm,
            {.choices = "backward|ortho|forward",
             .doc = "Which direction divides by the number of points. With ortho, both divide by "
                    "its square root."}));
  static constexpr auto axis_roles = along("axes", AxisRole::opaque);

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x) const;
};

template <bool Inverse, bool Real>
inline constexpr bool is_builtin<Fourier<Inverse, Real>> = true;

}  // namespace detail

namespace ops {

using FFT = detail::Fourier<false, false>;
using IFFT = detail::Fourier<true, false>;
using RFFT = detail::Fourier<false, true>;
using IRFFT = detail::Fourier<true, true>;

inline constexpr auto fourier = operators<FFT, IFFT, RFFT, IRFFT, AxisFFT>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::fourier)&);

}  // namespace tenon
