"""Ray's Jobs API: sends this package and a run's files to a cluster, follows the job, and brings a file back."""

import hashlib
import json
import logging
import os
import secrets
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import requests
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from ensemble_automator.errors import InputError
from ensemble_automator.platform.environment import environment
from ensemble_automator.platform.files import check_no_secret
from ensemble_automator.platform.probe import MARK

USUAL_ADDRESS = "http://127.0.0.1:8265"
MAX_UPLOAD = 100 << 20  # Ray's limit
PROBE_SECONDS, PATIENCE = 180, 60  # the second is for a cluster that has stopped answering
_PACKAGE = Path(__file__).parents[1]
_TOKEN = "Put it in RAY_AUTH_TOKEN or in ~/.ray/auth_token. `ray get-auth-token` on the head prints it."


def _address(given: str | None) -> str:
    named = given or os.environ.get("RAY_API_SERVER_ADDRESS")
    if not named and os.environ.get("RAY_ADDRESS", "").startswith("http"):
        named = os.environ["RAY_ADDRESS"]
    address = (named or USUAL_ADDRESS).rstrip("/")
    address = address if "://" in address else f"http://{address}"
    check_no_secret(address)
    if not address.startswith(("http://", "https://")):
        raise InputError(f"--address must be the cluster's dashboard, such as {USUAL_ADDRESS}, not {address}.")
    return address


class Jobs:
    def __init__(self, address: str | None) -> None:
        self.address = _address(address)
        for name in ("ray", "ray.dashboard.modules.dashboard_sdk"):
            logging.getLogger(name).setLevel(logging.ERROR)
        with self._asking():
            self._headers: dict[str, str] = {}
            with suppress(AuthenticationError):  # having no token matters only if a cluster answers
                self._headers = get_auth_headers_if_auth_enabled({})
            self.ray_version = self._version()
            with environment({"RAY_API_SERVER_ADDRESS": self.address}):  # which overrules the client's argument
                self._client = JobSubmissionClient(self.address)

    def _version(self) -> str:
        reply = requests.get(f"{self.address}/api/version", headers=self._headers, timeout=15)
        if reply.status_code in (401, 403):
            raise AuthenticationError("")
        try:
            return str(reply.json()["ray_version"])
        except ValueError, KeyError, TypeError:
            raise InputError(f"{self.address} is not a Ray dashboard. Give --address as http://HEAD:8265.") from None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            fault = "refused the token" if self._headers else "needs a token"
            raise InputError(f"The cluster at {self.address} {fault}. {_TOKEN}") from None
        except requests.RequestException, ConnectionError:
            raise InputError(
                f"No Ray dashboard answers at {self.address}. Give --address as http://HEAD:8265, forward that port "
                "from the head, or start one here with `automator up`."
            ) from None
        except RuntimeError as error:
            raise InputError(f"The cluster at {self.address} refused: {str(error)[:300]}") from None

    def upload(self, archive: Path) -> str:
        """Returns the URI of a zip file's content, for `submit`."""
        content = archive.read_bytes()
        name = f"_ray_pkg_{hashlib.sha256(content).hexdigest()[:16]}.zip"
        with self._asking():
            reply = requests.put(f"{self.address}/api/packages/gcs/{name}", content, headers=self._headers, timeout=600)
            if not reply.ok:
                raise RuntimeError(reply.text)
        return f"gcs://{name}"

    def submit(
        self, name: str, command: str, variables: dict[str, str], metadata: dict[str, str], *uploads: str
    ) -> None:
        """All of these are shown to anyone who can see the cluster's jobs, so none may hold a secret.

        Uploads go on Python's path. As a working folder, a second node on the head's machine would delete them in use.
        """
        runtime = {"py_modules": [str(_PACKAGE), *uploads], "excludes": ["__pycache__"], "env_vars": variables}
        with self._asking():
            self._client.submit_job(entrypoint=command, submission_id=name, runtime_env=runtime, metadata=metadata)

    def find(self, name: str) -> JobDetails:
        with self._asking():
            return self._client.get_job_info(name)

    def latest(self, metadata: dict[str, str]) -> JobDetails | None:
        with self._asking():
            jobs = [job for job in self._client.list_jobs() if metadata.items() <= (job.metadata or {}).items()]
        return max(jobs, key=lambda job: job.start_time or 0, default=None)

    def follow(self, name: str, say: Callable[[str], None], seconds: float = float("inf")) -> JobDetails:
        """Says each line of the job's log, until it ends or `seconds` have passed."""
        said, started, answered = 0, time.monotonic(), time.monotonic()
        while True:
            try:
                with self._asking():
                    job, log = self._client.get_job_info(name), self._client.get_job_logs(name)
            except InputError:
                if time.monotonic() - answered > PATIENCE:
                    raise
                time.sleep(2)
                continue
            lines = log.splitlines() if job.status.is_terminal() else log.split("\n")[:-1]
            for line in lines[said:]:
                if not line.startswith("Running entrypoint for job") and "job_manager.py" not in line:
                    say(line)
            said, answered = max(said, len(lines)), time.monotonic()
            if job.status.is_terminal() or answered - started > seconds:
                return job
            time.sleep(min(0.2 + (answered - started) / 60, 2))

    def probe(self, packages: list[str], files: list[str], mlflow: str, variables: dict[str, str]) -> dict[str, Any]:
        """What `platform.probe` finds."""
        name, lines = f"automator-probe-{secrets.token_hex(4)}", list[str]()
        question = json.dumps({"packages": packages, "files": files, "mlflow": mlflow})
        # A head on this machine may have been started with no Python of its own on its PATH.
        tries = (
            shlex.join([python, "-P", "-m", "ensemble_automator.platform.probe", question])
            for python in ("python", sys.executable)
        )
        self.submit(name, " || ".join(tries), variables, {})
        try:
            job = self.follow(name, lines.append, PROBE_SECONDS)
        finally:
            with suppress(RuntimeError, OSError):
                self._client.stop_job(name)
                self._client.delete_job(name)
        if not (answers := [line.removeprefix(MARK) for line in lines if line.startswith(MARK)]):
            said = "\n".join(lines[-6:]) or job.message
            raise InputError(f"The cluster could not run a test job. Its `python` must be the one that has Ray: {said}")
        return json.loads(answers[-1])

    def download(self, job: JobDetails, name: str, file: Path) -> None:
        """A file in the logs folder of the job's node, which is all that a stock cluster hands out."""
        query = {"node_id": job.driver_node_id, "filename": name, "lines": -1, "timeout": 3600}
        with (
            self._asking(),
            requests.get(
                f"{self.address}/api/v0/logs/file", query, headers=self._headers, stream=True, timeout=PATIENCE
            ) as reply,
        ):
            if not reply.ok:
                raise RuntimeError(reply.text)
            with file.open("wb") as opened:
                opened.writelines(reply.iter_content(1 << 20))
