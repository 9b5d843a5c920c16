import io
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import tailsgd as ts
from tailsgd.io import text
from tailsgd.io.svmlight import SvmlightFile

CLEAN = b"1 1:0.5 3:2\n-1\n2.5 2:-1\n"
CLEAN_X, CLEAN_Y = [[0.5, 0, 2], [0, 0, 0], [0, -1, 0]], [1, -1, 2.5]


def load_bytes(content, **options):
    return ts.load_svmlight(io.BytesIO(content), **options)


def read_values(tokens, dtype):
    return load_bytes("".join(f"0 1:{token}\n" for token in tokens).encode(), dtype=dtype)[0].data


def make_random_rows(rows, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = sp.random_array((rows, 300), density=0.1, format="csr", dtype=dtype, random_state=rng)
    X.data *= rng.choice([-1, 1], X.nnz) * 10.0 ** rng.integers(-12, 12, X.nnz)
    return X, rng.normal(size=rows)


def assert_same_matrix(actual, expected):
    assert actual.shape == expected.shape
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(actual, part), getattr(expected, part))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b" ", b"\t"),
        CLEAN.replace(b" ", b"  \t ").replace(b"\n", b"  \n "),
        CLEAN.rstrip(),
        b"\xef\xbb\xbf" + CLEAN,
        b"# title\n\n" + CLEAN.replace(b"\n", " # 注释 9:9\n\n".encode()),
        CLEAN.replace(b"\n", b"#\xe9\n"),
        b"+1 1:.5 3:+2.\n-1.0\n25E-1 02:-1e0\n",
        b"1 qid:72048431380967004 1:0.5 3:2\n-1 qid:1\n2.5 qid:2 2:-1\n",
        b"1 sid:1 1:0.5 3:2\n-1 qid:1 sid:2\n2.5 2:-1 sid:2\n",
        b"1 3:2 1:0.5\n-1\n2.5 2:-1\n",
        b"1 0:0.5 2:2\n-1\n2.5 1:-1\n",
    ],
)
def test_variants_read_as_the_clean_file(content):
    X, y = load_bytes(content)
    assert X.toarray().tolist() == CLEAN_X
    assert X.indices.tolist() == [0, 2, 1]
    assert y.tolist() == CLEAN_Y


@pytest.mark.parametrize(
    ("line", "token", "cause"),
    [
        (b"1 2:1 3:1 2:5", "2:", "repeated"),
        (b"1 2:1 2:5", "2:", "repeated"),
        (b"1 2:1 3:", "3:", "truncated"),
        (b"1 2:1 3", "3", "truncated"),
        (b"1 2:1e", "2:1e", "not a number"),
        (b"1 2:-", "2:-", "not a number"),
        (b"1 2:+-1", "2:+-1", "not a number"),
        (b"1 2:1.5.2", "2:1.5.2", "not a number"),
        (b"1 2:3:4", "2:3:4", "not a number"),
        (b"1 2:0x10", "2:0x10", "not a number"),
        (b"1 2:nan", "2:nan", "not finite"),
        (b"1 2:-inf", "2:-inf", "not finite"),
        (b"NaN 2:1", "NaN", "label is not finite"),
        (b"1 2:1e999", "2:1e999", "too large for float64"),
        (b"1 2:0,5", "2:0,5", "comma"),
        (b"1,5,9 2:1", "1,5,9", "lists of labels"),
        (b"1,0.5,3", "1,0.5,3", "CSV"),
        (b"spam 2:1", "spam", "label is not a number"),
        (b"1 -2:1", "-2:1", "non-negative integer"),
        (b"1 2.0:1", "2.0:1", "non-negative integer"),
        (b"1 18446744073709551617:1", "18446744073709551617:1", "index is above"),
        (b"1:-2 2:1", "1:-2", "non-negative number"),
        (b"1:2 cost:3", "cost:3", "only weight"),
        (b"1 qid:x", "qid:x", "integer"),
        (b"1 sid:1.5", "sid:1.5", "sid must be an integer"),
        (b"9223372036854775809 1:1", "9223372036854775809", "outside the int64 range"),
        (b"-100000000000000000000001", "-100000000000000000000001", "outside the int64 range"),
        ("1 2:−1".encode(), r"2:\xe2\x88\x921", "only comments"),
    ],
)
def test_an_error_gives_file_line_token_and_cause(tmp_path, line, token, cause):
    path = tmp_path / "data.svm"
    path.write_bytes(b"# title\r\n\r\n1 1:1\r\n" + line + b"\nalso bad\n")
    with pytest.raises(ValueError, match=re.escape(f"{path}: line 4: '{token}': ") + f".*{cause}"):
        ts.load_svmlight(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n# nothing\n", "empty"),
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (CLEAN.decode().encode("utf-16-be"), "UTF-16"),
        (b"PK\x03\x04\0\0", "binary"),
    ],
)
def test_other_files_are_rejected(content, cause):
    with pytest.raises(ValueError, match=cause):
        load_bytes(content)


