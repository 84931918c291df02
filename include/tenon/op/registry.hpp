#pragma once

/// Registries, which find operators by name and attach properties to them:
///
///     constexpr auto mine = builtins | operators<Shrink> | with<Shrink>(Cost{7});
///     Graph g(mine);
///     Op shrink = g.op("Shrink", {{"margin", "0.1"}});
///
/// A `StaticRegistry` is built and checked by the compiler, and converts to a `Registry`.
///
/// A user's operator may share a name or an alias with a built-in one. It then *shadows* that: the
/// name finds the user's, while the built-in keeps its properties and is still used by its type.

#include <algorithm>
#include <unordered_map>

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>

#include <tenon/core/limits.hpp>
#include <tenon/op/record.hpp>

namespace tenon {

/// Where an operator is given two properties of one type, the higher level wins.
template <int Level>
struct Priority {
  static_assert(Level > 0, "a priority must be positive");
};
template <int Level>
inline constexpr Priority<Level> priority{};

namespace detail {

/// The property that `cpu_kernel` attaches. It replaces the operator's own body.
struct CpuKernel {
  KernelFunction run;
};

/// One line of a static registry's table of contents: a name of an operator, or a property that is
/// given to one. The compiler searches these lines for clashes.
struct Listing {
  std::string_view name;
  std::string_view op_type;
  bool is_builtin = false;
  // The other members are set only for a property. The pointers are type tags.
  std::string_view property_type{};
  const void* op = nullptr;
  const void* property = nullptr;
  int level = 0;
};

/// The part of a registry that `operators<Ds...>` makes.
template <class... Ds>
struct OpSet {
  static constexpr std::size_t size = ((1 + Ds::sig.aliases.size()) + ... + 0);
  static constexpr std::array<Listing, size> listings = [] {
    std::array<Listing, size> lines{};
    auto next = lines.begin();
    const auto list = [&](const ParsedSignature& sig, std::string_view type, bool builtin) {
      *next++ = {sig.name, type, builtin};
      for (const std::string_view alias : sig.aliases) *next++ = {alias, type, builtin};
    };
    (list(Ds::sig, type_name<Ds>(), is_builtin<Ds>), ...);
    return lines;
  }();
};

/// The part of a registry that `with<Ds...>(property)` makes.
template <class Property, int Level, class... Ds>
struct Attachment {
  static constexpr std::size_t size = sizeof...(Ds);
  static constexpr std::array<Listing, size> listings{
      Listing{Ds::sig.name, type_name<Ds>(), is_builtin<Ds>, type_name<Property>(), &type_tag<Ds>,
              &type_tag<Property>, Level}...};

  Property value;
};

template <class Part, class Property>
concept Attaches = std::is_same_v<decltype(Part::value), Property>;

enum class Clash : std::uint8_t { none, name, priority };

/// Finds a clash between a line of `a` and one of `b`. It takes plain pointers, which the compiler
/// evaluates faster than spans.
constexpr Clash find_clash(const Listing* a, std::size_t a_size, const Listing* b,
                           std::size_t b_size) {
  for (const Listing* x = a; x != a + a_size; ++x) {
    for (const Listing* y = b; y != b + b_size; ++y) {
      if (x->is_builtin != y->is_builtin || x->name != y->name) continue;
      if (x->op_type != y->op_type) return Clash::name;
      if (x->level > 0 && x->level == y->level && x->property_type == y->property_type)
        return Clash::priority;
    }
  }
  return Clash::none;
}

/// Fails to compile if `A` and `B` clash. It returns `auto` so that the compiler instantiates it at
/// once, and so reports the clash before any error that follows from it.
template <class A, class B>
constexpr auto check_joinable() {
  constexpr Clash clash = find_clash(A::listings.data(), A::size, B::listings.data(), B::size);
  static_assert(clash != Clash::name,
                "two different operators in this registry have the same name");
  static_assert(clash != Clash::priority,
                "an operator is given two properties of one type at the same priority");
}

}  // namespace detail

class Registry;

/// A compile-time set of operators and their properties. Build one from `operators<...>` and
/// `with<...>(property)`, joined by `|`.
template <class... Parts>
struct StaticRegistry {
  // Internal, as are the next two. Each part is an `OpSet`, an `Attachment` or another registry.
  boost::hana::basic_tuple<Parts...> parts;

