//! What every method promises.

use std::sync::LazyLock;

use reflectrec_core::{Method, Mode, Model, Query, Settings, Training, train};
use reflectrec_data::Dataset;
use reflectrec_llm::Silent;
use serde_json::json;

use crate::support::{ask, copycat, fit, ids, plain_shop, query, try_fit};

const BUDGET: u64 = 60_000;
static MODELS: LazyLock<[Model; Method::ALL.len()]> =
    LazyLock::new(|| Method::ALL.map(|method| fit(plain_shop(), method, Some(&copycat(BUDGET)))));

/// Runs a check on every mode of every method.
fn each(check: impl Fn(&dyn Fn(serde_json::Value) -> reflectrec_core::Answer)) {
    let llm = copycat(u64::MAX);
    for model in MODELS.iter() {
        println!("{}", model.method());
        if model.check_mode(Mode::Fast).is_ok() {
            check(&|json| model.recommend(&query(json)).unwrap());
        }
        if let Ok(deep) = model.deep(&llm) {
            check(&|json| deep.recommend(&query(json)).unwrap());
        }
    }
}

#[test]
fn a_list_is_full_sorted_distinct_and_explained() {
    each(|ask| {
        for (json, length) in [
            (json!({}), 10),
            (json!({"items": ["red-map-1"], "k": 70}), 70),
            (json!({"items": ["red-map-1"], "k": 999}), 359),
            (json!({"k": 0}), 0),
        ] {
            let answer = ask(json);
            assert_eq!(ids(&answer).into_iter().collect::<std::collections::HashSet<_>>().len(), length);
            assert!(answer.items.is_sorted_by(|a, b| a.score >= b.score));
            assert!(answer.items.iter().all(|item| !item.reason.is_empty() && !item.title.is_empty()));
        }
    });
}

#[test]
fn unknown_history_items_are_skipped_and_listed() {
    each(|ask| {
        let answer = ask(json!({"items": ["what", "red-map-1", 7, "what"]}));
        assert_eq!(answer.unknown_items, ["what", "7"]);
        assert_eq!(answer.items, ask(json!({"items": ["red-map-1"]})).items);
    });
}

#[test]
fn candidates_are_ranked_whatever_their_order_with_unknown_ones_last() {
    each(|ask| {
        let answer = ask(
            json!({"items": ["red-map-1"], "candidates": ["what", "red-map-1", "blue-hat-0", "red-mug-2", "red-mug-2"]}),
        );
        assert_eq!((answer.items.len(), ids(&answer)[3]), (4, "what"));
        assert_eq!(
            answer,
            ask(
                json!({"items": ["red-map-1"], "candidates": ["red-mug-2", "blue-hat-0", "red-map-1", "what"]})
            )
        );
        assert!(ask(json!({"candidates": []})).items.is_empty());
    });
}

#[test]
fn exclude_and_filter_always_apply() {
    each(|ask| {
        let filter = json!({"Colour": ["pink", "BLUE"], "kind": "hat", "size": [0, 3]});
        let answer = ask(json!({"items": ["red-map-1"], "filter": filter, "exclude": ["pink-hat-3"]}));
        let mut found = ids(&answer);
        found.sort_unstable();
        assert_eq!(found, ["blue-hat-0", "blue-hat-3", "pink-hat-0"]);
        let candidates = ["pink-hat-3", "red-hat-3", "blue-hat-3", "what"];
        assert_eq!(
            ids(&ask(json!({"candidates": candidates, "filter": filter, "exclude": ["pink-hat-3"]}))),
            ["blue-hat-3"]
        );
        assert_eq!(ids(&ask(json!({"candidates": ["what", "who"], "exclude": ["what"]}))), ["who"]);
    });
}

#[test]
fn a_cap_limits_the_results_that_share_a_value_and_the_list_is_still_full() {
    each(|ask| {
        let answer = ask(json!({"items": ["red-map-1", "red-hat-2"], "cap": {"colour": 2, "size": 3}}));
        let sharing = |part: usize, id: &str| {
            ids(&answer).iter().filter(|other| other.split('-').nth(part) == id.split('-').nth(part)).count()
        };
        assert!(
            answer.items.len() == 10
                && ids(&answer).iter().all(|id| sharing(0, id) <= 2 && sharing(2, id) <= 3)
        );
        assert!(answer.items.is_sorted_by(|a, b| a.score >= b.score));
        assert_eq!(ask(json!({"cap": {"colour": 1}})).items.len(), 6);
        assert_eq!(
            ask(json!({"candidates": ["red-hat-1", "red-hat-2", "blue-hat-1"], "cap": {"colour": 1}}))
                .items
                .len(),
            2
        );
    });
}

