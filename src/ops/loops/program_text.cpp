/// A loop program as text, in the form that `docs/formats.md` gives. Files hold it, so reading
/// checks all that the kernels rely on.

#include "core/words.hpp"
#include "op/formula_text.hpp"
#include "ops/loops/loops.hpp"

namespace tenon::detail::loops {
namespace {

// In the order of their enumerations.
constexpr std::array<std::string_view, 8> kind_names{"literal", "size", "index",  "read",
                                                     "cast",    "",     "reduce", "frozen"};
constexpr std::array<std::string_view, 6> boundary_names{"checked", "strict", "zero",
                                                         "clamp",   "wrap",   "reflect"};
constexpr std::array<std::string_view, 3> use_names{"plain", "compared", "needs_terms"};
constexpr std::array<std::string_view, 3> role_names{"input", "output", "local"};

class ProgramWriter {
 public:
  explicit ProgramWriter(const Program& p) : p_(p) {}

  /// Values and arrays are numbered as they are first needed, so what is unused is left out.
  std::string write() && {
    text_ = "program " + p_.name;
    for (int i = 0; i < std::ssize(p_.arrays); ++i) {
      if (p_.arrays[i].role != Array::Role::local && p_.arrays[i].port >= 0) array(i);
    }
    for (const Stage& stage : p_.stages) {
      Ids ids = p_.reached_from(stage.statements);
      for (const Id id : ids) value(id);
      line(stage.time == none
               ? "stage"
               : concat(stage.backwards ? "backwards" : "forwards", names({stage.time})));
      for (const Statement& each : stage.statements)
        line(concat(each.adds ? "add" : "set", names({each.place, each.value}), names(each.axes)));
    }
    return std::move(text_);
  }

 private:
  void line(const std::string& words) { text_ += "; " + words; }

  std::string names(const Ids& ids) {
    std::string words;
    for (const Id id : ids) words += concat(" v", value(id));
    return words;
  }

  std::size_t array(int number) {
    if (!arrays_.contains(number)) {
      const Array& own = p_.arrays[number];
      line(concat(role_names[static_cast<int>(own.role)], " ", own.name, " ", own.dtype, " ",
                  own.port, own.is_imaginary ? " imaginary" : " real", names(own.shape)));
      arrays_.emplace(number, arrays_.size());
    }
    return arrays_.at(number);
  }

  std::string detail_of(const Value& own) {
    using enum Value::Kind;
    switch (own.kind) {
      case literal:
        return with_lane(own.lane, [&]<class T>(std::type_identity<T>) {
          return concat(" ", number_of<T>(own));
        });
      case size: return concat(" ", own.number);
      case read:
        return concat(" ", array(own.number), join(own.boundaries, "", [](Boundary rule) {
                        return concat(" ", boundary_names[static_cast<int>(rule)]);
                      }));
      case cast: return concat(" ", own.through);
      case arithmetic: return std::string(name_of(own.primitive));
      case reduce: return concat(" ", name_of(own.primitive), " ", use_names[own.number]);
      default: return "";
    }
  }

  std::size_t value(Id id) {
    if (!values_.contains(id)) {
      const Value& own = p_[id];
      const std::string detail = detail_of(own);
      const std::string arguments = names(own.arguments);
      line(concat("v", values_.size(), " = ", own.lane, " ", kind_names[static_cast<int>(own.kind)],
                  detail, arguments));
      values_.emplace(id, values_.size());
    }
    return values_.at(id);
  }

  const Program& p_;
  std::string text_;
  std::map<Id, std::size_t> values_;
  std::map<int, std::size_t> arrays_;
};

class ProgramReader {
 public:
  Program read(std::string_view text) && {
    for (const std::string_view line : words::split(text, ';')) {
      words_ = words::split(line, ' ');
      next_ = 0;
      within([&] { return concat("in `", line, "`"); }, [&] { read_line(); });
    }
    require(port_count(p_, Array::Role::output) > 0, "a loop program needs an output");
    std::erase_if(p_.stages, [](const Stage& stage) { return stage.statements.empty(); });
    for (const Stage& stage : p_.stages) {
      const std::set<int> read = stage.time == none ? p_.arrays_read(stage) : std::set<int>();
      for (const Statement& each : stage.statements)
        require(!read.contains(p_.array_of(each.place)), "only a scan may read what it writes");
    }
    return std::move(p_);
  }

