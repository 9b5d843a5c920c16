// The oracle of a data set: it draws a batch of rows and gives each model its gradient there.
#pragma once

#include "tailsgd/kernels/batch.hpp"
#include "tailsgd/kernels/sgd/linear_iterate.hpp"
#include "tailsgd/kernels/sgd/row_queue.hpp"
#include "tailsgd/validation.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// A sum of tangents, as LinearRun::collect_tangents describes.
struct Tangents {
  Buffer<double> gradient;
  double slope = 0, constant = 0;
};

template <class M, class T>
class RowOracle {
 public:
  // What outlives one call of LinearRun::advance.
  struct Shared {
    const RunSpec& spec;
    const WeightTable<T>& weights;
    std::span<T> combined;         // two zeroed, padded vectors, if a metric couples columns
    std::span<Tangents> tangents;  // two for each model
    double tangent_weight;
    bool calls_out;  // to a user's schedule or projection, which could rewrite the matrix
  };

  RowOracle(const M& matrix, const Dataset& data, const Visits& visits, Shared shared)
      : matrix_(matrix),
        data_(data),
        shared_(shared),
        queue_(matrix.rows, visits),
        prefetch_(matrix, data, queue_.streams()),
        unit_(1 / (visits.mean_weight * static_cast<double>(shared.spec.batch_size))),
        stride_(padded(std::min<std::uint64_t>(shared.spec.batch_size, visits.count + 1))),
        numbers_((shared.weights.models + 5) * stride_),
        active_(stride_) {}

  [[gnu::always_inline]] void draw(std::uint64_t) {
    rows_ = queue_.take(shared_.spec.batch_size);
    if (shared_.calls_out) [[unlikely]]
      check_rows(data_.features, rows_);
    score_block(matrix_, rows_, shared_.weights, {scores(0), stride_},
                [this](std::size_t i) __attribute__((always_inline)) {
                  if (!prefetch_.idle()) prefetch_(&rows_[i]);
                });
    gather_labels(data_, rows_, labels());
    if (data_.weights) gather(data_.weights, rows_, weights());
  }

  [[gnu::always_inline]] BatchGradient<M, T> gradient(std::size_t k,
                                                      const LinearIterate<T>& model) {
    const Preconditioner<T>& p = model.preconditioner();
    if (shared_.calls_out && k > 0) [[unlikely]]
      check_rows(data_.features, rows_);
    compute_slopes(k, model);
    const double slope_sum = shared_.spec.fit_intercept ? sum_of(weighted(), rows_.size()) : 0;
    const std::size_t batch = shared_.spec.batch_size;
    const double fullness = rows_.size() == batch ? 1 : static_cast<double>(rows_.size()) / batch;
    const bool combined = shared_.tangent_weight > 0 && collect_tangents(k, model);
    if (!combined) {
      active_.select(rows_, weighted(), kNotZero);
      if (p.coupled) add_block(matrix_, active_.rows(), active_.factors(), shared_.combined.data());
    }
    return {.matrix = matrix_,
            .data = data_,
            .rows = active_.rows(),
            .slopes = active_.factors(),
            .unit = unit_,
            .fullness = fullness,
            .slope_sum = slope_sum,
            .combined = shared_.combined.data()};
  }

  // Whether the last batch's scores were finite.
  bool healthy() {
    for (std::size_t k = 0; k < shared_.weights.models; ++k) {
      if (!all_finite({scores(k), rows_.size()})) return false;
    }
    return true;
  }

 private:
  double* labels() { return numbers_.data(); }
  double* weights() { return numbers_.data() + stride_; }
  double* slopes() { return numbers_.data() + 2 * stride_; }
  double* weighted() { return data_.weights ? numbers_.data() + 3 * stride_ : slopes(); }
  double* targets() { return numbers_.data() + 4 * stride_; }
  double* scores(std::size_t k) { return numbers_.data() + (5 + k) * stride_; }

  [[gnu::always_inline]] void compute_slopes(std::size_t k, const LinearIterate<T>& model) {
    const double* __restrict raw_scores = scores(k);
    model.target.apply(labels(), rows_.size(), targets());
    const double* __restrict y = targets();
    double* __restrict out = slopes();
    const double scale = model.w.scale(), intercept = model.intercept;
    const std::size_t count = rows_.size();
    std::visit(
        [=](const auto loss) __attribute__((always_inline)) {
          for (std::size_t i = 0; i < count; ++i) {
            out[i] = loss.slope(scale * raw_scores[i] + intercept, y[i]);
          }
        },
        shared_.spec.loss);
    if (data_.weights == nullptr) return;
    for (std::size_t i = 0; i < count; ++i) {
      weighted()[i] = weights()[i] > 0 ? weights()[i] * out[i] : 0;
    }
  }

  // Returns whether it left the batch's gradient in `combined` on the way.
  [[gnu::noinline]] bool collect_tangents(std::size_t k, const LinearIterate<T>& model) {
    const bool by_sign = shared_.spec.fit_intercept, whole = model.preconditioner().couples_all;
    const std::size_t count = rows_.size(), half = shared_.combined.size() / 2;
    double* conjugates = scores(k);  // the scores are spent, but must still show an overflow
    std::visit(
        [=, a = slopes(), y = targets()](const auto loss) {
          for (std::size_t i = 0; i < count; ++i) {
            conjugates[i] = 0 * conjugates[i] + loss.conjugate(a[i], y[i]);
          }
        },
        shared_.spec.loss);
    for (std::size_t i = 0; data_.weights && i < count; ++i) conjugates[i] *= weights()[i];

    for (std::size_t side = 0; side <= by_sign; ++side) {
      Tangents& total = shared_.tangents[2 * k + side];
      const auto on_side = [=, sign = side ? -1.0 : 1.0](auto slope) {
        return by_sign ? sign * slope > 0 : slope != 0;
      };
      Vec<double> slope{}, constant{};
      for_each_vector<double>(count, [&](std::size_t, auto read) {
        const Vec<double> slopes = read(weighted());
        slope += on_side(slopes) ? slopes : 0;
        constant -= on_side(slopes) ? read(conjugates) : 0;
      });
      total.slope += shared_.tangent_weight * sum(slope);
      total.constant += shared_.tangent_weight * sum(constant);

      active_.select(rows_, weighted(), on_side);
      if (whole) {
        T* part = shared_.combined.data() + side * half;
        add_block(matrix_, active_.rows(), active_.factors(), part);
        axpy(shared_.tangent_weight, DenseRow<T>{part, matrix_.columns}, total.gradient.data());
      } else {
        for (std::size_t i = 0; i < active_.rows().size(); ++i) {
          axpy(shared_.tangent_weight * active_.factors()[i], matrix_[active_.rows()[i]],
               total.gradient.data());
        }
      }
    }
    if (whole && by_sign) {
      axpy(1, DenseRow<T>{&shared_.combined[half], half}, shared_.combined.data());
      std::fill_n(&shared_.combined[half], half, T{0});
    }
    return whole;
  }

  const M matrix_;
  const Dataset& data_;
  Shared shared_;
  RowQueue queue_;
  RowPrefetcher<M> prefetch_;
  double unit_;
  std::size_t stride_;
  std::span<const std::size_t> rows_;
  Buffer<double> numbers_;  // the batch's labels, weights, slopes, targets and models' scores
  ActiveRows<T> active_;
};

}  // namespace tailsgd::TAILSGD_LEVEL
