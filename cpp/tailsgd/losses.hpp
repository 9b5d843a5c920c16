// Losses of a score z and a target y, with scikit-learn's names and scaling.
//
// A loss gives its value, a subgradient in z (`slope`), its second derivative (`curvature`), and
// its convex conjugate in z at any slope that it can take. The line a·z − conjugate(a) lies below
// the loss everywhere, which is what every proof of accuracy rests on. kSmoothness bounds the
// curvature; it is infinite where the loss has a kink. Classifying losses take y = ±1.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>
#include <variant>

#include "tailsgd/elementary.hpp"

namespace tailsgd {

inline constexpr double kKinked = std::numeric_limits<double>::infinity();

struct Hinge {
  static constexpr std::string_view kName = "hinge";
  static constexpr bool kClassifies = true;
  static constexpr double kSmoothness = kKinked;

  double value(double z, double y) const { return std::max(1 - y * z, 0.0); }
  double slope(double z, double y) const { return y * z < 1 ? -y : 0; }
  double rate(double z, double y, double change) const {
    return y * z == 1 ? std::max(-y * change, 0.0) : slope(z, y) * change;
  }
  double curvature(double, double) const { return 0; }
  double conjugate(double a, double y) const { return a * y; }
};

struct SquaredHinge {
  static constexpr std::string_view kName = "squared_hinge";
  static constexpr bool kClassifies = true;
  static constexpr double kSmoothness = 2;

  double value(double z, double y) const { return Hinge{}.value(z, y) * Hinge{}.value(z, y); }
  double slope(double z, double y) const { return -2 * y * Hinge{}.value(z, y); }
  double curvature(double z, double y) const { return y * z < 1 ? 2 : 0; }
  double conjugate(double a, double y) const { return a * y + a * a / 4; }
};

struct LogLoss {
  static constexpr std::string_view kName = "log_loss";
  static constexpr bool kClassifies = true;
  static constexpr double kSmoothness = 0.25;

  [[gnu::always_inline]] double value(double z, double y) const {
    return std::max(-y * z, 0.0) + elementary::log1p_of_fraction(odds(z));
  }
  [[gnu::always_inline]] double slope(double z, double y) const {
    const double against = odds(z);
    return -y * (y * z > 0 ? against : 1) / (1 + against);
  }
  [[gnu::always_inline]] double curvature(double z, double) const {
    const double against = odds(z);
    return against / ((1 + against) * (1 + against));
  }
  [[gnu::always_inline]] double conjugate(double a, double y) const {
    const double p = std::abs(a * y);
    return p * elementary::log_of_positive(p) + (1 - p) * elementary::log_of_positive(1 - p);
  }
  [[gnu::always_inline]] double compute_probability(double z) const { return slope(z, -1); }
  [[gnu::always_inline]] double compute_log_probability(double z) const { return -value(z, 1); }

 private:
  // The odds against the likelier class, which cannot overflow.
  [[gnu::always_inline]] static double odds(double z) {
    return elementary::exp_of_negative(-std::abs(z));
  }
};

// The squared hinge, continued as a line below a margin of −1.
struct ModifiedHuber {
  static constexpr std::string_view kName = "modified_huber";
  static constexpr bool kClassifies = true;
  static constexpr double kSmoothness = 2;

  double value(double z, double y) const {
    return y * z < -1 ? -4 * y * z : SquaredHinge{}.value(z, y);
  }
  double slope(double z, double y) const { return std::clamp(SquaredHinge{}.slope(z, y), -4., 4.); }
  double curvature(double z, double) const { return std::abs(z) < 1 ? 2 : 0; }
  double conjugate(double a, double y) const { return SquaredHinge{}.conjugate(a, y); }
  double compute_probability(double z) const { return (std::clamp(z, -1.0, 1.0) + 1) / 2; }
  [[gnu::always_inline]] double compute_log_probability(double z) const {
    return z > -1 ? elementary::log_of_positive(compute_probability(z))
                  : -std::numeric_limits<double>::infinity();
  }
};

struct SquaredError {
  static constexpr std::string_view kName = "squared_error";
  static constexpr bool kClassifies = false;
  static constexpr double kSmoothness = 1;

  double value(double z, double y) const { return (z - y) * (z - y) / 2; }
  double slope(double z, double y) const { return z - y; }
  double curvature(double, double) const { return 1; }
  double conjugate(double a, double y) const { return a * y + a * a / 2; }
};

// The squared error, continued as a line past a residual of epsilon.
struct Huber {
  static constexpr std::string_view kName = "huber";
  static constexpr bool kClassifies = false;
  static constexpr double kSmoothness = 1;
  double epsilon;

  double value(double z, double y) const { return slope(z, y) * (z - y - slope(z, y) / 2); }
  double slope(double z, double y) const { return std::clamp(z - y, -epsilon, epsilon); }
  double curvature(double z, double y) const { return std::abs(z - y) < epsilon ? 1 : 0; }
  double conjugate(double a, double y) const { return SquaredError{}.conjugate(a, y); }
};

struct EpsilonInsensitive {
  static constexpr std::string_view kName = "epsilon_insensitive";
  static constexpr bool kClassifies = false;
  static constexpr double kSmoothness = kKinked;
  double epsilon;

  double value(double z, double y) const { return std::max(std::abs(z - y) - epsilon, 0.0); }
  double slope(double z, double y) const {
    return std::abs(z - y) > epsilon ? std::copysign(1.0, z - y) : 0;
  }
  double rate(double z, double y, double change) const {
    const bool leaves_tube = z - y == std::copysign(epsilon, change);
    return leaves_tube ? std::abs(change) : slope(z, y) * change;
  }
  double curvature(double, double) const { return 0; }
  double conjugate(double a, double y) const { return a * y + epsilon * std::abs(a); }
};

// The one-sided derivative of the loss as z moves by `change`. A loss with kinks gives its own.
template <class L>
double one_sided_rate(L loss, double z, double y, double change) {
  if constexpr (L::kSmoothness == kKinked) {
    return loss.rate(z, y, change);
  } else {
    return loss.slope(z, y) * change;
  }
}

// A loss whose minimiser gives a probability has the map from a score to P(y = +1), and its
// logarithm. The map satisfies P(−z) = 1 − P(z).
template <class L>
concept HasProbabilities = requires(L loss) { loss.compute_probability(0.0); };

using Loss = std::variant<Hinge, SquaredHinge, LogLoss, ModifiedHuber, SquaredError, Huber,
                          EpsilonInsensitive>;

// The loss with this name. Losses with no `epsilon` ignore it.
Loss make_loss(std::string_view name, double epsilon);

}  // namespace tailsgd
