"""Rows, labels and statistics, and the sources that hold them."""

# Pickles of format 1 name these.
from .arrays import Rows, as_matrix  # noqa: F401
from .arrays import make_csr_view as _compressed  # noqa: F401
