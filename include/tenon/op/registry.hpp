#pragma once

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

/// The property that overrides an operator's body.
struct CpuKernel {
  KernelFunction run;
};

/// Tells types apart at compile time, where g++ cannot compare addresses if it is sanitising.
template <class T>
constexpr std::string_view type_name() {
  return __PRETTY_FUNCTION__;
}

/// One line of a registry's table of contents: an operator, or a property given to one.
struct Listing {
  std::string_view name;
  std::string_view op_type;
  // The rest are for properties.
  std::string_view property_type{};
  const void* op = nullptr;
  const void* property = nullptr;
  int level = 0;
};

template <class... Ds>
struct OpSet {
  static constexpr std::size_t size = ((1 + Ds::sig.aliases.size()) + ... + 0);
  static constexpr std::array<Listing, size> listings = [] {
    std::array<Listing, size> lines{};
    auto next = lines.begin();
    const auto list = [&](const Signature& sig, std::string_view type) {
      *next++ = {sig.name, type};
      for (const std::string_view alias : sig.aliases) *next++ = {alias, type};
    };
    (list(Ds::sig, type_name<Ds>()), ...);
    return lines;
  }();
};

template <class Property, int Level, class... Ds>
struct Attachment {
  static constexpr std::size_t size = sizeof...(Ds);
  static constexpr std::array<Listing, size> listings{Listing{Ds::sig.name, type_name<Ds>(),
                                                              type_name<Property>(), &type_tag<Ds>,
                                                              &type_tag<Property>, Level}...};

  Property value;
};

template <class Part, class Property>
concept Attaches = std::is_same_v<decltype(Part::value), Property>;

enum class Clash : std::uint8_t { none, name, priority };

/// Between a line of `a` and one of `b`. Plain pointers keep the compiler's interpreter quick.
constexpr Clash find_clash(const Listing* a, std::size_t a_size, const Listing* b,
                           std::size_t b_size) {
  for (const Listing* x = a; x != a + a_size; ++x) {
    for (const Listing* y = b; y != b + b_size; ++y) {
      if (x->name != y->name) continue;
      if (x->op_type != y->op_type) return Clash::name;
      if (x->level > 0 && x->level == y->level && x->property_type == y->property_type)
        return Clash::priority;
    }
  }
  return Clash::none;
}

/// Returns `auto` so that the compiler looks at it right away.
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
  // These three are internal. The parts are sets of operators, attachments of properties, and
  // other registries.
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

  /// The `Property` of `D` with the highest priority, if it has one.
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

  /// Visits each set and attachment, however deep.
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

/// `|` without its checks, which every user's file would repeat for the stock registries. The tests
/// make them once.
template <class... Registries>
constexpr StaticRegistry<Registries...> joined(const Registries&... each) {
  return {boost::hana::basic_tuple<Registries...>(each...)};
}

using Records = std::span<const OpRecord* const>;

/// Built-in families declare this `extern`, so that users' files do not compile their records.
template <class... Ds>
Records records(const StaticRegistry<OpSet<Ds...>>& /*family*/) {
  static constexpr std::array<const OpRecord*, sizeof...(Ds)> table{&record_table<Ds>...};
  return table;
}

}  // namespace detail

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
/// By operator tag.
using PropertyColumn = std::unordered_map<const void*, PropertyValue>;

}  // namespace detail

/// One property of all the operators of a registry, which must outlive it. Look-up takes constant
/// time.
template <class Property>
class PropertyTable {
 public:
  explicit PropertyTable(const detail::PropertyColumn* column) : column_(column) {}

  /// Null if the operator lacks the property.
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

  /// The same operators, for models that are held to other limits.
  [[nodiscard]] Registry with_limits(const Limits& limits) const;
  const Limits& limits() const { return limits_; }

  /// Every operator with its default attributes, sorted by name.
  std::vector<Op> all() const;
  /// By name or alias.
  std::optional<Op> find(std::string_view name) const;
  /// Throws if there is no such operator.
  Op at(std::string_view name) const;

  template <class Property>
  PropertyTable<Property> table() const {
    return PropertyTable<Property>(column(&detail::type_tag<Property>));
  }
  /// The operator's `Property` with the highest priority, or null.
  template <class Property>
  const Property* property(const Op& op) const {
    return table<Property>().find(op);
  }

 private:
  struct Table {
    std::map<std::string_view, const detail::OpRecord*> records;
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
