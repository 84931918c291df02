#pragma once

/// An operator's signature, which declares its name, its element types and its *ports*: the inputs
/// and outputs.
///
///     static constexpr auto sig = signature({.name = "Project",
///                                            .types = {"T: {f32, f64}"},
///                                            .inputs = {"points: T[n, 3]", "axis: T[3]"},
///                                            .outputs = {"heights: T[n]"}});

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include <tenon/core/dtype.hpp>
#include <tenon/core/list.hpp>
#include <tenon/op/mistake.hpp>

namespace tenon {

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(DType first, DType last) : bits_(2 * bit(last) - bit(first)) {}

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool contains(DType dtype) const { return (bits_ & bit(dtype)) != 0; }
  constexpr List<DType, detail::dtype_count> members() const {
    List<DType, detail::dtype_count> list;
    for (int i = 0; i < detail::dtype_count; ++i) {
      if (contains(static_cast<DType>(i))) list.push_back(static_cast<DType>(i));
    }
    return list;
  }
  /// Returns the member, if there is exactly one.
  constexpr std::optional<DType> only() const {
    if (!std::has_single_bit(bits_)) return std::nullopt;
    return static_cast<DType>(std::countr_zero(bits_));
  }
  constexpr void add(DTypeSet other) { bits_ |= other.bits_; }

 private:
  static constexpr std::uint32_t bit(DType dtype) { return 1U << static_cast<unsigned>(dtype); }

  std::uint32_t bits_ = 0;
};

std::string to_string(DTypeSet set);

/// Facts about an operator that passes rely on.
struct Traits {
  /// Its two inputs may be swapped.
  bool commutative = false;
  /// Its output is its input's bytes under another shape. It needs no body.
  bool view = false;
  /// Equal inputs may give different outputs, so it is never folded, merged or dropped.
  bool impure = false;
  /// Its results for the parts of a reduced axis add up to its result for the whole.
  bool additive = false;
  /// Like `additive`, once each part's result is weighted by its share of the axis.
  bool averaging = false;
};

/// A signature as its author writes it. `docs/operators.md` gives the grammar.
struct SignatureText {
  std::string_view name{};
  std::initializer_list<std::string_view> types{};
  std::initializer_list<std::string_view> inputs{};
  std::initializer_list<std::string_view> outputs{};
  Traits traits{};
  /// Other names that a registry finds it by.
  std::initializer_list<std::string_view> aliases{};
  /// Ranks operators in listings, from 1 for the most basic to 10 for the most specialised.
  int support_level = 10;
  std::string_view doc{};
};

struct TypeVariable {
  std::string_view name;
  DTypeSet allowed;
  /// The default dtype, for when no input fixes the variable and the caller does not choose.
  std::optional<DType> fallback;
};

struct Port {
  enum class Arity : std::uint8_t { one, optional, variadic };
  enum class Access : std::uint8_t { read, mutated, unread };

  std::string_view name;
  /// The bracketed list of dimensions as written, or empty if the shape is not declared.
  std::string_view dims;
  std::string_view doc;
  DTypeSet allowed;
  /// The port's type variable, as an index into `Signature::types`, or -1 if it has none.
  std::int16_t variable = -1;
  Arity arity = Arity::one;
  Access access = Access::read;
  /// Marks an input that training gathers from the data, such as batch norm's mean. Optimisers
  /// leave it alone.
  bool is_statistic = false;
  /// Marks an output that builders and symbols do not hand out.
  bool hidden = false;
  /// The input whose memory this output may take over, or -1.
  std::int16_t reuses = -1;
};

namespace detail {

/// Reads like a constant `List`, but only points to the items.
template <class T, int Capacity>
class ListView {
 public:
  constexpr ListView() = default;
  template <int Room>
  constexpr ListView(const List<T, Room>& list) : items_(list.items), count_(list.count) {}

  static constexpr int capacity() { return Capacity; }
  constexpr int size() const { return count_; }
  constexpr bool empty() const { return count_ == 0; }
  constexpr const T* begin() const { return items_; }
  constexpr const T* end() const { return items_ + count_; }
  constexpr const T& operator[](std::int64_t i) const { return items_[i]; }
  constexpr const T& back() const { return items_[count_ - 1]; }

