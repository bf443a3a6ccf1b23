use serde_json::Value;

use crate::Shop;
use crate::mock::Mock;

#[test]
fn evaluate_scores_the_answers_that_recommend_gives() {
    let shop = Shop::trained();
    let third = shop.json("recommend model 0010 --json")["items"][2]["id"].clone();
    shop.write(
        "test.jsonl",
        &format!("{{\"items\": [\"0010\"], \"target\": {third}}}\n{{\"target\": \"none\"}}"),
    );
    let evaluate = "evaluate events.csv --items items.csv --methods auto --llm none --encoder none -k 10";
    let printed = shop.run(&format!("{evaluate} --test test.jsonl --report out.csv --report out.json"));
    assert!(["random", "least-popular", "2 queries"].iter().all(|part| printed.contains(part)), "{printed}");
    assert!(shop.read("out.csv").contains("auto,0.5000,0.9800,0.2500,"), "{}", shop.read("out.csv"));
    assert!(
        shop.run(&format!("{evaluate} --candidates 50 --seeds 2")).contains("among 50 sampled candidates")
    );
}

#[test]
fn a_tuned_network_is_reported_with_its_trials_and_titles_stay_text() {
    let shop = Shop::new();
    shop.write("items.csv", &shop.read("items.csv").replace(" 10", " <svg onload=x> 10"));
    shop.run("evaluate events.csv --items items.csv --methods gru4rec --tune 3 --report out.html --report out.json");
    let (page, results) =
        (shop.read("out.html"), serde_json::from_str::<Value>(&shop.read("out.json")).unwrap());
    assert_eq!(results["sections"][0]["rows"][0]["tuned"]["trials"].as_array().unwrap().len(), 3);
    assert!(
        ["Learning curves", "Tuning", "Accuracy against cost", "&lt;svg onload"]
            .iter()
            .all(|part| page.contains(part))
            && !page.contains("<svg onload"),
        "{page}"
    );
}

#[test]
fn both_papers_are_reproduced_with_their_published_figures_and_a_second_run_repeats_nothing() {
    let (shop, mock) = (Shop::of(720), Mock::plain());
    shop.write("small.toml", "re2llm = { sessions = 20, calls = 40 }\npolicy.rounds = 20\nneural.epochs = 1\n[server.prices]\nm = { input = 1.0 }\n");
    let flags = format!("--limit 10 --config small.toml {}", mock.flags());
    let re2llm = format!("reproduce re2llm movie=events.csv,items.csv {flags}");
    let printed = shop.run(&re2llm);
    for part in [
        "Table 1",
        "(468389)",
        "AttenMixer, full",
        "(0.3358)",
        "without filtering",
        "(0.3147)",
        "Figure 4",
        "Figure 5",
        "repair rate",
        "least-popular",
        "Left out by the flags: NARM-attr",
    ] {
        assert!(printed.contains(part), "{part}: {printed}");
    }
    let results: Value = serde_json::from_str(&shop.read("reproduction/re2llm.json")).unwrap();
    assert!(results["sections"][1]["rows"][0]["dollars"].as_f64() > Some(0.0));
    shop.run("cache clear");
    mock.take();
    assert_eq!((shop.run(&re2llm), mock.count()), (printed, 0));

    let printed = shop.run(&format!(
        "reproduce srlf cds-dense=events.csv,items.csv events.csv,items.csv {flags} --only table2"
    ));
    let (dense, other) = printed.split_once("events (a substitute)").unwrap();
    assert!(
        dense.contains("100 training sessions")
            && dense.contains("(0.4965)")
            && other.contains("point-wise")
            && !other.contains("(0."),
        "{printed}"
    );
    assert!(shop.error("reproduce srlf events.csv --only table9").contains("table1, table2"));
}
