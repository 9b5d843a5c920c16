// The operations on one row. They are all that differs between dense and sparse data.
//
// The vector `w` holds W, which is the row's type or double. One that is written to must have
// padded(columns) entries.
#pragma once

#include <algorithm>
#include <functional>

#include "tailsgd/kernels/simd.hpp"
#include "tailsgd/matrix.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// Calls body(column, value) for each stored entry.
template <class T, class Body>
[[gnu::always_inline]] inline void for_each_entry(DenseRow<T> row, Body&& body) {
  for (std::size_t j = 0; j < row.size; ++j) body(j, row.values[j]);
}

template <class T, class Index, class Body>
[[gnu::always_inline]] inline void for_each_entry(SparseRow<T, Index> row, Body&& body) {
  for (std::size_t i = 0; i < row.size; ++i) {
    body(static_cast<std::size_t>(row.columns[i]), row.values[i]);
  }
}

// ⟨w, row⟩. Four partial sums hide the latency of the additions.
template <class W, class T>
[[gnu::always_inline]] inline W dot(DenseRow<T> row, const W* w) {
  constexpr std::size_t kStep = kLanes<W>;
  Vec<W> sums[4] = {};
  std::size_t j = 0;
  for (; j + 4 * kStep <= row.size; j += 4 * kStep) {
    for (std::size_t i = 0; i < 4; ++i) {
      sums[i] += load<W>(row.values + j + i * kStep) * load<W>(w + j + i * kStep);
    }
  }
  for_each_vector<W>(
      row.size - j, [&](std::size_t, auto read) { sums[0] += read(row.values + j) * read(w + j); });
  return sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// Σ term(values)·(their columns' weights), where weight j is w[j·kStride]. Lanes are filled by
// plain loads, which beat the gather instructions of most processors. The last vector repeats the
// last column in place of a loop over what is left, since each loop whose length varies from row to
// row costs a mispredicted branch.
template <std::size_t kStride = 1, class W, class T, class Index, class Term = std::identity>
[[gnu::always_inline]] inline W dot(SparseRow<T, Index> row, const W* w, Term term = {}) {
  if (row.size == 0) return 0;
  const auto gather = [&]<std::size_t... kLane>(auto place, std::index_sequence<kLane...>) {
    return Vec<W>{w[kStride * static_cast<std::size_t>(row.columns[place(kLane)])]...};
  };
  constexpr auto kEachLane = std::make_index_sequence<kLanes<W>>{};
  Vec<W> sums{};
  std::size_t i = 0;
  for (; i + kLanes<W> < row.size; i += kLanes<W>) {
    sums += term(load<W>(row.values + i)) *
            gather([i](std::size_t lane) { return i + lane; }, kEachLane);
  }
  const auto clamped = [i, last = row.size - 1](std::size_t lane) {
    return std::min(i + lane, last);
  };
  return sum(sums + term(load_first<W>(row.values + i, row.size - i)) * gather(clamped, kEachLane));
}

// w += factor·row.
template <class W, class T>
[[gnu::always_inline]] inline void axpy(std::type_identity_t<W> factor, DenseRow<T> row, W* w) {
  for_each_vector<W>(row.size, [&](std::size_t j, auto read) {
    store(w + j, load<W>(w + j) + factor * read(row.values));
  });
}

template <class W, class T, class Index>
[[gnu::always_inline]] inline void axpy(std::type_identity_t<W> factor, SparseRow<T, Index> row,
                                        W* w) {
  for_each_entry(row, [&](std::size_t j, T value) { w[j] += factor * value; });
}

template <class W, class T>
[[gnu::always_inline]] inline W sum_of_squares(const T* values, std::size_t count) {
  Vec<W> sums{};
  std::size_t i = 0;
  for (; i + kLanes<W> < count; i += kLanes<W>) sums += load<W>(values + i) * load<W>(values + i);
  const Vec<W> last = load_first<W>(values + i, count - i);
  return sum(sums + last * last);
}

// Σ scales[j]·row[j]², where null `scales` are all one.
template <class W, class T>
W scaled_squared_norm(DenseRow<T> row, const W* scales) {
  if (scales == nullptr) return dot(row, row.values);
  Vec<W> sums{};
  for_each_vector<W>(row.size, [&](std::size_t, auto read) {
    sums += read(scales) * read(row.values) * read(row.values);
  });
  return sum(sums);
}

// A repeated column counts as two.
template <class W, class T, class Index>
[[gnu::always_inline]] inline W scaled_squared_norm(SparseRow<T, Index> row, const W* scales) {
  if (scales == nullptr) return sum_of_squares<W>(row.values, row.size);
  return dot(row, scales, [](Vec<W> values) { return values * values; });
}

// Asks for a row's first `most_bytes` of values, and their columns.
template <class T>
[[gnu::always_inline]] inline void prefetch(DenseRow<T> row, std::size_t most_bytes) {
  prefetch(row.values, std::min(row.size * sizeof(T), most_bytes));
}

template <class T, class Index>
[[gnu::always_inline]] inline void prefetch(SparseRow<T, Index> row, std::size_t most_bytes) {
  const std::size_t entries = std::min(row.size, most_bytes / sizeof(T));
  prefetch(row.values, entries * sizeof(T));
  prefetch(row.columns, entries * sizeof(Index));
}

}  // namespace tailsgd::TAILSGD_LEVEL
