"""`automator reproduce`: every experiment of the Ensemble Automator report, with its figures beside ours."""

import time
from pathlib import Path

from ensemble_automator.experiments import pipeline
from ensemble_automator.experiments.config import ReproduceConfig, as_yaml
from ensemble_automator.experiments.folder import check_unused, claim
from ensemble_automator.experiments.reproduction.measures import Measured
from ensemble_automator.experiments.reproduction.page import summary, write_page
from ensemble_automator.experiments.reproduction.studies import STUDIES
from ensemble_automator.experiments.terminal import Terminal, short_path


def reproduce(config: ReproduceConfig) -> Path:
    """The page is written anew after each run, so a stop keeps all that has finished."""
    terminal, out = Terminal(), config.out and config.out.expanduser().resolve()
    names = [name for name in STUDIES if name in config.only or not config.only]
    if out:
        check_unused(out)
    with terminal.stage("read", "Fetch and check the data"):
        for name in names:
            pipeline.run(name, {}, started=time.time(), dry_run=True, quiet=True)
    measured: list[Measured] = []
    with claim(out, "reproduce", as_yaml(None, config)) as folder:
        for seed in range(config.seeds):
            for name in names:
                with terminal.stage(name, f"{name}, seed {seed}"):
                    settings = {"seed": seed, "out": folder / "runs" / f"{name}-{seed}"}
                    finished = pipeline.run(name, settings, started=time.time(), dry_run=False, quiet=True)
                    assert finished and finished.results
                    measured += STUDIES[name].measure(name, finished.results)
                    write_page(folder, measured)
    terminal.say("\nOn all test rows, then on the confident half", "bold")
    terminal.grid(summary(measured))
    terminal.say(f"\nReport   {short_path(folder / 'report.html')}")
    return folder
