// Checks the engine against plain loops and closed forms, with no Python. It is the test to run
// where pytest cannot follow: under ThreadSanitizer, under emulation, and after cross-compiling.
// TAILSGD_SIMD picks the level, and the exit status is the number of failures.
#include <iostream>
#include <numeric>

#include "tailsgd/errors.hpp"
#include "tailsgd/oracles/repeats.hpp"
#include "tailsgd/passes.hpp"
#include "tailsgd/random.hpp"
#include "tailsgd/sgd/linear_run.hpp"
#include "tailsgd/sgd/moments.hpp"
#include "tailsgd/solvers/exact.hpp"
#include "tailsgd/solvers/gram.hpp"
#include "tailsgd/svmlight/reader.hpp"
#include "tailsgd/svmlight/writer.hpp"
#include "tailsgd/validation.hpp"

namespace {

using namespace tailsgd;
using Vector = std::vector<double>;

// Odd sizes leave a tail after every vector and tile, and there are enough entries for 3 threads.
constexpr std::size_t kRows = 25'013, kColumns = 37, kThreads = 3;
constexpr double kAlpha = 0.05;

int failures = 0;
Interrupt interrupt;

void expect(std::string_view what, bool holds) {
  if (!holds) std::cout << "FAILED: " << what << '\n';
  failures += !holds;
}

void expect_near(std::string_view what, const Vector& found, const Vector& expected,
                 double tolerance = 1e-9) {
  expect(what, std::ranges::equal(found, expected, [=](double a, double b) {
           return std::abs(a - b) <= tolerance * (1 + std::abs(b));
         }));
}

// One matrix of eighths, which float32 holds exactly, in several storages.
struct Sample {
  Vector dense, labels, values, model;  // the model has its intercept last
  std::vector<float> floats;
  std::vector<std::int32_t> indices, starts{0};

  Sample() {
    RandomStream random(1);
    for (std::size_t j = 0; j <= kColumns; ++j) model.push_back(std::sin(1.0 + j));
    for (std::size_t i = 0; i < kRows; ++i) {
      for (std::size_t j = 0; j < kColumns; ++j) {
        dense.push_back((random.below(7) - 3.0) / 8);
        if (dense.back() != 0) values.push_back(dense.back()), indices.push_back(j);
      }
      starts.push_back(values.size());
      labels.push_back(score(i, model) + random.below(5) > 2 ? 1 : -1);
    }
    floats.assign(dense.begin(), dense.end());
  }

