#include "tailsgd/sgd/row_order.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "tailsgd/parallel.hpp"
#include "tailsgd/random.hpp"

namespace tailsgd {
namespace {

// What each draw of an epoch's key is for.
enum Draw : std::uint64_t { kRotation, kPermutation, kOffsets, kWindows };

template <std::size_t kStrataCount, std::size_t kRunLength>
struct Strata {
  static constexpr std::size_t kStrata = kStrataCount, kRun = kRunLength, kWindow = kStrata * kRun;
};
using Mixing = Strata<32, 16>;
using Streaming = Strata<4, 256>;

// A keyed permutation of 0..count − 1: a Feistel network on the next even number of bits, applied
// again until the result is in range.
std::uint64_t permute(std::uint64_t index, std::uint64_t count, std::uint64_t key) {
  constexpr std::uint64_t kRounds = 4;
  const auto half = (std::bit_width(count - 1) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      const std::uint64_t right = index & mask;
      index = right << half | ((index >> half ^ random_bits(key, right * kRounds + round)) & mask);
    }
  } while (index >= count);
  return index;
}

// (first + second) mod count, for numbers below count.
std::size_t wrapped_sum(std::size_t first, std::size_t second, std::size_t count) {
  return std::min(first + second, first + second - count);
}

}  // namespace

RowOrder::RowOrder(std::size_t rows, Sampling sampling, std::uint64_t seed,
                   std::uint64_t first_visit)
    : rows_(rows), sampling_(sampling), key_(random_bits(seed, 0)), visit_(first_visit) {}

void RowOrder::next(std::span<std::size_t> out) {
  if (sampling_ == Sampling::iid) {
    for (std::size_t& row : out) row = below(rows_, random_bits(key_, visit_++));
    return;
  }
  while (!out.empty()) {
    std::size_t count;
    if (sampling_ == Sampling::cyclic) {
      count = std::min<std::size_t>(out.size(), rows_ - visit_ % rows_);
      std::iota(out.begin(), out.begin() + count, visit_ % rows_);
    } else {
      if (visit_ - window_start_ >= window_.size()) deal_window();
      count = std::min<std::size_t>(out.size(), window_start_ + window_.size() - visit_);
      std::copy_n(window_.begin() + (visit_ - window_start_), count, out.begin());
    }
    visit_ += count;
    out = out.subspan(count);
  }
}

void RowOrder::deal_window() {
  const std::uint64_t epoch = visit_ / rows_, place = visit_ % rows_;
  if (sampling_ != Sampling::shuffle && epoch % 2 == 1) {
    const std::uint64_t first = deal_window(random_bits(key_, epoch - 1), rows_ - 1 - place);
    // The windows come in reverse. Reversing a small one's rows too would only slow the reads.
    if (window_.size() == rows_) std::ranges::reverse(window_);
    window_start_ = (epoch + 1) * rows_ - first - window_.size();
  } else {
    window_start_ = epoch * rows_ + deal_window(random_bits(key_, epoch), place);
  }
}

// Deals the window around this place of the epoch with this key, and returns its first place.
std::uint64_t RowOrder::deal_window(std::uint64_t key, std::uint64_t place) {
  if (rows_ <= kLargestUniform) {
    window_.resize(rows_);
    std::iota(window_.begin(), window_.end(), 0);
    RandomStream(key).shuffle(window_);
    return 0;
  }
  return streams() ? deal_strata<Streaming>(key, place) : deal_strata<Mixing>(key, place);
}

template <class Layout>
std::uint64_t RowOrder::deal_strata(std::uint64_t key, std::uint64_t place) {
  // Each epoch rotates the data, so that runs and strata begin at other rows.
  const std::size_t rotation = below(rows_, random_bits(key, kRotation));
  if (place / Layout::kWindow < rows_ / Layout::kWindow) {
    deal_runs<Layout>(key, place / Layout::kWindow, rotation);
  } else {
    deal_leftovers(key, Layout::kStrata, Layout::kRun, rotation);
  }
  return place - place % Layout::kWindow;
}

template <class Layout>
void RowOrder::deal_runs(std::uint64_t key, std::size_t window, std::size_t rotation) {
  constexpr std::size_t kStrata = Layout::kStrata, kRun = Layout::kRun;
  const std::size_t windows = rows_ / Layout::kWindow;
  const std::size_t run = permute(window, windows, random_bits(key, kPermutation));
  RandomStream offsets(random_bits(key, kOffsets)), random(random_bits(key, kWindows + window));
  std::array<std::size_t, kStrata> starts;
  for (std::size_t stratum = 0; stratum < kStrata; ++stratum) {
    const std::size_t offset = kRun * wrapped_sum(run, offsets.below(windows), windows);
    starts[stratum] = wrapped_sum(part_of(rows_, kStrata, stratum).begin + offset, rotation, rows_);
  }
  random.shuffle(starts);
  // A short run begins at a random row of its own, or labels that alternate would not be mixed.
  std::array<std::size_t, kStrata> turns{};
  for (std::size_t& turn : turns) turn = streams() ? 0 : random.bits();
  window_.resize(Layout::kWindow);
  for (std::size_t i = 0; i < kRun; ++i) {
    for (std::size_t s = 0; s < kStrata; ++s) {
      window_[i * kStrata + s] = starts[s] + (turns[s] + i) % kRun;
    }
  }
  if (std::ranges::max(starts) + kRun <= rows_) return;
  for (std::size_t& row : window_) row %= rows_;
}

// The rows at the end of each stratum that make no whole run.
void RowOrder::deal_leftovers(std::uint64_t key, std::size_t strata, std::size_t run,
                              std::size_t rotation) {
  const std::size_t windows = rows_ / (strata * run);
  window_.clear();
  for (std::size_t stratum = 0; stratum < strata; ++stratum) {
    const Range range = part_of(rows_, strata, stratum);
    for (std::size_t row = range.begin + run * windows; row < range.end; ++row) {
      window_.push_back(wrapped_sum(row, rotation, rows_));
    }
  }
  RandomStream(random_bits(key, kWindows + windows)).shuffle(window_);
}

}  // namespace tailsgd
