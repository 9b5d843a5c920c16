#include "tailsgd/passes.hpp"

#include "tailsgd/kernels/batch.hpp"
#include "tailsgd/kernels/checked_sweep.hpp"

namespace tailsgd {
namespace TAILSGD_LEVEL {
namespace {

// The models in the layout that suits the matrix. Many models on sparse rows are best stored
// feature by feature, where there are enough entries to repay the copy.
class Scorer {
 public:
  Scorer(const Matrix& matrix, LinearModels models)
      : models_(models), table_{models.weights, models.count, column_count(matrix), 1} {
    const std::size_t columns = column_count(matrix), stride = feature_stride(models.count);
    if (!is_sparse(matrix) || models.count < 3 || entry_count(matrix) < 2 * columns) return;
    transposed_.resize(columns * stride + padded(1));
    for (std::size_t j = 0; j < columns; ++j) {
      for (std::size_t k = 0; k < models.count; ++k) {
        transposed_[j * stride + k] = models.weights[k * columns + j];
      }
    }
    table_ = {transposed_.data(), models.count, 1, stride};
  }

  // scores[k·kSweepRows + i] is model k's score for the block's row i.
  template <class M>
  void operator()(const M& matrix, auto rows, double* scores) const {
    score_block(matrix, rows, table_, {scores, kSweepRows});
    for (std::size_t k = 0; k < models_.count; ++k) {
      for (std::size_t i = 0; i < rows.size(); ++i)
        scores[k * kSweepRows + i] += models_.intercepts[k];
    }
  }

