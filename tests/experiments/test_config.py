import pytest

from ensemble_automator import InputError
from ensemble_automator.experiments.config import RunConfig, as_yaml, resolve


def test_trials_replace_the_default_time_limit():
    budgets = {}, {"trials": 3}, {"trials": 3, "time_limit": 9}
    assert [RunConfig(**given).seconds(60) for given in budgets] == [60, None, 9]


def test_yaml_names_stay_text_paths_are_relative_to_it_and_options_override_it(tmp_path):
    (tmp_path / "c.yml").write_text("source: a.csv\ntarget: no\nignore: 007\ntest: b.csv\ntime-limit: 30\nseed: 1\n")
    source, config = resolve(tmp_path / "c.yml", {"seed": 2}, RunConfig)
    assert (source, config.test) == (str(tmp_path / "a.csv"), str(tmp_path / "b.csv"))
    assert (config.target, config.ignore, config.time_limit, config.seed) == ("no", ["007"], 30, 2)


@pytest.mark.parametrize("name", ["y", "null", "~", "1.0", "a: b", "é"])
def test_a_written_config_reads_back_the_same(tmp_path, name):
    config = RunConfig(target=name, ignore=[name], trials=4, keep_case=False, cut_short={"3": [5, None]})
    (tmp_path / "c.yaml").write_text(as_yaml("demo", config), "utf-8")
    source, read = resolve(tmp_path / "c.yaml", {}, RunConfig)
    assert (source, read.model_dump()) == ("demo", config.model_dump())
    timed = resolve(tmp_path / "c.yaml", {"time_limit": 20}, RunConfig)[1]
    assert (timed.trials, timed.cut_short) == (None, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source: a.csv\ntirals: 3", "Did you mean 'trials'"),
        ("source: a.csv\ncoverage: 90", "write 0.9"),
        ("source: a.csv\ntrials: 0", "trials cannot be"),
        ("source: a.csv\nignore: a\nignore: b", "twice"),
        ("target: y", "names no data file"),
        ("- a", "must hold settings"),
        ("a: [", "not valid YAML"),
    ],
)
def test_bad_configs_name_the_cause(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        resolve(tmp_path / "c.yaml", {}, RunConfig)