 private:
  const T* items_ = nullptr;
  int count_ = 0;
};

/// The members of a signature, which either holds its lists or points to them.
template <template <class, int> class ListOf>
struct BasicSignature {
  static constexpr int max_types = 4;

  std::string_view name;
  std::string_view doc;
  ListOf<TypeVariable, max_types> types;
  ListOf<Port, 10> inputs;
  ListOf<Port, 4> outputs;
  ListOf<std::string_view, 4> aliases;
  Traits traits;
  int support_level = 0;

  /// Returns the port of a node's input or output `i`. A variadic port takes all that are left.
  constexpr const Port& input(int i) const {
    return inputs[std::max(std::min(i, inputs.size() - 1), 0)];
  }
  constexpr const Port& output(int i) const {
    return outputs[std::max(std::min(i, outputs.size() - 1), 0)];
  }

  constexpr bool has_variadic_input() const {
    return !inputs.empty() && inputs.back().arity == Port::Arity::variadic;
  }
  constexpr bool has_variadic_output() const {
    return !outputs.empty() && outputs.back().arity == Port::Arity::variadic;
  }
  constexpr int required_inputs() const {
    int count = 0;
    for (const Port& port : inputs) count += port.arity == Port::Arity::one ? 1 : 0;
    return count;
  }
  constexpr int hidden_outputs() const {
    int count = 0;
    for (const Port& port : outputs) count += port.hidden ? 1 : 0;
    return count;
  }
  constexpr bool accepts_input_count(int count) const {
    return count >= required_inputs() && (count <= inputs.size() || has_variadic_input());
  }

  /// Returns the type variables that no input fixes, and that the caller therefore chooses.
  constexpr List<int, max_types> free_types() const {
    List<int, max_types> free;
    for (int variable = 0; variable < types.size(); ++variable) {
      bool bound = false;
      for (const Port& port : inputs) bound = bound || port.variable == variable;
      if (!bound) free.push_back(variable);
    }
    return free;
  }
};

}  // namespace detail

/// An operator's signature, as `Op::sig` returns it.
struct Signature : detail::BasicSignature<detail::ListView> {};

/// What `signature(...)` returns, and so the type of a descriptor's `sig`. It has the members of a
/// `Signature`, and converts to one.
struct ParsedSignature : detail::BasicSignature<List> {
  /// Internal. The first mistake in the text, which is reported where the operator is first used.
  detail::Mistake mistake = detail::Mistake::none;

  /// Internal. Returns this signature, pointing to the four lists that `lists` holds.
  template <class Lists>
  constexpr Signature with_lists(const Lists& lists) const {
    return {{name, doc, lists.types, lists.inputs, lists.outputs, lists.aliases, traits,
             support_level}};
  }

  constexpr operator Signature() const& { return with_lists(*this); }
  operator Signature() const&& = delete;
};

namespace detail {

/// A `ParsedSignature` has room for the longest lists, and takes over a kilobyte. So it is left to
/// the compiler, and a program holds these copies, which are only as long as they need be.
template <class D>
struct TrimmedLists {
  template <class T, int Size>
  using Trimmed = List<T, std::max(Size, 1)>;

  Trimmed<TypeVariable, D::sig.types.size()> types = decltype(types)::from(D::sig.types);
  Trimmed<Port, D::sig.inputs.size()> inputs = decltype(inputs)::from(D::sig.inputs);
  Trimmed<Port, D::sig.outputs.size()> outputs = decltype(outputs)::from(D::sig.outputs);
  Trimmed<std::string_view, D::sig.aliases.size()> aliases =
      decltype(aliases)::from(D::sig.aliases);
};

template <class D>
inline constexpr TrimmedLists<D> trimmed_lists{};
template <class D>
inline constexpr Signature signature_of = D::sig.with_lists(trimmed_lists<D>);

}  // namespace detail

/// Returns a text such as `Conv(x: T, weights: T, bias?: T) -> y: T`.
std::string to_string(const Signature& sig);

}  // namespace tenon
