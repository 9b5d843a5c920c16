#include "tailsgd/sgd/linear_run.hpp"

#include "tailsgd/kernels/sgd/row_oracle.hpp"
#include "tailsgd/kernels/train.hpp"

namespace tailsgd {
namespace TAILSGD_LEVEL {
namespace {

template <class T>
class TypedRun final : public LinearRun, RunningSums {
 public:
  explicit TypedRun(RunSpec spec)
      : spec_(std::move(spec)),
        planner_{{}, Averager(spec_.averages, spec_.models.size() * (spec_.features + 1))} {
    for (const ModelSpec& model : spec_.models) {
      models_.emplace_back(spec_, model, planner_.averager.weightings(), scratch_);
    }
    lay_out_weights();
  }

  const RunSpec& spec() const override { return spec_; }
  std::uint64_t steps() const override { return planner_.averager.steps(); }

  void set_schedules(std::vector<Schedule> schedules) override {
    check_one_or_each(schedules.size());
    planner_.schedules = std::move(schedules);
  }

  void set_metrics(const std::vector<Metric>& metrics) override {
    check_one_or_each(metrics.size());
    std::shared_ptr<const Preconditioner<T>> shared;
    for (std::size_t k = 0; k < models_.size(); ++k) {
      if (k < metrics.size()) {
        shared =
            std::make_shared<Preconditioner<T>>(metrics[k], spec_.features, spec_.fit_intercept);
      }
      if (shared->couples_all && spec_.by_feature)
        refuse("weights by feature cannot all be coupled");
      if (shared->coupled > 0) {
        combined_.assign(2 * padded(spec_.features), 0);
        scratch_.block.resize(std::max(scratch_.block.size(), padded(shared->coupled) + padded(1)));
        scratch_.whitened.resize(scratch_.block.size());
      }
      models_[k].set_preconditioner(shared);
    }
  }

  void advance(const Dataset& data, const Visits& visits, Interrupt& interrupt) override {
    constexpr std::uint64_t kMostBatchScores = 1 << 28;
    check_one_or_each(planner_.schedules.size());
    if (std::min<std::uint64_t>(spec_.batch_size, visits.count) * models_.size() >
        kMostBatchScores) {
      refuse("batch_size times the number of models must be at most ", kMostBatchScores);
    }
    if (data.columns() != spec_.features || data.rows() == 0 ||
        (spec_.float32 && !is_float32(data.features)) ||
        (spec_.by_feature && !is_sparse(data.features))) {
      refuse("the data's shape, type or storage does not suit this run");
    }
    std::visit(
        [&]<class M>(const M& matrix) {
          if constexpr (sizeof(typename M::Value) <= sizeof(T))
            advance(matrix, data, visits, interrupt);
        },
        data.features);
    if (calls_out()) check_structure<kLevel>(data.features, 1, interrupt);
  }

  void read(std::optional<std::size_t> average, std::span<double> out) const override {
    if (average) planner_.averager.read(*average, *this, out);
    for (std::size_t k = 0; k < models_.size(); ++k) {
      if (!average) models_[k].read(slice(out, k));
      // Rounding must not carry a weight past its bound.
      const Box* box = std::get_if<Box>(&spec_.domain);
      if (box && steps() > 0) box->project(slice(out, k).first(spec_.features));
    }
  }

  void release(std::size_t average) override { planner_.averager.release(average); }

  void assign(std::span<const double> iterates) override {
    for (std::size_t k = 0; k < models_.size(); ++k) models_[k].assign(slice(iterates, k));
  }

  void widen(std::size_t features) override {
    const std::size_t before = spec_.features;
    if (features < before || tangent_weight_ > 0)
      refuse("this run cannot change to ", features, " features");
    check_domain(spec_.domain, features);
    set_paired(false);
    spec_.features = features;
    planner_.averager.resize(models_.size() * (features + 1), [&](auto from, auto to) {
      for (std::size_t k = 0; k < models_.size(); ++k) {
        std::copy_n(&from[k * (before + 1)], before, slice(to, k).begin());
        slice(to, k).back() = from[k * (before + 1) + before];
      }
    });
    tangents_.clear();
    lay_out_weights();
  }

  void collect_tangents(double tangent_weight) override {
    tangent_weight_ = tangent_weight;
    if (!(tangent_weight > 0)) return;
    tangents_.resize(2 * models_.size());
    for (std::size_t i = 0; i < tangents_.size(); i += spec_.fit_intercept ? 1 : 2) {
      tangents_[i].gradient.resize(padded(spec_.features));
    }
  }

  void take_tangents(std::span<double> out) override {
    const std::size_t d = spec_.features, sides = 1 + spec_.fit_intercept;
    if (tangents_.empty()) refuse("the run has collected no tangents");
    for (std::size_t i = 0; i < models_.size() * sides; ++i) {
      const Tangents& part = tangents_[i * 2 / sides];
      double* to = std::copy_n(part.gradient.begin(), d, &out[i * (d + 2)]);
      to[0] = part.slope, to[1] = part.constant;
    }
    tangents_.clear();
    tangent_weight_ = 0;
  }

