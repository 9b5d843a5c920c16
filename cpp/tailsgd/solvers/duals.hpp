// The losses as the exact solvers see them, through their conjugates.
//
// Each row has a dual variable a, a slope that its loss can take. Both solvers move it towards
//   argmax over a′ of  a′·z − conjugate(a′) − (stiffness/2)·(a′ − a)².
// With stiffness sᵢ‖xᵢ‖²/alpha that is a step of dual coordinate ascent. With any other it is the
// slope at z of the loss's augmented Lagrangian, and with none it is the slope of the loss itself.
#pragma once

#include "tailsgd/losses.hpp"

namespace tailsgd {

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

struct Derivatives {
  double slope, curvature;
};

// A step of coordinate ascent, with an estimate of the row's share of the duality gap before it:
// loss(z) + conjugate(a) − a·z.
struct DualUpdate {
  double dual, gap;
};

// conjugate(a) = a·y + tube·|a| + (softness/2)·a², for a within `reach` of −lean·y. That is every
// loss but the logistic. Nothing here branches, since no test on a row can be predicted.
struct QuadraticDual {
  double lean, step_scale, softness, tube;

  // Slopes up to `steepest`: for a classifier against the label's sign, and otherwise of both.
  static QuadraticDual of(bool classifies, double steepest, double softness, double tube = 0) {
    return {classifies ? steepest / 2 : 0, classifies ? steepest / 2 : steepest, softness, tube};
  }

  // How far the residual z − y can move before a should; negative if a should move already.
  double slack(double a, double residual, double y) const {
    using Pair = double __attribute__((vector_size(16)));
    constexpr Pair kSides{1, -1};  // a may fall, or rise
    const Pair outward = kSides * a, ends = kSides * (-lean * y) - step_scale;
    const Pair edges = outward > 0 ? Pair{tube, tube} : Pair{-tube, -tube};
    const Pair room = kSides * (residual - softness * a) - edges;
    const Pair open = outward <= ends ? Pair{kUnbounded, kUnbounded} : room;
    return std::min(open[0], open[1]);
  }

  // The nearest slope that the loss can take.
  double clip(double a, double y) const {
    return clamp(a, -lean * y - step_scale, -lean * y + step_scale);
  }

  // The maximiser, and its derivative in z.
  Derivatives smoothed(double a, double residual, double y, double stiffness) const {
    const double lowest = -lean * y - step_scale, highest = -lean * y + step_scale;
    const double penalty_slope = residual + stiffness * a, give = 1 / (softness + stiffness);
    const double free = (penalty_slope - clamp(penalty_slope, -tube, tube)) * give;
    const bool moves = (free > lowest) & (free < highest) & (std::abs(penalty_slope) >= tube);
    return {clamp(free, lowest, highest), moves ? give : 0};
  }

  DualUpdate ascend(double a, double residual, double y, double stiffness) const {
    constexpr double kNearlyNone = 1e-100;
    const double goal = smoothed(a, residual, y, kNearlyNone).slope;
    const double gap =
        (goal - a) * (residual - softness * (goal + a) / 2) - tube * (std::abs(goal) - std::abs(a));
    return {smoothed(a, residual, y, stiffness).slope, gap};
  }

 private:
  static double clamp(double x, double lowest, double highest) {
    const double raised = x > lowest ? x : lowest;
    return raised < highest ? raised : highest;
  }
};

// The logistic loss is smooth, so Newton's method needs no stiffness, and no dual ever rests.
struct LogisticDual {
  double slack(double, double, double) const { return -kUnbounded; }
  double clip(double a, double y) const { return -y * std::clamp(-y * a, 0.0, 1.0); }

  [[gnu::always_inline]] Derivatives smoothed(double, double residual, double y, double) const {
    const double slope = LogLoss{}.slope(residual + y, y);
    return {slope, curvature_at(slope)};
  }

  // The maximiser has no closed form. This maximises a lower bound, from the loss's greatest
  // curvature between a and the slope at z, so it always ascends and is exact in the limit.
  [[gnu::always_inline]] DualUpdate ascend(double a, double residual, double y,
                                           double stiffness) const {
    const double goal = LogLoss{}.slope(residual + y, y);
    const double from = std::abs(a), to = std::abs(goal);
    const double nearest_half = std::min(std::max(0.5, std::min(from, to)), std::max(from, to));
    const double curvature = curvature_at(nearest_half) + std::numeric_limits<double>::min();
    return {a + (goal - a) / (1 + stiffness * curvature),
            (goal - a) * (goal - a) / (2 * curvature)};
  }

 private:
  static double curvature_at(double slope) { return std::abs(slope) * (1 - std::abs(slope)); }
};

// Stands for no limit on the slope. It is finite so that half of it less half of it is zero.
inline constexpr double kAnySlope = 0x1p1000;

inline QuadraticDual dual_of(Hinge) { return QuadraticDual::of(true, 1, 0); }
inline QuadraticDual dual_of(SquaredHinge) { return QuadraticDual::of(true, kAnySlope, 0.5); }
inline QuadraticDual dual_of(ModifiedHuber) { return QuadraticDual::of(true, 4, 0.5); }
inline QuadraticDual dual_of(SquaredError) { return QuadraticDual::of(false, kAnySlope, 1); }
inline QuadraticDual dual_of(Huber loss) { return QuadraticDual::of(false, loss.epsilon, 1); }
inline QuadraticDual dual_of(EpsilonInsensitive loss) {
  return QuadraticDual::of(false, 1, 0, loss.epsilon);
}
inline LogisticDual dual_of(LogLoss) { return {}; }

using Dual = std::variant<QuadraticDual, LogisticDual>;

inline Dual make_dual(const Loss& loss) {
  return std::visit([](auto typed) { return Dual(dual_of(typed)); }, loss);
}

// The stiffness at which residuals of this scale have curvature, or 0 if they have it already. The
// Huber loss is in effect kinked where most residuals exceed its epsilon.
inline double choose_stiffness(const Loss& loss, double residual_scale) {
  constexpr double kMaxSmoothRatio = 3, kMaxStiffness = 1e100;
  if (const Huber* huber = std::get_if<Huber>(&loss)) {
    const double ratio = residual_scale / huber->epsilon;
    return ratio > kMaxSmoothRatio ? std::min(ratio, kMaxStiffness) : 0;
  }
  const bool is_kinked = std::visit([](auto typed) { return typed.kSmoothness == kKinked; }, loss);
  return is_kinked ? residual_scale : 0;
}

}  // namespace tailsgd
