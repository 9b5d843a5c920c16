#include "tailsgd/domains.hpp"

#include <numeric>

#include "tailsgd/errors.hpp"

namespace tailsgd {
namespace {

// These loops run at every step of a fit. Two lanes are what every processor has, and several
// chains of them hide the latency of the additions.
using Two = double __attribute__((vector_size(16)));
constexpr std::size_t kChains = 4;

// Calls body(chain, entries) on all of w, two at a time. An odd end is filled with `neutral`.
template <class Body>
void for_each_two(std::span<const double> w, double neutral, Body body) {
  std::size_t j = 0;
  for (; j + 2 * kChains <= w.size(); j += 2 * kChains) {
    for (std::size_t c = 0; c < kChains; ++c) body(c, Two{w[j + 2 * c], w[j + 2 * c + 1]});
  }
  for (; j < w.size(); j += 2) body(0, Two{w[j], j + 1 < w.size() ? w[j + 1] : neutral});
}

double total_of(const Two (&chains)[kChains]) {
  const Two all = (chains[0] + chains[1]) + (chains[2] + chains[3]);
  return all[0] + all[1];
}

constexpr auto kMagnitude = [](auto entry) { return entry > -entry ? entry : -entry; };

template <class Size>
double largest(std::span<const double> w, Size size) {
  Two tops[kChains];
  std::ranges::fill(tops, size(Two{w[0], w[0]}));
  for_each_two(w, w[0],
               [&](std::size_t c, Two x) { tops[c] = size(x) > tops[c] ? size(x) : tops[c]; });
  double top = tops[0][0];
  for (const Two chain : tops) top = std::max({top, chain[0], chain[1]});
  return top;
}

// The θ with Σ max(height(wⱼ) − θ, 0) = total. The sum is convex and piecewise linear in θ, so
// Newton's method from the left reaches it exactly, in a few O(d) sweeps (Michelot, 1986).
// Heights are measured from the top, so that `total` is not lost in the rounding of large entries.
template <class Height>
double water_level(std::span<const double> w, double total, Height height, double level) {
  while (true) {
    Two sums[kChains] = {}, counts[kChains] = {};
    for_each_two(w, NAN, [&](std::size_t c, Two x) {
      const auto above = height(x) > level;
      sums[c] += above ? height(x) : 0;
      counts[c] += above ? Two{1, 1} : 0;
    });
    const double next = (total_of(sums) - total) / total_of(counts);
    if (!(next > level)) return level;
    level = next;
  }
}

}  // namespace

void Ball::project(std::span<double> w) const {
  const double squared_norm = std::transform_reduce(w.begin(), w.end(), w.begin(), 0.0);
  if (!std::isnormal(squared_norm)) {  // the squares left the range of doubles, so rescale first
    const double top = largest(w, kMagnitude);
    double squares = 0;
    for (const double entry : w) squares += entry / top * (entry / top);
    const double top_on_sphere = radius / std::sqrt(squares);
    if (!(top > top_on_sphere)) return;
    for (double& entry : w) entry = entry / top * top_on_sphere;
    return;
  }
  const double by = factor(squared_norm);
  for (double& entry : w) entry *= by;
}

Box::Box(std::vector<double> lowest, std::vector<double> highest)
    : lower(std::move(lowest)), upper(std::move(highest)) {
  if (lower.empty() || upper.empty()) refuse("a Box needs a lower and an upper bound");
}

void Box::project(std::span<double> w) const {
  for (std::size_t j = 0; j < w.size(); ++j) w[j] = clip(j, w[j]);
}

void L1Ball::project(std::span<double> w) const {
  Two norms[kChains] = {};
  for_each_two(w, 0, [&](std::size_t c, Two x) { norms[c] += kMagnitude(x); });
  if (total_of(norms) <= radius) return;
  const double top = largest(w, kMagnitude);
  const auto height = [top](auto entry) { return kMagnitude(entry) - top; };
  const double level = water_level(w, radius, height, -std::min(radius, top));
  for (double& entry : w) entry = std::copysign(std::max(height(entry) - level, 0.0), entry);
}

void Simplex::project(std::span<double> w) const {
  const auto height = [top = largest(w, std::identity{})](auto entry) { return entry - top; };
  const double level = water_level(w, total, height, -total);
  for (double& entry : w) entry = std::max(height(entry) - level, 0.0);
}

void check_domain(const Domain& domain, std::size_t size) {
  if (size == 0) refuse("the weight vector has no entries");
  const Box* box = std::get_if<Box>(&domain);
  if (box == nullptr) return;
  for (const std::size_t bounds : {box->lower.size(), box->upper.size()}) {
    if (bounds != 1 && bounds != size)
      refuse("the Box has ", bounds, " bounds for ", size, " features");
  }
}

}  // namespace tailsgd
