import json
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import reflectrec

PLAIN = {"llm": None, "encoder": "none", "progress": False}


@pytest.fixture(scope="module")
def model(events, items):
    return reflectrec.train(events, items=items, **PLAIN)


def as_text(answer):
    return [(str(item["id"]), item["title"], np.float32(item["score"]), item["reason"]) for item in answer]


def test_a_frame_gives_the_answers_of_the_command_line(model, events, items, command, tmp_path):
    events.to_csv(tmp_path / "events.csv", index=False)
    items.to_csv(tmp_path / "items.csv", index=False)
    flags = ["--items", tmp_path / "items.csv", "--llm", "none", "--encoder", "none"]
    command("train", tmp_path / "events.csv", "--out", tmp_path / "model", *flags)
    model.save(tmp_path / "saved")
    for folder in ("model", "saved"):
        printed = json.loads(command("recommend", tmp_path / folder, 2, 10, "--json"))
        assert as_text(printed["items"]) == as_text(model.recommend([2, 10]))
    from_paths = reflectrec.train(tmp_path / "events.csv", items=[tmp_path / "items.csv"], **PLAIN)
    assert as_text(from_paths.recommend(["2", "10"])) == as_text(printed["items"])
    assert "Stove" in model.recommend([2, 10])[0].title


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.table,
        lambda frame: frame.set_index("item_id"),
        lambda frame: frame.astype({"item_id": "category"}),
        lambda frame: frame.astype({"item_id": float}),
        lambda frame: [frame[:100], frame[100:]],
    ],
)
def test_every_kind_of_frame_gives_the_same_model(form, model, events, items):
    assert reflectrec.train(form(events), items=form(items), **PLAIN).recommend([2, 10]) == model.recommend(
        [2, 10]
    )


def test_ids_keep_their_type(model, events, tmp_path):
    model.save(tmp_path)
    for history in (
        [10, 999],
        np.array([10, 999]),
        pd.Series([10.0, 999.0]),
        pa.array([10, 999]),
        ["10", "999"],
    ):
        answer = reflectrec.load(tmp_path).recommend(history)
        assert answer == model.recommend([10]) and answer.unknown_items == [999]
        assert type(answer[0].id) is int
    assert model.lessons(user=7)["profiles"][0]["user"] == 7
    for convert in ("{:04}".format, str, lambda n: n if n % 2 else f"x{n}"):
        texts = reflectrec.train(
            events.assign(item_id=events.item_id.map(convert)), method="popular", **PLAIN
        )
        assert texts.recommend(candidates=[convert(10)])[0].id == str(convert(10))


def test_many_queries_give_a_frame_of_their_own_kind(model):
    histories = [[2, 10], [3]]
    frame = model.recommend_many(pd.Series(histories, index=["a", "b"]), k=2, exclude=[1])
    assert frame["query"].tolist() == ["a", "a", "b", "b"] and frame["rank"].tolist() == [1, 2, 1, 2]
    assert frame["id"].tolist() == [
        item.id for it in histories for item in model.recommend(it, 2, exclude=[1])
    ]
    polars = model.recommend_many(pl.DataFrame({"items": histories, "other": [1, 2]}), k=2, exclude=[1])
    assert polars["id"].to_list() == frame["id"].tolist()
    assert (
        model.recommend_many(pa.table({"user": [7]}), k=1)["id"][0].as_py() == model.recommend(user=7)[0].id
    )
    assert list(model.recommend_many([]).columns) == list(frame.columns)
    with pytest.raises(ValueError, match="query 1: .*colour"):
        model.recommend_many([{}, {"filter": {"colour": "red"}}])


