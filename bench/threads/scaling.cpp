/// Predicts, on one core, how a model's run divides among many:
///
///     scaling MODEL.onnx THREADS [DIMENSION=SIZE...]
///
/// It prepares the model for that many threads, runs each worker's tasks in turn, and keeps the
/// least time of each over some runs. It then plays the pool's schedule out with those times.
///
/// That finds serial parts, too few or uneven tasks, and work that several threads repeat. It does
/// not see what cores share: the bandwidth of memory, and the moves between their caches.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <numeric>

#include <tenon/tenon.hpp>

#include "cpu/engines.hpp"
#include "portable/workers.hpp"
#include "runtime/storage.hpp"

namespace {

using namespace tenon;
using detail::kernels::Job;

/// What it is assumed to cost to start and to end a job. All times are in microseconds.
constexpr double barrier_time = 2;
constexpr int runs = 7;

template <class Work>
double time_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

struct TimedJob {
  Job job;
  std::vector<double> tasks;

  /// A worker that is free takes its own next task, or else steals the last one of a neighbour.
  double duration() const {
    std::vector<double> clocks(job.workers);
    std::vector<std::pair<std::int64_t, std::int64_t>> left;
    for (int i = 0; i < job.workers; ++i)
      left.emplace_back(job.first_task(i), job.first_task(i + 1));
    for (std::size_t done = 0; done < tasks.size(); ++done) {
      const auto worker = std::ranges::min_element(clocks) - clocks.begin();
      auto owner = worker;
      while (left[owner].first == left[owner].second) owner = (owner + 1) % job.workers;
      clocks[worker] += tasks[owner == worker ? left[owner].first++ : --left[owner].second];
    }
    return std::ranges::max(clocks);
  }
};

struct TimedStep {
  std::string label;
  std::int64_t bytes = 0;
  /// What the caller does between jobs.
  double serial = HUGE_VAL;
  std::vector<TimedJob> jobs;
  /// The earlier steps whose results it reads.
  std::vector<std::size_t> sources;
};

/// Runs jobs on the caller, and adds their times to a step.
class TimingPool final : public detail::kernels::Pool {
 public:
  template <class Work>
  void time(TimedStep& step, const Work& work) {
    step_ = &step;
    jobs_ = 0;
    in_jobs_ = 0;
    const double all = time_of(work);
    step.serial = std::min(step.serial, all - in_jobs_);
    step_ = nullptr;
  }

  bool try_run(const Job& job) override {
    // A job inside another stays on its worker, as it does in a real pool.
    TimedStep* step = std::exchange(step_, nullptr);
    if (step == nullptr) return false;
    in_jobs_ += time_of([&] {
      if (jobs_ == step->jobs.size()) step->jobs.push_back({job, std::vector(job.tasks, HUGE_VAL)});
      std::vector<double>& times = step->jobs[jobs_++].tasks;
      require(std::ssize(times) == job.tasks, "the work of ", step->label, " changes between runs");
      for (int worker = 0; worker < job.workers; ++worker) {
        for (auto task = job.first_task(worker); task < job.first_task(worker + 1); ++task) {
          times[task] =
              std::min(times[task], time_of([&] { job.call(job.closure, task, worker); }));
        }
      }
    });
    step_ = step;
    return true;
  }

  bool try_run_branches(const Job& job) override {
    branches += job.tasks;
    return false;
  }

  /// How many a real pool would have run side by side.
  std::int64_t branches = 0;

 private:
  TimedStep* step_ = nullptr;
  std::size_t jobs_ = 0;
  double in_jobs_ = 0;
};

void describe(std::vector<TimedStep>& steps, const detail::Activation& activation) {
  std::vector<std::pair<const detail::Place*, std::size_t>> writers;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const detail::PlanInstruction& instruction = activation.plan().instructions[i];
    steps[i].label = instruction.label;
    steps[i].bytes = activation.binding(i).bytes;
    for (const auto& [place, writer] : writers) {
      const auto reads = [&, written = place](const auto& x) { return x && overlap(*x, *written); };
      if (std::ranges::any_of(instruction.inputs, reads)) steps[i].sources.push_back(writer);
    }
    for (const detail::Place& y : instruction.outputs) {
      std::erase_if(writers, [&](const auto& each) { return overlap(*each.first, y); });
      writers.emplace_back(&y, i);
    }
  }
}

