// The endless sequence of rows that a run visits, as a pure function of a seed, in O(1) memory.
//
// Small data is shuffled uniformly. Large data is cut into equal stretches, the strata, and each of
// those into runs of neighbouring rows. A window takes one random run from every stratum and deals
// their rows out in turn. Neighbours share cache lines and memory pages, yet consecutive visits
// come from all over the data, so rows sorted by label or by time are well mixed. Either way, an
// epoch visits each row exactly once.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tailsgd {

// `mirrored` shuffles the even epochs, and plays each backwards as the next. A row that came early,
// when steps were larger, then comes late, which cancels most of the noise of the order.
// `streaming` is the same with a few long runs at a time, which the processor's prefetcher can
// follow. It hardly mixes, so it is for rows that are stored in no order.
enum class Sampling { shuffle, mirrored, streaming, iid, cyclic };

class RowOrder {
 public:
  RowOrder(std::size_t rows, Sampling sampling, std::uint64_t seed, std::uint64_t first_visit);

  // Writes the rows of the next visits.
  void next(std::span<std::size_t> out);

  // Whether the visits read a few long stretches of memory, and so need no prefetching.
  bool streams() const {
    return sampling_ == Sampling::cyclic ||
           (sampling_ == Sampling::streaming && rows_ > kLargestUniform);
  }

 private:
  static constexpr std::size_t kLargestUniform = 16'384;

  template <class Layout>
  std::uint64_t deal_strata(std::uint64_t key, std::uint64_t place);
  void deal_window();
  std::uint64_t deal_window(std::uint64_t key, std::uint64_t place);
  template <class Layout>
  void deal_runs(std::uint64_t key, std::size_t window, std::size_t rotation);
  void deal_leftovers(std::uint64_t key, std::size_t strata, std::size_t run, std::size_t rotation);

  std::size_t rows_;
  Sampling sampling_;
  std::uint64_t key_, visit_;
  std::vector<std::size_t> window_;  // the shuffled rows of visits from window_start_ on
  std::uint64_t window_start_ = 0;
};

}  // namespace tailsgd
