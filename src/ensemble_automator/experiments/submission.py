"""`automator submit` and `automator fetch`: a run as a Ray job, and its folder brought back."""

import json
import secrets
import shlex
import sys
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from ensemble_automator.data.whole import whole
from ensemble_automator.errors import InputError, printable
from ensemble_automator.experiments import parcel, pipeline
from ensemble_automator.experiments.config import MAYBE_FOLDERS, RunConfig, resolve
from ensemble_automator.experiments.folder import Run, check_unused, folder_name
from ensemble_automator.experiments.ledger import LOG_LATER, open_tracker, settle
from ensemble_automator.experiments.preflight import Site, inspect
from ensemble_automator.experiments.pretrained import NONE
from ensemble_automator.experiments.recipes import environment_in
from ensemble_automator.experiments.terminal import Terminal
from ensemble_automator.platform.files import Remote, absolute, check_no_secret, is_uri, last_name, within
from ensemble_automator.platform.jobs import MAX_UPLOAD, Jobs
from ensemble_automator.platform.store import HOME


def _extras(source: str, config: RunConfig) -> set[str]:
    is_named = any(own not in (None, NONE) for own in (config.backbone, config.embeddings))
    return {"pretrained"} if is_named else {"box2d"} if "Lunar" in (environment_in(source) or "") else set()


def _check_here(source: str, config: RunConfig) -> None:
    """A mistake in local data is found before anything is sent. Pretrained weights are the cluster's to find."""
    if parcel.is_local(source) and not is_uri(config.test):
        settings = config.model_dump(exclude_unset=True) | {"out": None, "backbone": NONE, "embeddings": NONE}
        pipeline.run(source, settings, started=time.time(), dry_run=True, quiet=True)


def _command(site: Site, folder: str, job: str, resume: bool) -> str:
    run = [site.python, "-P", "-m", parcel.LAUNCHER, "--out", folder, *["--resume"] * resume]
    packing = [site.python, "-m", "zipfile", "-c", f"{site.logs}/{job}.zip", folder]
    return shlex.join(run) if is_uri(folder) else f"{shlex.join(run)} && {shlex.join(packing)}"


def submit(
    source: str,
    settings: dict[str, Any],
    address: str | None,
    storage: str | None,
    resume: bool,
    dry_run: bool,
    terminal: Terminal,
) -> str | None:
    """Returns the job's id."""
    source, config = resolve(source, settings, RunConfig)
    config.check_suits(environment=bool(environment_in(source)))
    if config.checkpoint:
        raise InputError("--checkpoint would be written on the cluster, and not brought back. Use it with `run`.")
    if is_uri(config.out):
        raise InputError(
            "For a job, --out is the folder on this machine to bring the run to. Give the URI to --storage."
        )
    uris = [own for own in (source, config.test) if own and is_uri(own)]
    storage = storage and (storage if is_uri(storage) else Path(absolute(storage)).as_uri())
    for uri in filter(None, [*uris, storage]):
        check_no_secret(uri)
    if out := config.out and absolute(config.out):
        check_unused(Path(out))
    origins = {
        "source": absolute(source) if parcel.is_local(source) else source,
        "test": config.test and absolute(config.test),
    }
    origins |= {
        key: absolute(own) for key in MAYBE_FOLDERS if (own := getattr(config, key)) and Path(own).expanduser().is_dir()
    }
    which = {"origins": json.dumps(origins), "out": out or ""}
    jobs = Jobs(address)
    with TemporaryDirectory() as scratch:
        with terminal.stage("pack", "Check and pack the data"):
            if parcel.is_local(source) and not Path(source).expanduser().exists():
                _check_here(source, config)
            parcel.pack(source, config, file := Path(scratch, "run.zip"), MAX_UPLOAD)
            _check_here(source, config)
            terminal.detail(f"{file.stat().st_size / 2**20:.1f} MiB")
        with terminal.stage("check", "Check the cluster"):
            site = inspect(jobs, _extras(source, config), uris, storage)
            if not site.mlflow and not dry_run:
                open_tracker(config.experiment)
            terminal.detail(f"Ray {jobs.ray_version} on {site.nodes} node{'s' * (site.nodes > 1)} at {jobs.address}")
        if dry_run:
            terminal.say("Nothing was submitted.")
            return None
        name = f"{folder_name(Path(last_name(environment_in(source) or source)).stem)}-{secrets.token_hex(2)}"
        folder = within(storage, name) if storage else f"{site.home}/{HOME}/{name}"
        if (earlier := jobs.latest(which) if resume else None) and earlier.status != "SUCCEEDED":
            if not earlier.status.is_terminal():
                raise InputError(f"The job {earlier.submission_id} is still going. Follow it with `automator fetch`.")
            folder = earlier.metadata["folder"]
        variables = site.variables | {"COLUMNS": str(terminal.width)} | ({} if site.mlflow else {LOG_LATER: "1"})
        jobs.submit(
            name, _command(site, folder, name, resume), variables, which | {"folder": folder}, jobs.upload(file)
        )
    return name


def _bring(jobs: Jobs, job: Any, into: Path) -> None:
    if is_uri(folder := job.metadata["folder"]):
        Remote(folder).download(into)
        return
    with TemporaryDirectory(dir=into.parent) as scratch:
        jobs.download(job, f"{job.submission_id}.zip", file := Path(scratch, "run.zip"))
        with zipfile.ZipFile(file) as archive:
            archive.extractall(scratch)
        Path(scratch, last_name(folder)).rename(into)


def fetch(name: str, address: str | None, out: str | None, terminal: Terminal) -> Run:
    """Waits for the job. Its config then names the files on this machine, so that it repeats the run here."""
    jobs = Jobs(address)
    if "folder" not in (metadata := jobs.find(name).metadata or {}):
        raise InputError(f"The job {name} was not made by `automator submit`, so its run folder is not known.")
    check_unused(folder := Path(absolute(out or metadata["out"] or HOME / name)))
    again = shlex.join(["automator", "fetch", name, "--address", jobs.address])
    lines: list[str] = []

    def say(line: str) -> None:
        lines.append(line)
        if line.startswith("Warning: "):
            print(printable(line), file=sys.stderr)
        elif not line.startswith(("Report   ", "Predict  ", "MLflow   ", "Error: ", "The finished work")):
            terminal.say(line)

    try:
        job = jobs.follow(name, say)
    except (KeyboardInterrupt, InputError) as error:
        error.add_note(f"The job goes on. To follow it again: {again}")
        raise
    if job.status != "SUCCEEDED":
        said = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
        how = "was stopped" if job.status == "STOPPED" else f"failed, with exit status {job.driver_exit_code}"
        why = f" {job.message}" if job.status == "FAILED" and job.driver_exit_code is None else ""
        raise InputError(
            said[-1] if said else f"The job {name} {how}.{why} Submit it again with --resume to keep its trials."
        )
    with whole(folder) as partial:
        _bring(jobs, job, partial)
        config = yaml.safe_load((partial / "config.yaml").read_bytes())
        config |= {key: own for key, own in json.loads(metadata["origins"]).items() if key in config}
        (partial / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False, allow_unicode=True), "utf-8")
    terminal.show_places(folder, settle(folder))
    return Run(folder)
