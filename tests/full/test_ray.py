import runpy
import sys

import pandas as pd
import reflectrec


def test_the_ray_example_gives_the_scores_of_one_process(folder, events, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    histories = (
        events.groupby("user_id")["item_id"].agg(list).rename_axis("user").rename("items").reset_index()
    )
    histories.to_parquet(tmp_path / "histories.parquet")
    monkeypatch.setattr(
        sys, "argv", ["", str(folder), str(tmp_path / "histories.parquet"), str(tmp_path / "scores")]
    )
    # Two workers, and room to read and write beside them, however few cores there are.
    local = {
        "address": "local",
        "num_cpus": 4,
        "num_gpus": 0,
        "include_dashboard": False,
        "_node_ip_address": "127.0.0.1",
    }
    monkeypatch.setattr(ray, "init", lambda init=ray.init, **options: init(**options, **local))
    try:
        runpy.run_path("examples/ray_scoring.py", run_name="__main__")
    finally:
        ray.shutdown()

    scores = pd.read_parquet(tmp_path / "scores").sort_values(["user", "rank"], ignore_index=True)
    wanted = reflectrec.load(folder).recommend_many(histories).rename(columns={"query": "user"})
    assert len(scores) == 1500
    pd.testing.assert_frame_equal(scores, wanted)
