/// Convolutions and poolings in a row, run on a band of the image at a time so that what passes
/// between them stays in the L2 cache.
///
/// Each link is the ordinary kernel, which believes that its operands are whole. An intermediate is
/// a buffer of its own, whose pointer is set back so that the rows at hand fall into the band.

#include <cstring>

#include "cpu/host_kernels.hpp"
#include "cpu/simd.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// What the intermediates of a band may take together.
constexpr std::int64_t band_bytes = 384 << 10;

/// Calls `f` with a call that could be a link, and otherwise gives `fallback`.
template <class Result, class F>
Result with_link(const Call& call, Result fallback, const F& f) {
  if (const auto* conv = std::get_if<ConvCall>(&call)) return f(*conv);
  if (const auto* pool = std::get_if<PoolCall>(&call)) return f(*pool);
  return fallback;
}

SharedKernel link_kernel(const ConvCall& call, const Target& target, Scratch& scratch) {
  return row_kernel(call, target, scratch);
}
SharedKernel link_kernel(const PoolCall& call, const Target& target, Scratch& scratch) {
  return call.host->link(call, target, scratch);
}

struct Rows {
  std::int64_t first = 0;
  std::int64_t last = 0;
};

struct Link {
  std::shared_ptr<const RowKernel> kernel;
  Window window;
  std::int64_t input_height;
  std::int64_t height;
  std::int64_t row_bytes;
  /// The rows of its output that a band can hold.
  std::int64_t capacity = 0;
  PerWorker<std::byte> band{};

  std::int64_t span() const { return (window.taps[1] - 1) * window.dilation[1] + 1; }
  /// The input rows that some output rows read.
  Rows sources(Rows rows) const {
    const auto clamp = [&](std::int64_t row) {
      return std::clamp<std::int64_t>(row - window.pad_begin[1], 0, input_height);
    };
    return {clamp(rows.first * window.stride[1]),
            clamp((rows.last - 1) * window.stride[1] + span())};
  }
};

template <class LinkCall, class F>
void for_each_operand(LinkCall& call, const F& f) {
  f(call.x);
  f(call.y);
  if constexpr (requires { call.epilogue; }) {
    f(call.weights);
    if (call.bias) f(*call.bias);
    if (!call.epilogue) return;
    std::ranges::for_each(call.epilogue->inputs, f);
    std::ranges::for_each(call.epilogue->outputs, f);
  }
}

class Chain {
 public:
  Chain(const ChainCall& call, const Target& target, Scratch& scratch)
      : workers_(target.workers.undivided()) {
    for (const Call& link : call.links) {
      with_link(link, 0, [&](const auto& held) {
        for_each_operand(held, [&](const Operand& each) {
          first_band_ = std::max(first_band_, each.address.buffer + 1);
        });
        return images_ = held.y.shape[0];
      });
    }
    const Target shared{target.inner, target.narrow, target.loops, workers_, target.packings};
    for (const Call& link : call.links) {
      const bool is_last = &link == &call.links.back();
      with_link(link, 0, [&](const auto& held) { return add(held, is_last, shared, scratch); });
    }
    while (rows_ < links_.back().height && set_capacities(rows_ + 1) <= band_bytes) ++rows_;
    set_capacities(rows_);
    for (Link& link : std::span(links_).first(links_.size() - 1)) {
      link.band = {scratch, workers_, link.capacity * link.row_bytes};
    }
    tables_ = {scratch, workers_, first_band_ + std::ssize(links_)};
    held_ = {scratch, workers_, std::ssize(links_)};
    next_row_ = {scratch, workers_, 1};
  }

  void operator()(const Frame& frame) const {
    const std::int64_t height = links_.back().height;
    const std::int64_t rows = images_ * height;
    const std::int64_t workers = workers_.count();
    // A thief computes the rows at the edge of a task again, so there are few tasks.
    const std::int64_t tasks = workers == 1 ? 1 : std::min(rows, 4 * workers);
    for (int worker = 0; worker < workers; ++worker) *next_row_.at(frame, worker) = -1;
    workers_.parallel_for(tasks, [&](std::int64_t task, int worker) {
      std::byte** table = tables_.at(frame, worker);
      std::copy_n(frame.buffers, first_band_, table);
      std::int64_t& next = *next_row_.at(frame, worker);
      const std::int64_t last = (task + 1) * rows / tasks;
      for (std::int64_t row = task * rows / tasks; row < last; row = next) {
        const std::int64_t top = row % height;
        const std::int64_t left = std::min(height - top, last - row);
        const std::int64_t count = ceil_div(left, ceil_div(left, rows_));
        if (row != next || top == 0) std::fill_n(held_.at(frame, worker), links_.size(), Rows{});
        produce({table}, table, std::ssize(links_) - 1, row / height, {top, top + count}, worker);
        next = row + count;
      }
    });
  }