 private:
  using Kind = Value::Kind;

  std::string_view word() {
    require(next_ < words_.size(), "a word is missing");
    return words_[next_++];
  }

  template <class T>
  T number(std::string_view text) const {
    const std::optional<T> found = words::number_in<T>(text);
    if (!found) fail(text, " is no fitting number");
    return *found;
  }

  template <class Enum>
  static std::optional<Enum> named(std::span<const std::string_view> names, std::string_view name) {
    const auto found = std::ranges::find(names, name);
    return found == names.end() ? std::nullopt
                                : std::optional(static_cast<Enum>(found - names.begin()));
  }

  template <class T>
  T known(const std::optional<T>& found) const {
    if (!found) fail(words_[next_ - 1], " is not a word that belongs there");
    return *found;
  }

  DType real_dtype() {
    const DType dtype = known(find_dtype(word()));
    require(!is_complex(dtype) && !is_compact(dtype), "its type must be real");
    return dtype;
  }

  /// The rest of the line.
  Ids values() {
    Ids ids;
    while (next_ < words_.size()) {
      const std::string_view name = word();
      const auto position = number<std::size_t>(name.substr(1));
      require(name.starts_with('v') && position < ids_.size(), name, " is not defined");
      ids.push_back(ids_[position]);
    }
    return ids;
  }

  bool are_integers(const Ids& ids) const {
    return std::ranges::all_of(ids, [&](Id id) { return p_[id].lane == DType::i64; });
  }
  bool is_axis(Id id) const { return p_[id].kind == Kind::index; }

  void read_line() {
    const std::string_view first = word();
    if (first == "program") {
      p_.name = word();
    } else if (const auto role = named<Array::Role>(role_names, first)) {
      read_array(*role);
    } else if (first == "stage") {
      p_.stages.emplace_back();
    } else if (first == "forwards" || first == "backwards") {
      const Ids time = values();
      require(time.size() == 1 && is_axis(time[0]), "it needs an axis");
      p_.stages.push_back({{}, time[0], first == "backwards"});
    } else if (first == "set" || first == "add") {
      read_statement(first == "add");
    } else {
      require(first == concat("v", ids_.size()) && word() == "=", "it is no statement");
      ids_.push_back(read_value());
    }
  }

  void read_array(Array::Role role) {
    Array array{std::string(word()),          real_dtype(),         {}, role,
                number<std::uint8_t>(word()), word() == "imaginary"};
    array.shape = values();
    const auto is_size = [&](Id id) { return p_.is_fixed(id); };
    require(std::ssize(array.shape) <= max_rank && are_integers(array.shape) &&
                std::ranges::all_of(array.shape, is_size),
            "its shape must be sizes");
    if (role == Array::Role::local) {
      array.is_imaginary = false;
    } else if (array.is_imaginary) {
      const Array* real = p_.arrays.empty() ? nullptr : &p_.arrays.back();
      require(real != nullptr && !real->is_imaginary && real->role == role &&
                  real->port == array.port && real->dtype == array.dtype &&
                  real->shape == array.shape && array.dtype >= DType::f32,
              "it must follow its real part");
    } else {
      require(array.port == port_count(p_, role), "the ports must be in order");
    }
    p_.add_array(std::move(array));
  }

