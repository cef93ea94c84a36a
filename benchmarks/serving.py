"""Prediction at scale and over HTTP, with the loans recipe's model. Needs `wrk` on PATH and the loans data."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil

import ensemble_automator as ea
from ensemble_automator.data.table import ReadOptions
from ensemble_automator.experiments.recipes import RECIPES
from ensemble_automator.platform.store import QUIET_MLFLOW
from ensemble_automator.platform.ui import free_port, is_listening

AUTOMATOR = [sys.executable, "-m", "ensemble_automator"]
REQUESTS = 20_000


def seconds(action, tries):
    spans = []
    for _ in range(tries):
        started = time.perf_counter()
        action()
        spans.append(time.perf_counter() - started)
    return statistics.median(spans)


def in_python(predictor, loans):
    rows = iter([loans.iloc[[at % len(loans)]] for at in range(2_000)])
    print(f"One row: {1e3 * seconds(lambda: predictor.predict(next(rows)), 2_000):.2f} ms")
    many = predictor.schema.read(predictor.table(loans.sample(20_000, replace=True, random_state=0), ReadOptions()))
    outputs, trust = predictor.model(many), predictor.trust
    model = seconds(lambda: predictor.model(many), 9)
    sets = seconds(lambda: trust.columns(trust.assess(outputs, 0.9)), 9)
    reasons = seconds(lambda: predictor.explanation.reasons(outputs.columns, outputs.values), 9)
    print(f"20,000 rows: the model {model:.3f} s; sets add {sets / model:.1%}, reasons {reasons / model:.0%}")


def family(process):
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def memory(process):
    """Proportional set size, which counts Ray's shared memory once."""
    with suppress(psutil.Error):
        return process.memory_full_info().pss
    return 0


def in_batch(loans):
    header, body = loans.sample(100_000, replace=True, random_state=0).to_csv(index=False).split("\n", 1)
    for millions, workers in ((1, 2), (10, 2), (4, 2), (4, 1)):
        with Path("rows.csv").open("w") as file:
            file.writelines([header, "\n", *[body] * (10 * millions)])
        started, peak = time.perf_counter(), 0
        command = psutil.Popen(
            [*AUTOMATOR, "predict", "run", "rows.csv", "--out", "out.csv", "--workers", str(workers)]
        )
        while command.poll() is None:
            peak = max(peak, sum(map(memory, family(command))))
            time.sleep(1)
        print(
            f"{millions} million rows, {workers} workers: {time.perf_counter() - started:.0f} s, {peak / 1e9:.2f} GB",
            flush=True,
        )


@contextmanager
def serving(command, variables):
    port = free_port(0, 0, "")
    server = psutil.Popen(
        [*command, "--port", str(port)],
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while not is_listening(port):
            assert server.poll() is None
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        for process in family(server):
            process.kill()


def load(address, connections, span):
    """Requests, and how many of them failed."""
    command = ["wrk", "-t1", f"-c{connections}", f"-d{span}s", "--timeout", "30s", "-s", "post.lua", address]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    faults = re.findall(r"(?:connect|read|write|timeout|responses:) (\d+)", said)
    return int(re.search(r"(\d+) requests in", said)[1]), sum(map(int, faults))


def over_http(run, loans):
    place = run.info["mlflow"]
    mlflow = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        f"runs:/{place['run_id']}/model",
        "--env-manager",
        "local",
    ]
    body = json.dumps({"dataframe_records": json.loads(loans[1:2].to_json(orient="records"))})
    Path("post.lua").write_text(
        f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [[{body}]]'
    )
    for name, command in (("mlflow models serve", mlflow), ("automator serve", [*AUTOMATOR, "serve", "run"])):
        with serving(command, QUIET_MLFLOW | {"MLFLOW_TRACKING_URI": place["uri"]}) as address:
            load(address, 1, 3)
            counts = [load(address, connections, 10) for connections in (1, 16)]
            while name == "automator serve" and sum(own for own, _ in counts) < REQUESTS:
                counts.append(load(address, 16, 10))
        alone, together = (own / 10 for own, _ in counts[:2])
        sent, failed = map(sum, zip(*counts, strict=True))
        print(f"{name}: {alone:.0f} a second on 1 connection, {together:.0f} on 16; {failed} of {sent:,} failed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        subprocess.run([*AUTOMATOR, "run", "loans", "--out", "run", "--quiet"], check=True)
        RECIPES["loans"].load().cells.drop(columns="Loan_Status").to_csv("loans.csv", index=False)
        loans = pd.read_csv("loans.csv")
        in_python(ea.load("run"), loans)
        over_http(ea.open_run("run"), loans)
        if "--quick" not in sys.argv:
            in_batch(loans)
