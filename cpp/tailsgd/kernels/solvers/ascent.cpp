// Dual coordinate ascent (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008) on a working set.
//
// The model is always w = −Σ shareᵢ·aᵢ·xᵢ/alpha, and a step maximises the dual objective in one aᵢ.
// A round sweeps the working set in random orders, dropping rows whose dual rests far from moving.
// It ends with one pass over all rows, which measures the gap and chooses the next working set.
// That pass scores a tail average of the round's models, which is far closer to the optimum than
// the last of them.
//
// An intercept constrains the duals to sum to zero. It acts as the weight of a constant feature,
// whose penalty is centred on its latest value after each sweep: the method of multipliers.
#include "tailsgd/kernels/solvers/methods.hpp"
#include "tailsgd/random.hpp"

namespace tailsgd::TAILSGD_LEVEL {
namespace {

// Steps are this much longer than the exact ones. Anything below 2 still ascends. A row of
// nearly zero length is exempt: above 4/3, the intercept and its multiplier would oscillate on it.
constexpr double kOverRelaxation = 1.4;
// The squared constant feature, over a row's. More would slow each step; less, the intercept.
constexpr double kConstantFraction = 0.03;
// A round's sweeps cost a few passes, plus this share of all the passes so far.
// The cap makes the work of max_iter rounds linear in max_iter.
constexpr double kRoundGrowth = 0.05, kMaxRoundPasses = 100;
// Lets an empty row's dual jump to its bound without a division by zero.
constexpr double kMinStiffness = 1e-100;

template <class T>
double squared_norm(DenseRow<T> row, Vector&) {
  return sum_of_squares<double>(row.values, row.size);
}

// `zeros` is scratch, for rows that may repeat a column.
template <class T, class Index>
double squared_norm(SparseRow<T, Index> row, Vector& zeros) {
  Index unordered = 0;
  for (std::size_t i = 1; i < row.size; ++i) unordered |= row.columns[i] <= row.columns[i - 1];
  if (!unordered) return squared_norm(DenseRow<T>{row.values, row.size}, zeros);
  axpy(1.0, row, zeros.data());
  const double result = dot(row, zeros.data());
  for_each_entry(row, [&](std::size_t j, T) { zeros[j] = 0; });
  return result;
}

// Prefetches rows that are visited in a random order.
template <class M>
class ReadAhead {
 public:
  explicit ReadAhead(const M& matrix)
      : matrix_(matrix),
        row_bytes_(matrix.entries() / matrix.rows * sizeof(*matrix.values)),
        distance_(std::clamp<std::size_t>(kMaxByteCount / (row_bytes_ + 1), 1, 8)) {}

  // upcoming(k) is the row that comes k visits from now.
  template <class Upcoming>
  [[gnu::always_inline]] void operator()(Upcoming upcoming) const {
    const auto row = matrix_[upcoming(distance_)];
    if constexpr (M::kSparse) prefetch(matrix_.row_starts + upcoming(2 * distance_));
    if (row_bytes_ > 3 * kCacheLine) return prefetch(row, kMaxByteCount);
    // A loop over a short row's lines would cost a misprediction.
    spread<4>(row.values, row.size);
    if constexpr (M::kSparse) spread<2>(row.columns, row.size);
  }

 private:
  static constexpr std::size_t kMaxByteCount = 2048;

  template <std::size_t kPrefetchCount, class T>
  [[gnu::always_inline]] static void spread(const T* first, std::size_t size) {
    for (std::size_t k = 0; k < kPrefetchCount; ++k)
      prefetch(first + size * k / (kPrefetchCount - 1));
  }

  const M& matrix_;
  std::size_t row_bytes_, distance_;
};

// All that a step needs besides the row, in one place so that a sweep reads it in order.
struct Coordinate {
  std::size_t row;
  double dual, target;
  double step_scale;  // shareᵢ/alpha
  double stiffness;   // step_scale·‖xᵢ‖², or zero until a step needs it
};

struct SweepTotals {
  double gap = 0;  // the sum of the rows' gaps, each as the sweep met it
  double squared_violations = 0;
  std::size_t steps = 0;
};

class Ascent final : public Method {
 public:
  Ascent(Risk& risk, Incumbent& incumbent, Vector duals, double max_passes)
      : risk_(risk),
        incumbent_(incumbent),
        max_passes_(max_passes),
        design_(risk.design),
        constant_(risk.fit_intercept ? kConstantFraction * risk.typical_row.norm + risk.alpha : 0),
        model_(design_.zeros()),
        average_(design_.zeros()),
        zeros_(design_.zeros()),
        duals_(std::move(duals)),
        stiffnesses_(design_.per_row()),
        residuals_(design_.per_row()),
        near_(risk.spread) {
    if (std::ranges::any_of(duals_, kNotZero)) {
      add_scaled(-1 / risk.alpha, risk.combine(duals_).data(), model_.data(), design_.columns + 1);
      imbalance_ = model_[design_.columns];
    }
    model_[design_.columns] = incumbent.model()[design_.columns];
    set_.reserve(design_.rows);
    choose_set([](std::size_t) { return true; });
  }