  static constexpr std::size_t size = (Parts::size + ... + 0);
  static constexpr std::array<detail::Listing, size> listings = [] {
    std::array<detail::Listing, size> all{};
    auto next = all.begin();
    ((next = std::copy(Parts::listings.begin(), Parts::listings.end(), next)), ...);
    return all;
  }();

  template <class D>
  static constexpr bool contains() {
    return lists(
        [](const detail::Listing& line) { return line.op_type == detail::type_name<D>(); });
  }
  static constexpr bool contains(std::string_view name) {
    return lists([&](const detail::Listing& line) { return line.name == name; });
  }

  /// Returns the `Property` of `D` that has the highest priority, if there is one.
  template <class D, class Property>
  constexpr std::optional<Property> property() const {
    std::optional<Property> best;
    int best_level = 0;
    for_each_part([&]<class Part>([[maybe_unused]] const Part& part) {
      if constexpr (detail::Attaches<Part, Property>) {
        for (const detail::Listing& line : Part::listings) {
          if (line.op_type != detail::type_name<D>() || line.level < best_level) continue;
          best.emplace(part.value);
          best_level = line.level;
        }
      }
    });
    return best;
  }

  template <class... Others>
  constexpr auto operator|(const StaticRegistry<Others...>& other) const {
    detail::check_joinable<StaticRegistry, StaticRegistry<Others...>>();
    return StaticRegistry<StaticRegistry, StaticRegistry<Others...>>{
        boost::hana::make_basic_tuple(*this, other)};
  }

 private:
  template <class...>
  friend struct StaticRegistry;
  friend class Registry;

  /// Visits each `OpSet` and `Attachment`, including those of nested registries.
  template <class Visit>
  constexpr void for_each_part(const Visit& visit) const {
    const auto descend = [&](const auto& part) {
      if constexpr (requires { part.parts; }) {
        part.for_each_part(visit);
      } else {
        visit(part);
      }
    };
    boost::hana::unpack(parts, [&](const auto&... each) { (descend(each), ...); });
  }

  template <class Test>
  static constexpr bool lists(Test test) {
    return std::any_of(listings.begin(), listings.end(),
                       [&](const detail::Listing& line) { return line.level == 0 && test(line); });
  }
};

namespace detail {

template <class... Ds>
constexpr auto make_registry(OpSet<Ds...> /*set*/) {
  check_joinable<OpSet<Ds...>, OpSet<Ds...>>();
  return StaticRegistry<OpSet<Ds...>>{};
}

/// Joins the stock registries as `|` would, but without its checks. Every user's file would have to
/// repeat those, so a test makes them once instead.
template <class... Registries>
constexpr StaticRegistry<Registries...> joined(const Registries&... each) {
  return {boost::hana::basic_tuple<Registries...>(each...)};
}

using Records = std::span<const OpRecord* const>;

/// Returns the records of a family. Built-in families declare this `extern`, so that users' files
/// do not compile their records again.
template <class... Ds>
Records records(const StaticRegistry<OpSet<Ds...>>& /*family*/) {
  static constexpr std::array<const OpRecord*, sizeof...(Ds)> table{&record_table<Ds>...};
  return table;
}

}  // namespace detail

/// A registry of these descriptors.
template <class... Ds>
inline constexpr auto operators = detail::make_registry(detail::OpSet<Ds...>{});

/// Gives a property, which is a value of any type, to each of `Ds`.
template <class... Ds, class Property, int Level = 10>
constexpr auto with(const Property& value, Priority<Level> /*level*/ = {}) {
  using Part = detail::Attachment<Property, Level, Ds...>;
  return StaticRegistry<Part>{boost::hana::make_basic_tuple(Part{value})};
}

/// Gives a property to a whole group, at a priority that a member's own property outranks.
template <class... Ds, class Property, int Level = 1>
constexpr auto with_all(const StaticRegistry<detail::OpSet<Ds...>>& /*group*/,
                        const Property& value, Priority<Level> level = {}) {
  return with<Ds...>(value, level);
}

namespace detail {

struct PropertyValue {
  int level = 0;
  std::shared_ptr<const void> value;
};
/// The values of one property, by the tag of the operator that has each.
using PropertyColumn = std::unordered_map<const void*, PropertyValue>;

}  // namespace detail

/// Looks up one property of any operator in constant time. The registry must outlive the table.
template <class Property>
class PropertyTable {
 public:
  explicit PropertyTable(const detail::PropertyColumn* column) : column_(column) {}

