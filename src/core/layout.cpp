#include <algorithm>
#include <charconv>

#include <tenon/core/error.hpp>
#include <tenon/core/layout.hpp>

namespace tenon {
namespace {

bool is_small(char c) { return c >= 'a' && c <= 'z'; }
char capital(char c) { return is_small(c) ? static_cast<char>(c - 'a' + 'A') : c; }

std::vector<Layout::Axis> parse(std::string_view text) {
  require(!text.empty(), "a layout cannot be empty");
  std::vector<Layout::Axis> axes;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next != end; ++next) {
    std::int64_t block = 0;
    const char* const start = next;
    next = std::from_chars(next, end, block).ptr;
    require(next != end && (is_small(*next) ? block > 0 : next == start), "in layout ", text,
            ", a block must be a positive number and a small letter");
    axes.push_back({capital(*next), block});
  }
  return axes;
}

}  // namespace

Layout::Layout(std::string_view text) : Layout(parse(text)) {}

Layout::Layout(const std::vector<Axis>& axes) : axes_(axes) {
  require(is_valid(axes), "layout ", *this,
          " must have each letter once, and a capital for each block");
}

bool Layout::is_valid(const std::vector<Axis>& axes) {
  return std::ranges::all_of(axes, [&](const Axis& axis) {
    return axis.letter >= 'A' && axis.letter <= 'Z' && axis.block >= 0 &&
           std::ranges::count(axes, Axis{axis.letter}) == 1 &&
           std::ranges::count(axes, axis.letter, &Axis::letter) <= 2;
  });
}

int Layout::find(char letter) const {
  const auto found = std::ranges::find_if(axes_, [&](const Axis& axis) {
    return axis.letter == capital(letter) && (axis.block > 0) == is_small(letter);
  });
  return found == end() ? -1 : static_cast<int>(found - begin());
}

std::int64_t Layout::block(char letter) const {
  for (const Axis& axis : axes_) {
    if (axis.letter == capital(letter) && axis.block > 0) return axis.block;
  }
  return 0;
}

Layout Layout::slice(int first, int last) const {
  require(first >= 0 && first <= last && last <= rank(), "layout ", *this, " has no axes ", first,
          " to ", last);
  return Layout(std::vector(begin() + first, begin() + last));
}

Layout Layout::reversed() const { return Layout(std::vector(axes_.rbegin(), axes_.rend())); }

Layout Layout::split(char letter, int position, std::int64_t block) const {
  require(position >= 0 && position <= rank() && block > 0, "layout ", *this,
          " cannot take a block of ", block, " at position ", position);
  std::vector<Axis> axes = axes_;
  axes.insert(axes.begin() + position, {capital(letter), block});
  return Layout(axes);
}

Layout Layout::without_blocks() const {
  Layout plain = *this;
  std::erase_if(plain.axes_, [](const Axis& axis) { return axis.block > 0; });
  return plain;
}

bool Layout::is_convertible_to(const Layout& other) const {
  return defined() && std::ranges::is_permutation(without_blocks(), other.without_blocks());
}

Layout operator+(const Layout& front, const Layout& rest) {
  std::vector<Layout::Axis> axes = front.axes_;
  axes.insert(axes.end(), rest.begin(), rest.end());
  return Layout(axes);
}

std::string to_string(const Layout& layout) {
  std::string text;
  for (const auto [letter, block] : layout) {
    if (block > 0) text += std::to_string(block);
    text += block > 0 ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return text;
}

}  // namespace tenon
