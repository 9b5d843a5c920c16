#include "tailsgd/passes.hpp"

#include "bindings/common.hpp"
#include "tailsgd/decisions.hpp"

namespace tailsgd::bindings {
namespace {

LinearModels models_view(std::size_t features, const Doubles& weights, const Doubles& intercepts) {
  const auto count = static_cast<std::size_t>(intercepts.size());
  if (static_cast<std::size_t>(weights.size()) != count * features) {
    refuse("the weights do not match ", count, " models of ", features, " features");
  }
  return {weights.data(), intercepts.data(), count};
}

Doubles scores(const HeldMatrix& matrix, const Doubles& weights, const Doubles& intercepts,
               std::size_t threads) {
  const LinearModels models = models_view(column_count(matrix.view), weights, intercepts);
  Doubles result({row_count(matrix.view), models.count});
  without_gil([&, out = result.mutable_data()](Interrupt& interrupt) {
    dispatch(
        [&]<Level level>() { score_rows<level>(matrix.view, models, out, threads, interrupt); });
  });
  return result;
}

Doubles column_scores(const HeldMatrix& transposed, const Doubles& weights,
                      const Doubles& intercepts, std::size_t threads) {
  const LinearModels models = models_view(row_count(transposed.view), weights, intercepts);
  Doubles result({column_count(transposed.view), models.count});
  without_gil([&, out = result.mutable_data()](Interrupt& interrupt) {
    dispatch([&]<Level level>() {
      score_columns<level>(transposed.view, models, out, threads, interrupt);
    });
  });
  return result;
}

py::tuple losses(const HeldDataset& data, const HeldLoss& loss,
                 const std::vector<TargetPair>& pairs, const Doubles& weights,
                 const Doubles& intercepts, bool with_gradients, std::size_t threads) {
  const LinearModels models = models_view(data.view.columns(), weights, intercepts);
  if (pairs.size() != models.count) refuse("each model needs its own target");
  std::vector<Target> targets;
  for (const TargetPair& pair : pairs) targets.push_back(to_target(pair));
  Doubles gradients({with_gradients ? models.count : 0, data.view.columns() + 1});
  double* out = with_gradients ? gradients.mutable_data() : nullptr;
  const std::vector<double> totals = without_gil([&](Interrupt& interrupt) {
    return dispatch([&]<Level level>() {
      return total_losses<level>(data.view, loss.loss, targets, models, out, threads, interrupt);
    });
  });
  return py::make_tuple(Doubles(totals.size(), totals.data()), gradients);
}

// Scores are a vector for one model, and otherwise have a column for each.
std::size_t model_count(const Doubles& scores) {
  if (scores.ndim() != 1 && (scores.ndim() != 2 || scores.shape(1) == 0))
    refuse("the scores must have a row for each sample");
  return scores.ndim() == 1 ? 1 : scores.shape(1);
}

py::array_t<std::int64_t> best_classes(const Doubles& scores) {
  const std::size_t models = model_count(scores);
  py::array_t<std::int64_t> classes(scores.shape(0));
  without_gil([&, out = classes.mutable_data()](Interrupt&) {
    dispatch([&]<Level level>() { choose_classes<level>(view(scores), models, out); });
  });
  return classes;
}

// The scores of several models are overwritten.
Doubles probabilities(const HeldLoss& loss, Doubles scores, bool logarithmic) {
  const std::size_t models = model_count(scores);
  Doubles result = models > 1 ? scores : Doubles({scores.shape(0), py::ssize_t{2}});
  without_gil([&, out = result.mutable_data()](Interrupt&) {
    dispatch([&]<Level level>() {
      compute_probabilities<level>(loss.loss, view(scores), models, logarithmic, out);
    });
  });
  return result;
}

}  // namespace

void bind_passes(py::module_& module) {
  module.def("scores", scores);
  module.def("column_scores", column_scores);
  module.def("best_classes", best_classes);
  module.def("probabilities", probabilities, "loss"_a, "scores"_a, "logarithmic"_a = false);
  module.def("total_losses", losses, "data"_a, "loss"_a, "targets"_a, "weights"_a, "intercepts"_a,
             "gradients"_a = false, "threads"_a = 1);
}

}  // namespace tailsgd::bindings