  void iterate() override {
    // Where no row ever leaves the set, a full pass is needed less often.
    const double last_pass = design_.passes() + (drops_rows_ ? 3 : 4) +
                             std::min(kRoundGrowth * design_.passes(), kMaxRoundPasses);
    // Past this, rows outside the set may matter more. The last term makes each round go further.
    double small_gap =
        std::min(std::max(incumbent_.allowed_gap(), incumbent_.gap() / 30), totals_.gap / 4);
    // With every row in the set, the proven gap falls in step with the sweeps' own.
    if (!drops_rows_ && std::isfinite(totals_.gap))
      small_gap =
          std::max(small_gap, 0.7 * totals_.gap * incumbent_.allowed_gap() / incumbent_.gap());
    snapshots_ = 0;
    do {
      sweep();
    } while (design_.passes() < last_pass && totals_.gap > std::max(small_gap, 0.0));
    if (unseen_rows_ > 0 || snapshots_ == 0) take_snapshot();
    for (const Coordinate& coordinate : set_) write_back(coordinate);
    measure();
    if (incumbent_.finished()) return;
    std::visit(
        [&](const auto dual) {
          choose_set([&](std::size_t row) {
            return !(dual.slack(duals_[row], residuals_[row], risk_.targets[row]) > near_);
          });
        },
        risk_.dual);
  }

  bool is_exhausted() const override {
    constexpr double kFreeFraction = 0.2;  // of the passes, which need no progress to show
    return design_.passes() >= max_passes_ * (kFreeFraction + incumbent_.progress());
  }

  const Vector& get_duals() const override { return duals_; }

 private:
  void activate(std::size_t row) {
    set_.emplace_back();
    insert_at_random(set_.size() - 1, {row, duals_[row], risk_.targets[row],
                                       risk_.shares[row] / risk_.alpha, stiffnesses_[row]});
  }

  void write_back(const Coordinate& coordinate) {
    duals_[coordinate.row] = coordinate.dual;
    stiffnesses_[coordinate.row] = coordinate.stiffness;
  }

  // Grows the shuffled prefix of the set from `count` coordinates (Fisher–Yates, inside out).
  [[gnu::always_inline]] void insert_at_random(std::size_t count, const Coordinate& coordinate) {
    constexpr std::size_t kAhead = 8;
    const auto draw_index = [&](std::size_t size) {
      return below(size + 1, random_bits(key_, size));
    };
    const std::size_t index = draw_index(count);
    prefetch(set_.data() + std::min(draw_index(count + kAhead), count), sizeof(Coordinate));
    set_[count] = set_[index];
    set_[index] = coordinate;
  }

  void sweep() {
    // A snapshot costs O(d), so it follows several times as many entries.
    constexpr std::size_t kSnapshots = 32, kEntriesPerColumn = 4, kEntriesPerCheck = 1 << 20;
    const std::size_t row_entries = entry_count(design_.matrix) / design_.rows + 1;
    const std::size_t count = set_.size();
    const std::size_t chunk = 1 + std::min(count / kSnapshots, kEntriesPerCheck / row_entries);
    totals_ = {};
    kept_ = 0;
    key_ = keys_.bits();
    for (std::size_t first = 0; first < count; first += chunk) {
      const Range range{first, std::min(first + chunk, count)};
      std::visit([&](const auto& matrix, auto dual) { step_through(matrix, dual, range); },
                 design_.matrix, risk_.dual);
      unseen_rows_ += range.size();
      if (unseen_rows_ * row_entries >= kEntriesPerColumn * design_.columns) take_snapshot();
      design_.interrupt->check();
    }
    set_.resize(kept_);
    design_.count_rows(count);
    model_[design_.columns] += constant_ * imbalance_;
    if (totals_.steps == 0) return;
    near_ = std::sqrt(totals_.squared_violations / static_cast<double>(totals_.steps));
  }