 private:
  LinearModels models_;
  WeightTable<double> table_;
  Buffer<double> transposed_;
};

// out[i] = sᵢ·formula(loss, scoreᵢ, yᵢ), and zero for a row with no weight whatever its score.
template <class Formula>
[[gnu::flatten]] void weighted(Formula formula, const Loss& loss, const double* scores,
                               const double* targets, const double* weights, std::size_t count,
                               double* out) {
  std::visit(
      [=](const auto typed) {
        for (std::size_t i = 0; i < count; ++i) out[i] = formula(typed, scores[i], targets[i]);
      },
      loss);
  if (weights == nullptr) return;
  for (std::size_t i = 0; i < count; ++i) out[i] = weights[i] > 0 ? weights[i] * out[i] : 0;
}

constexpr auto kValue = [](auto loss, double z, double y) { return loss.value(z, y); };
constexpr auto kSlope = [](auto loss, double z, double y) { return loss.slope(z, y); };

template <class T>
void add_column_scores(const DenseMatrix<T>& columns, LinearModels models, double* scores,
                       std::size_t threads, Interrupt& interrupt) {
  // A stretch's scores stay in cache, and a few columns at a time are streams that memory follows.
  static constexpr std::size_t kStretch = 2048, kColumns = 8;
  const std::size_t rows = columns.columns, features = columns.rows;
  const std::size_t parts = sweep_parts(columns, threads);
  parallel_for((rows + kStretch - 1) / kStretch, parts, interrupt, [&](std::size_t task) {
    const std::size_t first = task * kStretch, count = std::min(kStretch, rows - first);
    const DenseMatrix<T> stretch{columns.values + first, features, count, columns.row_stride};
    Buffer<double> sums(models.count * padded(count));
    for (std::size_t j = 0; j < features; j += kColumns) {
      for (std::size_t k = 0; k < models.count; ++k) {
        add_block(stretch, ConsecutiveRows{j, std::min(kColumns, features - j)},
                  models.weights + k * features + j, &sums[k * padded(count)]);
      }
    }
    for (std::size_t k = 0; k < models.count; ++k) {
      for (std::size_t i = 0; i < count; ++i) {
        scores[(first + i) * models.count + k] += sums[k * padded(count) + i];
      }
    }
  });
}

// Any column may reach any row, so this takes one thread.
template <class T, class Index>
void add_column_scores(const CsrMatrix<T, Index>& columns, LinearModels models, double* scores,
                       std::size_t, Interrupt& interrupt) {
  checked_sweep(columns, 1, interrupt, [&](const auto&, auto block, std::size_t) {
    for (std::size_t b = 0; b < block.size(); ++b) {
      for (std::size_t k = 0; k < models.count; ++k) {
        const double weight = models.weights[k * columns.rows + block[b]];
        for_each_entry(columns[block[b]], [=](std::size_t row, double value) {
          scores[row * models.count + k] += weight * value;
        });
      }
    }
  });
}

}  // namespace
}  // namespace TAILSGD_LEVEL

using namespace TAILSGD_LEVEL;

template <>
void score_rows<kLevel>(const Matrix& matrix, LinearModels models, double* scores,
                        std::size_t threads, Interrupt& interrupt) {
  const Scorer score(matrix, models);
  std::vector blocks(sweep_parts(matrix, threads), Buffer<double>(models.count * kSweepRows));
  checked_sweep(matrix, blocks.size(), interrupt,
                [&](const auto& typed, auto rows, std::size_t part) {
                  score(typed, rows, blocks[part].data());
                  for (std::size_t k = 0; k < models.count; ++k) {
                    for (std::size_t i = 0; i < rows.size(); ++i) {
                      scores[rows[i] * models.count + k] = blocks[part][k * kSweepRows + i];
                    }
                  }
                });
}

template <>
void score_columns<kLevel>(const Matrix& transposed, LinearModels models, double* scores,
                           std::size_t threads, Interrupt& interrupt) {
  for (std::size_t k = 0; k < models.count; ++k) {
    for (std::size_t i = 0, rows = column_count(transposed); i < rows; ++i)
      scores[i * models.count + k] = models.intercepts[k];
  }
  std::visit(
      [&](const auto& typed) { add_column_scores(typed, models, scores, threads, interrupt); },
      transposed);
}

template <>
std::vector<double> total_losses<kLevel>(const Dataset& data, const Loss& loss,
                                         std::span<const Target> targets, LinearModels models,
                                         double* gradients, std::size_t threads,
                                         Interrupt& interrupt) {
  struct alignas(kCacheLine) Part {
    Buffer<double> scores, losses, gradients;
    ActiveRows<double> active{kSweepRows};
  };
  const std::size_t columns = data.columns(), stride = padded(columns) + padded(1);
  const Scorer score(data.features, models);
  std::vector<Part> parts(sweep_parts(data.features, threads));
  for (Part& part : parts) {
    part.scores.resize(models.count * kSweepRows);
    part.losses.resize(padded(models.count));
    part.gradients.resize(gradients ? models.count * stride : 0);
  }

  checked_sweep(
      data.features, parts.size(), interrupt, [&](const auto& typed, auto rows, std::size_t index) {
        Part& part = parts[index];
        double labels[kSweepRows], y[kSweepRows], own_weights[kSweepRows], terms[kSweepRows];
        const double* weights = data.weights ? own_weights : nullptr;
        if (weights) gather(data.weights, rows, own_weights);
        gather_labels(data, rows, labels);
        score(typed, rows, part.scores.data());
        for (std::size_t k = 0; k < models.count; ++k) {
          const double* scores = &part.scores[k * kSweepRows];
          targets[k].apply(labels, rows.size(), y);
          const auto weigh_positives = [&] {
            for (std::size_t i = 0; targets[k].positive_weight != 1 && i < rows.size(); ++i) {
              terms[i] *= targets[k].get_weight_factor(y[i]);
            }
          };
          weighted(kValue, loss, scores, y, weights, rows.size(), terms);
          weigh_positives();
          part.losses[k] += sum_of(terms, rows.size());
          if (gradients == nullptr) continue;
          weighted(kSlope, loss, scores, y, weights, rows.size(), terms);
          weigh_positives();
          part.active.select(rows, terms, kNotZero);
          add_block(typed, part.active.rows(), part.active.factors(), &part.gradients[k * stride]);
          part.gradients[k * stride + columns] += sum_of(terms, rows.size());
        }
      });

  std::vector<double> losses(models.count);
  if (gradients) std::fill_n(gradients, models.count * (columns + 1), 0.0);
  for (const Part& part : parts) {
    for (std::size_t k = 0; k < models.count; ++k) {
      losses[k] += part.losses[k];
      for (std::size_t j = 0; gradients && j <= columns; ++j) {
        gradients[k * (columns + 1) + j] += part.gradients[k * stride + j];
      }
    }
  }
  return losses;
}

}  // namespace tailsgd
