#include "tailsgd/kernels/solvers/design.hpp"

#include <cmath>

#include "tailsgd/kernels/solvers/scatter.hpp"
#include "tailsgd/kernels/sweep.hpp"
#include "tailsgd/solvers/gram.hpp"

namespace tailsgd {
namespace TAILSGD_LEVEL {
namespace {

using RowList = std::span<const std::size_t>;

WeightTable<double> table_of(const Vector& model) { return {model.data(), 1, model.size(), 1}; }

// X·Xᵀ is the sum of the columns' outer products.
template <class T>
void add_row_products(const DenseMatrix<T>& matrix, Symmetric& sum, Interrupt& interrupt) {
  Vector panel(kPanelRows * sum.stride());
  for (std::size_t first = 0; first < matrix.columns; first += kPanelRows) {
    const std::size_t count = std::min(kPanelRows, matrix.columns - first);
    for (std::size_t i = 0; i < matrix.rows; ++i) {
      for (std::size_t k = 0; k < count; ++k)
        panel[k * sum.stride() + i] = matrix[i].values[first + k];
    }
    sum.add_outer_products(1, panel.data(), count);
    interrupt.check();
  }
}

template <class T, class Index>
void add_row_products(const CsrMatrix<T, Index>& matrix, Symmetric& sum, Interrupt& interrupt) {
  Vector spread(matrix.columns);
  for (std::size_t i = 0; i < matrix.rows; ++i) {
    axpy(1.0, matrix[i], spread.data());
    for (std::size_t j = i; j < matrix.rows; ++j) sum[i][j] += dot(matrix[j], spread.data());
    for_each_entry(matrix[i], [&](std::size_t column, T) { spread[column] = 0; });
    interrupt.check();
  }
}

}  // namespace

Design::Design(const Matrix& matrix, std::size_t threads, Interrupt& interrupt)
    : matrix(matrix),
      rows(row_count(matrix)),
      columns(column_count(matrix)),
      interrupt(&interrupt),
      parts_(sweep_parts(matrix, threads)) {}

Vector Design::model(std::span<const double> entries) const {
  Vector result = zeros();
  std::ranges::copy(entries, result.begin());
  return result;
}

// Calls body(typed matrix, rows, their factors, part) on each block's rows with a factor.
template <class Body>
void Design::sweep_active(const double* factors, std::size_t parts, Body body) {
  struct alignas(kCacheLine) Part {
    ActiveRows<double> active{kSweepRows};
    std::size_t count = 0;
  };
  std::vector<Part> scratch(parts);
  sweep(matrix, parts, *interrupt, [&](const auto& typed, auto block, std::size_t part) {
    auto& [active, count] = scratch[part];
    double own[kSweepRows];
    gather(factors, block, own);
    active.select(block, own, kNotZero);
    count += active.rows().size();
    body(typed, active.rows(), active.factors(), part);
  });
  for (const Part& part : scratch) rows_read_ += part.count;
}

// Like sweep_active, where the body's last argument is a model to add to.
template <class Body>
Vector Design::sum_active(const double* factors, Body body) {
  std::vector<Vector> sums(parts_);
  for (Vector& sum : sums) sum = zeros();
  sweep_active(factors, parts_,
               [&](const auto& typed, RowList active, const double* kept, std::size_t part) {
                 body(typed, active, kept, sums[part].data());
               });
  for (std::size_t part = 1; part < parts_; ++part) {
    add_scaled(1, sums[part].data(), sums[0].data(), columns + 1);
  }
  return std::move(sums[0]);
}

void Design::score(const Vector& model, double* out) {
  if (std::none_of(model.begin(), model.begin() + columns, kNotZero)) {  // as every solver starts
    std::fill_n(out, rows, model[columns]);
    return;
  }
  sweep(matrix, parts_, *interrupt, [&](const auto& typed, auto block, std::size_t) {
    double scores[kSweepRows];
    score_block(typed, block, table_of(model), {scores, 0});
    for (std::size_t i = 0; i < block.size(); ++i) out[block[i]] = scores[i] + model[columns];
  });
  rows_read_ += rows;
}

Vector Design::combine(const double* factors) {
  return sum_active(factors, [&](auto& typed, RowList active, const double* kept, double* sum) {
    add_streams(typed, active, kept, sum);
    sum[columns] += sum_of(kept, active.size());
  });
}

Vector Design::gram_product(const double* factors, const Vector& model) {
  return sum_active(factors, [&](auto& typed, RowList active, const double* kept, double* sum) {
    double terms[kSweepRows];
    score_block(typed, active, table_of(model), {terms, 0});
    for (std::size_t i = 0; i < active.size(); ++i) {
      terms[i] = kept[i] * (terms[i] + model[columns]);
    }
    add_block(typed, active, static_cast<const double*>(terms), sum);
    sum[columns] += sum_of(terms, active.size());
  });
}

Vector Design::squares(const double* factors) {
  return sum_active(factors, [](auto& typed, RowList active, const double* kept, double* sum) {
    for (std::size_t i = 0; i < active.size(); ++i) {
      for_each_entry(typed[active[i]], [&, factor = kept[i]](std::size_t j, double value) {
        sum[j] += factor * value * value;
      });
    }
  });
}

Symmetric Design::scatter(const double* factors, const Vector& mean) {
  constexpr std::size_t kMaxEntryCount = 1 << 25;  // in all threads' matrices together
  const std::size_t parts = std::clamp<std::size_t>(kMaxEntryCount / columns / columns, 1, parts_);
  std::vector<ScatterSum> sums;
  while (sums.size() < parts) sums.emplace_back(mean.data(), columns);
  sweep_active(factors, parts,
               [&](const auto& typed, RowList active, const double* kept, std::size_t part) {
                 for (std::size_t i = 0; i < active.size(); ++i) {
                   sums[part].add(typed[active[i]], kept[i], *interrupt);
                 }
               });
  Symmetric& total = sums[0].finish(mean.data());
  for (std::size_t part = 1; part < parts; ++part) {
    add_scaled(1, sums[part].finish(mean.data())[0], total[0], columns * total.stride());
  }
  return std::move(total);
}

Symmetric Design::row_products() {
  Symmetric products(rows);
  std::visit([&](const auto& typed) { add_row_products(typed, products, *interrupt); }, matrix);
  rows_read_ += rows;
  return products;
}

}  // namespace TAILSGD_LEVEL

using namespace TAILSGD_LEVEL;

template <>
std::vector<double> gram_product<kLevel>(const Matrix& matrix, const double* factors,
                                         std::span<const double> v, std::size_t threads,
                                         Interrupt& interrupt) {
  Design design(matrix, threads, interrupt);
  const Vector product = design.gram_product(factors, design.model(v));
  return {product.begin(), product.begin() + design.columns + 1};
}

template <>
void gram_matrix<kLevel>(const Matrix& matrix, const double* factors, double* gram,
                         std::size_t threads, Interrupt& interrupt) {
  Design design(matrix, threads, interrupt);
  const std::size_t order = design.columns + 1;
  const Vector total = design.combine(factors);
  Vector mean = design.zeros();
  if (total[order - 1] > 0) add_scaled(1 / total[order - 1], total.data(), mean.data(), order);
  const Symmetric scatter = design.scatter(factors, mean);
  for (std::size_t i = 0; i < order; ++i) {
    for (std::size_t j = i; j < order; ++j) {
      const double centred = j < design.columns ? scatter[i][j] : 0;
      gram[i * order + j] = gram[j * order + i] = centred + total[i] * mean[j];
    }
  }
}

}  // namespace tailsgd
