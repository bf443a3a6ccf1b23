use rand::{RngExt, SeedableRng};
use reflectrec_core::{Method, Query};
use reflectrec_data::Dataset;
use serde_json::json;

use crate::support::{COLOURS, copycat, fit, ids, plain_shop, query, shop};

/// 200 sessions of the items that `step` gives for a session and a position.
fn log(step: impl Fn(usize, usize) -> usize) -> Dataset {
    let rows = (0..200).flat_map(|session| (0..4).map(move |n| (session, n)));
    let rows: String = rows.map(|(session, n)| format!("{session},i{}\n", step(session, n))).collect();
    Dataset::parse(&format!("session,item\n{rows}"), "item\n").unwrap()
}

#[test]
fn it_learns_transitions_and_says_so() {
    let model = fit(log(|session, n| (session + 7 * n) % 50), Method::Auto, None);
    let answer = model.recommend(&Query::after(["i3", "i10"])).unwrap();
    assert_eq!(answer.items[0].id, "i17");
    assert!(answer.items[0].reason.starts_with("taken after i10"), "{answer:?}");
    assert!(model.report().stages[1].ndcg > 0.99);
}

#[test]
fn a_history_is_left_out_unless_people_repeat() {
    let offers_history = |dataset| {
        ids(&fit(dataset, Method::Auto, None).recommend(&Query::after(["i3", "i10"])).unwrap())
            .contains(&"i3")
    };
    assert!(!offers_history(log(|session, n| (session + 7 * n) % 50)));
    assert!(offers_history(log(|session, n| (session + 7 * (n % 2)) % 50)));
}

#[test]
fn an_item_with_no_events_is_ranked_by_what_it_is() {
    let model = fit(plain_shop(), Method::Auto, None);
    let answer = model
        .recommend(&query(json!({"items": ["pink-map-1", "pink-mug-2"], "filter": {"size": 0}})))
        .unwrap();
    assert!(
        answer.items.iter().all(|item| item.id.starts_with("pink") && item.reason.contains("pink")),
        "{answer:?}"
    );
}

#[test]
fn held_out_figures_show_no_skill_on_noise() {
    // If a session's own events reached the statistics that describe it, this log would look easy.
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let noise: Vec<usize> = (0..800).map(|_| rng.random_range(0..400)).collect();
    let model = fit(log(|session, n| noise[4 * session + n]), Method::Auto, None);
    assert!(model.report().stages.iter().all(|stage| stage.ndcg < 0.06), "{:?}", model.report());
}

#[test]
fn the_baselines_count_sessions() {
    let dataset = || {
        Dataset::parse("user,item\n1,a\n1,b\n2,a\n2,c\n3,a\n3,c\n4,d\n4,b\n5,c\n", "item\na\nb\nc\nd\ne\n")
            .unwrap()
    };
    let ranking =
        |method| ids(&fit(dataset(), method, None).recommend(&Query::after(["d"])).unwrap()).concat();
    assert_eq!([Method::Popular, Method::LeastPopular, Method::Sknn].map(ranking), ["acbe", "ebac", "bace"]);
}

#[test]
fn every_learned_baseline_finds_a_planted_pattern() {
    let best = |method, step: fn(usize, usize) -> usize| {
        let answer = fit(log(step), method, None).recommend(&Query::after(["i3", "i10"])).unwrap();
        answer.items[0].id.clone()
    };
    for method in [
        Method::Fpmc,
        Method::Gru4rec,
        Method::Narm,
        Method::Srgnn,
        Method::Gcegnn,
        Method::AttenMixer,
        Method::Sasrec,
    ] {
        assert_eq!(best(method, |session, n| (session + 7 * n) % 50), "i17", "{method}");
    }
    for method in [Method::Ease, Method::Bpr] {
        assert_eq!(best(method, |session, n| session % 7 + 7 * n.min(2)), "i17", "{method}");
    }
}

#[test]
fn text_leads_bm25_and_the_attribute_variants_to_items_with_no_events() {
    for method in [Method::Bm25, Method::NarmAttr, Method::GcegnnAttr, Method::AttenMixerAttr] {
        let candidates = COLOURS.map(|colour| format!("{colour}-hat-0"));
        let asked = query(json!({"items": ["pink-map-0", "pink-mug-0"], "candidates": candidates}));
        assert_eq!(
            ids(&fit(plain_shop(), method, None).recommend(&asked).unwrap())[0],
            "pink-hat-0",
            "{method}"
        );
    }
}

#[test]
fn an_item_that_is_taken_now_beats_one_that_was_taken_more() {
    // Each of 20 periods has its own hit, and the first period is the longest.
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let rows = (0..2400usize).map(|session| {
        let (hit, other) = (session.saturating_sub(400) / 100, rng.random_range(0..300));
        format!("{session},i{other},{}\n{session},hit{hit},{}\n", 2 * session, 2 * session + 1)
    });
    let events = format!("session,item,time\n{}", rows.collect::<String>());
    let best = |method| {
        let model = fit(Dataset::parse(&events, "item\n").unwrap(), method, None);
        model.recommend(&Query::after(["i5"])).unwrap().items[0].id.clone()
    };
    assert_eq!([Method::Popular, Method::Auto].map(best), ["hit0", "hit19"]);
}

#[test]
fn a_judge_that_knows_nothing_more_gets_no_weight() {
    let model = fit(shop(300, |_| None), Method::Auto, Some(&copycat(200_000)));
    let judge = model.report().stages.last().unwrap();
    assert!(judge.name.contains("judge") && judge.weight.unwrap() < 0.5, "{judge:?}");
}

#[test]
fn a_bad_filter_is_an_error() {
    let model = fit(plain_shop(), Method::Popular, None);
    let error = |filter| model.recommend(&query(json!({ "filter": filter }))).unwrap_err().to_string();
    assert!(error(json!({"color": "red"})).contains("The items have: colour, kind, size"));
    assert!(error(json!({"size": "big"})).contains("`size` holds numbers"));
}
