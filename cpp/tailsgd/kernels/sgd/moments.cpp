#include "tailsgd/sgd/moments.hpp"

#include <cmath>

#include "tailsgd/kernels/solvers/symmetric.hpp"
#include "tailsgd/kernels/sweep.hpp"
#include "tailsgd/sample.hpp"
#include "tailsgd/sgd/row_order.hpp"

namespace tailsgd {
namespace TAILSGD_LEVEL {
namespace {

// One thread's share of add_moments.
struct alignas(kCacheLine) MomentPart {
  double* table;
  Buffer<double> own_table, sums, squares, merged, merged_row;
  std::uint64_t nonzeros = 0;
  double all_squares = 0;
  double weight_factor = 1;  // multiplies each row's weight

  // Adds to the shared table what was kept apart.
  void finish(double* shared, std::size_t columns) {
    for (std::size_t j = 0; j < own_table.size(); ++j) shared[j] += own_table[j];
    for (std::size_t j = 0; j < std::min(columns, sums.size()); ++j) {
      if (shared) shared[2 * j] += sums[j], shared[2 * j + 1] += squares[j];
      all_squares += squares[j];
    }
  }

  template <std::size_t kRows, class T, class Rows>
  void add_tile(const DenseMatrix<T>& matrix, const Dataset& data, Rows rows, std::size_t first) {
    const T* x[kRows];
    double weights[kRows];
    for (std::size_t i = 0; i < kRows; ++i) {
      x[i] = matrix[rows[first + i]].values;
      weights[i] = weight_factor * data.weight(rows[first + i]);
    }
    Vec<std::int64_t> counts{};
    for_each_vector<double>(
        matrix.columns, [&, s = sums.data(), q = squares.data()](std::size_t j, auto read) {
          Vec<double> sum = load<double>(s + j), square = load<double>(q + j);
          for (std::size_t i = 0; i < kRows; ++i) {
            const Vec<double> values = read(x[i]), weighted = weights[i] * values;
            sum += weighted;
            square += weighted * values;
            counts -= weighted != 0;
          }
          store(s + j, sum);
          store(q + j, square);
        });
    nonzeros += sum(counts);
  }

  template <class T, class Rows>
  void add(const DenseMatrix<T>& matrix, const Dataset& data, Rows rows) {
    sums.resize(padded(matrix.columns));
    squares.resize(sums.size());
    std::size_t i = 0;
    for (; i + kTileRows <= rows.size(); i += kTileRows) add_tile<kTileRows>(matrix, data, rows, i);
    for (; i < rows.size(); ++i) add_tile<1>(matrix, data, rows, i);
  }

  template <class T, class Index>
  void add_row(SparseRow<T, Index> row, double weight) {
    weight *= weight_factor;
    Vec<double> row_squares{};
    Vec<std::int64_t> counts{};
    for_each_vector<double>(row.size, [&](std::size_t, auto read) {
      const Vec<double> weighted = weight * read(row.values);
      row_squares += weighted * read(row.values);
      counts -= weighted != 0;
    });
    nonzeros += sum(counts);
    all_squares += sum(row_squares);
    if (table == nullptr) return;
    for_each_entry(row, [to = table, weight](std::size_t j, double value) {
      store_pair(to + 2 * j, load_pair(to + 2 * j) + weight * value * Vec<double, 2>{1, value});
    });
  }

  template <class T, class Index>
  void add(const CsrMatrix<T, Index>& matrix, const Dataset& data, ConsecutiveRows rows) {
    // The rows are all in column order if the indices fall only where a row begins.
    const auto all = joined(matrix, rows);
    Index falls = 0;
    for (std::size_t e = 1; e < all.size; ++e) falls += all.columns[e] <= all.columns[e - 1];
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto row = matrix[rows[i]];
      if (row.size > 0 && row.columns > all.columns) falls -= row.columns[0] <= row.columns[-1];
    }
    if (falls == 0 && !data.weights) return add_row(all, 1);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto row = matrix[rows[i]];
      if (falls == 0) {
        add_row(row, data.weight(rows[i]));
        continue;
      }
      // A repeated column's values must be added up before they are squared.
      merged.resize(matrix.columns);
      merged_row.resize(std::max(merged_row.size(), row.size));
      axpy(1, row, merged.data());
      for (std::size_t e = 0; e < row.size; ++e)
        merged_row[e] = std::exchange(merged[row.columns[e]], 0);
      add_row(SparseRow<double, Index>{merged_row.data(), row.columns, row.size},
              data.weight(rows[i]));
    }
  }
};

}  // namespace
}  // namespace TAILSGD_LEVEL

using namespace TAILSGD_LEVEL;

template <>
MomentTotals add_moments<kLevel>(const Dataset& data, double* table, std::size_t threads,
                                 Interrupt& interrupt) {
  const std::size_t columns = data.columns();
  std::vector<MomentPart> parts(sweep_parts(data.features, threads));
  for (MomentPart& part : parts) {
    const bool shares_table = &part == &parts[0] || !is_sparse(data.features) || !table;
    part.own_table.resize(shares_table ? 0 : 2 * columns);
    part.table = shares_table ? table : part.own_table.data();
  }
  sweep(
      data.features, parts.size(), interrupt,
      [&](const auto& typed, auto rows, std::size_t part) { parts[part].add(typed, data, rows); });

  std::uint64_t nonzeros = 0;
  double all_squares = 0;
  for (MomentPart& part : parts) {
    part.finish(table, columns);
    nonzeros += part.nonzeros;
    all_squares += part.all_squares;
  }
  return {nonzeros, all_squares};
}

template <>
void add_sample_moments<kLevel>(const Dataset& data, double* table, std::size_t period) {
  MomentPart part;
  part.table = table, part.weight_factor = static_cast<double>(period);
  for (std::size_t row = 0; row < data.rows(); row += period) {
    std::visit([&](const auto& typed) { part.add(typed, data, ConsecutiveRows{row, 1}); },
               data.features);
  }
  part.finish(table, data.columns());
}

template <>
std::vector<double> sum_sample_products<kLevel>(const Dataset& data,
                                                std::span<const std::uint64_t> columns,
                                                const double* centers, const double* limits,
                                                std::size_t max_row_count) {
  constexpr std::size_t kPanelRows = 32;
  const std::size_t order = columns.size() + 1;
  std::vector<std::size_t> rows(std::min(max_row_count, data.rows()));
  RowOrder(data.rows(), Sampling::shuffle, 0, 0).next(rows);

  Symmetric products(order);
  Buffer<double> panel(kPanelRows * products.stride());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    double* z = &panel[i % kPanelRows * products.stride()];
    read_columns(data.features, rows[i], columns, z);
    const double root = std::sqrt(data.weight(rows[i]));
    for (std::size_t k = 0; k < columns.size(); ++k) {
      z[k] = root > 0 ? root * std::clamp(z[k] - centers[k], -limits[k], limits[k]) : 0;
    }
    z[order - 1] = root;
    if (i % kPanelRows == kPanelRows - 1 || i + 1 == rows.size()) {
      products.add_outer_products(1, panel.data(), i % kPanelRows + 1);
    }
  }
  std::vector<double> result(order * order);
  for (std::size_t i = 0; i < order; ++i) {
    for (std::size_t j = i; j < order; ++j)
      result[i * order + j] = result[j * order + i] = products[i][j];
  }
  return result;
}

}  // namespace tailsgd
