#pragma once

#include <filesystem>

#include <tenon/io/mappings.hpp>
#include <tenon/io/save_options.hpp>
#include <tenon/ops/builtins.hpp>
#include <tenon/ops/classical/text.hpp>
#include <tenon/ops/values/sequences.hpp>
#include <tenon/ops/values/strings.hpp>

namespace tenon {
namespace detail::onnx {

struct Mapping;

std::vector<Mapping> structural();
std::vector<Mapping> control();
std::vector<Mapping> sequences();
std::vector<Mapping> strings();
std::vector<Mapping> regex();
std::vector<Mapping> selection();
std::vector<Mapping> arithmetic();
std::vector<Mapping> quantisation();
std::vector<Mapping> logic();
std::vector<Mapping> activation();
std::vector<Mapping> shaping();
std::vector<Mapping> movement();
std::vector<Mapping> indexing();
std::vector<Mapping> rearrangement();
std::vector<Mapping> cumulative();
std::vector<Mapping> sampling();
std::vector<Mapping> signals();
std::vector<Mapping> randomness();
std::vector<Mapping> reduction();
std::vector<Mapping> normalisation();
std::vector<Mapping> loss();
std::vector<Mapping> recurrence();
std::vector<Mapping> attention();
std::vector<Mapping> microsoft();
std::vector<Mapping> microsoft_fusions();
std::vector<Mapping> linear_attention();
std::vector<Mapping> experts();
std::vector<Mapping> opset_6();
std::vector<Mapping> training();
std::vector<Mapping> images();
std::vector<Mapping> linear();
std::vector<Mapping> convolution();
std::vector<Mapping> pooling();
std::vector<Mapping> resizing();
std::vector<Mapping> classical();
std::vector<Mapping> text_features();

}  // namespace detail::onnx

/// The families of `ops`, each with the ONNX operators that map onto it.
namespace onnx_ops {

inline constexpr auto structural = detail::mapped(ops::structural, detail::onnx::structural);
inline constexpr auto control = detail::mapped(ops::control, detail::onnx::control);
/// Sequences and optionals.
inline constexpr auto sequences = detail::mapped(ops::sequences, detail::onnx::sequences);
inline constexpr auto strings = detail::mapped(ops::strings, detail::onnx::strings);
inline constexpr auto regex = detail::mapped(ops::regex, detail::onnx::regex);
/// All that deals with values other than tensors of numbers.
inline constexpr auto values = detail::joined(sequences, strings, regex);
inline constexpr auto selection = detail::mapped(ops::selection, detail::onnx::selection);
inline constexpr auto arithmetic = detail::mapped(ops::arithmetic, detail::onnx::arithmetic);
inline constexpr auto quantisation = detail::mapped(ops::quantisation, detail::onnx::quantisation);
inline constexpr auto logic = detail::mapped(ops::logic, detail::onnx::logic);
inline constexpr auto activation = detail::mapped(ops::activation, detail::onnx::activation);
inline constexpr auto shaping = detail::mapped(ops::shaping, detail::onnx::shaping);
inline constexpr auto movement = detail::mapped(ops::movement, detail::onnx::movement);
inline constexpr auto indexing = detail::mapped(ops::indexing, detail::onnx::indexing);
inline constexpr auto rearrangement =
    detail::mapped(ops::rearrangement, detail::onnx::rearrangement);
inline constexpr auto cumulative = detail::mapped(ops::cumulative, detail::onnx::cumulative);
inline constexpr auto sampling = detail::mapped(ops::sampling, detail::onnx::sampling);
inline constexpr auto signals = detail::mapped(ops::signals, detail::onnx::signals);
inline constexpr auto randomness = detail::mapped(ops::randomness, detail::onnx::randomness);
inline constexpr auto reduction = detail::mapped(ops::reduction, detail::onnx::reduction);
inline constexpr auto normalisation =
    detail::mapped(ops::normalisation, detail::onnx::normalisation);
inline constexpr auto loss = detail::mapped(ops::loss, detail::onnx::loss);
inline constexpr auto recurrence = detail::mapped(ops::recurrence, detail::onnx::recurrence);
inline constexpr auto attention = detail::mapped(ops::attention, detail::onnx::attention);
/// `attention`, and the operators of the domain `com.microsoft` that transformers are fused into.
inline constexpr auto transformers = detail::joined(
    attention,
    with<ops::RotaryEmbedding>(detail::Mappings<detail::onnx::Mapping>{detail::onnx::microsoft}));
/// What ONNX Runtime's optimiser fuses in other networks, such as `FusedConv`.
inline constexpr auto fusions = detail::joined(
    ops::linear,
    with<ops::Gemm>(detail::Mappings<detail::onnx::Mapping>{detail::onnx::microsoft_fusions}));
/// `LinearAttention`, `CausalConvWithState` and the gates around them.
inline constexpr auto linear_attention =
    detail::mapped(ops::linear_attention, detail::onnx::linear_attention);
/// Mixtures of experts, and gated activations.
inline constexpr auto experts =
    detail::joined(ops::selection,
                   with<ops::TopK>(detail::Mappings<detail::onnx::Mapping>{detail::onnx::experts}));
/// The forms that operators had before opset 7.
inline constexpr auto opset_6 = detail::joined(
    ops::activation,
    with<ops::PRelu>(detail::Mappings<detail::onnx::Mapping>{detail::onnx::opset_6}));
inline constexpr auto training = detail::mapped(ops::training, detail::onnx::training);
inline constexpr auto images = detail::mapped(ops::images, detail::onnx::images);
inline constexpr auto linear = detail::mapped(ops::linear, detail::onnx::linear);
/// It leaves out the gradient of the weights, which no ONNX model has.
inline constexpr auto convolution =
    detail::mapped(operators<ops::Conv, ops::ConvTranspose>, detail::onnx::convolution);
inline constexpr auto pooling = detail::mapped(ops::pooling, detail::onnx::pooling);
inline constexpr auto resizing = detail::mapped(ops::resizing, detail::onnx::resizing);
/// The domain `ai.onnx.ml`, which scikit-learn, XGBoost and LightGBM export to.
inline constexpr auto classical = detail::mapped(ops::classical, detail::onnx::classical);
/// What scikit-learn's vectorisers of text need beside `classical` and `strings`.
inline constexpr auto text_features =
    detail::mapped(ops::text_features, detail::onnx::text_features);

inline constexpr auto all = detail::joined(
    structural, control, values, selection, arithmetic, quantisation, logic, activation, shaping,
    movement, reduction, normalisation, linear, convolution, pooling, resizing, recurrence,
    transformers, fusions, linear_attention, experts, opset_6, images, ops::convolution,
    ops::complex, loss, training, indexing, rearrangement, cumulative, sampling, signals,
    randomness, ops::flex_attention, ops::loops, ops::streaming, ops::fourier, ops::linalg,
    ops::special, classical, text_features);

}  // namespace onnx_ops

/// The property that lets ONNX models use an operator: `with<Elu>(OnnxName{"com.example"})`.
/// Inputs and outputs go by position, and attributes by name. In the default domain, which is
/// the empty one, it takes the place of any built-in mapping.
struct OnnxName {
  std::string_view domain;
  /// By default the operator's own.
  std::string_view name{};
};

/// Loads a model with the operators of `registry`, which links only the families that it names.
/// Throws `Unsupported`, listing every operator that is missing, or else any other `Error`.
Graph load_onnx(const std::filesystem::path& file, const Registry& registry);

/// From the bytes of a file, which need not outlive the call. It cannot have external data.
Graph load_onnx(std::span<const std::byte> bytes, const Registry& registry);

// With `onnx_ops::all`.
Graph load_onnx(const std::filesystem::path& file);
Graph load_onnx(std::span<const std::byte> bytes);

/// Writes a model of opset 21, or later if its element types need that. An operator that ONNX lacks
/// is written as its parts, and a variable as its initial value. If that fails, an older file of
/// the same name stays whole.
void save_onnx(const Graph& graph, const std::filesystem::path& file,
               const SaveOptions& options = {});

/// The names of the operators in ONNX's default domain that a registry can load, sorted.
std::vector<std::string_view> onnx_operator_names(const Registry& registry);

}  // namespace tenon
