// The exact and batch solvers, the lower bound, and the second-order operations of the batch
// methods.
#include "bindings/common.hpp"
#include "tailsgd/solvers/batch.hpp"
#include "tailsgd/solvers/exact.hpp"
#include "tailsgd/solvers/gram.hpp"

namespace tailsgd::bindings {
namespace {

std::vector<double> to_vector(const std::optional<Doubles>& array) {
  return array ? std::vector(array->data(), array->data() + array->size()) : std::vector<double>();
}

// One model's exact solve. Its O(n) state exists only from its first iteration to its last.
struct ExactJob {
  Objective objective;
  ExactSettings settings;
  py::object arrays;
  std::unique_ptr<ExactSolver> solver = {};
  ExactSolution solution = {};
  bool is_finished = false;
};

ExactJob make_exact_job(const HeldDataset& data, const HeldLoss& loss, const TargetPair& target,
                        double alpha, bool fit_intercept, ExactMethod method, double tolerance,
                        double negligible_value, std::size_t max_iteration_count,
                        const std::optional<Doubles>& start_model,
                        const std::optional<Doubles>& start_duals, bool returns_duals) {
  return {{data.view, loss.loss, to_target(target), alpha, fit_intercept},
          {method,
           tolerance,
           max_iteration_count,
           1,
           {},
           to_vector(start_model),
           to_vector(start_duals),
           returns_duals,
           negligible_value},
          data.arrays};
}

// Takes up to `iteration_count` iterations of each job, sharing the threads between them.
// `observer` gets the job's index after each iteration, from any thread.
void advance_jobs(const std::vector<ExactJob*>& jobs, std::size_t iteration_count,
                  std::size_t threads, const std::optional<py::function>& observer) {
  without_gil([&](Interrupt& interrupt) {
    parallel_for(jobs.size(), threads, interrupt, [&](std::size_t k) {
      ExactJob& job = *jobs[k];
      if (job.is_finished) return;
      if (!job.solver) {
        job.settings.threads = std::max<std::size_t>(threads / jobs.size(), 1);
        job.solver = dispatch([&]<Level level>() {
          return make_exact_solver<level>(job.objective, std::move(job.settings), interrupt);
        });
      }
      for (std::size_t i = 0; i < iteration_count && !job.solver->is_finished(); ++i) {
        job.solver->iterate(interrupt);
        if (!observer) continue;
        const py::gil_scoped_acquire gil;
        (*observer)(k);
      }
      job.solution = job.solver->get_solution();
      job.is_finished = job.solver->is_finished();
      if (job.is_finished) job.solver.reset();
    });
  });
}

Doubles get_history(const ExactJob& job) {
  std::vector<double> table;
  for (const auto& [passes, seconds, value, lower_bound] : job.solution.history) {
    table.insert(table.end(), {passes, seconds, value, lower_bound});
  }
  return Doubles({job.solution.history.size(), std::size_t{4}}, table.data());
}

// A PassRequest as a tuple of arrays and numbers, which can be sent to another process.
using RequestTuple = std::tuple<Doubles, Doubles, Doubles, int, Doubles, bool, bool, bool>;

RequestTuple get_request(const BatchSolver& solver) {
  const PassRequest r = solver.get_request();
  return {
      to_array(r.vectors), to_array(r.stiffnesses), to_array(r.steps), static_cast<int>(r.hessian),
      to_array(r.center),  r.sums_dual_squares,     r.fit_intercept,   r.has_correction};
}

Doubles sum_pass(const HeldDataset& data, const HeldLoss& loss, const TargetPair& target,
                 const RequestTuple& tuple, std::size_t threads) {
  const auto& [vectors, stiffnesses, steps, hessian, center, sums_dual_squares, fit_intercept,
               has_correction] = tuple;
  const PassRequest request{to_vector(vectors), to_vector(stiffnesses),
                            to_vector(steps),   static_cast<HessianPart>(hessian),
                            to_vector(center),  sums_dual_squares,
                            fit_intercept,      has_correction};
  return to_array(without_gil([&](Interrupt& interrupt) {
    return dispatch([&]<Level level>() {
      return compute_pass_sums<level>(data.view, loss.loss, to_target(target), request, threads,
                                      interrupt);
    });
  }));
}

void bind_batch_solver(py::module_& module) {
  py::class_<BatchSolver>(module, "BatchSolver")
      .def(py::init([](const HeldLoss& loss, double alpha, bool fit_intercept, Domain domain,
                       bool forms_hessian, double tolerance, double total_weight,
                       double squared_row_norm, double residual_scale, const Doubles& start) {
        return dispatch([&]<Level level>() {
          return make_batch_solver<level>(
              {loss.loss, alpha, fit_intercept, std::move(domain), forms_hessian, tolerance,
               total_weight, squared_row_norm, residual_scale},
              view(start));
        });
      }))
      .def("get_request", get_request)
      .def("update",
           [](BatchSolver& solver, const Doubles& sums) {
             without_gil([&](Interrupt& interrupt) { solver.update(view(sums), interrupt); });
           })
      .def_property_readonly("model",
                             [](const BatchSolver& solver) {
                               return Doubles(solver.get_model().size(), solver.get_model().data());
                             })
      .def_property_readonly("objective", &BatchSolver::get_objective)
      .def_property_readonly("lower_bound", &BatchSolver::get_lower_bound)
      .def_property_readonly("is_stalled", &BatchSolver::is_stalled)
      .def("state",
           [](BatchSolver& solver) {
             py::dict state;
             solver.fields(saver(state));
             return state;
           })
      .def("restore",
           [](BatchSolver& solver, const py::dict& state) { solver.fields(restorer(state)); });
  module.def("compute_pass_sums", sum_pass);
}

void bind_lower_bound(py::module_& module) {
  module.def("has_lower_bound", has_lower_bound);
  module.def("combine_tangents", [](const Doubles& sums, double total_weight) {
    if (sums.ndim() != 2 || sums.shape(0) < 1 || sums.shape(0) > 2 || sums.shape(1) < 3)
      refuse("the tangents have the wrong shape");
    const auto [offset, slope] = combine_tangents(view(sums), sums.shape(0) == 2, total_weight);
    return py::make_tuple(offset, to_array(slope));
  });
  module.def("compute_lower_bound",
             [](double offset, const Doubles& slope, double alpha, const Domain& domain) {
               check_domain(domain, view(slope).size());
               return compute_lower_bound({offset, to_vector(slope)}, alpha, domain);
             });
}

py::tuple minorant(const HeldDataset& data, const HeldLoss& loss, bool fit_intercept,
                   const Doubles& w, std::size_t threads) {
  const Objective objective{data.view, loss.loss, {}, 0, fit_intercept};
  const auto model = view(w, data.view.columns() + 1);
  const auto [offset, slope] = without_gil([&](Interrupt& interrupt) {
    return dispatch(
        [&]<Level level>() { return minorant_at<level>(objective, model, threads, interrupt); });
  });
  return py::make_tuple(offset, to_array(slope));
}

Doubles product(const HeldMatrix& matrix, const Doubles& factors, const Doubles& v,
                std::size_t threads) {
  const double* weights = view(factors, row_count(matrix.view)).data();
  const auto model = view(v, column_count(matrix.view) + 1);
  return to_array(without_gil([&](Interrupt& interrupt) {
    return dispatch([&]<Level level>() {
      return gram_product<level>(matrix.view, weights, model, threads, interrupt);
    });
  }));
}

Doubles gram(const HeldMatrix& matrix, const Doubles& factors, std::size_t threads) {
  const double* weights = view(factors, row_count(matrix.view)).data();
  const std::size_t order = column_count(matrix.view) + 1;
  Doubles result({order, order});
  without_gil([&, out = result.mutable_data()](Interrupt& interrupt) {
    dispatch(
        [&]<Level level>() { gram_matrix<level>(matrix.view, weights, out, threads, interrupt); });
  });
  return result;
}

double curvature(const HeldLoss* held, double z, double y) {
  return std::visit([&](auto loss) { return loss.curvature(z, y); }, held->loss);
}

double rate(const HeldLoss* held, double z, double y, double change) {
  return std::visit([&](auto loss) { return one_sided_rate(loss, z, y, change); }, held->loss);
}

}  // namespace

void bind_solvers(py::module_& parent) {
  py::module_ module = parent.def_submodule("solvers");
  py::enum_<ExactMethod>(module, "Method")
      .value("auto", ExactMethod::automatic)
      .value("dual", ExactMethod::coordinate_ascent)
      .value("lagrangian", ExactMethod::augmented_lagrangian);
  py::class_<ExactJob>(module, "ExactJob")
      .def(py::init(&make_exact_job))
      .def_readonly("is_finished", &ExactJob::is_finished)
      .def_property_readonly("model", [](const ExactJob& job) { return to_array(job.solution.w); })
      .def_property_readonly("duals",
                             [](const ExactJob& job) { return to_array(job.solution.duals); })
      .def_property_readonly("method", [](const ExactJob& job) { return job.solution.method; })
      .def_property_readonly("history", get_history);
  module.def("advance_jobs", advance_jobs);
  bind_batch_solver(module);
  bind_lower_bound(module);
  module.def("minorant", minorant);
  module.def("gram_product", product);
  module.def("gram_matrix", gram);
  module.def("curvature", py::vectorize(curvature));
  module.def("one_sided_rate", py::vectorize(rate));
}

}  // namespace tailsgd::bindings
