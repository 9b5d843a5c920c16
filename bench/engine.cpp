// The engine's passes over generated data that is larger than the cache, on one thread.
//
//   cmake -S . -B build/bench -DTAILSGD_BENCHMARKS=ON && cmake --build build/bench
//   build/bench/bench_engine --benchmark_filter=dense
//
// `read_share` is the time of a plain sequential read of the matrix over the time of the pass. The
// two alternate, so that both see the machine in the same state.
#include <benchmark/benchmark.h>

#include <numeric>
#include <random>

#include "tailsgd/errors.hpp"
#include "tailsgd/passes.hpp"
#include "tailsgd/sgd/linear_run.hpp"
#include "tailsgd/sgd/moments.hpp"

namespace {

using namespace tailsgd;

constexpr std::size_t kMatrixBytes = 256 << 20;

constexpr double kAlpha = 1e-5;

struct Shape {
  std::size_t columns;
  std::size_t row_entries;  // fewer than `columns` makes it sparse
  bool float32 = true;

  bool sparse() const { return row_entries < columns; }
  bool operator==(const Shape&) const = default;
};

constexpr Shape kShapes[] = {
    {20, 20},          {54, 54},   {784, 784},   {2000, 2000},        {54, 54, false},
    {784, 784, false}, {1000, 12}, {47'236, 75}, {47'236, 75, false}, {3'000'000, 110},
};

// Rows of norm about 1, labelled by a random hyperplane with noise.
struct Sample {
  explicit Sample(Shape given_shape) : shape(given_shape) {
    shape.float32 ? generate(floats) : generate(doubles);
  }

  template <class T>
  void generate(Buffer<T>& values) {
    const std::size_t width = shape.row_entries, band = shape.columns / width;
    const std::size_t rows = kMatrixBytes / width / (sizeof(T) + 4 * shape.sparse());
    auto draw = [bits = std::minstd_rand()]() mutable { return bits() * 0x1p-31; };
    for (std::size_t j = 0; j < shape.columns; ++j) truth.push_back(2 * draw() - 1);
    values.resize(rows * width);
    indices.resize(shape.sparse() ? values.size() : 0);
    for (std::size_t row = 0, entry = 0; row < rows; ++row) {
      double score = 0.3 * (draw() - 0.5);
      for (std::size_t i = 0; i < width; ++i, ++entry) {
        const std::size_t column = i * band + static_cast<std::size_t>(draw() * band);
        if (shape.sparse()) indices[entry] = column;
        values[entry] = (2 * draw() - 1) * std::sqrt(3.0 / width);
        score += truth[column] * values[entry];
      }
      labels.push_back(score > 0 ? 1 : -1);
      if (shape.sparse()) row_starts.push_back(entry);
    }
    data.labels = labels.data();
    data.features = DenseMatrix<T>{values.data(), rows, width, static_cast<std::ptrdiff_t>(width)};
    if (!shape.sparse()) return;
    data.features = CsrMatrix<T, std::int32_t>{values.data(), indices.data(), row_starts.data(),
                                               rows,          shape.columns,  values.size()};
  }

  Shape shape;
  Buffer<float> floats;
  Buffer<double> doubles;
  Buffer<std::int32_t> indices, row_starts{0};
  Buffer<std::int8_t> labels;
  std::vector<double> truth;
  Dataset data;
};

// Only one sample is held at a time, and the benchmarks of a shape run one after another.
const Sample& sample_of(Shape shape) {
  static std::optional<Sample> held;
  if (!held || held->shape != shape) held.emplace(shape);
  return *held;
}

// Touches every cache line, and returns the bytes that this fetched. One stream alone would leave
// some of a core's bandwidth unused, and so flatter the engine.
template <class T>
std::size_t plain_read(const Buffer<T>& values) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
  constexpr std::size_t kStreams = 4;
  const std::size_t size = values.size() * sizeof(T), length = size / kStreams;
  std::size_t total = 0;
  for (std::size_t i = 0; i < length; i += kCacheLine) {
    for (std::size_t stream = 0; stream < kStreams; ++stream) total += bytes[stream * length + i];
  }
  benchmark::DoNotOptimize(total);
  return size;
}

double seconds_of(const std::function<void()>& work) {
  const auto started = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}

