#pragma once

#include <algorithm>
#include <unordered_map>

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>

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

/// One line of a registry's table of contents: an operator, or a property given to one.
struct Listing {
  std::string_view name;
  const void* op = nullptr;
  const void* property = nullptr;
  int level = 0;
};

template <class... Ds>
struct OpSet {
  static constexpr auto listings = [] {
    std::array<Listing, ((1 + Ds::sig.aliases.size()) + ... + 0)> lines{};
    auto next = lines.begin();
    const auto list = [&](const Signature& sig, const void* tag) {
      *next++ = {sig.name, tag};
      for (const std::string_view alias : sig.aliases) *next++ = {alias, tag};
    };
    (list(Ds::sig, &type_tag<Ds>), ...);
    return lines;
  }();
};

template <class Property, int Level, class... Ds>
struct Attachment {
  static constexpr std::array<Listing, sizeof...(Ds)> listings{
      Listing{Ds::sig.name, &type_tag<Ds>, &type_tag<Property>, Level}...};

  Property value;
};

template <class Part, class Property>
concept Attaches = std::is_same_v<decltype(Part::value), Property>;

template <class... Parts>
constexpr auto sorted_listings() {
  std::array<Listing, (Parts::listings.size() + ... + 0)> all{};
  [[maybe_unused]] auto next = all.begin();
  ((next = std::copy(Parts::listings.begin(), Parts::listings.end(), next)), ...);
  std::sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return all;
}

/// Whether two listings of one name satisfy `clash`.
template <class Listings, class Clash>
constexpr bool any_clash(const Listings& sorted, Clash clash) {
  for (auto a = sorted.begin(); a != sorted.end(); ++a) {
    for (auto b = a + 1; b != sorted.end() && b->name == a->name; ++b) {
      if (clash(*a, *b)) return true;
    }
  }
  return false;
}

}  // namespace detail

/// A compile-time set of operators and their properties. Build one from `operators<...>` and
/// `with<...>(property)`, joined by `|`.
template <class... Parts>
struct StaticRegistry {
  boost::hana::basic_tuple<Parts...> parts;

  template <class D>
  static constexpr bool contains() {
    return lists([](const detail::Listing& line) { return line.op == &detail::type_tag<D>; });
  }
  static constexpr bool contains(std::string_view name) {
    return lists([&](const detail::Listing& line) { return line.name == name; });
  }

  /// The `Property` of `D` with the highest priority, if it has one.
  template <class D, class Property>
  constexpr std::optional<Property> property() const {
    std::optional<Property> best;
    int best_level = 0;
    const auto consider = [&]<class Part>([[maybe_unused]] const Part& part) {
      if constexpr (detail::Attaches<Part, Property>) {
        for (const detail::Listing& line : Part::listings) {
          if (line.op != &detail::type_tag<D> || line.level < best_level) continue;
          best.emplace(part.value);
          best_level = line.level;
        }
      }
    };
    boost::hana::unpack(parts, [&](const auto&... each) { (consider(each), ...); });
    return best;
  }

  template <class... Others>
  constexpr auto operator|(const StaticRegistry<Others...>& other) const {
    using Joined = StaticRegistry<Parts..., Others...>;
    Joined::check();
    return boost::hana::unpack(parts, [&](const auto&... mine) {
      return boost::hana::unpack(other.parts, [&](const auto&... theirs) {
        return Joined{boost::hana::make_basic_tuple(mine..., theirs...)};
      });
    });
  }

  /// Returns `auto` so that the compiler looks at it right away.
  static constexpr auto check() {
    using detail::Listing;
    constexpr auto all = detail::sorted_listings<Parts...>();
    static_assert(!detail::any_clash(all, [](Listing a, Listing b) { return a.op != b.op; }),
                  "two different operators in this registry have the same name");
    static_assert(!detail::any_clash(all,
                                     [](Listing a, Listing b) {
                                       return a.level > 0 && a.level == b.level &&
                                              a.property == b.property;
                                     }),
                  "an operator is given two properties of one type at the same priority");
  }

 private:
  template <class Test>
  static constexpr bool lists(Test test) {
    const auto is_match = [&](const detail::Listing& line) {
      return line.level == 0 && test(line);
    };
    return (std::any_of(Parts::listings.begin(), Parts::listings.end(), is_match) || ...);
  }
};

namespace detail {

template <class... Ds>
constexpr auto make_registry(OpSet<Ds...> /*set*/) {
  StaticRegistry<OpSet<Ds...>>::check();
  return StaticRegistry<OpSet<Ds...>>{};
}

using Records = std::span<const OpRecord* const>;

/// Built-in families declare this `extern`, so that users' files do not compile their records.
template <class... Ds>
Records records(const StaticRegistry<OpSet<Ds...>>& /*family*/) {
  static constexpr std::array<const OpRecord*, sizeof...(Ds)> table{&record_of<Ds>()...};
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
    boost::hana::unpack(registry.parts, [&](const auto&... parts) { (table->add(parts), ...); });
    table_ = table;
  }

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
};

}  // namespace tenon
