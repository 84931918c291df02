#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <tenon/core/permutation.hpp>
#include <tenon/op/attributes.hpp>
#include <tenon/op/axes.hpp>
#include <tenon/op/inference.hpp>
#include <tenon/op/signature.hpp>

namespace tenon {

class AnyValue;
class Backward;
struct Reach;
struct Relayout;
struct Rule;
struct TrainingStep;

/// What a descriptor's `layouts` returns: the layout that each input must have, and that each
/// output gets. An undefined or missing one says nothing.
struct PortLayouts {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
};

/// The property by which a back end asks for layouts. Each input has a list of choices, such as
/// `"NHWC|NCHW"`, and is reordered to the first if it has none of them; an empty list takes any.
struct AcceptedLayouts {
  List<std::string_view, 10> inputs;
  std::string_view output{};
};

/// A type that describes an operator.
template <class D>
concept Descriptor = std::is_same_v<decltype(D::sig), const Signature>;

namespace detail {

class Lowering;
class Traced;

/// Identifies a type by address, without RTTI and without linking anything of it. It is writable
/// so that no linker merges two of them.
template <class T>
inline constinit char type_tag = 0;

/// A tensor as a kernel-form body receives it. An input that was left out has no shape.
struct RawTensor {
  void* data;
  const Ints* shape;
  DType dtype;
};
using KernelFunction = void (*)(const void* descriptor, std::span<const RawTensor> inputs,
                                std::span<const RawTensor> outputs);

struct AttributeInfo {
  std::string_view name;
  FieldOptions options;
  bool is_subgraph;
  AttributeValue (*get)(const void* descriptor);
  void (*set)(void* descriptor, const AttributeValue& value);
  bool (*in_bounds)(const void* descriptor);
};

/// A descriptor type as plain data, so that graphs and passes are ordinary compiled code.
/// A hook is null where the descriptor lacks it. `docs/operators.md` describes each.
struct OpRecord {
  const Signature* sig = nullptr;
  const void* tag = nullptr;
  std::span<const AttributeInfo> attributes{};
  /// A copy of the descriptor, or a default one if that is null.
  std::shared_ptr<void> (*create)(const void* descriptor) = nullptr;

  int (*input_count)(const void*) = nullptr;
  int (*output_count)(const void*) = nullptr;
  Dictionary (*input_annotations)(const void*, int input) = nullptr;
  void (*infer)(const void*, Inference&) = nullptr;
  Along along{};
  AxisMap (*axis_map)(const void*, const Ports&) = nullptr;
  std::optional<Reach> (*reach)(const void*, const Ports&, int axis) = nullptr;
  std::optional<Relayout> (*relayout)(const void*, const Ports&, const Permutation&) = nullptr;
  PortLayouts (*layouts)(const void*, const Ports&, std::span<const Layout>) = nullptr;
  std::vector<Rule> (*rules)() = nullptr;
  std::vector<AnyValue> (*gradient)(const void*, const Backward&) = nullptr;
  std::vector<AnyValue> (*in_training)(const void*, const std::vector<AnyValue>&,
                                       const TrainingStep&) = nullptr;

  Traced (*trace)(const void*, const Traced* inputs) = nullptr;
  /// An indexed body is one too: it is traced into parts.
  void (*compose)(const void*, const Ports&, const std::vector<AnyValue>& inputs,
                  std::vector<AnyValue>& outputs) = nullptr;
  KernelFunction compute = nullptr;
  void (*lower)(const void*, Lowering&) = nullptr;
};

/// Defined in `record.hpp`.
template <class D>
constexpr const OpRecord& record_of();

}  // namespace detail

/// An operator with its attribute values, as a node holds it. Immutable and cheap to copy.
class Op {
 public:
  /// Throws if an attribute is out of bounds.
  template <Descriptor D>
  Op(const D& descriptor) : Op(detail::record_of<D>(), &descriptor) {}
  /// With the default attributes, unless a descriptor of the record's type is given.
  explicit Op(const detail::OpRecord& record, const void* descriptor = nullptr);

  const Signature& sig() const { return *record_->sig; }
  std::string_view name() const { return sig().name; }
  /// Set only if the attributes decide it.
  std::optional<int> input_count() const;
  int output_count() const;
  int visible_output_count() const { return output_count() - sig().hidden_outputs(); }
  /// The port's name, numbered from 0 if it is variadic.
  std::string input_name(int i) const;
  std::string output_name(int i) const;

  /// The descriptor, if this is a `D` with all its attributes at hand; otherwise null.
  template <Descriptor D>
  const D* as() const {
    return is(&detail::type_tag<D>) ? static_cast<const D*>(descriptor()) : nullptr;
  }
  template <Descriptor D>
  bool is() const {
    return as<D>() != nullptr;
  }

  std::vector<std::string_view> attribute_names() const;
  AttributeValue attribute(std::string_view name) const;
  /// Takes any value that means the same as one of the attribute's type: 1 for true, or a tensor
  /// for a list.
  [[nodiscard]] Op with(std::string_view attribute, const AttributeValue& value) const;

  /// The attributes as text that `parse` reads back exactly, but for tensors, subgraphs and
  /// deferred ones.
  Dictionary dictionary() const;
  /// Sets attributes from text. Python's spellings work too: `True`, `(3,)`, `(2L, 3L)`, `None`.
  [[nodiscard]] Op parse(const Dictionary& attributes) const;

  /// Chooses the type variables that no input fixes, in the order of the signature.
  [[nodiscard]] Op with_types(const List<DType, Signature::max_types>& chosen) const;
  const List<DType, Signature::max_types>& chosen_types() const { return chosen_types_; }

  /// Makes an attribute come from a tensor that the graph computes, as Reshape's often does.
  /// The node takes one more input for each, after all its ports and in the order of `attrs`.
  /// Constant folding turns it into a plain attribute once the tensor is known.
  [[nodiscard]] Op deferring(std::string_view attribute) const;
  std::vector<std::string_view> deferred() const;
  int deferred_count() const;
  /// The operator with `values` for its deferred attributes.
  [[nodiscard]] Op resolved(std::span<const Tensor> values) const;

  friend bool operator==(const Op& a, const Op& b);

  // Internal.
  const detail::OpRecord& record() const { return *record_; }
  const void* descriptor() const { return descriptor_.get(); }
  bool is(const void* tag) const { return record_->tag == tag && deferred_ == 0; }

 private:
  int find_attribute(std::string_view attribute) const;
  void check_bounds() const;

  const detail::OpRecord* record_;
  std::shared_ptr<const void> descriptor_;
  List<DType, Signature::max_types> chosen_types_;
  /// One bit per attribute.
  std::uint32_t deferred_ = 0;
};

/// What a descriptor's `relayout` returns: an operator that does the same work on transposed
/// tensors, and the transpose of each port. Ports beyond a list's end are left alone.
struct Relayout {
  Op op;
  std::vector<Permutation> inputs;
  std::vector<Permutation> outputs;
};

/// What a descriptor's `reach` returns for an axis of input 0. With that axis padded, output `i`
/// reads positions `i + tap * dilation` of it.
struct Reach {
  std::int64_t taps = 1;
  std::int64_t dilation = 1;
  /// A negative padding crops.
  std::int64_t before = 0;
  std::int64_t after = 0;
  /// What the padding holds, if that is one value: this, or else the scalar at this input.
  std::optional<double> fill{};
  std::optional<int> fill_input{};
  /// The operator without that padding, at another dilation. Null if nothing is left of it.
  std::function<Op(std::int64_t dilation)> unpadded{};
};

}  // namespace tenon
