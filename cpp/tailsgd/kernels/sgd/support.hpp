#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace tailsgd::TAILSGD_LEVEL {

// The columns that may be non-zero. A small Ball makes the scale fall so fast that folds are
// frequent, and an L1Ball moves every non-zero weight at each step. Neither must then cost O(d).
//
// There is a bit for each column, and one for each word of those, so the columns come out in order
// whatever order they went in. A run that was saved and restored thus adds them up the same way.
class Support {
 public:
  void forget() { known_ = false; }

  // Takes in the columns j for which for_each_column(visit) calls visit(j).
  template <class Columns>
  void insert(Columns for_each_column) {
    if (!known_) return;
    std::size_t count = 0;
    for_each_column([&](std::size_t j) { mark(j), ++count; });
    // After so many entries, a sweep of all the columns costs less than following more.
    known_ = (followed_ += count) < columns_.size() * kBits;
  }

  // Visits the set in order, or all `size` columns while it is not known.
  template <class Body>
  void for_each(std::size_t size, Body body) const {
    if (known_) {
      for_each_word([&](std::size_t word) { for_each_bit(columns_[word], word, body); });
    } else {
      for (std::size_t j = 0; j < size; ++j) body(j);
    }
  }

  // Visits the same columns, and keeps those for which `is_selected` is true.
  template <class Predicate>
  void keep(std::size_t size, Predicate is_selected) {
    if (!known_) {
      columns_.assign(size / kBits + 1, ~std::uint64_t{0});
      columns_.back() = (std::uint64_t{1} << size % kBits) - 1;
      used_words_.assign(columns_.size() / kBits + 1, 0);
      for (std::size_t j = 0; j < size; j += kBits) mark(j);
    }
    for_each_word([&](std::size_t word) {
      std::uint64_t kept = 0;
      for_each_bit(columns_[word], word,
                   [&](std::size_t j) { kept |= std::uint64_t{is_selected(j)} << j % kBits; });
      columns_[word] = kept;
      used_words_[word / kBits] ^= std::uint64_t{kept == 0} << word % kBits;
    });
    known_ = true, followed_ = 0;
  }

 private:
  static constexpr std::size_t kBits = 64;

  template <class Body>
  static void for_each_bit(std::uint64_t bits, std::size_t word, Body&& body) {
    for (; bits != 0; bits &= bits - 1) body(word * kBits + std::countr_zero(bits));
  }
  template <class Body>
  void for_each_word(Body body) const {
    for (std::size_t i = 0; i < used_words_.size(); ++i) for_each_bit(used_words_[i], i, body);
  }
  void mark(std::size_t j) {
    columns_[j / kBits] |= std::uint64_t{1} << j % kBits;
    used_words_[j / kBits / kBits] |= std::uint64_t{1} << j / kBits % kBits;
  }

  bool known_ = false;
  std::size_t followed_ = 0;  // entries, since the last keep()
  std::vector<std::uint64_t> columns_, used_words_;
};

}  // namespace tailsgd::TAILSGD_LEVEL
