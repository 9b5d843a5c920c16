// One linear model's iterate: how it takes a step, returns to its domain, and joins the averages.
#pragma once

#include <memory>

#include "tailsgd/kernels/batch.hpp"
#include "tailsgd/kernels/sgd/coupled_projection.hpp"
#include "tailsgd/kernels/sgd/guard.hpp"
#include "tailsgd/kernels/sgd/scaled_vector.hpp"
#include "tailsgd/sgd/linear_run.hpp"

namespace tailsgd::TAILSGD_LEVEL {

template <class T>
class LinearIterate {
 public:
  LinearIterate(const RunSpec& spec, ModelSpec model, std::size_t weightings, Scratch<T>& scratch)
      : w(weightings, std::holds_alternative<Ball>(spec.domain)),
        target(model.target),
        spec_(spec),
        scratch_(scratch),
        alpha_(model.alpha),
        intercept_sums_(weightings) {
    const Box* box = std::get_if<Box>(&spec.domain);
    if (box && box->holds_zero()) box_around_zero_ = box;
  }

  const Preconditioner<T>& preconditioner() const { return *preconditioner_; }
  void set_preconditioner(std::shared_ptr<const Preconditioner<T>> preconditioner) {
    if (kept_ != 1) refund_heavy_columns();
    preconditioner_ = std::move(preconditioner);
  }

  // w ← w − η·P·(alpha·w + gradient).
  template <class M>
  [[gnu::always_inline]] void descend(double eta, const BatchGradient<M, T>& gradient) {
    const Preconditioner<T>& p = *preconditioner_;
    const double alpha = alpha_ * gradient.fullness;
    const auto get_loss = [&](std::size_t i) { return compute_weighted_loss(gradient, i); };
    if (p.coupled > 0) {
      const double decrease =
          p.couples_all ? precondition_all(gradient, alpha) : precondition_some(gradient, alpha);
      if (p.metric.guard > 0)
        eta = guarded_block_step(eta, decrease, gradient, p, scratch_, get_loss);
    }
    if (p.couples_all) {
      w.add(-eta, DenseRow<T>{scratch_.block.data(), w.size()}, nullptr);
      if (spec_.fit_intercept) intercept -= eta * scratch_.block[p.coupled];
      return;
    }
    const double rate = eta * p.metric.ordinary, keep = 1 - rate * alpha;
    if (p.pulls_back()) w.gather(p.metric.heavy_columns, scratch_.numbers);
    if (p.coupled > 0) {
      shrink_and_move_coupled(eta, keep);
    } else {
      w.shrink(keep);
      if (spec_.fit_intercept)
        intercept -= eta * p.metric.intercept * gradient.unit * gradient.slope_sum;
    }
    const T* slopes = p.metric.guard > 0 ? guarded_slopes(rate, gradient, p, scratch_, get_loss)
                                         : gradient.slopes;
    w.add(-rate * gradient.unit, gradient.matrix, gradient.rows, slopes, p.relative_steps());
    if (keep < 0) strayed_ = true;
    if (p.pulls_back()) {
      w.pull_back(p.metric.heavy_columns, scratch_.numbers, p.heavy_steps);
    } else if (!p.metric.heavy.empty()) {
      note_shrink(keep);
    }
  }

  template <class M>
  [[gnu::always_inline]] void project(const BatchGradient<M, T>& gradient) {
    if (std::holds_alternative<Unconstrained>(spec_.domain)) return;
    if (preconditioner_->couples_all) return project_whole();
    if (const Ball* ball = std::get_if<Ball>(&spec_.domain)) {
      // An overflow must reach the iterate, and not shrink it to zero.
      w.shrink(std::isfinite(w.squared_norm()) ? ball->factor(w.squared_norm()) : std::nan(""));
    } else if (box_around_zero_ && !strayed_) {  // shrinking keeps every entry inside such a box
      w.clip(*box_around_zero_, [&](auto visit) {
        // One dense row covers every column.
        const std::size_t rows = M::kSparse ? gradient.rows.size() : !gradient.rows.empty();
        for (const std::size_t row : gradient.rows.first(rows)) {
          for_each_entry(gradient.matrix[row], [&](std::size_t j, auto) { visit(j); });
        }
      });
    } else if (M::kSparse && std::holds_alternative<L1Ball>(spec_.domain)) {
      project_nonzeros();  // its projection leaves a zero as it is
    } else {
      project_whole();
    }
  }

  [[gnu::always_inline]] void accumulate(std::span<const double> weights) {
    w.accumulate(weights);
    for (std::size_t i = 0; i < weights.size(); ++i) intercept_sums_[i] += weights[i] * intercept;
  }

  // These take vectors of features + 1 entries.

  void read(std::span<double> out) const {
    w.read(out);
    out.back() = intercept;
  }
  void assign(std::span<const double> vector) {
    w.assign(vector);
    intercept = spec_.fit_intercept ? vector.back() : 0;
    strayed_ = true;
  }
  void add_sum(std::size_t weighting, std::span<double> to) const {
    w.add_sum(weighting, to);
    to.back() += intercept_sums_[weighting];
  }
  void clear_sum(std::size_t weighting) {
    w.clear_sum(weighting);
    intercept_sums_[weighting] = 0;
  }

