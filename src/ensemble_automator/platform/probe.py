"""Runs on a cluster before a job does, and prints what each node has. It needs nothing there but Ray."""

import json
import os
import sys
from typing import Any

MARK = "automator-probe "


def _of_node(packages: list[str], files: list[str]) -> dict[str, Any]:
    import platform
    from contextlib import suppress
    from importlib.metadata import PackageNotFoundError, version

    versions, unseen = {}, {}
    for name in packages:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    for uri in files if "pyarrow" in versions else ():
        from ensemble_automator.platform.files import Remote

        try:
            if not ((remote := Remote(uri)).is_file() or remote.names()):
                unseen[uri] = "there is nothing there."
        except ValueError as error:
            unseen[uri] = str(error)
    return {"python": platform.python_version(), "executable": sys.executable, "versions": versions, "unseen": unseen}


def _mlflow_fault(uri: str) -> str:
    """With the cluster's own credentials."""
    import requests

    token, user, password = (os.environ.get(f"MLFLOW_TRACKING_{name}") for name in ("TOKEN", "USERNAME", "PASSWORD"))
    try:
        status = requests.get(
            f"{uri.rstrip('/')}/api/2.0/mlflow/experiments/search?max_results=1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            auth=(user, password) if user and password else None,
            verify=os.environ.get("MLFLOW_TRACKING_SERVER_CERT_PATH")
            or not os.environ.get("MLFLOW_TRACKING_INSECURE_TLS"),
            timeout=10,
        ).status_code
    except requests.RequestException:
        return "no answer"
    return "" if status == 200 else f"status {status}"


def _probe(packages: list[str], files: list[str], mlflow: str) -> dict[str, Any]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from ensemble_automator.platform.store import without_password

    context = ray.init(log_to_driver=False, logging_level="critical")
    nodes, ask = [node for node in ray.nodes() if node["Alive"]], ray.remote(num_cpus=0)(_of_node)
    here = ray.get_runtime_context().get_node_id()
    nodes.sort(key=lambda node: node["NodeID"] != here)
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    answers = ray.get([ask.options(scheduling_strategy=place).remote(packages, files) for place in places])
    mlflow = mlflow or os.environ.get("MLFLOW_TRACKING_URI", "")
    return {
        "nodes": [own | {"name": node["NodeManagerHostname"]} for node, own in zip(nodes, answers, strict=True)],
        "home": os.path.expanduser("~"),  # noqa: PTH111
        "logs": f"{context.address_info['session_dir']}/logs",
        "mlflow": without_password(mlflow),
        "mlflow_fault": _mlflow_fault(mlflow) if mlflow.startswith("http") else "",
    }


if __name__ == "__main__":
    print(MARK + json.dumps(_probe(**json.loads(sys.argv[1]))))