def test_an_update_that_fails_changes_nothing_and_one_that_works_keeps_edited_hints(model, events, tmp_path):
    model.save(tmp_path)
    (tmp_path / "hints.toml").write_text("# mine\n")
    own, new = reflectrec.load(tmp_path), pd.DataFrame({"item_id": [500], "title": ["Glacier Stove"]})
    with pytest.raises(ValueError, match="time column"):
        own.update(events.drop(columns="timestamp"), progress=False)
    assert own.recommend([10]) == model.recommend([10])
    own.update(events[:5].assign(user_id=999, item_id=[2, 3, 4, 10, 500]), items=new, progress=False)
    assert own.recommend(candidates=[500])[0].title == "Glacier Stove" and own.report["intake"]["events"] == 5
    own.save(tmp_path / "copy")
    assert "# mine" in (tmp_path / "copy/hints.toml").read_text()


def best(pair):
    return pair[0].recommend(pair[1])[0].id, pair[0].recommend_many([pair[1]], k=1)["id"][0]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_pickles_for_forked_workers(model):
    assert pickle.loads(pickle.dumps(model)).recommend([10]) == model.recommend([10])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(best, [(model, [10])]).get(timeout=60) == best((model, [10]))


def test_ctrl_c_stops_a_training_that_lets_other_threads_run(events, model):
    endless = {"neural": {"width": 512, "blocks": 8}}
    # The timer's thread could not send the signal if training held the GIL.
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        reflectrec.train(events, method="sasrec", settings=endless, **PLAIN)
    assert len(model.recommend_many([[10]])) == 10


def test_progress_goes_to_pythons_standard_error(events, capsys):
    reflectrec.train(events, method="popular")
    assert "750 events" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "words", "call"),
    [
        (
            ValueError,
            "item_column",
            lambda events, _: reflectrec.train(events.drop(columns="item_id"), **PLAIN),
        ),
        (ValueError, "sead", lambda events, _: reflectrec.train(events, sead=1, **PLAIN)),
        (ValueError, "sasrec", lambda events, _: reflectrec.train(events, method="sasrek", **PLAIN)),
        (ValueError, "judge.top", lambda events, _: reflectrec.train(events, settings={"judge": {"top": 0}})),
        (FileNotFoundError, "nothing.csv", lambda *_: reflectrec.train("nothing.csv")),
        (OSError, "model.json", lambda *_: reflectrec.load("nothing")),
        (TypeError, "data frame", lambda *_: reflectrec.train(7)),
        (TypeError, "list of ids", lambda _, model: model.recommend("10")),
        (ValueError, "only mode fast", lambda _, model: model.recommend([10], mode="deep")),
    ],
)
def test_errors_are_ordinary_and_name_their_cause(kind, words, call, events, model):
    with pytest.raises(kind, match=words):
        call(events, model)


def test_evaluation_scores_the_models_own_answers_and_titles_stay_text(model, events, items):
    test = pd.DataFrame({"items": [[10], [3]], "target": [model.recommend([10])[2].id, 999]})
    results = reflectrec.evaluate(events, items, methods=["auto", "sknn"], test=test, k=[10], **PLAIN)
    assert results.table.loc["auto", "NDCG@10"] == 0.25 and "least-popular" in repr(results)
    shown = model.recommend([10])._repr_html_()
    assert "&lt;svg onload" in shown and "base ranker" in model._repr_html_()
    assert all(
        "<svg onload" not in it._repr_html_()
        for it in (results, model, model.lessons(), model.recommend([10]))
    )


def test_deep_mode_with_a_real_model_from_threads_and_after_a_fork(events, items):
    llm = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = reflectrec.train(events, items, method="llmrank", llm=llm, encoder="none", progress=False)
    answer = model.recommend([10], candidates=[1, 2, 3])
    assert answer.mode == "deep" and {item.id for item in answer} == {1, 2, 3}

    def ask(n):
        return model.recommend([n], candidates=[n + 1, n + 2]).mode

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ask, range(20, 26), timeout=120)) == ["deep"] * 6
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(deep_rows, [model]).get(timeout=120) == 4


def deep_rows(model):
    return len(model.recommend_many([[30], [31]], candidates=[1, 2], progress=False))


def test_the_quick_preset_leaves_the_llm_out(events, items):
    model = reflectrec.train(events, items, preset="quick", encoder="none", progress=False)
    with pytest.raises(ValueError, match="llm none"):
        model.recommend([10], mode="deep")