def test_the_first_error_is_reported_from_any_thread_or_block():
    good = b"1 1:0.25 20:0.5 300:0.125\n\n" * 200_000
    with pytest.raises(ValueError, match="line 400001: 'first'"):
        load_bytes(good + b"first\n" + good[:270_000] + b"second\n", n_jobs=4)


def test_an_endless_line_is_rejected(monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 2**23)
    with pytest.raises(ValueError, match="longer than the limit of 8 MiB"):
        ts.load_svmlight("/dev/zero")


def test_a_line_may_be_longer_than_a_block():
    line = b"1 " + b" ".join(b"%d:1" % i for i in range(1, 50_001))
    batches = list(SvmlightFile(io.BytesIO(line + b"\n" + line), index_base=1).iter_batches(1000))
    assert sum(batch.X.data.size for batch in batches) == 100_000


def test_doubles_are_the_nearest():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=5000) * 10.0 ** rng.integers(-30, 30, 5000)
    tokens = [f"{x:{form}}" for x in numbers for form in (".3g", ".9e", ".17g", ".19g", ".25f")]
    ties = [(Decimal(x) + Decimal(np.nextafter(x, 0))) / 2 for x in numbers]
    tokens += [f"{tie:.18e}" for tie in ties] + [str(2**53 + k) for k in range(9)]
    tokens += [
        "5e-324",
        "2e-324",
        "1e-400",
        "1.7976931348623157e308",
        "0e999",
        "-0",
        "0." + "0" * 30,
    ]
    tokens += ["0" * 40 + "1", "1e-" + "9" * 30, "1" + "0" * 400 + "e-400"]
    assert read_values(tokens, np.float64).tobytes() == np.array([*map(float, tokens)]).tobytes()


def test_floats_are_the_nearest_where_rounding_twice_is_not():
    lower = np.random.default_rng(0).uniform(0.1, 100, 2000).astype(np.float32)
    upper = np.nextafter(lower, np.float32(np.inf))
    ties = (lower.astype(float) + upper) / 2
    tokens = [f"{tie:.16e}" for tie in ties]
    sides = np.array(
        [np.sign(Fraction(w) - Fraction(t)) for w, t in zip(tokens, ties, strict=True)]
    )
    nearest = np.select([sides < 0, sides > 0], [lower, upper], ties.astype(np.float32))
    assert (nearest != ties.astype(np.float32)).any()
    assert_array_equal(read_values(tokens, np.float32), nearest)


def test_floats_underflow_but_do_not_overflow():
    assert_array_equal(read_values(["1e-50", "1e-40"], np.float32), np.float32([0, 1e-40]))
    with pytest.raises(ValueError, match="too large for float32"):
        read_values(["1e39"], np.float32)


def test_weights_are_returned_or_mentioned():
    content = b"1 1:1\n" * 800_000 + b"0:2.5 1:1\n1 cost:0.5 2:1\n1 1:1\n"
    X, y, weights = load_bytes(content, return_weights=True)
    assert (weights[:-3] == 1).all()
    assert (y[-3:].tolist(), weights[-3:].tolist()) == ([0, 1, 1], [2.5, 0.5, 1])
    assert X[-3:].toarray().tolist() == [[1, 0], [0, 1], [1, 0]]
    with pytest.warns(UserWarning, match="return_weights"):
        load_bytes(b"0:2.5 1:1\n")


def test_a_given_base_is_not_guessed_again():
    assert load_bytes(b"1 1:1 2:1\n", zero_based=True)[0].toarray().tolist() == [[0, 1, 1]]
    with pytest.raises(ValueError, match="line 2: '0:'"):
        load_bytes(b"1 1:1\n1 0:1\n", zero_based=False)


@pytest.mark.parametrize("zero_based", ["auto", False])
def test_a_given_width_pads_or_drops(zero_based):
    assert load_bytes(CLEAN, n_features=5, zero_based=zero_based)[0].shape == (3, 5)
    with pytest.warns(UserWarning, match="dropped 1 value"):
        X, _ = load_bytes(CLEAN, n_features=2, zero_based=zero_based)
    assert X.toarray().tolist() == [row[:2] for row in CLEAN_X]


