// A pass that checks CSR arrays as it goes, so that the indices come from memory only once.
#pragma once

#include "tailsgd/errors.hpp"
#include "tailsgd/kernels/sweep.hpp"

namespace tailsgd::TAILSGD_LEVEL {

template <class T>
void check_row_starts(const DenseMatrix<T>&) {}

template <class T, class Index>
void check_row_starts(const CsrMatrix<T, Index>& matrix) {
  const Index* starts = matrix.row_starts;
  Index falls = starts[0] < 0;
  for (std::size_t row = 0; row < matrix.rows; ++row) falls |= starts[row + 1] < starts[row];
  if (falls) refuse("X is not a valid CSR matrix: its indptr is negative or decreases");
  if (static_cast<std::size_t>(starts[matrix.rows]) > matrix.capacity) {
    refuse("X is not a valid CSR matrix: its indptr ends at ", starts[matrix.rows],
           ", but it stores only ", matrix.capacity, " entries");
  }
}

template <class T, class Index>
void check_columns(SparseRow<T, Index> row, std::size_t columns) {
  std::make_unsigned_t<Index> highest = 0;  // a negative index is higher than any other
  for (std::size_t i = 0; i < row.size; ++i) {
    highest = std::max(highest, static_cast<decltype(highest)>(row.columns[i]));
  }
  if (const auto index = static_cast<Index>(highest); index < 0 || highest >= columns) {
    refuse("X is not a valid CSR matrix: column index ", index, " is out of range for ", columns,
           " columns");
  }
}

// Like sweep, for a matrix that may not have passed check_structure.
template <class Body>
void checked_sweep(const Matrix& matrix, std::size_t parts, Interrupt& interrupt, Body&& body) {
  std::visit([](const auto& typed) { check_row_starts(typed); }, matrix);
  sweep(matrix, parts, interrupt, [&]<class M>(const M& typed, auto rows, std::size_t part) {
    if constexpr (M::kSparse) check_columns(joined(typed, rows), typed.columns);
    body(typed, rows, part);
  });
}

}  // namespace tailsgd::TAILSGD_LEVEL
