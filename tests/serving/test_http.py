"""`automator serve` and `mlflow models serve` give Python's answers, and refuse bad requests by name."""

import base64
import http.client
import json
import sys
from pathlib import Path

import pandas as pd
import pytest
import requests
from commands import AUTOMATOR, serving
from stores import logged
from tables import customers

import ensemble_automator as ea
from ensemble_automator.platform.store import QUIET_MLFLOW
from ensemble_automator.serving import protocol

IMAGES = Path(__file__).parents[1] / "fixtures/media-format-4/images"
ROWS = customers(6, seed=4).drop(columns=["spend", "churn"]).astype({"joined": "str"})
ROWS.loc[0, ["age", "income", "city", "joined", "customer_id"]] = None
RECORDS = json.loads(ROWS.to_json(orient="records"))
ROW = RECORDS[1]


@pytest.fixture(scope="module")
def ours(classified):
    with serving(*AUTOMATOR, "serve", classified.path, "--port") as address:
        yield address


@pytest.fixture(scope="module")
def mlflows(classified):
    place = classified.info["mlflow"]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", f"runs:/{place['run_id']}/model"]
    variables = QUIET_MLFLOW | {
        "MLFLOW_TRACKING_URI": place["uri"],
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
    }
    with serving(*command, "--env-manager", "local", "--port", **variables) as address:
        yield address


@pytest.fixture(params=["ours", "mlflows"])
def server(request):
    return request.getfixturevalue(request.param)


def post(address, body, kind="application/json", **headers):
    data = body if isinstance(body, bytes) else json.dumps(body)
    reply = requests.post(f"{address}/invocations", data, headers={"Content-Type": kind, **headers})
    return reply.status_code, reply.json(parse_constant=pytest.fail)


def as_records(answers):
    return answers.astype(object).where(answers.notna(), None).to_dict("records")


def test_every_form_of_request_gets_pythons_answers(server, classified):
    predictor, shuffled = ea.load(classified.path), ROWS.iloc[:, ::-1].assign(extra=1)
    for body, kind in (
        ({"dataframe_records": RECORDS}, "application/json"),
        ({"dataframe_split": json.loads(shuffled.to_json(orient="split"))}, "application/json"),
        ({"instances": RECORDS}, "application/json"),
        ({"inputs": {name: [row[name] for row in RECORDS] for name in ROW}}, "application/json"),
        (shuffled.to_parquet(), "application/vnd.apache.parquet"),
    ):
        assert post(server, body, kind) == (200, {"predictions": as_records(predictor.predict(ROWS))})
    status, reply = post(server, shuffled[1:].to_csv(index=False).encode(), "text/csv")
    assert (status, reply["predictions"]) == (200, as_records(predictor.predict(ROWS[1:])))
    _, reply = post(server, {"dataframe_records": RECORDS, "params": {"coverage": 0.8, "details": True}})
    assert reply["predictions"] == as_records(predictor.predict(ROWS, 0.8, details=True))
    assert post(server, {"dataframe_records": [ROW | {"city": "Atlantis"}]})[0] == 200
    assert requests.get(f"{server}/ping").ok


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"dataframe_records": [ROW | {"age": "old"}]}, "age"),
        ({"dataframe_records": [ROW | {"age": 1e300}]}, "age"),
        ({"dataframe_records": [ROW | {"city": ["Oslo"]}]}, "city"),
        ({"dataframe_records": [ROW | {"joined": "soon"}]}, "joined"),
        ({"dataframe_records": [{"age": 30}]}, "income"),
        ({"dataframe_records": [ROW], "params": {"coverage": 90.0}}, "coverage"),
    ],
)
def test_both_servers_name_the_faulty_field(server, body, named):
    status, reply = post(server, body)
    assert (status, named in reply["message"].rpartition("Error: ")[2]) == (400, True)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"{", "not valid JSON"),
        (b"[" * 100_000, "JSON"),
        (b"\xff", "not valid JSON"),
        ([ROW], "dataframe_records"),
        ({"dataframe_records": []}, "no rows"),
        ({"dataframe_records": [1]}, "dataframe_records"),
        ({"dataframe_records": [{}]}, "age"),
        ({"dataframe_records": [ROW | {"age": 10**400}]}, "age"),
        ({"dataframe_records": [ROW | {"joined": "\ud800"}]}, "Unicode"),
        ({"dataframe_split": {"data": [[1]]}}, "columns"),
        ({"dataframe_split": {"columns": ["age"], "data": [[1, 2]]}}, "row 0"),
        ({"inputs": {"age": [1], "income": [1, 2]}}, "income"),
        ({"instances": [ROW], "params": {"covrage": 0.8}}, "Did you mean 'coverage'"),
        ({"instances": [ROW], "params": {"details": "yes"}}, "details"),
    ],
    ids=range(14),
)
def test_a_malformed_request_is_a_400(ours, body, named):
    status, reply = post(ours, body)
    assert (status, named in reply["message"]) == (400, True)


