#pragma once

#include <functional>
#include <list>
#include <map>

#include "core/fork.hpp"
#include "runtime/split.hpp"

namespace tenon::detail {

/// What a `Model` is: it runs a graph segment by segment, and keeps the recent ones.
class Runner {
 public:
  using Tensors = std::vector<Tensor>;
  /// Is shown each program's context just before it runs.
  using Watcher = std::function<void(Context& context, const Tensors& inputs)>;

  Runner(Graph graph, CompileOptions options, int max_programs);

  const std::vector<NamedType>& inputs() const { return inputs_; }
  const std::vector<NamedType>& outputs() const { return outputs_; }

  /// Nothing if one program cannot do the whole run.
  std::optional<Program> program(const Tensors& inputs);
  Tensors run(const Tensors& inputs, const Watcher& watch = {});

 private:
  /// Counts the segments before one, in the graph and then in each loop's body around it.
  using Position = std::vector<int>;

  struct Cached {
    std::shared_ptr<const Pending> pending;
    std::vector<TensorType> types;
    Tensors values;
    std::shared_ptr<const Segment> segment;

    bool serves(const Pending& wanted, const Tensors& inputs) const;
  };
  /// Each position has its own, so that the segments of one run never evict each other.
  struct Cache {
    /// The most recently used first.
    std::list<Cached> entries;
    /// The context of the last run, whose arena the next can probably use.
    std::optional<Context> spare;
  };

  std::shared_ptr<const Segment> segment_for(const std::shared_ptr<const Pending>& pending,
                                             const Tensors& inputs, const Position& position);
  Tensors run_graph(std::shared_ptr<const Pending> pending, Tensors values, Position position,
                    const Watcher& watch);
  Tensors run_program(const Program& program, const Tensors& inputs, const Position& position,
                      const Watcher& watch);
  Tensors run_loop(const OpenLoop& loop, const Tensors& inputs, Position position,
                   const Watcher& watch);

  CompileOptions options_;
  int max_programs_;
  std::shared_ptr<const Pending> whole_;
  std::vector<NamedType> inputs_;
  std::vector<NamedType> outputs_;

  Guarded<std::map<Position, Cache>> caches_;
};

}  // namespace tenon::detail
