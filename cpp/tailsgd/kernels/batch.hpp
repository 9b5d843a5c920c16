// The per-row numbers of a block of rows: labels, weights, and the rows whose slope is not zero.
#pragma once

#include <bit>
#include <span>

#include "tailsgd/dataset.hpp"
#include "tailsgd/kernels/simd.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// out[i] = per_row[rows[i]].
template <class T, class Rows>
[[gnu::always_inline]] inline void gather(const T* per_row, const Rows& rows, double* out) {
  for (std::size_t i = 0; i < rows.size(); ++i) out[i] = static_cast<double>(per_row[rows[i]]);
}

template <class Rows>
[[gnu::always_inline]] inline void gather_labels(const Dataset& data, const Rows& rows,
                                                 double* labels) {
  std::visit([&](const auto* values)
                 __attribute__((always_inline)) { gather(values, rows, labels); },
             data.labels);
}

// Rows with a factor each, as add_block takes them.
template <class W>
class ActiveRows {
 public:
  explicit ActiveRows(std::size_t capacity) : rows_(capacity + 1), factors_(capacity + 1) {}

  // Keeps the rows whose factor passes `is_selected`. It has no branch, since whether a row is
  // inside the margin cannot be predicted.
  template <class Rows, class Predicate>
  [[gnu::always_inline]] void select(const Rows& rows, const double* factors,
                                     Predicate is_selected) {
    std::size_t* kept_rows = rows_.data();
    W* kept_factors = factors_.data();
    std::size_t count = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      kept_rows[count] = rows[i];
      kept_factors[count] = static_cast<W>(factors[i]);
      count += is_selected(factors[i]);
    }
    count_ = count;
  }

  std::span<const std::size_t> rows() const { return {rows_.data(), count_}; }
  const W* factors() const { return factors_.data(); }

 private:
  Buffer<std::size_t> rows_;
  Buffer<W> factors_;
  std::size_t count_ = 0;
};

// Unlike factor != 0, this needs no second test for NaN.
inline constexpr auto kNotZero = [](double factor) {
  return std::bit_cast<std::uint64_t>(factor) << 1 != 0;
};

// The sum of `count` numbers, several at a time.
[[gnu::always_inline]] inline double sum_of(const double* values, std::size_t count) {
  Vec<double> sums{};
  for_each_vector<double>(count, [&](std::size_t, auto read) { sums += read(values); });
  return sum(sums);
}

// Lanes that are NaN if any of the values is not finite, and otherwise zero. Subtracting a value
// from itself and merging the bits is quicker than a chain of additions.
template <class T>
Vec<T> taint(const T* values, std::size_t count) {
  Vec<std::uint32_t> bits{};
  for_each_vector<T>(count, [&](std::size_t, auto read) {
    bits |= reinterpret_cast<Vec<std::uint32_t>>(read(values) - read(values));
  });
  return reinterpret_cast<Vec<T>>(bits);
}

inline bool all_finite(std::span<const double> values) {
  return sum(taint(values.data(), values.size())) == 0;
}

}  // namespace tailsgd::TAILSGD_LEVEL