/// A dimension that `sizes` does not name is 1. Integers are ones, which suits tokens and masks.
std::vector<TimedStep> time_steps(const Graph& graph, int threads,
                                  const std::map<std::string, std::int64_t>& sizes) {
  const auto pool = std::make_shared<TimingPool>();
  const Backend backend(detail::cpu_engines(supported_isas().back(), {threads, pool}, true));
  detail::Storage storage(compile(graph, {backend}));
  storage.reset_variables();
  std::vector<Tensor> tensors;
  for (const auto& [name, type] : storage.program().inputs()) {
    Ints shape;
    for (const Dim& dim : type.shape) {
      const auto found = sizes.find(std::string(dim.name()));
      shape.push_back(dim.known() ? dim.size() : found != sizes.end() ? found->second : 1);
    }
    tensors.push_back(is_float(type.element()) ? Tensor::random(type.element(), shape, 1)
                                               : Tensor::full(type.element(), shape, 1));
  }
  storage.bind(tensors);
  detail::Activation& activation = storage.activation();
  for (std::size_t i = 0; i < storage.program().outputs().size(); ++i) {
    const auto& [dtype, shape] = activation.output_extent(i);
    const bool is_given = activation.plan().outputs[i].place.is_sized_ahead;
    tensors.push_back(is_given ? Tensor(dtype, shape) : Tensor());
  }
  std::ranges::transform(tensors, storage.given().begin(), &Tensor::data);

  std::vector<TimedStep> steps(activation.plan().instructions.size());
  storage.run_from_host([&] { storage.run_plan(); });
  if (threads > 1) {
    std::printf("%lld branches run side by side. The prediction takes them in turn.\n",
                static_cast<long long>(pool->branches));
  }
  describe(steps, activation);
  for (int run = 0; run < runs; ++run) {
    storage.run_from_host([&] {
      for (std::size_t i = 0; i < steps.size(); ++i) {
        pool->time(steps[i], [&] { activation.run_instruction(i); });
      }
      activation.finish();
    });
  }
  return steps;
}

/// What some steps add up to.
struct Count {
  std::int64_t barriers = 0;
  std::int64_t tasks = 0;
  int workers = 1;
  std::int64_t bytes = 0;
  double serial = 0;
  double work = 0;
  double predicted = 0;

  void add(const TimedStep& step) {
    bytes += step.bytes;
    serial += step.serial;
    work += step.serial;
    predicted += step.serial;
    for (const TimedJob& each : step.jobs) {
      ++barriers;
      tasks += each.job.tasks;
      workers = std::max(workers, each.job.workers);
      work += std::accumulate(each.tasks.begin(), each.tasks.end(), 0.0);
      predicted += each.duration() + barrier_time;
    }
  }

  void print(int threads, const std::string& label) const {
    std::printf("%8lld %7lld %7d %9.1f %9.1f %9.1f %4.0f%% %8.2f  %s\n",
                static_cast<long long>(barriers), static_cast<long long>(tasks), workers, serial,
                work, predicted, 100 * (1 - work / (threads * predicted)),
                1e-6 * static_cast<double>(bytes), label.c_str());
  }
};

void report(const std::vector<TimedStep>& steps, const std::vector<TimedStep>& alone, int threads) {
  std::puts("barriers   tasks threads serial,us   work,us  taken,us  idle       MB  step");
  Count all;
  // When each step would end if it could start as soon as its sources have.
  std::vector<double> ends;
  for (const TimedStep& step : steps) {
    Count own;
    own.add(step);
    all.add(step);
    own.print(threads, step.label);
    double start = 0;
    for (const std::size_t source : step.sources) start = std::max(start, ends[source]);
    ends.push_back(start + own.predicted);
  }
  all.print(threads, "in all");

  Count one;
  for (const TimedStep& step : alone) one.add(step);
  ends.push_back(all.work / threads);
  std::printf("One thread takes %.3f ms. Predicted for %d: %.3f ms, %.1f times as fast.\n",
              1e-3 * one.work, threads, 1e-3 * all.predicted, one.work / all.predicted);
  std::printf("Independent steps side by side could save at most %.0f%% of that.\n",
              100 * std::max(1 - std::ranges::max(ends) / all.predicted, 0.0));
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc >= 3, "usage: scaling MODEL.onnx THREADS [DIMENSION=SIZE...]");
  const int threads = std::stoi(argv[2]);
  require(threads >= 1, "the number of threads must be at least 1, got ", threads);
  std::map<std::string, std::int64_t> sizes;
  for (const std::string& word : std::vector<std::string>(argv + 3, argv + argc)) {
    const std::size_t sign = word.find('=');
    require(sign != std::string::npos, "expected DIMENSION=SIZE, got ", word);
    sizes[word.substr(0, sign)] = std::stoll(word.substr(sign + 1));
  }
  const Graph graph = load_onnx(argv[1]);
  report(time_steps(graph, threads, sizes), time_steps(graph, 1, sizes), threads);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
