"""The files that tailsgd reads and writes: svmlight text, NumPy arrays and LIBLINEAR's models."""
