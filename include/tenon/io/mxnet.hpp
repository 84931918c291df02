#pragma once

#include <filesystem>

#include <tenon/io/mappings.hpp>
#include <tenon/ops/builtins.hpp>

namespace tenon {
namespace detail::mxnet {

struct Mapping;

std::vector<Mapping> structural();
std::vector<Mapping> arithmetic();
std::vector<Mapping> logic();
std::vector<Mapping> activation();
std::vector<Mapping> shaping();
std::vector<Mapping> movement();
std::vector<Mapping> reduction();
std::vector<Mapping> normalisation();
std::vector<Mapping> linear();
std::vector<Mapping> convolution();
std::vector<Mapping> pooling();
std::vector<Mapping> resizing();
std::vector<Mapping> recurrence();

}  // namespace detail::mxnet

/// The families of `ops`, each with the MXNet operators that map onto it.
namespace mxnet_ops {

inline constexpr auto structural = detail::mapped(ops::structural, detail::mxnet::structural);
inline constexpr auto arithmetic = detail::mapped(ops::arithmetic, detail::mxnet::arithmetic);
inline constexpr auto logic = detail::mapped(ops::logic, detail::mxnet::logic);
inline constexpr auto activation = detail::mapped(ops::activation, detail::mxnet::activation);
inline constexpr auto shaping = detail::mapped(ops::shaping, detail::mxnet::shaping);
inline constexpr auto movement = detail::mapped(ops::movement, detail::mxnet::movement);
inline constexpr auto reduction = detail::mapped(ops::reduction, detail::mxnet::reduction);
inline constexpr auto normalisation =
    detail::mapped(ops::normalisation, detail::mxnet::normalisation);
inline constexpr auto linear = detail::mapped(ops::linear, detail::mxnet::linear);
inline constexpr auto convolution = detail::mapped(ops::convolution, detail::mxnet::convolution);
inline constexpr auto pooling = detail::mapped(ops::pooling, detail::mxnet::pooling);
inline constexpr auto resizing = detail::mapped(ops::resizing, detail::mxnet::resizing);
inline constexpr auto recurrence = detail::mapped(ops::recurrence, detail::mxnet::recurrence);

inline constexpr auto all = detail::joined(
    structural, arithmetic, ops::quantisation, logic, activation, shaping, movement, reduction,
    normalisation, linear, convolution, pooling, resizing, recurrence, ops::control, ops::selection,
    ops::complex, ops::loss, ops::training, ops::indexing, ops::rearrangement, ops::cumulative,
    ops::sampling, ops::signals, ops::randomness, ops::images, ops::attention, ops::flex_attention,
    ops::linear_attention, ops::loops, ops::streaming, ops::fourier, ops::linalg, ops::special,
    ops::classical);

}  // namespace mxnet_ops

/// Loads a model for inference. Variables that `params` has an array for become constants, and the
/// others that the outputs need become inputs. An empty `params` means the latest checkpoint beside
/// the symbol, if there is one.
/// Throws `Unsupported`, listing every operator that is missing, or else any other `Error`.
Graph load_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& params,
                 const Registry& registry);

inline Graph load_mxnet(const std::filesystem::path& symbol, const Registry& registry) {
  return load_mxnet(symbol, {}, registry);
}

/// With `mxnet_ops::all`.
Graph load_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& params = {});

/// The names of the MXNet operators that a registry can load, sorted.
std::vector<std::string_view> mxnet_operator_names(const Registry& registry);

}  // namespace tenon
