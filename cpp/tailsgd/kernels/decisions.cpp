#include "tailsgd/decisions.hpp"

#include <vector>

#include "tailsgd/errors.hpp"
#include "tailsgd/kernels/simd.hpp"

namespace tailsgd {

using namespace TAILSGD_LEVEL;

namespace {

constexpr std::size_t kBlockScoreCount = 512;  // the intermediate values stay in the L1 cache
// A row whose probabilities are all below this is rescaled, so that their ratios do not underflow.
constexpr double kMinUnscaledProbability = 1e-16;
// Probabilities whose ratio is below this stay ordered after division and after the logarithm.
constexpr double kNearTieRatio = 1 - 1e-13;

// Branch-free, since the comparisons are unpredictable.
std::size_t find_first_maximum(const double* values, std::size_t count) {
  double maximum = values[0];
  std::int64_t index = 0;
  for (std::size_t k = 1; k < count; ++k) {
    index = std::max(index, static_cast<std::int64_t>(k) & -std::int64_t{values[k] > maximum});
    maximum = std::max(maximum, values[k]);
  }
  return static_cast<std::size_t>(index);
}

// The smaller probability is computed directly, since 1 − p would round it to zero.
template <bool kLogarithmic, class L>
void compute_binary_probabilities(L loss, std::span<const double> scores, double* out) {
  constexpr double kTie = kLogarithmic ? -std::numbers::ln2 : 0.5, kUlp = 0x1p-53;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    const double score = scores[i], magnitude = std::abs(score);
    double smaller = kLogarithmic ? loss.compute_log_probability(-magnitude)
                                  : loss.compute_probability(-magnitude);
    smaller = std::min(smaller, score > 0 ? kTie - kUlp : kTie);
    const double larger =
        kLogarithmic ? std::max(loss.compute_log_probability(magnitude), kTie) : 1 - smaller;
    out[2 * i] = score > 0 ? smaller : larger;
    out[2 * i + 1] = score > 0 ? larger : smaller;
  }
}

// Divides a row's probabilities by that of class `best`, in log space, and returns their sum.
template <class L>
double rescale_row(L loss, std::span<const double> scores, std::size_t best, double* probabilities,
                   double* logarithms) {
  const double maximum = loss.compute_log_probability(scores[best]);
  double total = 0;
  for (std::size_t k = 0; k < scores.size(); ++k) {
    const double logarithm = loss.compute_log_probability(scores[k]);
    logarithms[k] = logarithm >= maximum ? 0 : logarithm - maximum;  // both may be −∞
    total += probabilities[k] = elementary::exp_of_negative(logarithms[k]);
  }
  return total;
}

// Makes row[best] the first maximum, where it is the maximum up to rounding.
void break_tie(double* row, std::size_t count, std::size_t best) {
  const std::size_t first = find_first_maximum(row, count);
  if (first != best) row[best] = std::nextafter(row[first], 1.0);
}

template <bool kLogarithmic, class L>
void normalize_row(L loss, std::span<const double> scores, double* probabilities,
                   double* logarithms, double* out) {
  const std::size_t count = scores.size();
  double total = 0, largest = 0, second_largest = 0;
  for (std::size_t k = 0; k < count; ++k) {
    total += probabilities[k];
    second_largest = std::max(second_largest, std::min(largest, probabilities[k]));
    largest = std::max(largest, probabilities[k]);
  }
  const auto write_row = [&] {
    const double log_total = kLogarithmic ? std::log(total) : 0;
    for (std::size_t k = 0; k < count; ++k) {
      out[k] = kLogarithmic ? logarithms[k] - log_total : probabilities[k] / total;
    }
  };
  const bool needs_rescaling = largest < kMinUnscaledProbability;
  if (!needs_rescaling && second_largest < kNearTieRatio * largest) [[likely]] {
    return write_row();
  }
  const std::size_t best = find_first_maximum(scores.data(), count);
  if (needs_rescaling) total = rescale_row(loss, scores, best, probabilities, logarithms);
  write_row();
  break_tie(out, count, best);
}

template <bool kLogarithmic, class L>
void compute_typed_probabilities(L loss, std::span<const double> scores, std::size_t model_count,
                                 double* out) {
  if (model_count == 1) return compute_binary_probabilities<kLogarithmic>(loss, scores, out);
  const std::size_t block_size =
      std::min(scores.size(), (kBlockScoreCount / model_count + 1) * model_count);
  std::vector<double> buffer(2 * block_size);
  double* const probabilities = buffer.data();
  double* const logarithms = probabilities + block_size;
  for (std::size_t begin = 0; begin < scores.size(); begin += block_size) {
    const auto block = scores.subspan(begin, std::min(block_size, scores.size() - begin));
    for (std::size_t i = 0; i < block.size(); ++i) {
      const double score = block[i];
      probabilities[i] = loss.compute_probability(score);
      if constexpr (kLogarithmic) logarithms[i] = loss.compute_log_probability(score);
    }
    for (std::size_t i = 0; i < block.size(); i += model_count) {
      normalize_row<kLogarithmic>(loss, block.subspan(i, model_count), probabilities + i,
                                  logarithms + i, out + begin + i);
    }
  }
}

}  // namespace

template <>
void choose_classes<kLevel>(std::span<const double> scores, std::size_t model_count,
                            std::int64_t* classes) {
  const std::size_t row_count = scores.size() / model_count;
  for (std::size_t i = 0; model_count == 1 && i < row_count; ++i) classes[i] = scores[i] > 0;
  for (std::size_t i = 0; model_count > 1 && i < row_count; ++i) {
    classes[i] = std::int64_t(find_first_maximum(&scores[i * model_count], model_count));
  }
}

template <>
void compute_probabilities<kLevel>(const Loss& loss, std::span<const double> scores,
                                   std::size_t model_count, bool logarithmic, double* out) {
  std::visit(
      [&]<class L>(L typed) {
        if constexpr (!HasProbabilities<L>) {
          refuse("the loss '", L::kName, "' gives no probabilities");
        } else if (logarithmic) {
          compute_typed_probabilities<true>(typed, scores, model_count, out);
        } else {
          compute_typed_probabilities<false>(typed, scores, model_count, out);
        }
      },
      loss);
}

}  // namespace tailsgd
