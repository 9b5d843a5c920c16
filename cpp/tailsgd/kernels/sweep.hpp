// A pass over all rows, in blocks that stay in cache, shared between threads.
#pragma once

#include "tailsgd/kernels/blocks.hpp"
#include "tailsgd/parallel.hpp"

namespace tailsgd::TAILSGD_LEVEL {

inline constexpr std::size_t kSweepRows = 64;  // the most rows in a block

// How many parts to cut a pass into: one a thread, unless a part would cost less than its thread.
inline std::size_t sweep_parts(const Matrix& matrix, std::size_t threads) {
  constexpr std::size_t kEntriesWorthAThread = 200'000;
  return std::clamp<std::size_t>(entry_count(matrix) / kEntriesWorthAThread, 1, threads);
}

// Rows taken in turn from kTileRows stretches, `spacing` apart. A core's prefetcher fills the
// memory's bandwidth when it follows a few long streams, and about half of it with one.
struct InterleavedRows {
  std::size_t first, count, spacing;
  std::size_t size() const { return count; }
  std::size_t operator[](std::size_t i) const {
    return first + i % kTileRows * spacing + i / kTileRows;
  }
};

template <class T, class Body>
void for_each_block(const DenseMatrix<T>&, Range range, std::size_t block, Body body) {
  const std::size_t stretch = range.size() / kTileRows, left = range.size() % kTileRows;
  for (std::size_t done = 0; done < stretch; done += block / kTileRows) {
    body(InterleavedRows{range.begin + done, std::min(block, kTileRows * (stretch - done)),
                         stretch});
  }
  if (left > 0) body(InterleavedRows{range.end - left, left, 1});
}

template <class T, class Index, class Body>
void for_each_block(const CsrMatrix<T, Index>&, Range range, std::size_t block, Body body) {
  for (std::size_t row = range.begin; row < range.end; row += block) {
    body(ConsecutiveRows{row, std::min(block, range.end - row)});
  }
}

// Calls body(typed matrix, rows, part) on every block, each part on its own thread.
template <class Body>
void sweep(const Matrix& matrix, std::size_t parts, Interrupt& interrupt, Body&& body) {
  constexpr std::size_t kBlockEntries = 16'384, kBlocksPerCheck = 16;
  const std::size_t row_entries = entry_count(matrix) / std::max<std::size_t>(row_count(matrix), 1);
  const std::size_t block =
      std::clamp(kBlockEntries / (row_entries + 1) / kTileRows * kTileRows, kTileRows, kSweepRows);
  parallel_for(parts, parts, interrupt, [&](std::size_t part) {
    std::size_t done = 0;
    std::visit(
        [&](const auto& typed) {
          for_each_block(typed, part_of(typed.rows, parts, part), block, [&](auto rows) {
            if (++done % kBlocksPerCheck == 0) interrupt.check();
            body(typed, rows, part);
          });
        },
        matrix);
  });
}

// add_block for rows that are not yet in cache. It reads each tile's rows from end to end, which
// the prefetcher can follow.
template <class M, class Rows>
void add_streams(const M& matrix, Rows rows, const double* factors, double* sum) {
  if constexpr (!M::kSparse) {
    for (; rows.size() >= kTileRows; rows = rows.subspan(kTileRows), factors += kTileRows) {
      const typename M::Value* x[kTileRows];
      double by[kTileRows];
      for (std::size_t i = 0; i < kTileRows; ++i) x[i] = matrix[rows[i]].values, by[i] = factors[i];
      for_each_vector<double>(matrix.columns, [&](std::size_t j, auto read) {
        Vec<double> total = load<double>(sum + j);
        for (std::size_t i = 0; i < kTileRows; ++i) total += by[i] * read(x[i]);
        store(sum + j, total);
      });
    }
  }
  add_block(matrix, rows, factors, sum);
}

// A block of CSR rows as one long row.
template <class T, class Index>
SparseRow<T, Index> joined(const CsrMatrix<T, Index>& matrix, ConsecutiveRows rows) {
  SparseRow<T, Index> all = matrix[rows.first];
  all.size = matrix.row_starts[rows.first + rows.count] - matrix.row_starts[rows.first];
  return all;
}

}  // namespace tailsgd::TAILSGD_LEVEL