  template <class M, class Form>
  [[gnu::noinline]] void step_through(const M matrix, const Form dual, Range range) {
    const ReadAhead<M> read_ahead(matrix);
    const std::size_t last = set_.size() - 1;
    double* const w = model_.data();
    double intercept = w[matrix.columns];
    SweepTotals totals = totals_;
    for (std::size_t i = range.begin; i < range.end; ++i) {
      read_ahead([&](std::size_t ahead) { return set_[std::min(i + ahead, last)].row; });
      Coordinate c = set_[i];
      const auto row = matrix[c.row];
      const double residual = dot(row, w) + (intercept - c.target);
      const double slack = dual.slack(c.dual, residual, c.target);
      if (slack > near_) {
        write_back(c);
        continue;
      }
      if (slack < 0) {
        if (c.stiffness == 0) {
          const double relaxed = (squared_norm(row, zeros_) + constant_) / kOverRelaxation;
          c.stiffness = c.step_scale * std::max(relaxed, constant_) + kMinStiffness;
        }
        const auto [next, gap] = dual.ascend(c.dual, residual, c.target, c.stiffness);
        const double step = next - c.dual, factor = -c.step_scale * step;
        totals.gap += risk_.alpha * c.step_scale * gap;
        c.dual = next;
        axpy(factor, row, w);
        intercept += constant_ * factor;
        imbalance_ += factor;
        totals.squared_violations += slack * slack;
        ++totals.steps;
      }
      insert_at_random(kept_++, c);
    }
    w[matrix.columns] = intercept;
    totals_ = totals;
  }

  // Polynomial-decay averaging, in which snapshot t has a weight of about tᵖ.
  void take_snapshot() {
    constexpr double kPower = 3;
    unseen_rows_ = 0;
    const double weight = (kPower + 1) / (static_cast<double>(++snapshots_) + kPower);
    for (std::size_t j = 0; j <= design_.columns; ++j) {
      average_[j] += weight * (model_[j] - average_[j]);
    }
  }

  void measure() {
    risk_.find_residuals(average_, residuals_);
    incumbent_.offer_model(average_, risk_.penalty(average_) + risk_.mean_loss(residuals_));
    Vector combined = design_.zeros();
    add_scaled(-risk_.alpha, model_.data(), combined.data(), design_.columns);
    incumbent_.offer_bound(risk_.lower_bound(duals_, combined, nullptr));
    incumbent_.end_iteration();
  }

  // Rows are picked a block at a time, without a branch.
  template <class Predicate>
  void choose_set(Predicate is_selected) {
    constexpr std::size_t kBlock = 1024;
    set_.clear();
    key_ = keys_.bits();
    for (std::size_t first = 0; first < design_.rows; first += kBlock) {
      std::size_t chosen[kBlock], count = 0;
      for (std::size_t row = first; row < std::min(first + kBlock, design_.rows); ++row) {
        chosen[count] = row;
        count += int{is_selected(row)} & (risk_.shares[row] > 0);
      }
      for (std::size_t i = 0; i < count; ++i) activate(chosen[i]);
      design_.interrupt->check();
    }
  }

  Risk& risk_;
  Incumbent& incumbent_;
  const double max_passes_;
  Design& design_;
  const double constant_;  // the constant feature, squared
  const bool drops_rows_ = std::holds_alternative<QuadraticDual>(risk_.dual);
  Vector model_, average_, zeros_;
  Vector duals_, stiffnesses_, residuals_;  // one a row; the set's own copies are newer
  Buffer<Coordinate> set_;
  RandomStream keys_{0};
  std::uint64_t key_ = keys_.bits();  // of the order being built
  std::size_t kept_ = 0, snapshots_ = 0;
  std::size_t unseen_rows_ = 0;  // visited since the last snapshot
  double imbalance_ = 0;         // −Σ shareᵢ·aᵢ/alpha
  SweepTotals totals_{.gap = kUnbounded};
  // Rows with less slack than this stay in the set. It is the last sweep's typical violation.
  double near_;
};

}  // namespace

std::unique_ptr<Method> make_coordinate_ascent(Risk& risk, Incumbent& incumbent, Vector duals,
                                               double max_passes) {
  return std::make_unique<Ascent>(risk, incumbent, std::move(duals), max_passes);
}

}  // namespace tailsgd::TAILSGD_LEVEL
