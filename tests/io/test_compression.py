"""Compressed files and pipes, against the standard library's codecs and the command-line tools."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import subprocess
import zipfile
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tailsgd as ts
from samples import make_data

CODECS = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}
LABELS = list(range(40))
TEXT = b"".join(b"%d 1:1\n" % label for label in LABELS)
each_suffix = pytest.mark.parametrize("suffix", CODECS)


def compress_text(suffix):
    if suffix == ".zst":
        return zstd.compress(TEXT, options={zstd.CompressionParameter.checksum_flag: 1})
    return CODECS[suffix].compress(TEXT)


def load_labels(content):
    return ts.load_svmlight(io.BytesIO(content), n_jobs=1)[1].tolist()


@contextmanager
def open_pipe(content):
    """Yield the path of a pipe that receives `content` one byte at a time."""

    def write_content():
        with os.fdopen(write_descriptor, "wb", buffering=0) as file:
            file.writelines(bytes([byte]) for byte in content)

    read_descriptor, write_descriptor = os.pipe()
    with ThreadPoolExecutor() as executor, os.fdopen(read_descriptor, "rb"):
        executor.submit(write_content)
        yield f"/dev/fd/{read_descriptor}"


@each_suffix
def test_concatenated_streams_load_from_a_pipe(suffix):
    stream = compress_text(suffix)
    with open_pipe(stream + CODECS[suffix].compress(b"") + stream) as path:
        assert ts.load_svmlight(path)[1].tolist() == LABELS * 2


@each_suffix
def test_streams_larger_than_the_buffers_round_trip(tmp_path, suffix):
    X, y = make_data(3000, 20)
    path = tmp_path / f"data{suffix}"
    ts.save_svmlight(path, X, y)
    ts.save_svmlight(tmp_path / "plain", X, y)
    assert CODECS[suffix].decompress(path.read_bytes()) == (tmp_path / "plain").read_bytes()
    path.write_bytes(path.read_bytes() * 2)
    assert_array_equal(ts.load_svmlight(path)[0].toarray(), np.r_[X, X])


@pytest.mark.parametrize("command", ["pzstd -c", "zstd --long=31", "xz -T2", "xz -Flzma", "gzip"])
def test_the_output_of_command_line_tools_loads(command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command} is not installed")
    result = subprocess.run(command.split(), input=TEXT, capture_output=True, check=True)
    assert load_labels(result.stdout) == LABELS


@each_suffix
def test_no_bit_flip_in_a_later_stream_changes_the_rows_silently(suffix):
    stream, error_count = compress_text(suffix), 0
    for index in range(len(stream)):
        corrupt_stream = bytearray(stream)
        corrupt_stream[index] ^= 1 << index % 8
        try:
            assert load_labels(stream + corrupt_stream + stream) == LABELS * 3
        except ValueError as error:
            assert f"cannot decompress {suffix} stream 2" in str(error)
            error_count += 1
    assert error_count > 0.8 * len(stream)


@each_suffix
def test_every_truncation_of_a_later_stream_is_rejected(suffix):
    stream = compress_text(suffix)
    for length in range(1, len(stream)):
        with pytest.raises(ValueError, match=r"stream 2: .*truncated"):
            load_labels(stream + stream[:length])


@each_suffix
@pytest.mark.parametrize("garbage", [b"x", TEXT, bytes(3) + b"x"])
def test_trailing_garbage_is_rejected(suffix, garbage):
    with pytest.raises(ValueError, match=r"trailing garbage|null byte"):
        load_labels(compress_text(suffix) + garbage)


@each_suffix
@pytest.mark.parametrize("length", [4, 6, 2**19])
def test_null_padding_follows_each_format(suffix, length):
    stream, is_xz_padding = compress_text(suffix), suffix == ".xz" and length % 4 == 0
    for count, is_valid in (1, is_xz_padding or suffix == ".gz"), (2, is_xz_padding):
        content = (stream + bytes(length)) * count
        if is_valid:
            assert load_labels(content) == LABELS * count
        else:
            with pytest.raises(ValueError, match="null byte"):
                load_labels(content)


def test_a_checksum_error_takes_precedence_over_the_parse_error_that_it_causes():
    content = gzip.compress(b"1 1:1\n" * 10**6, 0).replace(b"1 1:1", b"1 1:?", 1)
    with pytest.raises(ValueError, match="corrupt data"):
        load_labels(content)


def test_a_zero_length_compressed_file_is_not_an_empty_shard(tmp_path):
    (tmp_path / "0.gz").write_bytes(compress_text(".gz"))
    (tmp_path / "1.gz").touch()
    with pytest.raises(ValueError, match=r"1\.gz: .*truncated"):
        ts.fit_stream(ts.SGDRegressor(), sorted(tmp_path.iterdir()))


def test_written_headers_have_no_gzip_name_and_a_zstd_checksum(tmp_path):
    for name in "data.gz", "data.zst":
        ts.save_svmlight(tmp_path / name, [[1]], [1])
    assert (tmp_path / "data.gz").read_bytes()[3] & gzip.FNAME == 0
    assert (tmp_path / "data.zst").read_bytes()[4] & 0b100  # Content_Checksum_flag, RFC 8878


@pytest.fixture(scope="module")
def classifier():
    return ts.LinearSVM().fit(*make_data())


@pytest.mark.parametrize("save", [ts.save, ts.save_liblinear])
@pytest.mark.parametrize("name", ["model", "model.npz", *(f"model{key}" for key in CODECS)])
def test_models_load_from_any_name_and_from_a_pipe(tmp_path, classifier, save, name):
    save(classifier, tmp_path / name)
    assert_array_equal(ts.load(tmp_path / name).coef_, classifier.coef_)
    with open_pipe((tmp_path / name).read_bytes()) as path:
        assert_array_equal(ts.load(path).coef_, classifier.coef_)


def test_a_model_file_may_be_named_dash_or_be_compressed(tmp_path, monkeypatch, classifier):
    monkeypatch.chdir(tmp_path)
    ts.save(classifier, "-")
    (tmp_path / "model.gz").write_bytes(gzip.compress((tmp_path / "-").read_bytes()))
    for name in "-", "model.gz":
        assert_array_equal(ts.load(name).coef_, classifier.coef_)


@pytest.mark.parametrize("prefix", [b"", b"earlier output\n"])
def test_a_model_saved_to_an_append_mode_descriptor_loads(tmp_path, classifier, prefix):
    path = tmp_path / "model"
    path.write_bytes(prefix)
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    ts.save(classifier, f"/dev/fd/{descriptor}")
    os.close(descriptor)
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
    assert path.read_bytes().startswith(prefix + b"PK")
    assert_array_equal(ts.load(path).coef_, classifier.coef_)


@pytest.mark.parametrize(("content", "cause"), [(b"", "it is empty"), (b"text", "not a zip file")])
def test_a_pipe_with_no_model_is_rejected(content, cause):
    with open_pipe(content) as path, pytest.raises(ValueError, match=f"{path} .*{cause}"):
        ts.load(path)