#[test]
fn a_user_stands_for_their_history() {
    let shop = plain_shop();
    let history: Vec<&str> =
        shop.sessions[7].items.iter().map(|&item| shop.catalog.item(item).id.as_str()).collect();
    each(|ask| {
        assert_eq!(ask(json!({"user": "u7"})), ask(json!({"user": "u7", "items": history})));
        assert_eq!(ask(json!({"user": "nobody"})), ask(json!({})));
    });
}

#[test]
fn every_method_that_learns_finds_the_users_colour() {
    for model in MODELS.iter().filter(|model| !model.method().uses_no_llm() || model.method() == Method::Sknn)
    {
        let candidates =
            ["red-hat-1", "blue-hat-1", "green-sock-2", "pink-hat-4", "black-rope-5", "white-lamp-3"];
        let answer = ask(
            model,
            &query(
                json!({"items": ["green-map-1", "green-mug-2", "green-boot-3", "green-tent-4"], "candidates": candidates}),
            ),
        );
        assert_eq!(ids(&answer)[0], "green-sock-2", "{}", model.method());
    }
}

#[test]
fn a_saved_model_gives_the_same_answers() {
    for model in MODELS.iter() {
        let folder = tempfile::tempdir().unwrap();
        model.save(folder.path()).unwrap();
        let loaded = Model::load(folder.path()).unwrap();
        for query in [Query::after(["red-map-1", "red-tent-3"]), query(json!({"user": "u3"}))] {
            assert_eq!(ask(&loaded, &query), ask(model, &query), "{}", model.method());
        }
        assert_eq!((loaded.hints(), loaded.report()), (model.hints(), model.report()));
    }
}

#[test]
fn the_seed_alone_decides_the_model() {
    let manifest = |model: &Model| {
        let folder = tempfile::tempdir().unwrap();
        model.save(folder.path()).unwrap();
        // It names the data folder by a digest of that folder's files.
        std::fs::read_to_string(folder.path().join("model.json")).unwrap()
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for model in MODELS.iter() {
        let again = |seed| {
            try_fit(plain_shop(), model.method(), Some(&copycat(BUDGET)), Settings::default(), seed).unwrap()
        };
        assert_eq!(manifest(&pool.install(|| again(0))), manifest(model), "{}", model.method());
        if model.method() == Method::Auto {
            assert_ne!(again(1).report(), model.report());
        }
    }
}

#[test]
fn leaving_out_the_report_does_not_change_the_answers() {
    let asked = Query::after(["red-map-1", "red-tent-3"]);
    for model in MODELS.iter() {
        let (llm, encoder) = (copycat(BUDGET), crate::support::encoder());
        let training = Training {
            llm: Some(&llm),
            encoder: Some(&encoder),
            measures: false,
            ..Training::new(model.method(), &Silent)
        };
        assert_eq!(
            ask(&train(plain_shop(), &training).unwrap(), &asked),
            ask(model, &asked),
            "{}",
            model.method()
        );
    }
}

#[test]
fn training_keeps_within_any_budget() {
    for method in Method::ALL.into_iter().filter(|method| !method.uses_no_llm()) {
        for budget in [0, 500, 8_000] {
            match try_fit(plain_shop(), method, Some(&copycat(budget)), Settings::default(), 0) {
                Ok(model) => assert!(
                    model.report().usage.tokens <= budget && ask(&model, &Query::default()).items.len() == 10
                ),
                Err(error) => assert!(
                    method != Method::Auto
                        && budget < 8_000
                        && error.to_string().contains("--max-llm-tokens"),
                    "{method}: {error}"
                ),
            }
        }
    }
}

#[test]
fn the_smallest_logs_train_or_say_why_not() {
    for method in Method::ALL {
        for (events, length) in [
            ("user,item\nu,a\nu,b\n", 2),
            ("user,item\nu,a\nu,a\nu,a\nu,a\nu,a\n", 1),
            ("user,item\nu,a\nv,b\n", 2),
        ] {
            match try_fit(
                Dataset::parse(events, "item\n").unwrap(),
                method,
                Some(&copycat(BUDGET)),
                Settings::default(),
                0,
            ) {
                Ok(model) => {
                    let answer = ask(&model, &Query::default());
                    assert!(
                        answer.items.len() == length
                            && answer.items.iter().all(|item| item.score.is_finite()),
                        "{method}: {answer:?}"
                    );
                }
                Err(error) => assert!(
                    error.to_string().contains(if method.uses_no_llm() {
                        "-attr needs an encoder"
                    } else {
                        "to learn from"
                    }),
                    "{method}: {error}"
                ),
            }
        }
    }
}