def test_other_types_sizes_and_hosts_are_refused_and_unseen_values_are_reported(ours):
    assert post(ours, {"instances": [ROW | {"income": "50,000"}]}) == post(
        ours, {"instances": [ROW | {"income": 50_000}]}
    )
    assert "chance_low" in requests.post(f"{ours}/invocations?details=true", json={"instances": [ROW]}).text
    assert post(ours, b"", "text/plain")[0] == 415
    assert post(ours, {"instances": [ROW]}, Host="rebound.example")[0] == 403
    assert "Atlantis" in post(ours, {"instances": [ROW | {"city": "Atlantis"}]})[1]["warnings"][0]
    connection = http.client.HTTPConnection(ours.removeprefix("http://"))
    connection.request("POST", "/invocations", headers={"Content-Length": str(1 << 30)})
    assert connection.getresponse().status == 413
    connection.close()


def test_an_image_comes_as_bytes_and_never_as_a_path():
    predictor, file = ea.load(IMAGES), next((IMAGES / "new").rglob("*.png"))
    expected = predictor.predict(file).drop(columns="image").to_dict("list")

    def sent(cell):
        return protocol.from_json(json.dumps({"instances": [{"image": cell}]}).encode(), predictor)[0]

    for table in (
        sent(base64.b64encode(file.read_bytes()).decode()),
        protocol.from_image(file.read_bytes(), predictor),
    ):
        assert protocol.answer(predictor, table, None)[0] == expected
    for table in (
        sent(str(file)),
        sent(None),
        protocol.from_file(f"image\n{file}\n".encode(), ".csv", predictor),
        protocol.from_frame(pd.DataFrame({"IMAGE": [str(file)]}), predictor),
    ):
        with pytest.raises(ea.InputError, match=r"(?i)column 'image'.*base64"):
            protocol.answer(predictor, table, None)


def test_the_logged_model_has_a_signature_and_no_pickle_and_can_be_registered(regressed, monkeypatch, tmp_path):
    import mlflow

    (client, parent, _), uri = logged(regressed), regressed.info["mlflow"]["uri"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    name = f"runs:/{parent.info.run_id}/model"
    client.set_registered_model_alias("spend", "live", mlflow.register_model(name, "spend").version)
    expected = ea.load(regressed.path).predict(ROWS[1:])
    for place in (name, name.removesuffix("/model"), "models:/spend/1", "models:/spend@live"):
        pd.testing.assert_frame_equal(ea.load(place).predict(ROWS[1:]), expected)
    model = mlflow.pyfunc.load_model("models:/spend@live", dst_path=str(tmp_path))
    pd.testing.assert_frame_equal(model.predict(ROWS[1:]), expected)
    assert set(model.metadata.signature.inputs.input_names()) == set(ROWS)
    assert model.metadata.signature.outputs.input_names() == list(expected)[1:]
    assert {file.suffix for file in tmp_path.rglob("*")} <= {"", ".json", ".safetensors", ".txt", ".yaml", ".whl"}
    with pytest.raises(ea.InputError, match="Cannot get models:/nothing/1"):
        ea.load("models:/nothing/1")
