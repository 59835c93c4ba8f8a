import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.cli import main
from simlib.runner import replicate
from simlib.runner.judging import Judge
from simlib.runner.parsing import parse
from simlib.runner.scenarios import load_study

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


def test_the_tutorial_runs_and_gives_the_studys_own_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks("sh"):
        program, *arguments = shlex.split(block.replace("\\\n", " "))
        assert program == "threshbreed"
        assert main(arguments) == 0
    for name in re.findall(r"`(\w+/[\w.]+)`", TUTORIAL):
        assert Path(name).is_file()
    assert "Their accuracy is" in Path("validation/report.html").read_text(encoding="utf-8")

    variables = {}
    exec(*blocks("python"), variables)
    settings = parse(load_study("demo").scenario(None).resolved)
    population = replicate.breeding(settings, 1, *replicate.history(settings, 1))
    study = Judge(settings, 1, population, replicate.fit(settings, 1, population.dataset())).statistics()
    for table in (pd.read_csv("validation/validation.csv"), variables["result"].validation):
        assert list(table["statistic"]) == list(study["statistic"])
        np.testing.assert_allclose(
            table[["estimate", "lower", "upper"]], study[["estimated", "lower", "upper"]], rtol=1e-9
        )
