//! Both methods against a real `llama-server`, which `.ci/full` starts.

use crate::{Shop, TRAIN};

#[test]
#[ignore = "needs llama-server; run .ci/full"]
fn the_papers_methods_train_and_rank_on_llama_server() {
    let url = std::env::var("LLAMA_URL").expect(".ci/full sets LLAMA_URL");
    let shop = Shop::of(10);
    shop.write("events.csv", &shop.read("events.csv").replace("session_id", "user_id"));
    shop.write(
        "s.toml",
        "[judge]\ncandidates = 20\n[re2llm]\nsessions = 8\ncalls = 20\n[server]\nconcurrency = 4",
    );
    shop.write("q.jsonl", r#"{"items": ["0002", "0010"], "candidates": ["0003", "0011", "0004"]}"#);
    for (method, tally, count) in [("re2llm", "reflections", "examined"), ("srlf", "rewrites", "reflected")] {
        println!(
            "{}",
            shop.run(&format!("{TRAIN} --method {method} --llm openai:smol --llm-url {url} --config s.toml"))
        );
        let report =
            &serde_json::from_str::<serde_json::Value>(&shop.read("model/model.json")).unwrap()["report"];
        assert!(report[tally][count].as_u64() > Some(0), "{report}");
        // A model this small gets much wrong, but some of what it wrote must have been understood.
        let [replies, filled] = ["replies", "filled"].map(|name| report["repairs"][name].as_u64().unwrap());
        assert!(filled < replies * if method == "srlf" { 3 } else { 10 }, "{report}");

        let answer = shop.json(&format!("recommend model --input q.jsonl --llm-url {url}"));
        assert!(answer["mode"] == "deep" && answer["items"].as_array().unwrap().len() == 3, "{answer}");
    }
}