  double at(std::size_t i, std::size_t j) const {
    return j < kColumns ? dense[i * kColumns + j] : 1;
  }
  double score(std::size_t i, const Vector& w) const {
    return std::inner_product(w.begin(), w.end() - 1, &dense[i * kColumns], w.back());
  }
  // Σ factor(i)·(xᵢ, 1).
  Vector combination(const std::function<double(std::size_t)>& factor) const {
    Vector total(kColumns + 1);
    for (std::size_t i = 0; i < kRows; ++i) {
      const double by = factor(i);
      for (std::size_t j = 0; j <= kColumns; ++j) total[j] += by * at(i, j);
    }
    return total;
  }
  std::vector<Matrix> storages() const {
    return {DenseMatrix<double>{dense.data(), kRows, kColumns, kColumns},
            DenseMatrix<float>{floats.data(), kRows, kColumns, kColumns},
            CsrMatrix<double, std::int32_t>{values.data(), indices.data(), starts.data(), kRows,
                                            kColumns, values.size()}};
  }
};

const Sample sample;

template <Level level>
void check_passes(const Dataset& data) {
  const Vector& w = sample.model;
  const LinearModels model{w.data(), &w.back(), 1};
  check_structure<level>(data.features, kThreads, interrupt);
  check_finite<level>(data.features, kThreads, interrupt);

  Vector scores(kRows), expected;
  double loss = 0;
  for (std::size_t i = 0; i < kRows; ++i) {
    expected.push_back(sample.score(i, w));
    loss += std::log1p(std::exp(-sample.labels[i] * expected[i]));
  }
  score_rows<level>(data.features, model, scores.data(), kThreads, interrupt);
  expect_near("scores", scores, expected);

  Vector gradient(kColumns + 1);
  const Target targets[1];
  expect_near(
      "log loss",
      total_losses<level>(data, LogLoss{}, targets, model, gradient.data(), kThreads, interrupt),
      {loss});
  expect_near("its gradient", gradient, sample.combination([&](std::size_t i) {
    return -sample.labels[i] / (1 + std::exp(sample.labels[i] * expected[i]));
  }));

  const Vector ones(kRows, 1);
  expect_near("Gram product",
              gram_product<level>(data.features, ones.data(), w, kThreads, interrupt),
              sample.combination([&](std::size_t i) { return expected[i]; }));

  Vector table(2 * kColumns), moments(2 * kColumns);
  for (std::size_t entry = 0; entry < sample.dense.size(); ++entry) {
    moments[entry % kColumns * 2] += sample.dense[entry];
    moments[entry % kColumns * 2 + 1] += sample.dense[entry] * sample.dense[entry];
  }
  add_moments<level>(data, table.data(), kThreads, interrupt);
  expect_near("moments", table, moments);
}

// The mean of iterates first..last of projected SGD on the squared error, with rows in order.
Vector naive_average(double eta, double radius, std::size_t batch, Window window) {
  Vector w(kColumns + 1), mean(kColumns + 1);
  for (std::size_t step = 1; step <= window.last; ++step) {
    const Vector before = w;
    for (std::size_t j = 0; j < kColumns; ++j) w[j] *= 1 - eta * kAlpha;
    for (std::size_t i = (step - 1) * batch; i < step * batch; ++i) {
      const double slope = sample.score(i, before) - sample.labels[i];
      for (std::size_t j = 0; j <= kColumns; ++j) w[j] -= eta * slope * sample.at(i, j) / batch;
    }
    const double norm = std::sqrt(std::inner_product(w.begin(), w.end() - 1, w.begin(), 0.0));
    for (std::size_t j = 0; j < kColumns; ++j) w[j] *= std::min(1.0, radius / norm);
    for (std::size_t j = 0; step >= window.first && j <= kColumns; ++j) {
      mean[j] += w[j] / (window.last - window.first + 1);
    }
  }
  return mean;
}

// Runs with different batch sizes share the data, each on its own thread.
template <Level level>
void check_training(const Dataset& data) {
  constexpr double kEta = 0.1, kRadius = 0.5;
  constexpr std::size_t kBatches[kThreads] = {1, 5, 32};
  constexpr Window kWindow{300, 700};
  std::vector averages(kThreads, Vector(kColumns + 1));
  parallel_for(kThreads, kThreads, interrupt, [&](std::size_t k) {
    const auto run = make_linear_run<level>({.features = kColumns,
                                             .float32 = is_float32(data.features),
                                             .loss = SquaredError{},
                                             .models = {{kAlpha}},
                                             .fit_intercept = true,
                                             .domain = Ball{kRadius},
                                             .averages = {kWindow},
                                             .batch_size = kBatches[k]});
    run->set_schedules({{Constant{kEta}}});
    run->advance(data, {0, kWindow.last * kBatches[k], Sampling::cyclic}, interrupt);
    run->read(0, averages[k]);
  });
  for (std::size_t k = 0; k < kThreads; ++k) {
    expect_near("averaged SGD", averages[k], naive_average(kEta, kRadius, kBatches[k], kWindow),
                is_float32(data.features) ? 1e-4 : 1e-9);
  }
}

// The squared hinge is smooth, so its gradient vanishes at the optimum.
template <Level level>
void check_solvers(const Dataset& data) {
  for (const auto method : {ExactMethod::coordinate_ascent, ExactMethod::augmented_lagrangian}) {
    const Vector w = solve_exactly<level>({data, SquaredHinge{}, {}, kAlpha, true},
                                          {method, 1e-10, 200, kThreads, {}}, interrupt)
                         .w;
    Vector gradient = sample.combination([&](std::size_t i) {
      const double y = sample.labels[i];
      return -2 * y * std::max(1 - y * sample.score(i, w), 0.0) / kRows;
    });
    for (std::size_t j = 0; j < kColumns; ++j) gradient[j] += kAlpha * w[j];
    expect_near("exact solver", gradient, Vector(kColumns + 1), 1e-4);
  }
}

// With no noise, each step on ½w² multiplies w by 1 − η.
void check_oracles() {
  constexpr std::size_t kRepeats = 11;
  const oracles::Noise silence{oracles::Law::gaussian, 0, 1};
  oracles::Repeats repeats({oracles::NoisyQuadratic{}, silence, Unconstrained{}, 1},
                           {Constant{0.5}}, {Window{}}, Vector{8}, 0, kRepeats);
  repeats.advance(4, interrupt);
  Vector means(kRepeats);
  repeats.read(0, means);
  expect_near("oracle repeats", means, Vector(kRepeats, (4 + 2 + 1 + 0.5) / 4));
}

void check_text(const Matrix& matrix) {
  const auto parts =
      svmlight::format_rows(matrix, sample.labels.data(), nullptr, {0, kRows}, kThreads, interrupt);
  svmlight::Reader<double> reader({});
  reader.parse_lines(std::accumulate(parts.begin(), parts.end(), std::string()), kThreads,
                     interrupt);
  const auto table = reader.take_rows();
  const auto same = [](const auto& found, const auto& expected) {
    return std::ranges::equal(std::span(found.data(), found.size()), expected);
  };
  expect("svmlight round trip",
         same(table.values, sample.values) && same(table.columns, sample.indices) &&
             same(table.row_starts, sample.starts) && same(table.labels, sample.labels));
}

void check_cancellation() {
  Interrupt doomed;
  std::string caught;
  try {
    parallel_for(kThreads, kThreads, doomed, [&](std::size_t task) {
      if (task == kThreads - 1) refuse("the last task failed");
      while (true) doomed.check();
    });
  } catch (const std::invalid_argument& error) {
    caught = error.what();
  }
  expect("a failure stops the other threads", caught == "the last task failed");
}

}  // namespace

int main() {
  for (const Matrix& matrix : sample.storages()) {
    const Dataset data{matrix, sample.labels.data()};
    dispatch([&]<Level level>() {
      check_passes<level>(data);
      check_training<level>(data);
      check_solvers<level>(data);
    });
  }
  check_text(sample.storages().back());
  check_oracles();
  check_cancellation();
  std::cout << name(active_level()) << ": " << failures << " failures\n";
  return failures;
}