  void read_statement(bool adds) {
    const Ids ids = values();
    require(!p_.stages.empty() && ids.size() >= 2 && p_[ids[0]].kind == Kind::read,
            "it needs a stage and a place");
    const Statement statement{ids[0], ids[1], adds, Ids(ids.begin() + 2, ids.end())};
    require(p_.arrays[p_.array_of(statement.place)].role != Array::Role::input,
            "it writes an input");
    require(p_[statement.place].lane == p_[statement.value].lane, "its value is in another lane");
    Ids open;
    const auto is_open = [&](Id axis) { return contains(open, axis); };
    for (const Id axis : statement.axes) {
      require(is_axis(axis) && !is_open(axis) &&
                  std::ranges::all_of(p_.axes_of(p_.count_of(axis)), is_open),
              "its loops are not nested");
      open.push_back(axis);
    }
    const Id time = p_.stages.back().time;
    require(std::ranges::all_of(p_.axes_of(statement.place), is_open) &&
                std::ranges::all_of(p_.axes_of(statement.value), is_open) &&
                (time == none || is_open(time)),
            "it lacks a loop");
    p_.stages.back().statements.push_back(statement);
  }

  Id read_value() {
    Value value{.lane = real_dtype()};
    require(compute_type(value.lane) == value.lane, value.lane, " is no lane");
    const std::string_view name = word();
    value.kind = named<Kind>(kind_names, name).value_or(Kind::arithmetic);
    switch (value.kind) {
      case Kind::literal:
        value = with_lane(value.lane, [&]<class T>(std::type_identity<T>) {
          return literal_value(number<T>(word()));
        });
        break;
      case Kind::size: value.number = number<std::uint8_t>(word()); break;
      case Kind::read:
        value.number = number<std::uint16_t>(word());
        require(value.number < std::ssize(p_.arrays), "there is no array ", value.number);
        while (value.boundaries.size() < p_.arrays[value.number].shape.size())
          value.boundaries.push_back(known(named<Boundary>(boundary_names, word())));
        break;
      case Kind::cast: value.through = real_dtype(); break;
      case Kind::arithmetic: value.primitive = known(find_primitive(name)); break;
      case Kind::reduce:
        value.primitive = known(find_primitive(word()));
        value.number = known(named<int>(use_names, word()));
        break;
      default: break;
    }
    value.arguments = values();
    require(is_well_formed(value), "its arguments do not suit it");
    return value.kind == Kind::index ? p_.new_axis(value.arguments[0]) : p_.add(value);
  }

  bool is_well_formed(const Value& value) const {
    const Ids& x = value.arguments;
    const auto is_in_lane = [&](Id id) { return p_[id].lane == value.lane; };
    switch (value.kind) {
      case Kind::literal: return x.empty();
      case Kind::size: return x.empty() && value.lane == DType::i64;
      case Kind::index: return x.size() == 1 && are_integers(x);
      case Kind::read:
        return x.size() == value.boundaries.size() && are_integers(x) &&
               value.lane == compute_type(p_.arrays[value.number].dtype);
      case Kind::cast: return x.size() == 1;
      case Kind::frozen: return x.size() == 1 && is_in_lane(x[0]);
      case Kind::reduce: {
        using enum Primitive;
        // No axis that the result depends on may count on the one that is gone.
        const auto counts_on_it = [&](Id axis) {
          return axis != x[0] && p_.depends_on(axis, x[0]);
        };
        return x.size() == 2 && is_axis(x[0]) && is_in_lane(x[1]) &&
               List<Primitive, 3>{add, min, max}.contains(value.primitive) &&
               std::ranges::none_of(p_.axes_of(x[1]), counts_on_it);
      }
      default: return std::ssize(x) == arity(value.primitive) && std::ranges::all_of(x, is_in_lane);
    }
  }

  Program p_;
  /// By their numbers in the text.
  Ids ids_;
  RecycledVector<std::string_view> words_;
  std::size_t next_ = 0;
};

}  // namespace

std::string write_program(const Program& program) { return ProgramWriter(program).write(); }
Program read_program(std::string_view text) { return ProgramReader().read(text); }

}  // namespace tenon::detail::loops