  void fields(const FieldVisitor& visit) override {
    set_paired(false);
    planner_.averager.fields("", visit);
    visit("raw", std::span(raw_));
    visit("emphasis", std::span(&tangent_weight_, 1));
    collect_tangents(tangent_weight_);
    for (std::size_t i = 0; tangent_weight_ > 0 && i < tangents_.size(); ++i) {
      visit(message("tangents", i, ".gradient"), std::span(tangents_[i].gradient));
      visit(message("tangents", i, ".slope"), std::span(&tangents_[i].slope, 1));
      visit(message("tangents", i, ".constant"), std::span(&tangents_[i].constant, 1));
    }
    for (std::size_t k = 0; k < models_.size(); ++k)
      models_[k].fields(message("model", k, "."), visit);
  }

 private:
  template <class M>
  void advance(const M& matrix, const Dataset& data, const Visits& visits, Interrupt& interrupt) {
    constexpr std::size_t kPlanNumbers = 4096;  // so that a plan stays in cache
    const std::size_t batch = spec_.batch_size;
    RowOracle<M, T> oracle(matrix, data, visits,
                           {spec_, table_, combined_, tangents_, tangent_weight_, calls_out()});
    planner_.advance(
        std::max(visits.count / batch + (visits.count % batch != 0), visits.least_steps),
        kPlanNumbers / (planner_.schedules.size() + 3) + 1, *this, interrupt,
        [&](const Plan& plan) {
          const bool averaging = plan.weightings > 0 && plan.average_weights(0)[0] != 0;
          set_paired(M::kSparse && averaging && !models_[0].preconditioner().couples_all);
          train(plan, oracle, models_);
          if (!oracle.healthy()) throw Diverged(plan.first_step + plan.steps - 1);
        });
  }

  bool calls_out() const {
    const auto custom = [](const Schedule& s) {
      return std::holds_alternative<CustomRate>(s.rate);
    };
    return std::holds_alternative<CustomDomain>(spec_.domain) ||
           std::ranges::any_of(planner_.schedules, custom);
  }

  void set_paired(bool should_pair) {
    if (models_.size() > 1 || spec_.by_feature) return;
    ScaledVector<T>& w = models_[0].w;
    w.set_paired(should_pair);
    table_.data = w.raw(), table_.feature_stride = w.stride();
  }

  void add_sum(std::size_t weighting, std::span<double> to) const override {
    for (std::size_t k = 0; k < models_.size(); ++k) models_[k].add_sum(weighting, slice(to, k));
  }
  void clear_sum(std::size_t weighting) override {
    for (LinearIterate<T>& model : models_) model.clear_sum(weighting);
  }

  // Makes room for the spec's features, and keeps the weights that there are.
  void lay_out_weights() {
    const std::size_t count = models_.size(), d = spec_.features;
    Buffer<T> raw(spec_.by_feature ? d * feature_stride(count) + padded(1) : count * padded(d));
    const WeightTable<T> table = spec_.by_feature
                                     ? WeightTable<T>{raw.data(), count, 1, feature_stride(count)}
                                     : WeightTable<T>{raw.data(), count, padded(d), 1};
    for (std::size_t k = 0; k < count; ++k) {
      T* start = raw.data() + k * table.model_stride;
      for (std::size_t j = 0; j < models_[k].w.size(); ++j) {
        start[j * table.feature_stride] = models_[k].w.raw()[j * table.feature_stride];
      }
      models_[k].w.attach(start, d, table.feature_stride);
    }
    raw_ = std::move(raw);
    table_ = table;
    set_metrics({Metric{}});
  }

  template <class U>
  std::span<U> slice(std::span<U> flat, std::size_t k) const {
    return flat.subspan(k * (spec_.features + 1), spec_.features + 1);
  }

  void check_one_or_each(std::size_t given) const {
    if (given != 1 && given != models_.size()) {
      refuse("give one schedule or metric for all ", models_.size(), " models, or one for each");
    }
  }

  RunSpec spec_;
  Planner planner_;
  Buffer<T> raw_, combined_;
  WeightTable<T> table_;
  Scratch<T> scratch_;
  std::vector<LinearIterate<T>> models_;
  std::vector<Tangents> tangents_;
  double tangent_weight_ = 0;
};

}  // namespace
}  // namespace TAILSGD_LEVEL

template <>
std::unique_ptr<LinearRun> make_linear_run<TAILSGD_LEVEL::kLevel>(RunSpec spec) {
  if (spec.models.empty() || spec.batch_size == 0) refuse("a run needs a model and a batch size");
  check_domain(spec.domain, spec.features);
  if (spec.float32) return std::make_unique<TAILSGD_LEVEL::TypedRun<float>>(std::move(spec));
  return std::make_unique<TAILSGD_LEVEL::TypedRun<double>>(std::move(spec));
}

}  // namespace tailsgd
