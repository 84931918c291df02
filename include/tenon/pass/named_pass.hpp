#pragma once

/// Runs passes that are chosen at run time, by name:
///
///     std::vector<NamedPass> table = stock_passes();
///     table.emplace_back("clamp", "Clamps each product", ClampProducts{6});
///     graph = run_passes(graph, {"infer", "clamp"}, table);

#include <functional>

#include <tenon/pass/pipeline.hpp>

namespace tenon {

/// A pass whose type is erased. It keeps the prerequisites that its type declares.
class NamedPass {
 public:
  template <Pass P>
  NamedPass(std::string name, std::string doc, P pass)
      : name_(std::move(name)), doc_(std::move(doc)), run_(std::move(pass)) {
    reads_only_ = requires { requires P::reads_only; };
    if constexpr (requires { typename P::needs; }) needs_ = listed(typename P::needs{});
    if constexpr (requires { typename P::provides; }) provides_ = listed(typename P::provides{});
  }

  const std::string& name() const { return name_; }
  const std::string& doc() const { return doc_; }

  /// Runs the passes of `table` with these names, in order. An unknown name or a missing
  /// prerequisite is refused before any has run.
  friend Graph run_passes(Graph graph, const std::vector<std::string>& names,
                          const std::vector<NamedPass>& table);

 private:
  struct Analysis {
    const void* tag;
    bool lasting;
    bool (Graph::*is_attached)() const;
  };

  template <class... Each>
  static std::vector<Analysis> listed(Analyses<Each...> /*analyses*/) {
    return {{&detail::type_tag<Each>, detail::Lasting<Each>, &Graph::has_analysis<Each>}...};
  }

  std::string name_;
  std::string doc_;
  std::function<Graph(Graph)> run_;
  std::vector<Analysis> needs_;
  std::vector<Analysis> provides_;
  bool reads_only_ = false;
};

Graph run_passes(Graph graph, const std::vector<std::string>& names,
                 const std::vector<NamedPass>& table);

}  // namespace tenon
