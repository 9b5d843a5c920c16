// A weight vector and its running sums, all updated in O(the entries that change).
//
// w = scale·raw, so shrink() is O(1). Each sum is a LazySum, so accumulate() is O(1) too. fold()
// settles the sums and multiplies the scale in.
#pragma once

#include <cmath>

#include "tailsgd/domains.hpp"
#include "tailsgd/errors.hpp"
#include "tailsgd/kernels/rows.hpp"
#include "tailsgd/kernels/sgd/lazy_sum.hpp"

namespace tailsgd::TAILSGD_LEVEL {

template <class T>
class ScaledVector {
 public:
  ScaledVector(std::size_t weightings, bool tracks_norm)
      : tracks_norm_(tracks_norm), sums_(weightings) {}

  // Points the vector at its storage: entry j is raw[j·stride].
  void attach(T* raw, std::size_t size, std::size_t stride) {
    raw_ = raw, size_ = size, stride_ = stride;
    for (Sum& sum : sums_) sum.widen(size);
    support_.forget();
  }

  // While a window is open, a sparse step changes a weight and its correction. Stored side by side
  // they cost one cache miss and one store. Dense steps, attach() and fields() need them apart.
  bool paired() const { return !pairs_.empty(); }
  void set_paired(bool should_pair) {
    if (should_pair == paired()) return;
    Sum& sum = sums_[0];
    if (should_pair) {
      pairs_.resize(2 * size_);
      for (std::size_t j = 0; j < size_; ++j) pairs_[2 * j] = raw_[j];
      for (std::size_t j = 0; sum.correction.data && j < size_; ++j)
        pairs_[2 * j + 1] = sum.correction[j];
      home_ = std::exchange(raw_, pairs_.data());
      sum.correction = {raw_ + 1, stride_ = 2};
      sum.storage = Buffer<T>();
    } else {
      sum.open(size_);
      raw_ = home_, stride_ = 1;
      for (std::size_t j = 0; j < size_; ++j)
        raw_[j] = pairs_[2 * j], sum.storage[j] = pairs_[2 * j + 1];
      pairs_ = Buffer<T>();
    }
  }

  std::size_t size() const { return size_; }
  std::size_t stride() const { return stride_; }
  double scale() const { return scale_; }
  const T* raw() const { return raw_; }
  double operator[](std::size_t j) const { return scale_ * raw_[j * stride_]; }
  double squared_norm() const { return scale_ * scale_ * raw_squared_norm_; }  // if tracked

  void shrink(double factor) {
    // The sums lose about 1/scale of their precision.
    constexpr double kLeastScale = std::is_same_v<T, float> ? 1e-2 : 1e-4;
    scale_ *= factor;
    if (!(scale_ >= kLeastScale && scale_ <= 1)) [[unlikely]]
      fold();
  }

  // w += factor·row, with entry j also times steps[j] unless `steps` is null.
  template <class Value>
  void add(double factor, DenseRow<Value> row, const T* steps) {
    const double raw_factor = factor / scale_;
    const auto add_to = [&](T* to, T by) __attribute__((always_inline)) {
      if (steps == nullptr) return axpy(by, row, to);
      for_each_vector<T>(row.size, [&](std::size_t j, auto read) {
        store(to + j, load<T>(to + j) + by * (load<T>(steps + j) * read(row.values)));
      });
    };
    add_to(raw_, raw_factor);
    for (Sum& sum : sums_) {
      if (sum.coefficient != 0) add_to(sum.storage.data(), sum.coefficient * raw_factor);
    }
    if (tracks_norm_) raw_squared_norm_ = dot(DenseRow<T>{raw_, size_}, raw_);
    support_.forget();
    count_updates(1, row.size);
  }

  // w += factor·Σ factors[i]·(row i).
  template <class Value>
  void add(double factor, const DenseMatrix<Value>& matrix, std::span<const std::size_t> rows,
           const T* factors, const T* steps) {
    for (std::size_t i = 0; i < rows.size(); ++i) add(factor * factors[i], matrix[rows[i]], steps);
  }

  template <class Value, class Index>
  [[gnu::always_inline]] void add(double factor, const CsrMatrix<Value, Index>& matrix,
                                  std::span<const std::size_t> rows, const T* factors,
                                  const T* steps) {
    const double raw_factor = factor / scale_;
    std::size_t entries = 0;
    const auto changes = [&](auto step_of) {
      return [&, step_of](auto body) __attribute__((always_inline)) {
        entries = 0;
        for (std::size_t i = 0; i < rows.size(); ++i) {
          const auto row = matrix[rows[i]];
          for_each_entry(row, [&, by = static_cast<T>(raw_factor * factors[i])](
                                  std::size_t j, T x) { body(j, by, step_of(j) * x); });
          entries += row.size;
        }
      };
    };
    if (steps) {
      scatter(changes([steps](std::size_t j) { return steps[j]; }));
    } else {
      scatter(changes([](std::size_t) { return T{1}; }));
    }
    count_updates(rows.size(), entries);
  }