  void fields(const std::string& prefix, const FieldVisitor& visit) {
    w.fields(prefix, visit);
    visit(prefix + "intercept", std::span(&intercept, 1));
    visit(prefix + "intercept_sums", std::span(intercept_sums_));
    visit(prefix + "kept", std::span(&kept_, 1));
    visit(prefix + "steps_since_refund", std::span(&steps_since_refund_, 1));
    visit(prefix + "strayed", std::span(&strayed_, 1));
  }

  ScaledVector<T> w;
  double intercept = 0;
  Target target;

 private:
  template <class M>
  [[gnu::noinline]] double compute_weighted_loss(const BatchGradient<M, T>& gradient,
                                                 std::size_t i) const {
    double score = intercept, y = gradient.data.label(gradient.rows[i]);
    for_each_entry(gradient.matrix[gradient.rows[i]],
                   [&](std::size_t j, double x) { score += x * w[j]; });
    target.apply(&y, 1, &y);
    return gradient.weight(i) *
           std::visit([&](auto loss) { return loss.value(score, y); }, spec_.loss);
  }

  // These two leave P·ĝ on the coupled block in the scratch space, and return ĝᵀ·P·ĝ there.

  template <class M>
  double precondition_all(const BatchGradient<M, T>& gradient, double alpha) {
    T* block = scratch_.block.data();
    const T* raw = w.raw();
    const auto unit = static_cast<T>(gradient.unit), pull = static_cast<T>(alpha * w.scale());
    std::size_t j = 0;
    for (T* combined = gradient.combined; j < w.size(); j += kLanes<T>) {
      store(block + j, unit * load<T>(combined + j) + pull * load<T>(raw + j));
      store(combined + j, Vec<T>{});
    }
    store(block + j, Vec<T>{});
    return finish_block(gradient.unit * gradient.slope_sum);
  }

  template <class M>
  [[gnu::noinline]] double precondition_some(const BatchGradient<M, T>& gradient, double alpha) {
    const auto& columns = preconditioner_->metric.coupling.columns;
    std::fill_n(scratch_.block.begin(), padded(columns.size() + 1), T{0});
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const double combined = std::exchange(gradient.combined[columns[i]], 0);
      scratch_.block[i] = static_cast<T>(gradient.unit * combined + alpha * w[columns[i]]);
    }
    return finish_block(gradient.unit * gradient.slope_sum);
  }

  double finish_block(double intercept_slope) {
    T* block = scratch_.block.data();
    if (spec_.fit_intercept) block[preconditioner_->coupled] = static_cast<T>(intercept_slope);
    return preconditioner_->apply_coupling(block, scratch_.whitened.data());
  }

  // Coupled columns have their penalty in the block's step, so they get the shrink back at once.
  [[gnu::noinline]] void shrink_and_move_coupled(double eta, double keep) {
    const auto& columns = preconditioner_->metric.coupling.columns;
    T* block = scratch_.block.data();
    if (spec_.fit_intercept) intercept -= eta * block[columns.size()];
    for (std::size_t i = 0; i < columns.size(); ++i) {
      block[i] = static_cast<T>((1 - keep) * w[columns[i]] - eta * block[i]);
    }
    w.shrink(keep);
    w.add(columns, block);
  }

  // Refunds come early while the steps are large, so that the excess stays small.
  void note_shrink(double keep) {
    constexpr double kLeastKept = 0.98;
    kept_ *= keep;
    if (++steps_since_refund_ >= preconditioner_->metric.refund_period || kept_ < kLeastKept) {
      refund_heavy_columns();
    }
  }

  // A column with r times the ordinary step was owed r times the shrink.
  [[gnu::noinline]] void refund_heavy_columns() {
    const T* relative = preconditioner_->relative_steps();
    const double excess = kept_ > 0 ? (1 - kept_) / kept_ : 0;
    const auto& columns = preconditioner_->metric.heavy_columns;
    for (const std::uint64_t j : columns) w.set(j, w[j] * (1 + excess * (1 - relative[j])));
    if (box_around_zero_)
      w.clip(*box_around_zero_, [&](auto visit) { std::ranges::for_each(columns, visit); });
    kept_ = 1;
    steps_since_refund_ = 0;
  }

  [[gnu::noinline]] void project_nonzeros() {
    w.change_nonzeros(scratch_.numbers, [&](std::span<double> weights) {
      if (all_finite(weights)) tailsgd::project(spec_.domain, weights);
    });
  }

  [[gnu::noinline]] void project_whole() {
    Buffer<double>& weights = scratch_.numbers;
    weights.resize(w.size());
    w.read(weights);
    if (!all_finite(weights)) return;  // the overflow must show in the scores
    if (preconditioner_->couples_all) {
      const Coupling& coupling = preconditioner_->metric.coupling;
      intercept += project_coupled(spec_.domain, coupling, weights, scratch_.unprojected);
    } else {
      tailsgd::project(spec_.domain, weights);
    }
    w.assign(weights);
    strayed_ = false;
  }

  const RunSpec& spec_;
  Scratch<T>& scratch_;
  double alpha_;
  std::shared_ptr<const Preconditioner<T>> preconditioner_;
  const Box* box_around_zero_ = nullptr;
  std::vector<double> intercept_sums_;
  double kept_ = 1;  // the product of the shrinks since the last refund
  std::uint64_t steps_since_refund_ = 0;
  std::uint64_t strayed_ = false;  // entries that no row touched may be outside the domain
};

}  // namespace tailsgd::TAILSGD_LEVEL
