#include "io/drawing.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/printable.hpp"
#include "op/attributes.hpp"
#include "ops/control/control.hpp"

namespace tenon::detail {
namespace {

// In pixels.
constexpr int box_width = 170;
constexpr int box_height = 38;
constexpr int column_pitch = box_width + 20;
constexpr int row_pitch = box_height + 22;
constexpr int margin = 5;

/// What fits in a box. It is never cut inside a character of UTF-8.
std::string shortened(std::string_view text) {
  std::size_t length = 20;
  if (text.size() <= length + 1) return std::string(text);
  while (length > 0 && (text[length] & 0xc0) == 0x80) --length;
  return concat(text.substr(0, length), "…");
}

class Drawing {
 public:
  explicit Drawing(const Graph& graph) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (node.is_constant) continue;
      const std::string types = join(node.outputs, ", ");
      const bool is_input = node.op.is<Input>();
      boxes_[id] = add_box(is_input ? node.name : operators_of(node.op), types,
                           concat(operators_of(node.op), " ", in_quotes(node.name), ": ", types),
                           node.inputs, is_input);
    }
    for (const auto& [name, entry] : graph.outputs())
      add_box(name, "output", name, {&entry, 1}, true);
  }

  std::string svg() const {
    return concat(R"(<svg xmlns="http://www.w3.org/2000/svg" width=")", width_, R"(" height=")",
                  margin + std::ssize(taken_) * row_pitch,
                  R"(" font-family="sans-serif" font-size="11" text-anchor="middle">)", edges_,
                  shapes_, "</svg>");
  }

 private:
  struct Cell {
    int column;
    int row;

    int left() const { return margin + column * column_pitch; }
    int middle() const { return left() + box_width / 2; }
    int top() const { return margin + row * row_pitch; }
  };

  /// Below its sources, and as near to them as is free.
  Cell place_below(std::vector<Cell> sources) {
    Cell cell{0, 0};
    if (!sources.empty()) {
      std::ranges::sort(sources, {}, &Cell::column);
      cell = {sources[(sources.size() - 1) / 2].column,
              std::ranges::max(sources, {}, &Cell::row).row + 1};
    }
    while (!taken_[cell.row].insert(cell.column).second) ++cell.column;
    return cell;
  }

  void add_edge(Cell from, Cell to) {
    const int start = from.top() + box_height;
    // An edge that skips rows bends out, so that the boxes between do not hide it.
    const int bend = to.row > from.row + 1 && to.column == from.column ? box_width * 3 / 4 : 0;
    width_ = std::max(width_, to.middle() + bend);
    edges_ += concat(R"(<path d="M)", from.middle(), ",", start, " C", from.middle() + bend, ",",
                     start + 15, " ", to.middle() + bend, ",", to.top() - 15, " ", to.middle(), ",",
                     to.top(), R"(" fill="none" stroke="#888"/>)");
  }

  Cell add_box(std::string_view title, std::string_view caption, std::string_view tooltip,
               std::span<const Entry> inputs, bool is_end) {
    std::vector<Cell> sources;
    for (const Entry input : inputs) {
      if (const auto box = boxes_.find(input.node); box != boxes_.end())
        sources.push_back(box->second);
    }
    const Cell cell = place_below(sources);
    for (const Cell source : sources) add_edge(source, cell);
    width_ = std::max(width_, cell.left() + column_pitch);
    const auto line = [&](std::string_view text, int down, std::string_view style) {
      return concat(R"(<text x=")", cell.middle(), R"(" y=")", cell.top() + down, "\" ", style, ">",
                    markup_text(shortened(text)), "</text>");
    };
    shapes_ +=
        concat("<g><title>", markup_text(tooltip), R"(</title><rect x=")", cell.left(), R"(" y=")",
               cell.top(), R"(" width=")", box_width, R"(" height=")", box_height,
               R"(" rx="6" stroke="#888" fill=")", is_end ? "#dcecdc" : "#e4ebf7", "\"/>",
               line(title, 16, R"(font-weight="bold" fill="#111")"),
               line(caption, 31, R"(fill="#444")"), "</g>\n");
    return cell;
  }

  std::map<NodeId, Cell> boxes_;
  /// The columns, by row.
  std::map<int, std::set<int>> taken_;
  int width_ = 0;
  std::string edges_;
  std::string shapes_;
};

}  // namespace

std::string to_svg(const Graph& graph) { return Drawing(graph).svg(); }

std::string markup_text(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    const bool is_syntax = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    escaped += is_syntax ? concat("&#", int{c}, ";") : std::string(1, c);
  }
  return escaped;
}

}  // namespace tenon::detail
