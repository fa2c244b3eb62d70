"""Trains small tree models with each library, and compares `bitstorm predict` with the library's own answers.

Every case must agree, or be refused or warned of in the words that it states.
"""

import argparse
import io
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from boosted import lightgbm_cases, xgboost_cases
from pipelines import scikit_learn_cases
from tables import Case, Table

LIBRARIES = {"xgboost": xgboost_cases, "lightgbm": lightgbm_cases, "scikit-learn": scikit_learn_cases}


def failure(case: Case, bitstorm: str, folder: Path) -> str:
    """What is wrong with bitstorm's answer, or nothing."""
    model, data = folder / f"model.{case.ending}", folder / "rows.csv"
    theirs = case.train(model)
    # Where a model has names, the order of the columns must not matter.
    has_names = case.ending != "onnx" or case.rows.dtypes.nunique() > 1
    (case.rows.iloc[:, ::-1] if has_names else case.rows).to_csv(data, index=False)
    command = [bitstorm, "predict", "--device", "cpu", "--model", str(model), "--data", str(data)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    words = case.refusal or case.warning
    if result.returncode != bool(case.refusal) or words not in result.stderr:
        return f"exit status {result.returncode}, where {words or 'an answer'!r} was expected: {result.stderr.strip()}"
    if words:
        return ""
    theirs = theirs.reshape(len(theirs), -1)
    # A library may give a classifier of two classes the second probability alone.
    ours = pd.read_csv(io.StringIO(result.stdout)).filter(like="score_").to_numpy()[:, -theirs.shape[1] :]
    if ours.shape != theirs.shape:
        return f"the answers have the shape {ours.shape}, and the library's {theirs.shape}"
    wrong = ~np.isclose(ours, theirs, rtol=1e-5, atol=1e-5).all(axis=1)
    return f"{wrong.sum()} rows differ, by up to {np.abs(ours - theirs).max():.3g}" if wrong.any() else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bitstorm", default="bitstorm", help="the binary")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--library", choices=LIBRARIES, help="only this one")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    table = Table(arguments.seed)
    cases = [case for name, make in LIBRARIES.items() if arguments.library in (None, name) for case in make(table)]
    with tempfile.TemporaryDirectory() as folder:
        results = [(case, failure(case, arguments.bitstorm, Path(folder))) for case in cases]
    for case, cause in results:
        if cause:
            print(f"{case.name} (.{case.ending}): {cause}")
    said = sum(bool(case.refusal or case.warning) for case, cause in results if not cause)
    failed = sum(bool(cause) for _, cause in results)
    print(f"{len(cases) - said - failed} cases agree, {said} are refused or warned of as stated, {failed} fail")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
