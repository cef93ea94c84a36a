"""The manifests against Kubernetes' schemas, and against KubeRay's rules for the fields of its own that they use."""

import re
from importlib.metadata import version
from pathlib import Path

import jsonschema
import kubernetes_validate
import yaml

ROOT = Path(__file__).parents[2]
MANIFESTS = [own for file in sorted(ROOT.glob("deploy/*.yaml")) for own in yaml.safe_load_all(file.read_text())]


def fields(required, **properties):
    return {"type": "object", "required": required, "properties": properties, "additionalProperties": False}


GROUP = {"template": {}, "rayStartParams": {"type": "object", "additionalProperties": {"type": "string"}}}
COUNTS = {name: {"type": "integer"} for name in ("replicas", "minReplicas", "maxReplicas")}
WORKERS = fields(
    ["groupName", "minReplicas", "maxReplicas", "template"], groupName={"type": "string"}, **GROUP, **COUNTS
)
RAY_CLUSTER = fields(
    ["headGroupSpec"],
    rayVersion={"type": "string"},
    authOptions=fields([], mode={"enum": ["disabled", "token"]}),
    headGroupSpec=fields(["template"], **GROUP),
    workerGroupSpecs={"type": "array", "items": WORKERS},
)


def test_the_manifests_are_valid():
    (cluster,) = (own for own in MANIFESTS if own["kind"] == "RayCluster")
    jsonschema.validate(spec := cluster["spec"], RAY_CLUSTER)
    assert (cluster["apiVersion"], spec["authOptions"]["mode"], spec["rayVersion"]) == (
        "ray.io/v1",
        "token",
        version("ray"),
    )
    groups = spec["headGroupSpec"], *spec["workerGroupSpecs"]
    pods = [{"apiVersion": "v1", "kind": "PodTemplate", "template": own["template"]} for own in groups]
    for manifest in [*pods, *(own for own in MANIFESTS if own is not cluster)]:
        assert kubernetes_validate.validate(manifest, "1.35", strict=True)


def test_the_image_has_this_python_and_this_version():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert set(re.findall(r"FROM python:([\d.]+)", dockerfile)) == {(ROOT / ".python-version").read_text().strip()}
    assert set(re.findall(r"ensemble-automator:([\d.]+)", dockerfile + yaml.dump(MANIFESTS))) == {
        version("ensemble-automator")
    }
