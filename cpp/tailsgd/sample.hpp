// Copies of chosen rows, and estimates from a sample of the rows. They treat dense and CSR alike.
#pragma once

#include <span>

#include "tailsgd/dataset.hpp"

namespace tailsgd {

// out[k] is the row's value in columns[k], which must increase.
void read_columns(const Matrix& matrix, std::size_t row, std::span<const std::uint64_t> columns,
                  double* out);

// Dense rows have only `values`.
struct RowCopy {
  std::vector<double> values;
  std::vector<std::int64_t> indices, row_starts;
};

// These rows, with centers[k] subtracted from columns[k], which must increase.
RowCopy copy_centered_rows(const Matrix& matrix, std::span<const std::uint64_t> rows,
                           std::span<const std::uint64_t> columns, std::span<const double> centers);

struct RobustMoments {
  std::vector<std::int64_t> columns;
  std::vector<double> means, variances;  // a variance is 0 if too few values differ to estimate it
};

// The moments of each column after clipping its outliers, for the columns in which the sample has
// several values of a magnitude above `min_magnitude`.
RobustMoments estimate_robust_moments(const Dataset& data, double min_magnitude);

// About E‖x − E x‖², from pairs of sampled rows.
double estimate_row_variance(const Dataset& data);

}  // namespace tailsgd