  // w[columns[i]] += changes[i].
  void add(std::span<const std::uint64_t> columns, const T* changes) {
    scatter([&, by = static_cast<T>(1 / scale_)](auto body) {
      for (std::size_t i = 0; i < columns.size(); ++i) body(columns[i], by, changes[i]);
    });
    count_updates(1, columns.size());
  }

  // Changes an entry that is not zero, or that the last add() touched.
  void set(std::size_t j, double value) {
    T& entry = raw_[j * stride_];
    const T change = static_cast<T>(value / scale_) - entry;
    raw_squared_norm_ += square_growth(entry, entry + change);
    entry = static_cast<T>(value / scale_);
    correct(j, change);
  }

  // Clips each column j for which for_each_column(visit) calls visit(j).
  template <class Columns>
  void clip(const Box& box, Columns for_each_column) {
    // Whether a weight is outside cannot be predicted, so each is rewritten.
    const auto clip_to = [&](auto lower, auto upper) __attribute__((always_inline)) {
      const Strided<T> raw = strided();
      const auto clip_one = [=](std::size_t j) {
        const T entry = raw[j];
        return (raw[j] = std::min(std::max(entry, lower(j)), upper(j))) - entry;
      };
      if (std::ranges::none_of(sums_, &Sum::coefficient)) return for_each_column(clip_one);
      if (sums_.size() == 1) {
        return for_each_column([=, to = sums_[0].correction,
                                by = static_cast<T>(sums_[0].coefficient)](std::size_t j) {
          to[j] += by * clip_one(j);
        });
      }
      for_each_column([&](std::size_t j) { correct(j, clip_one(j)); });
    };
    const double inverse = 1 / scale_;
    if (box.lower.size() == 1 && box.upper.size() == 1) {
      clip_to([bound = static_cast<T>(box.lower[0] * inverse)](std::size_t) { return bound; },
              [bound = static_cast<T>(box.upper[0] * inverse)](std::size_t) { return bound; });
    } else {
      clip_to([&](std::size_t j) { return static_cast<T>(box.lower_at(j) * inverse); },
              [&](std::size_t j) { return static_cast<T>(box.upper_at(j) * inverse); });
    }
  }

  void gather(std::span<const std::uint64_t> columns, Buffer<double>& out) const {
    out.resize(columns.size());
    for (std::size_t i = 0; i < columns.size(); ++i) out[i] = (*this)[columns[i]];
  }

  // Keeps only shares[i] of each column's move since gather().
  void pull_back(std::span<const std::uint64_t> columns, std::span<double> before,
                 std::span<const double> shares) {
    const double inverse = 1 / scale_;
    const Strided<T> raw = strided();
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const T moved = raw[columns[i]];
      raw[columns[i]] = static_cast<T>(moved + (1 - shares[i]) * (before[i] * inverse - moved));
      before[i] = raw[columns[i]] - moved;
    }
    for (const Sum& sum : sums_) {
      for (std::size_t i = 0; sum.coefficient != 0 && i < columns.size(); ++i) {
        sum.correction[columns[i]] += static_cast<T>(sum.coefficient * before[i]);
      }
    }
  }

