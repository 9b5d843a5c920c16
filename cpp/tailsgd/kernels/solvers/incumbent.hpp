// The best model and the best lower bound that any solver has found.
#pragma once

#include <chrono>

#include "tailsgd/kernels/solvers/risk.hpp"

namespace tailsgd::TAILSGD_LEVEL {

class Incumbent {
 public:
  // Starts from a constant model, and from the bound that no loss is negative.
  Incumbent(const Risk& risk, const ExactSettings& settings)
      : design_(risk.design), settings_(settings), model_(design_.zeros()) {
    model_[design_.columns] = risk.baseline;
    value_ = risk.constant_model_loss(risk.baseline);
  }

  const Vector& model() const { return model_; }
  double value() const { return value_; }
  double gap() const { return value_ - lower_bound_; }
  double allowed_gap() const { return settings_.tolerance * value_; }
  // The share of the digits asked for that have been proven.
  double progress() const {
    return std::log(gap() / value_) / std::log(std::clamp(settings_.tolerance, 1e-16, 0.5));
  }
  bool is_close() const { return gap() <= allowed_gap() || value_ <= settings_.negligible_value; }
  bool is_last_iteration() const { return history_.size() == settings_.max_iteration_count; }
  bool finished() const { return is_close() || history_.size() > settings_.max_iteration_count; }

  // Both ignore an offer that is no better, or NaN.
  void offer_model(const Vector& model, double value) {
    if (!(value < value_)) return;
    model_ = model;
    value_ = value;
  }
  void offer_bound(double bound) {
    if (bound > lower_bound_ && std::isfinite(bound)) lower_bound_ = bound;
  }
  void correct_value(double value) { value_ = value; }

  void end_iteration() {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started_;
    history_.push_back({design_.passes(), elapsed.count(), value_, std::min(lower_bound_, value_)});
    if (settings_.observer) settings_.observer(history_.back());
    design_.interrupt->check();
  }

  const std::vector<Checkpoint>& get_history() const { return history_; }

 private:
  const Design& design_;
  const ExactSettings& settings_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Vector model_;
  double value_, lower_bound_ = 0;
  std::vector<Checkpoint> history_;
};

}  // namespace tailsgd::TAILSGD_LEVEL
