#pragma once

/// Strings, sequences, optionals and maps as the inputs and outputs of an ONNX model:
///
///     const Model model(load_onnx("classifier.onnx"));
///     const std::vector<Datum> results = run_on_data(model, {Datum::strings({"a review"})});
///     const std::string& label = results[0].strings()[0];
///
/// A graph has several tensors for each such value, with names like `text#spans` and
/// `text#characters`. The functions here convert between the two, going by those names.

#include <filesystem>

#include <tenon/runtime/model.hpp>

namespace tenon {

/// Any value that an ONNX model takes or gives. Copies share their contents.
class Datum {
 public:
  enum class Kind : std::uint8_t { none, tensor, strings, sequence, map };

  /// An optional value that is empty. One that is not is just its value.
  Datum() = default;
  Datum(Tensor tensor);
  /// A vector of strings.
  static Datum strings(std::vector<std::string> texts);
  /// Row-major.
  static Datum strings(const Ints& shape, std::vector<std::string> texts);
  static Datum sequence(std::vector<Datum> items);
  /// Each of the two is a vector of numbers or of strings.
  static Datum map(Datum keys, Datum values);

  Kind kind() const;
  explicit operator bool() const { return contents_ != nullptr; }

  // Each throws if the value is of another kind.
  const Tensor& tensor() const;
  const std::vector<std::string>& strings() const;
  /// Of a tensor or of strings.
  const Ints& shape() const;
  const std::vector<Datum>& items() const;
  const Datum& keys() const;
  const Datum& values() const;

  friend bool operator==(const Datum& a, const Datum& b);

 private:
  struct Contents;

  explicit Datum(Contents contents);
  const Contents& as(Kind wanted) const;

  std::shared_ptr<const Contents> contents_;
};

struct DatumType {
  enum class Kind : std::uint8_t { tensor, strings, sequence, optional, map };

  Kind kind = Kind::tensor;
  /// Of a tensor. Strings have only the shape.
  TensorType tensor{};
  /// What a sequence or an optional holds, or the keys and the values of a map.
  std::vector<DatumType> parts{};
};

struct NamedDatumType {
  std::string name;
  DatumType type;
};

/// As in `string[2]`, `optional(f32[3])` or `seq(map(i64, f32))`.
std::string to_string(const DatumType& type);
/// Describes the value in the same way, without its elements.
std::string to_string(const Datum& datum);

// `ports` are all the inputs or all the outputs of a model.

/// The values that the ports stand for.
std::vector<NamedDatumType> datum_types(const std::vector<NamedType>& ports);
std::vector<Tensor> to_tensors(const std::vector<NamedType>& ports, const std::vector<Datum>& data);
std::vector<Datum> to_data(const std::vector<NamedType>& ports, const std::vector<Tensor>& tensors);

/// `model.run` between those two.
std::vector<Datum> run_on_data(const Model& model, const std::vector<Datum>& inputs);

/// Reads a `.npy` file of numbers or strings, or an ONNX `.pb` file. That does not say which kind
/// of message it holds, so `type` must.
Datum load_datum(const std::filesystem::path& file, const DatumType& type = {});
/// Writes either format. A `.npy` file holds only a tensor or strings.
void save_datum(const std::filesystem::path& file, const Datum& datum, const DatumType& type = {});

}  // namespace tenon