  void accumulate(std::span<const double> weights) {
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == 0) continue;
      if (!sums_[i].correction.data) [[unlikely]]
        sums_[i].open(size_);
      sums_[i].coefficient += weights[i] * scale_;
    }
  }

  // Applies change(weights) to the weights that are not zero, in O(their number).
  template <class Change>
  void change_nonzeros(Buffer<double>& weights, Change change) {
    const Strided<T> raw = strided();
    std::size_t count = 0;
    weights.resize(size_ + 1);
    support_.for_each(size_, [&, scale = scale_, to = weights.data()](std::size_t j) {
      to[count] = scale * raw[j];
      count += raw[j] != 0;
    });
    change(std::span(weights).first(count));
    settle();
    support_.keep(size_, [raw, inverse = 1 / scale_, next = weights.data()](std::size_t j) mutable {
      const bool listed = raw[j] != 0;
      raw[j] = listed ? static_cast<T>(*next * inverse) : 0;
      next += listed;
      return raw[j] != 0;
    });
  }

  // The rest are O(d).

  void read(std::span<double> out) const {
    with_stride([&, scale = scale_](auto stride) {
      for (std::size_t j = 0; j < size_; ++j) out[j] = scale * raw_[j * stride];
    });
  }

  void assign(std::span<const double> w) {
    settle();
    support_.forget();
    scale_ = 1;
    raw_squared_norm_ = 0;
    with_stride([&](auto stride) {
      for (std::size_t j = 0; j < size_; ++j) raw_[j * stride] = static_cast<T>(w[j]);
    });
    for (std::size_t j = 0; tracks_norm_ && j < size_; ++j)
      raw_squared_norm_ += (*this)[j] * (*this)[j];
  }

  void add_sum(std::size_t weighting, std::span<double> to) const {
    sums_[weighting].add_to(to, strided(), size_);
  }
  void clear_sum(std::size_t weighting) { sums_[weighting].clear(size_); }

  // Everything but `raw`, which its owner shows.
  void fields(const std::string& prefix, const FieldVisitor& visit) {
    visit(prefix + "scale", std::span(&scale_, 1));
    visit(prefix + "squared_norm", std::span(&raw_squared_norm_, 1));
    visit(prefix + "updates", std::span(&updates_, 1));
    visit(prefix + "entries", std::span(&entries_, 1));
    for (std::size_t i = 0; i < sums_.size(); ++i)
      sums_[i].fields(message(prefix, "sum", i), size_, visit);
    support_.forget();
  }

 private:
  using Sum = LazySum<T>;

  Strided<T> strided() const { return {raw_, stride_}; }

  // Lets the O(d) loops of the usual layout vectorise.
  template <class Body>
  void with_stride(Body body) const {
    stride_ == 1 ? body(std::integral_constant<std::size_t, 1>{}) : body(stride_);
  }

  // Keeps the running sums as they were, after raw[j] has moved by `change`.
  void correct(std::size_t j, T change) {
    for (Sum& sum : sums_) {
      if (sum.coefficient != 0) sum.correction[j] += static_cast<T>(sum.coefficient) * change;
    }
  }

  static double square_growth(T before, T after) { return (after - before) * (after + before); }

  // for_each_change(body) calls body(j, by, x) for each change raw[j] += by·x.
  template <class Changes>
  [[gnu::always_inline]] void scatter(Changes for_each_change) {
    T* raw = raw_;
    const std::size_t stride = stride_;
    const bool shares_sweep = paired();
    using Pair = Vec<T, 16 / sizeof(T)>;
    const Pair both{1, shares_sweep ? static_cast<T>(sums_[0].coefficient) : 0};
    if (tracks_norm_) {
      // One entry at a time, so that a repeated column keeps the norm right.
      double growth = 0;
      if (shares_sweep) {
        for_each_change([&](std::size_t j, T by, T x) {
          const Pair before = load_pair(raw + 2 * j), after = before + by * both * x;
          store_pair(raw + 2 * j, after);
          growth += square_growth(before[0], after[0]);
        });
      } else {
        for_each_change([&](std::size_t j, T by, T x) {
          const T before = raw[j * stride];
          growth += square_growth(before, raw[j * stride] = before + by * x);
        });
      }
      raw_squared_norm_ += growth;
    } else if (shares_sweep) {
      for_each_change([=](std::size_t j, T by, T x) {
        store_pair(raw + 2 * j, load_pair(raw + 2 * j) + by * both * x);
      });
    } else if (stride == 1) {
      for_each_change([=](std::size_t j, T by, T x) { raw[j] += by * x; });
    } else {
      for_each_change([=](std::size_t j, T by, T x) { raw[j * stride] += by * x; });
    }
    for (Sum& sum : std::span(sums_).subspan(shares_sweep)) {
      if (sum.coefficient == 0) continue;
      for_each_change([to = sum.correction, coefficient = static_cast<T>(sum.coefficient)](
                          std::size_t j, T by, T x) { to[j] += by * coefficient * x; });
    }
    support_.insert([&](auto visit) { for_each_change([&](std::size_t j, T, T) { visit(j); }); });
  }

  // Settles as often as it can while that stays a small share of the work.
  void count_updates(std::size_t updates, std::size_t entries) {
    constexpr std::uint64_t kUpdates = 512, kSweeps = 128;
    updates_ += updates, entries_ += entries;
    if (updates_ < kUpdates || entries_ < kSweeps * size_) [[likely]]
      return;
    updates_ = entries_ = 0;
    settle();
  }

  [[gnu::noinline]] void settle() {
    for (Sum& sum : sums_) sum.settle(strided(), size_, support_);
  }

  // Entries far below the rounding of the largest become zero, which lets the support shrink.
  [[gnu::noinline]] void fold() {
    constexpr double kNegligible = 1e-30;
    settle();
    T largest = 0;
    support_.for_each(size_, [&, scale = scale_](std::size_t j) {
      T& entry = raw_[j * stride_];
      entry = static_cast<T>(entry * scale);
      largest = std::max(largest, std::abs(entry));
    });
    raw_squared_norm_ = squared_norm();
    scale_ = 1;

    support_.keep(size_, [&, least = static_cast<T>(kNegligible * largest)](std::size_t j) {
      T& entry = raw_[j * stride_];
      entry = std::abs(entry) < least ? 0 : entry;
      return entry != 0;
    });
  }

  T *raw_ = nullptr, *home_ = nullptr;  // `home_` is the owner's storage, while paired
  Buffer<T> pairs_;
  std::size_t size_ = 0, stride_ = 1;
  double scale_ = 1;
  bool tracks_norm_;
  double raw_squared_norm_ = 0;
  std::vector<Sum> sums_;
  std::uint64_t updates_ = 0, entries_ = 0;  // since the last timed settle()
  Support support_;
};

}  // namespace tailsgd::TAILSGD_LEVEL
