// Convex domains, each with its Euclidean projection.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <variant>
#include <vector>

namespace tailsgd {

struct Unconstrained {
  void project(std::span<double>) const {}
};

struct Ball {
  double radius;

  // What projection multiplies a vector by.
  double factor(double squared_norm) const {
    return squared_norm > radius * radius ? radius / std::sqrt(squared_norm) : 1.0;
  }
  void project(std::span<double> w) const;
};

struct Box {
  // Each side has one bound for all features, or one a feature.
  Box(std::vector<double> lower, std::vector<double> upper);

  std::vector<double> lower, upper;

  double lower_at(std::size_t j) const { return lower[lower.size() == 1 ? 0 : j]; }
  double upper_at(std::size_t j) const { return upper[upper.size() == 1 ? 0 : j]; }
  double clip(std::size_t j, double value) const {
    return std::clamp(value, lower_at(j), upper_at(j));
  }
  bool holds_zero() const { return std::ranges::max(lower) <= 0 && std::ranges::min(upper) >= 0; }
  void project(std::span<double> w) const;
};

struct L1Ball {
  double radius;
  void project(std::span<double> w) const;
};

// Non-negative vectors whose entries sum to `total`.
struct Simplex {
  double total;
  void project(std::span<double> w) const;
};

struct CustomDomain {
  std::function<void(std::span<double>)> project;
};

using Domain = std::variant<Unconstrained, Ball, Box, L1Ball, Simplex, CustomDomain>;

inline void project(const Domain& domain, std::span<double> w) {
  std::visit([&](const auto& set) { set.project(w); }, domain);
}

// Refuses a domain that does not suit vectors of this size.
void check_domain(const Domain& domain, std::size_t size);

}  // namespace tailsgd
