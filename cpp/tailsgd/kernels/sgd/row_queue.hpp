// The rows that a run will visit next, and the fetching of them ahead of time.
#pragma once

#include "tailsgd/kernels/blocks.hpp"
#include "tailsgd/sgd/linear_run.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// The rows to come, known far enough ahead to prefetch them.
class RowQueue {
 public:
  static constexpr std::size_t kLookAhead = 128;

  RowQueue(std::size_t rows, const Visits& visits)
      : order_(rows, visits.sampling, visits.seed, visits.first), undrawn_(visits.count) {}

  bool streams() const { return order_.streams(); }

  // The next rows, at most `count` of them. kLookAhead valid row numbers follow them in memory.
  std::span<const std::size_t> take(std::size_t count) {
    if (next_ + count + kLookAhead > drawn_ && undrawn_ > 0) [[unlikely]]
      refill(count);
    count = std::min(count, drawn_ - next_);
    return {rows_.data() + std::exchange(next_, next_ + count), count};
  }

 private:
  [[gnu::noinline]] void refill(std::size_t count) {
    constexpr std::size_t kRefill = 512;
    const std::size_t kept = drawn_ - next_;
    const std::size_t fresh = std::min<std::uint64_t>(count + kRefill, undrawn_);
    std::copy_n(rows_.begin() + next_, kept, rows_.begin());
    rows_.resize(std::max(rows_.size(), kept + fresh + kLookAhead));
    order_.next(std::span(rows_).subspan(kept, fresh));
    next_ = 0, drawn_ = kept + fresh, undrawn_ -= fresh;
  }

  RowOrder order_;
  std::uint64_t undrawn_;
  std::vector<std::size_t> rows_;
  std::size_t next_ = 0, drawn_ = 0;
};

template <class M>
class RowPrefetcher {
 public:
  // `streams` says that the processor will fetch dense rows by itself, which it does faster.
  RowPrefetcher(const M& matrix, const Dataset& data, bool streams)
      : matrix_(matrix), weights_(data.weights), idle_(streams && !M::kSparse) {
    const std::size_t entries = matrix.entries() / matrix.rows;
    const std::size_t row_bytes = entries * sizeof(*matrix.values) * (1 + M::kSparse);
    distance_ = std::clamp<std::size_t>(kBytesAhead / (row_bytes + 1), M::kSparse ? 2 : kTileRows,
                                        RowQueue::kLookAhead / 2);
    // A fixed length keeps the loops predictable. What lies past the row is needed soon too.
    const auto lines = [&](std::size_t bytes) {
      return (std::min(entries * bytes, kBytesAhead) + kCacheLine - 1) / kCacheLine + 1;
    };
    value_lines_ = lines(sizeof(*matrix.values));
    if constexpr (M::kSparse) {
      index_lines_ = lines(sizeof(*matrix.indices));
    } else if (row_bytes > kLongRow) {
      value_lines_ = 2;
    }
    std::visit(
        [&](const auto* labels) {
          label_bytes_ = sizeof(*labels);
          labels_ = reinterpret_cast<const char*>(labels);
        },
        data.labels);
  }

  bool idle() const { return idle_; }

  // `visit` points into a RowQueue, at the row that is about to be read.
  [[gnu::always_inline]] void operator()(const std::size_t* visit) const {
    const std::size_t row = visit[distance_];
    prefetch(labels_ + row * label_bytes_);
    if (weights_) prefetch(weights_ + row);
    prefetch_lines(matrix_[row].values, value_lines_);
    if constexpr (M::kSparse) {
      prefetch_lines(matrix_[row].columns, index_lines_);
      prefetch(matrix_.row_starts + visit[2 * distance_]);
    }
  }

 private:
  static constexpr std::size_t kBytesAhead = 4096;  // enough in flight to cover the latency
  static constexpr std::size_t kLongRow = 2048;     // a stream by itself, which needs only a start

  const M matrix_;
  const double* weights_;
  const char* labels_;
  bool idle_;
  std::size_t distance_, label_bytes_, value_lines_, index_lines_ = 0;
};

}  // namespace tailsgd::TAILSGD_LEVEL