 private:
  template <class LinkCall>
  int add(LinkCall call, bool is_last, const Target& target, Scratch& scratch) {
    const int own = first_band_ + static_cast<int>(links_.size());
    if (!links_.empty()) call.x.address = {.buffer = own - 1};
    if (!is_last) {
      call.y.address = {.buffer = own};
      if constexpr (requires { call.epilogue; }) {
        if (call.epilogue) {
          call.epilogue->inputs[0].address = call.epilogue->outputs[0].address = call.y.address;
        }
      }
    }
    links_.push_back({link_kernel(call, target, scratch), call.window, call.x.shape[2],
                      call.y.shape[2], call.y.strides[2] * size_of(call.y.dtype)});
    return own;
  }

  /// For bands of this many final rows. Returns their bytes.
  std::int64_t set_capacities(std::int64_t rows) {
    std::int64_t bytes = 0;
    for (auto i = std::ssize(links_) - 1; i > 0; --i) {
      rows = std::min((rows - 1) * links_[i].window.stride[1] + links_[i].span(),
                      links_[i].input_height);
      links_[i - 1].capacity = rows;
      bytes += rows * links_[i - 1].row_bytes;
    }
    return bytes;
  }

  /// Puts some rows of a link's output at hand. Those that it holds already move to the top.
  void produce(const Frame& frame, std::byte** table, std::int64_t index, std::int64_t image,
               Rows wanted, int worker) const {
    const Link& link = links_[index];
    Rows& held = held_.at(frame, worker)[index];
    const Rows fresh{std::max(wanted.first, held.last), wanted.last};
    if (index + 1 < std::ssize(links_)) {
      std::byte* band = link.band.at(frame, worker);
      if (held.last > wanted.first) {
        std::memmove(band, band + (wanted.first - held.first) * link.row_bytes,
                     (held.last - wanted.first) * link.row_bytes);
      }
      table[first_band_ + index] = band - (image * link.height + wanted.first) * link.row_bytes;
    }
    held = wanted;
    if (fresh.first >= fresh.last) return;
    if (index > 0) produce(frame, table, index - 1, image, link.sources(fresh), worker);
    link.kernel->run_rows(frame, image * link.height + fresh.first,
                          image * link.height + fresh.last, worker);
  }

  Workers workers_;
  RecycledVector<Link> links_;
  std::int64_t images_ = 0;
  /// The buffer of the first intermediate.
  int first_band_ = 1;
  /// Of the last link, in one band.
  std::int64_t rows_ = 1;
  PerWorker<std::byte*> tables_;
  PerWorker<Rows> held_;
  /// The row, counted through all images, that follows those which a worker holds.
  PerWorker<std::int64_t> next_row_;
};

bool can_be_link(const Call& call, const Target& target) {
  constexpr std::int64_t most_weights = 32 << 10;
  return with_link(call, false, [&](const auto& held) {
    if constexpr (requires { held.weights; }) {
      if (!held.weights.address.constant || held.weights.size() > most_weights ||
          suits_winograd(held, target)) {
        return false;
      }
    }
    return is_tuned(held) && held.x.shape[1] == 1 && held.y.shape[1] == 1;
  });
}

}  // namespace

bool chains(const Call& first, const Call& second, const Target& target) {
  // Less than this stays in a worker's cache anyway.
  constexpr std::int64_t least_bytes = 640 << 10;
  return can_be_link(first, target) && can_be_link(second, target) &&
         with_link(second, false, [&](const auto& held) {
           const std::int64_t row = held.x.strides[2] * size_of(held.x.dtype);
           return held.x.size() * size_of(held.x.dtype) > least_bytes * target.workers.count() &&
                  row * held.window.taps[1] * held.window.dilation[1] <= 2 * band_bytes &&
                  held.y.shape[0] * held.y.shape[2] >= 8 * target.workers.count();
         });
}

Step prepare(const ChainCall& call, const Target& target, Scratch& scratch) {
  return Chain(call, target, scratch);
}

}  // namespace tenon::detail::kernels::simd