  /// Returns null if the operator lacks the property.
  const Property* find(const Op& op) const {
    if (column_ == nullptr) return nullptr;
    const auto found = column_->find(op.record().tag);
    return found == column_->end() ? nullptr
                                   : static_cast<const Property*>(found->second.value.get());
  }
  bool contains(const Op& op) const { return find(op) != nullptr; }
  Property get(const Op& op, const Property& fallback) const {
    return contains(op) ? *find(op) : fallback;
  }
  const Property& operator[](const Op& op) const {
    require(contains(op), op.name(), " does not have this property");
    return *find(op);
  }

 private:
  const detail::PropertyColumn* column_;
};

/// A registry as graphs and loaders hold it: a sorted table, shared by its copies.
class Registry {
 public:
  Registry() = default;

  template <class... Parts>
  Registry(const StaticRegistry<Parts...>& registry) {
    const auto table = std::make_shared<Table>();
    registry.for_each_part([&](const auto& part) { table->add(part); });
    table_ = table;
  }

  /// Returns a registry of the same operators, whose graphs are held to other limits.
  [[nodiscard]] Registry with_limits(const Limits& limits) const;
  const Limits& limits() const { return limits_; }

  /// Returns every operator that is not shadowed, with its default attributes, sorted by name.
  std::vector<Op> all() const;
  /// Finds an operator by its name or an alias. A user's operator wins over a built-in one.
  std::optional<Op> find(std::string_view name) const;
  /// Like `find`, but throws if there is no such operator.
  Op at(std::string_view name) const;

  // Internal. Loaders use these two to reach the built-ins that are shadowed.
  std::vector<Op> all_with_shadowed() const;
  std::optional<Op> find(std::string_view name, bool is_builtin) const;

  template <class Property>
  PropertyTable<Property> table() const {
    return PropertyTable<Property>(column(&detail::type_tag<Property>));
  }
  /// Returns the operator's `Property` that has the highest priority, or null.
  template <class Property>
  const Property* property(const Op& op) const {
    return table<Property>().find(op);
  }

 private:
  struct Table {
    /// The key is a name or an alias, and whether the operator is built in.
    std::map<std::pair<std::string_view, bool>, const detail::OpRecord*> records;
    std::unordered_map<const void*, detail::PropertyColumn> properties;

    void add(detail::Records more);
    void add(std::span<const detail::Listing> lines, const std::shared_ptr<const void>& value);

    template <class... Ds>
    void add(const detail::OpSet<Ds...>& /*set*/) {
      add(detail::records(operators<Ds...>));
    }
    template <class Property, int Level, class... Ds>
    void add(const detail::Attachment<Property, Level, Ds...>& attachment) {
      add(attachment.listings, std::make_shared<Property>(attachment.value));
    }
  };

  const detail::PropertyColumn* column(const void* property) const;

  std::shared_ptr<const Table> table_;
  Limits limits_;
};

}  // namespace tenon