void measure(benchmark::State& state, const Sample& sample, const std::function<void()>& pass) {
  double reading = 0, passing = 0, bytes = 0;
  pass();  // a run's first epoch is unlike the rest, and every pass must first touch its output
  for (auto _ : state) {
    reading += seconds_of([&] {
      bytes += plain_read(sample.floats) + plain_read(sample.doubles) + plain_read(sample.indices) +
               plain_read(sample.row_starts);
    });
    const double seconds = seconds_of(pass);
    state.SetIterationTime(seconds);
    passing += seconds;
  }
  state.counters["rows/s"] = state.iterations() * sample.data.rows() / passing;
  state.counters["GB/s"] = bytes / passing / 1e9;
  state.counters["read_share"] = reading / passing;
}

void train(benchmark::State& state, const Sample& sample, RunSpec spec, const Metric& metric,
           Sampling sampling) {
  Interrupt interrupt;
  spec.models = {{kAlpha}};
  const double offset = 1 / (kAlpha * spec.batch_size);  // the first steps then do not overshoot
  const auto run = dispatch([&]<Level level>() { return make_linear_run<level>(spec); });
  run->set_schedules({{InverseTime{1, kAlpha, offset}}});
  run->set_metrics({metric});
  Visits epoch{0, sample.data.rows(), sampling};
  measure(state, sample, [&] {
    run->advance(sample.data, epoch, interrupt);
    epoch.first += epoch.count;
  });
}

// One row a step, float64 weights and a running average, as in `ts.sgd`.
void textbook(benchmark::State& state, const Sample& sample) {
  const RunSpec spec{.features = sample.shape.columns, .averages = {Window{}}};
  train(state, sample, spec, Metric{}, Sampling::shuffle);
}

// Batches, an intercept and weights in the data's type, as in the estimators. They couple all the
// columns of dense rows, and leave wide sparse rows to the plain step.
template <Sampling sampling>
void batched(benchmark::State& state, const Sample& sample) {
  const std::size_t columns = sample.shape.columns;
  Metric metric;
  if (!sample.shape.sparse()) {
    metric.coupling.columns.resize(columns);
    std::iota(metric.coupling.columns.begin(), metric.coupling.columns.end(), 0);
    metric.coupling.scales.assign(columns + 1, 1);
    metric.coupling.direction.assign(columns + 1, 1 / std::sqrt(columns + 1));
    metric.coupling.damping = 0.5;
  }
  const std::size_t batch = sample.data.rows() >= 64 * 2048 ? 64 : 32;  // as they choose it
  const RunSpec spec{.features = columns,
                     .float32 = sample.shape.float32,
                     .fit_intercept = true,
                     .batch_size = batch};
  train(state, sample, spec, metric, sampling);
}

void scores(benchmark::State& state, const Sample& sample) {
  Interrupt interrupt;
  const double intercept = 0;
  const LinearModels model{sample.truth.data(), &intercept, 1};
  Buffer<double> out(sample.data.rows());
  measure(state, sample, [&] {
    dispatch([&]<Level level>() {
      score_rows<level>(sample.data.features, model, out.data(), 1, interrupt);
    });
  });
}

void moments(benchmark::State& state, const Sample& sample) {
  Interrupt interrupt;
  Buffer<double> table(2 * sample.shape.columns);
  measure(state, sample, [&] {
    dispatch([&]<Level level>() { add_moments<level>(sample.data, table.data(), 1, interrupt); });
  });
}

}  // namespace

int main(int argc, char** argv) {
  constexpr std::pair<const char*, void (*)(benchmark::State&, const Sample&)> kPasses[] = {
      {"textbook", textbook},
      {"batched", batched<Sampling::streaming>},
      {"batched_ordered", batched<Sampling::mirrored>},
      {"scores", scores},
      {"moments", moments}};
  for (const Shape shape : kShapes) {
    const std::string storage =
        shape.sparse() ? message("csr_", shape.row_entries, "_of") : "dense";
    for (const auto& pass : kPasses) {
      const std::string title =
          message(storage, "_", shape.columns, shape.float32 ? "/f32/" : "/f64/", pass.first);
      const auto run = [=](benchmark::State& state) { pass.second(state, sample_of(shape)); };
      benchmark::RegisterBenchmark(title.c_str(), run)
          ->UseManualTime()
          ->Unit(benchmark::kMillisecond);
    }
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::AddCustomContext("level", std::string(name(active_level())));
  benchmark::RunSpecifiedBenchmarks();
}
