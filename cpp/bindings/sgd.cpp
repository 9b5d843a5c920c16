// SGD on linear models.
#include "bindings/common.hpp"
#include "tailsgd/sgd/linear_run.hpp"
#include "tailsgd/sgd/moments.hpp"
#include "tailsgd/sgd/replicas.hpp"

namespace tailsgd::bindings {
namespace {

template <class T, int kFlags>
std::vector<T> copied(const py::array_t<T, kFlags>& array) {
  return {array.data(), array.data() + array.size()};
}

// A run works without the GIL, so a second thread or a callback could otherwise reach it midway.
struct HeldRun {
  std::unique_ptr<LinearRun> run;
  bool busy = false;
  bool torn = false;  // a projection raised midway through a step, which spoils the averages

  LinearRun* operator->() const {
    if (busy) refuse("this model is being trained by another call");
    if (torn) refuse("an error interrupted this model's projection, so it must be fitted afresh");
    return run.get();
  }
};

HeldRun make_run(std::size_t features, bool float32, const HeldLoss& loss,
                 const std::vector<std::pair<double, std::optional<double>>>& models,
                 bool fit_intercept, Domain domain, std::vector<Average> averages,
                 std::size_t batch_size, bool by_feature) {
  RunSpec spec{features,      float32,           loss.loss,           {},
               fit_intercept, std::move(domain), std::move(averages), batch_size,
               by_feature};
  for (const auto& [alpha, positive_class] : models)
    spec.models.push_back({alpha, {positive_class}});
  return {dispatch([&]<Level level>() { return make_linear_run<level>(std::move(spec)); })};
}

// Calls work(the engine's runs, interrupt) without the GIL, while no other call can reach them.
template <class Work>
void with_claimed(const std::vector<HeldRun*>& runs, Work work) {
  std::vector<LinearRun*> native;
  struct Claim {
    std::vector<HeldRun*> held;
    bool finished = false;
    ~Claim() {
      for (HeldRun* run : held) {
        run->busy = false;
        run->torn = !finished && std::holds_alternative<CustomDomain>(run->run->spec().domain);
      }
    }
  } claim;
  for (HeldRun* run : runs) {
    native.push_back(run->operator->());  // refuses a busy run
    run->busy = true;
    claim.held.push_back(run);
  }
  without_gil([&](Interrupt& interrupt) { work(native, interrupt); });
  claim.finished = true;
}

// Each run makes its visits, and then the same ones of each further epoch.
void advance(const std::vector<HeldRun*>& runs, const HeldDataset& data, std::vector<Visits> visits,
             std::uint64_t epochs, std::size_t threads) {
  if (runs.size() != visits.size()) refuse("each run needs its own visits");
  with_claimed(runs, [&](std::span<LinearRun* const> native, Interrupt& interrupt) {
    parallel_for(runs.size(), threads, interrupt, [&](std::size_t i) {
      for (std::uint64_t epoch = 0; epoch < epochs; ++epoch, visits[i].first += data.view.rows()) {
        native[i]->advance(data.view, visits[i], interrupt);
      }
    });
  });
}

void advance_together(const std::vector<HeldRun*>& runs, const HeldDataset& data,
                      const Visits& visits, std::size_t meetings) {
  with_claimed(runs, [&](std::span<LinearRun* const> native, Interrupt& interrupt) {
    advance_replicas(native, data.view, visits, meetings, interrupt);
  });
}

Sampling sampling_named(std::string_view name) {
  if (name == "iid") return Sampling::iid;
  if (name == "mirrored") return Sampling::mirrored;
  if (name == "streaming") return Sampling::streaming;
  return name == "cyclic" ? Sampling::cyclic : Sampling::shuffle;
}

void bind_statistics(py::module_& module) {
  module.def(
      "add_moments",
      [](const HeldDataset& data, std::optional<py::array_t<double, py::array::c_style>> table,
         std::size_t threads) {
        if (table && static_cast<std::size_t>(table->size()) < 2 * data.view.columns())
          refuse("the table is too short");
        const MomentTotals totals =
            without_gil([&, out = table ? table->mutable_data() : nullptr](Interrupt& interrupt) {
              return dispatch([&]<Level level>() {
                return add_moments<level>(data.view, out, threads, interrupt);
              });
            });
        return std::pair(totals.nonzeros, totals.squares);
      },
      "data"_a, "table"_a.noconvert(), "threads"_a);
  module.def(
      "add_sample_moments",
      [](const HeldDataset& data, py::array_t<double, py::array::c_style> table,
         std::size_t period) {
        if (static_cast<std::size_t>(table.size()) < 2 * data.view.columns() || period == 0)
          refuse("the table is too short");
        without_gil([&, out = table.mutable_data()](Interrupt&) {
          dispatch([&]<Level level>() { add_sample_moments<level>(data.view, out, period); });
        });
      },
      "data"_a, "table"_a.noconvert(), "period"_a);
  module.def("sum_sample_products", [](const HeldDataset& data, const Indices& columns,
                                       const Doubles& centers, const Doubles& limits,
                                       std::size_t max_row_count) {
    const auto selected = view_indices(columns, data.view.columns());
    const double* center = view(centers, selected.size()).data();
    const double* limit = view(limits, selected.size()).data();
    const auto products = without_gil([&](Interrupt&) {
      return dispatch([&]<Level level>() {
        return sum_sample_products<level>(data.view, selected, center, limit, max_row_count);
      });
    });
    return Doubles({selected.size() + 1, selected.size() + 1}, products.data());
  });
  module.def("inverse_root", [](const Doubles& matrix) {
    if (matrix.ndim() != 2 || matrix.shape(0) != matrix.shape(1))
      refuse("the matrix is not square");
    return Doubles({matrix.shape(0), matrix.shape(0)},
                   inverse_root(view(matrix), matrix.shape(0)).data());
  });
}

}  // namespace

void bind_sgd(py::module_ module) {
  bind_statistics(module);

  py::class_<Visits>(module, "Visits")
      .def(py::init([](std::uint64_t first, std::uint64_t count, std::string_view sampling,
                       std::uint64_t seed, double mean_weight, std::uint64_t least_steps) {
             return Visits{first, count, sampling_named(sampling), seed, mean_weight, least_steps};
           }),
           "first"_a, "count"_a, "sampling"_a, "seed"_a, "mean_weight"_a, "least_steps"_a = 0)
      .def("rows", [](const Visits& visits, std::size_t rows) {
        if (rows == 0) refuse("there are no rows to visit");
        py::array_t<std::size_t> order(visits.count);
        RowOrder(rows, visits.sampling, visits.seed, visits.first)
            .next({order.mutable_data(), visits.count});
        return order;
      });

  py::class_<Metric>(module, "Metric")
      .def(
          py::init([](double ordinary, double intercept, const Indices& heavy_columns,
                      const Doubles& heavy, std::uint64_t refund_period,
                      const Indices& coupled_columns, const Doubles& scales,
                      const Doubles& direction, double damping, const Doubles& full, double guard) {
            return Metric{
                ordinary,
                intercept,
                copied(heavy_columns),
                copied(heavy),
                refund_period,
                {copied(coupled_columns), copied(scales), copied(direction), damping, copied(full)},
                guard};
          }),
          "ordinary"_a, "intercept"_a, "heavy_columns"_a, "heavy"_a, "refund_period"_a,
          "coupled_columns"_a, "scales"_a, "direction"_a, "damping"_a, "full"_a, "guard"_a);

  py::class_<HeldRun>(module, "LinearRun")
      .def(py::init(&make_run), "features"_a, "float32"_a, "loss"_a, "models"_a, "fit_intercept"_a,
           "domain"_a, "averages"_a, "batch_size"_a, "by_feature"_a = false)
      .def_property_readonly("steps", [](const HeldRun& run) { return run->steps(); })
      .def("set_schedules", [](const HeldRun& run,
                               std::vector<Schedule> all) { run->set_schedules(std::move(all)); })
      .def("set_metrics",
           [](const HeldRun& run, const std::vector<Metric>& all) { run->set_metrics(all); })
      .def("read",
           [](const HeldRun& run, std::optional<std::size_t> average) {
             Doubles out({run->spec().models.size(), run->spec().features + 1});
             run->read(average, writable_view(out));
             return out;
           })
      .def("release", [](const HeldRun& run, std::size_t average) { run->release(average); })
      .def("assign",
           [](const HeldRun& run, const Doubles& iterates) {
             if (view(iterates).size() != run->spec().models.size() * (run->spec().features + 1)) {
               refuse("the iterates do not fit this run");
             }
             run->assign(view(iterates));
           })
      .def("widen", [](const HeldRun& run, std::size_t features) { run->widen(features); })
      .def("collect_tangents",
           [](const HeldRun& run, double tangent_weight) { run->collect_tangents(tangent_weight); })
      .def("take_tangents",
           [](const HeldRun& run) {
             const RunSpec& spec = run->spec();
             Doubles out(
                 {spec.models.size(), std::size_t{1} + spec.fit_intercept, spec.features + 2});
             run->take_tangents(writable_view(out));
             return out;
           })
      .def("state",
           [](const HeldRun& run) {
             py::dict state;
             run->fields(saver(state));
             return state;
           })
      .def("restore",
           [](const HeldRun& run, const py::dict& state) { run->fields(restorer(state)); });

  module.def("advance", advance);
  module.def("advance_replicas", advance_together);
}

}  // namespace tailsgd::bindings
