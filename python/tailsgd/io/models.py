"""Reading a model file in either tailsgd's format or LIBLINEAR's."""

from ..objectives.objective import make_loss
from .compression import Source, open_input
from .liblinear import is_liblinear, read_liblinear
from .model_file import SavedModel, read_model


def get_sgd_estimator_name(loss: str) -> str:
    return "SGDClassifier" if make_loss(loss).classifies else "SGDRegressor"


def read_any_model(source: Source) -> SavedModel:
    """Read a model from `source`, which is opened once and so may be a pipe."""
    with open_input(source) as file:
        if not is_liblinear(file.peek()):
            return read_model(file)
        model = read_liblinear(file)
    return SavedModel(model, get_sgd_estimator_name(model.loss), {"loss": model.loss})