def test_indices_widen_to_64_bits_when_one_needs_it():
    X, _ = load_bytes(b"1 7:1\n" * 800_000 + b"1 5000000000:2\n")
    assert X.shape[1] == 5_000_000_000
    assert (X.indices[:-1] == 6).all()
    assert X.indices[-1] == 4_999_999_999
    assert load_bytes(CLEAN)[0].indices.dtype == np.int32


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_large_file_loads_as_in_scikit_learn(tmp_path, n_jobs):
    path = str(tmp_path / "data.svm")
    X, y = make_random_rows(7000)
    dump_svmlight_file(sp.csr_matrix(X), y, path, comment="made for a test")
    actual, expected = ts.load_svmlight(path, n_jobs=n_jobs), load_svmlight_file(path)
    assert_same_matrix(actual[0], expected[0])
    assert_array_equal(actual[1], expected[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dense", [False, True])
def test_written_files_read_back_exactly(tmp_path, dtype, dense):
    X, y = make_random_rows(2000, dtype)
    ts.save_svmlight(tmp_path / "data", X.toarray() if dense else X, y, abs(y), n_jobs=3)
    read = ts.load_svmlight(tmp_path / "data", dtype=dtype, return_weights=True)
    assert_same_matrix(read[0], X)
    assert_array_equal(read[1:], [y, abs(y)])


def test_the_writer_sorts_and_sums_without_changing_its_input(tmp_path):
    X = sp.csr_array((np.float32([0.25, 0.1, 0.5]), [2, 0, 2], [0, 3]), (1, 3))
    ts.save_svmlight(tmp_path / "data", X, [True])
    assert (tmp_path / "data").read_bytes() == b"1 1:0.1 3:0.75\n"
    assert X.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    ("X", "y"),
    [([[np.nan]], [1]), ([[1]], [2**63 + 1]), ([[1], [1]], [0.5, 2**53 + 1]), ([[1]], ["spam"])],
)
def test_the_writer_rejects_what_would_not_read_back(tmp_path, X, y):
    with pytest.raises(ValueError):
        ts.save_svmlight(tmp_path / "data", X, y)
    assert not list(tmp_path.iterdir())


def test_a_file_with_carriage_returns_is_read_in_blocks(monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 2**12)
    file = SvmlightFile(io.BytesIO(b"1 1:1\r" * 5000), index_base=1)
    assert sum(len(batch.y) for batch in file.iter_batches(1000)) == 5000


LARGE_LABELS = [2**53 + 1, 2**53, -(2**53) - 1, 2**63 - 1, -(2**63), 7]


@pytest.mark.parametrize("template", ["{}", "{:+}", "{}.00", "{:025}", "{}:1"])
def test_integer_labels_that_float64_rounds_are_int64(template):
    content = "".join(f"{template.format(label)} 1:1\n" for label in LARGE_LABELS).encode()
    y = load_bytes(content, return_weights=True)[1]
    assert (y.dtype, y.tolist()) == (np.int64, LARGE_LABELS)


def test_other_large_labels_stay_float64():
    tokens = [str(2**53), str(2**60), str(2**200), "1.2345678901234567e18", f"{2**53 + 1}.5", "0.5"]
    y = load_bytes("\n".join(tokens).encode())[1]
    assert (y.dtype, y.tolist()) == (np.float64, [float(token) for token in tokens])


def test_large_labels_keep_their_rows_across_chunks_and_blocks():
    expected = [1] * 800_000
    expected[400_000], expected[-1] = 2**53 + 1, 2**53 + 3
    content = b"# title\n" + b"".join(b"%d 1:1\n" % label for label in expected)
    assert load_bytes(content, n_jobs=2)[1].tolist() == expected
    batches = ts.iter_svmlight(io.BytesIO(content), n_features=1)
    assert [label for _, y in batches for label in y.tolist()] == expected
    with pytest.raises(ValueError, match=f"line 400002: '{2**53 + 1}': float64 would round.* 0.5"):
        load_bytes(content + b"0.5 1:1\n")


@pytest.mark.parametrize(
    "y",
    [
        LARGE_LABELS,
        np.array(LARGE_LABELS, object),
        np.array([2**53 + 1, 3], np.uint64),
        [2**53 + 1, 3.0],
        [2.0**63, 1.2345678901234567e20, 0.5],
    ],
)
def test_large_labels_round_trip(tmp_path, y):
    ts.save_svmlight(tmp_path / "data", np.ones((len(y), 1)), y)
    assert ts.load_svmlight(tmp_path / "data")[1].tolist() == np.asarray(y, object).tolist()


def test_a_stream_keeps_large_labels_distinct_across_files():
    labels = [5, 2**53, 2**53 + 1]
    files = [io.BytesIO(b"%d %d:1\n" % (label, i + 1) * 20) for i, label in enumerate(labels)]
    classifier = ts.fit_stream(ts.SGDClassifier(alpha=0.1), files)
    assert classifier.predict(np.eye(3)).tolist() == labels
