"""`--solver` of `tailsgd train`, and the status and solver that it reports."""

import json

import pytest

import reference
import tailsgd as ts
from samples import make_data
from tailsgd.cli import main

X, Y = make_data(300, 6)
EXACT_SOLVERS = {"newton", "dual"}


@pytest.fixture(autouse=True)
def write_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ts.save_svmlight("data", X, Y)


@pytest.mark.parametrize(
    ("flags", "solvers", "status"),
    [
        ("", EXACT_SOLVERS, "converged"),
        ("--solver exact", EXACT_SOLVERS, "converged"),
        ("--solver auto", EXACT_SOLVERS, "converged"),
        ("--solver sgd", {"sgd"}, "converged"),
        ("--solver auto --average last", {"sgd"}, "converged"),
        ("--epochs 3", {"sgd"}, "completed"),
        ("--no-cache", {"sgd"}, "completed"),
        ("--checkpoint state", EXACT_SOLVERS, "converged"),
        ("--checkpoint state --solver exact", EXACT_SOLVERS, "converged"),
        ("--checkpoint state --solver sgd", {"sgd"}, "converged"),
        ("--solver sgd --epochs 2 --tol 1e-9", {"sgd"}, "max_iter"),
        ("--solver exact --epochs 2", EXACT_SOLVERS, "max_iter"),
        ("--solver auto --alpha 0 --loss log_loss", {"newton"}, "completed"),
    ],
)
def test_the_report_agrees_with_the_saved_model(capfd, flags, solvers, status):
    def reject_constant(name):
        pytest.fail(f"{name} is not JSON")

    assert main(f"train data -o model --alpha 0.01 --json {flags}".split()) == 0
    stdout, stderr = capfd.readouterr()
    report, model = json.loads(stdout, parse_constant=reject_constant), ts.load("model")
    assert report["solver"] in solvers
    assert (report["status"], report["converged"]) == (status, status == "converged")
    assert (model.status_, model.solver_) == (status, report["solver"])
    assert model.n_iter_ == report["epochs"]
    assert ("short of" in stderr) == (status == "max_iter")
    assert "max_iter" not in stderr  # the remedy names the option, --epochs
    if "--no-cache" not in flags:
        expected = reference.objective(
            X, Y, model.coef_[0], model.intercept_[0], loss=model.loss, alpha=report["alpha"]
        )
        assert report["objective"] == pytest.approx(expected)


def test_the_text_report_names_the_solver_and_the_status(capfd):
    assert main(["train", "data", "-o", "model", "--alpha", "0.01", "--solver", "sgd"]) == 0
    assert "solver sgd, status converged" in capfd.readouterr().out
