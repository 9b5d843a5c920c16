import base64
import io
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import tailsgd as ts
from tailsgd import lab
from tailsgd.cli import main
from tailsgd.lab.studies import STUDIES

pytestmark = pytest.mark.no_sanitizer

# A phrase that each study's conclusion has only if it finds what theory predicts.
FINDINGS = {
    "uniform": r"Corner, suffix 0.5: 1/T,.*Corner, uniform: log T / T",
    "last": r"Smooth, steps 1/t, last: 1/T.*1/t, last: log T / T.*halving steps, last: 1/T",
    "window": r" (\d+) of \1 means are within their bound",
    "conjecture": r"-(2\.0|1\.9).* which supports .* -(1\.0|0\.9).* does not support",
    "quantiles": r"12 of 12 quantiles grow no faster",
    "convex": r"slowest exponent is -0\.5",
    "svm": r"(suffix|decay).* has the smallest gap",
    "ridge": r"to the power -(1\.0|0\.9).*is not a descent method",
    "fresh": r"With 1,000 rows it is 0\.0(09|10)",
    "tradeoff": r"gap of 1e-08: [^<]*SGD not within",
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("studies") / "report"
    assert main(["study", "all", "--quick", "-o", str(output_directory)]) == 0
    return output_directory


@pytest.mark.parametrize("name", STUDIES)
def test_each_study_has_a_figure_a_table_and_the_expected_conclusion(report, name):
    page = (report / "index.html").read_text("utf-8")
    section = re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0]
    before, image, after = re.split(r'src="data:image/png;base64,([^"]*)"', section)
    assert imread(io.BytesIO(base64.b64decode(image))).std() > 0.05
    assert len(pd.read_csv(report / f"{name}.csv")) > 10
    assert re.search(FINDINGS[name], after, re.DOTALL)
    assert not re.search(r"\bnan\b|http", before + after)


def test_a_users_file_is_studied_and_its_name_stays_text(tmp_path):
    X, scores = ts.oracles.GaussianLinear(4).sample(np.random.default_rng(0), 200)
    file = tmp_path / "=<b>{x}$_$.svm"
    ts.save_svmlight(file, X, np.digitize(scores, [-1, 1]))
    assert main(["study", "svm", "--quick", "--data", str(file), "-o", str(tmp_path)]) == 0
    assert "=&lt;b&gt;{x}$_$.svm, with 150 training" in (tmp_path / "index.html").read_text("utf-8")
    assert set(pd.read_csv(tmp_path / "svm.csv")["problem"]) == {f"'{file.name}"}


def test_unusable_data_is_rejected_before_any_work(tmp_path, capsys):
    (tmp_path / "one.svm").write_text("1 1:2\n" * 50)
    arguments = ["study", "all", "--data", str(tmp_path / "one.svm"), "-o", str(tmp_path / "out")]
    assert main(arguments) == 1
    assert "two or more classes" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_names_stay_text_in_figures_pages_and_tables(tmp_path):
    names = ["_hidden", r"$\nonsense{$", "=1+1", "<script>"]
    averages = {name: ts.LastK(k) for k, name in enumerate(names, 1)}
    table = lab.experiment(
        ts.oracles.AbsQuadratic(), averages=averages, horizons=[8, 16], repeats=9
    )
    figure, (ax,) = lab.panels(1)
    assert lab.plot_gaps(table, power=1, bounds=True, ax=ax, title=names[1]) is ax
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*names, "upper bounds"]
    means = table[table["average"] == names[0]].groupby("T")["gap"].mean()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), means * [8, 16])

    finding = lab.Finding(names[3], names[3], figure, table.assign(**{"@x": -1.5}), names)
    page = lab.write_report({"mine": finding}, tmp_path, title=names[3])
    assert "<script>" not in page.read_text("utf-8")
    written = pd.read_csv(tmp_path / "mine.csv")
    assert list(written["average"].unique()) == [*names[:2], "'=1+1", names[3]]
    assert set(written["'@x"]) == {-1.5}
    with pytest.raises(ValueError, match="cannot name a file"):
        lab.write_report({"../mine": finding}, tmp_path)


def test_a_missing_extra_gets_the_install_command(tmp_path):
    script = (
        "import sys; sys.modules['pandas'] = None; from tailsgd.cli import main; "
        "sys.exit(main(['study', 'all', '-o', sys.argv[1]]))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr == "tailsgd: error: the lab needs pandas: pip install 'tailsgd[lab]'\n"
