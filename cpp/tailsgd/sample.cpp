#include "tailsgd/sample.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tailsgd/random.hpp"

namespace tailsgd {
namespace {

// Calls body(column, value) for each stored entry of the row.
void visit_row(const Matrix& matrix, std::size_t index, auto body) {
  std::visit(
      [&]<class M>(const M& typed) {
        const auto row = typed[index];
        for (std::size_t i = 0; i < row.size; ++i) {
          std::size_t column = i;
          if constexpr (M::kSparse) column = static_cast<std::size_t>(row.columns[i]);
          body(column, static_cast<double>(row.values[i]));
        }
      },
      matrix);
}

// One random row with weight from each of at most `count` equal ranges.
std::vector<std::size_t> sample_rows(const Dataset& data, std::size_t count) {
  const std::size_t row_count = data.rows();
  count = std::min(count, row_count);
  std::vector<std::size_t> rows;
  for (std::size_t k = 0; k < count; ++k) {
    const std::size_t first = k * row_count / count, size = (k + 1) * row_count / count - first;
    const std::size_t start = below(size, random_bits(0, k));
    for (std::size_t i = 0; i < size; ++i) {
      if (const std::size_t row = first + (start + i) % size; data.weight(row) > 0) {
        rows.push_back(row);
        break;
      }
    }
  }
  return rows;
}

// The sorted columns that have at least `min_count` entries above `min_magnitude`, or a superset.
std::vector<std::uint64_t> find_frequent_columns(const Matrix& matrix,
                                                 std::span<const std::size_t> rows,
                                                 double min_magnitude, std::size_t min_count) {
  // Counting by hash keeps the cost independent of the width.
  const std::size_t row_entries = entry_count(matrix) / row_count(matrix) + 1;
  const std::size_t size =
      std::bit_ceil(std::min(column_count(matrix), 4 * rows.size() * row_entries));
  std::vector<std::uint32_t> counts(size);
  std::vector<std::uint64_t> columns;
  for (const std::size_t row : rows) {
    visit_row(matrix, row, [&](std::size_t column, double value) {
      if (!(std::abs(value) > min_magnitude)) return;
      const std::size_t count = ++counts[column & (size - 1)];
      if (count == min_count || (count > min_count && size < column_count(matrix))) {
        columns.push_back(column);
      }
    });
  }
  std::ranges::sort(columns);
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  return columns;
}

}  // namespace

void read_columns(const Matrix& matrix, std::size_t row, std::span<const std::uint64_t> columns,
                  double* out) {
  std::visit(
      [&]<class M>(const M& typed) {
        const auto entries = typed[row];
        if constexpr (M::kSparse) {
          std::fill_n(out, columns.size(), 0.0);
          for (std::size_t i = 0; i < entries.size; ++i) {
            const auto column = static_cast<std::uint64_t>(entries.columns[i]);
            const auto found = std::ranges::lower_bound(columns, column);
            if (found != columns.end() && *found == column)
              out[found - columns.begin()] += entries.values[i];
          }
        } else {
          for (std::size_t k = 0; k < columns.size(); ++k) out[k] = entries.values[columns[k]];
        }
      },
      matrix);
}

RowCopy copy_centered_rows(const Matrix& matrix, std::span<const std::uint64_t> rows,
                           std::span<const std::uint64_t> columns,
                           std::span<const double> centers) {
  RowCopy copy{{}, {}, {0}};
  auto& [values, indices, row_starts] = copy;
  values.reserve(rows.size() * (entry_count(matrix) / row_count(matrix) + 1));
  std::vector<double> shifted(columns.size());
  for (const std::size_t row : rows) {
    read_columns(matrix, row, columns, shifted.data());
    for (std::size_t k = 0; k < columns.size(); ++k) shifted[k] -= centers[k];
    if (!is_sparse(matrix)) {
      const std::size_t first = values.size();
      values.resize(first + column_count(matrix));
      visit_row(matrix, row, [out = &values[first]](std::size_t j, double x) { out[j] = x; });
      for (std::size_t k = 0; k < columns.size(); ++k) values[first + columns[k]] = shifted[k];
      continue;
    }
    // Each centered column is stored once, in order, whether or not the row had it.
    std::size_t next = 0;
    const auto append_centered_up_to = [&](std::size_t limit) {
      for (; next < columns.size() && columns[next] <= limit; ++next) {
        copy.values.push_back(shifted[next]), copy.indices.push_back(columns[next]);
      }
    };
    visit_row(matrix, row, [&](std::size_t column, double value) {
      append_centered_up_to(column);
      if (std::ranges::binary_search(columns, column)) return;
      copy.values.push_back(value), copy.indices.push_back(column);
    });
    append_centered_up_to(column_count(matrix));
    row_starts.push_back(values.size());
  }
  return copy;
}

RobustMoments estimate_robust_moments(const Dataset& data, double min_magnitude) {
  constexpr std::size_t kMinSampleSize = 31, kMaxSampleSize = 255, kRowsPerSample = 64;
  constexpr std::size_t kMinCount = 6;       // of values, from which a scale is estimated
  constexpr double kClippedDeviations = 30;  // typical ones, beyond which a value is an outlier
  constexpr std::size_t kBlockColumns = 512;
  const auto rows =
      sample_rows(data, std::clamp(data.rows() / kRowsPerSample, kMinSampleSize, kMaxSampleSize));
  const std::size_t count = rows.size(), min_count = std::min(kMinCount, count / 2 + 1);
  const auto columns = find_frequent_columns(data.features, rows, min_magnitude, min_count);

  RobustMoments moments;
  std::vector<double> table, values(count);
  for (std::size_t first = 0; first < columns.size(); first += kBlockColumns) {
    const auto block =
        std::span(columns).subspan(first, std::min(kBlockColumns, columns.size() - first));
    table.resize(count * block.size());
    for (std::size_t i = 0; i < count; ++i)
      read_columns(data.features, rows[i], block, &table[i * block.size()]);
    for (std::size_t k = 0; k < block.size(); ++k) {
      std::size_t large_count = 0, finite_count = 0;
      for (std::size_t i = 0; i < count; ++i) {
        values[i] = table[i * block.size() + k];
        large_count += std::abs(values[i]) > min_magnitude;
        finite_count += std::isfinite(values[i]);
      }
      if (large_count < min_count || finite_count < count) continue;
      // The median of medians of three, over nine evenly spread values.
      const auto find_median = [](double a, double b, double c) {
        return std::max(std::min(a, b), std::min(std::max(a, b), c));
      };
      const auto find_group_median = [&](std::size_t i) {
        return find_median(values[i * count / 9], values[(i + 3) * count / 9],
                           values[(i + 6) * count / 9]);
      };
      const double center =
          find_median(find_group_median(0), find_group_median(1), find_group_median(2));
      // The mean of doubles' bits is about that of their logarithms, which outliers hardly move.
      std::uint64_t bit_sum = 0, deviation_count = 0;
      for (double& value : values) {
        value -= center;
        bit_sum += std::bit_cast<std::uint64_t>(std::abs(value)) >> 32;
        deviation_count += value != 0;
      }
      const double typical =
          std::bit_cast<double>(bit_sum / std::max<std::uint64_t>(deviation_count, 1) << 32);
      double sum = 0, squares = 0;
      for (const double value : values) {
        const double clipped =
            std::clamp(value, -kClippedDeviations * typical, kClippedDeviations * typical);
        sum += clipped, squares += clipped * clipped;
      }
      const double mean = sum / static_cast<double>(count);
      moments.columns.push_back(block[k]);
      moments.means.push_back(center + mean);
      moments.variances.push_back(
          deviation_count < kMinCount ? 0 : squares / static_cast<double>(count) - mean * mean);
    }
  }
  return moments;
}

double estimate_row_variance(const Dataset& data) {
  constexpr std::size_t kSampleSize = 64;
  const auto rows = sample_rows(data, kSampleSize);
  const std::size_t pair_count = rows.size() / 2;
  std::vector<double> difference(data.columns());
  double sum = 0;
  for (std::size_t i = 0; i < pair_count; ++i) {
    visit_row(data.features, rows[i], [&](std::size_t j, double x) { difference[j] += x; });
    visit_row(data.features, rows[i + pair_count],
              [&](std::size_t j, double x) { difference[j] -= x; });
    for (const std::size_t row : {rows[i], rows[i + pair_count]}) {
      visit_row(data.features, row, [&](std::size_t j, double) {
        sum += difference[j] * difference[j];
        difference[j] = 0;
      });
    }
  }
  return sum / static_cast<double>(2 * std::max<std::size_t>(pair_count, 1));
}

}  // namespace tailsgd
