use crate::{LLM, Shop, TRAIN};

#[test]
fn reflection_with_a_real_model_names_a_planted_pattern() {
    let shop = Shop::new();
    let train = format!("{TRAIN} --llm {LLM} --max-llm-tokens 6000");
    let printed = shop.run(&train);
    let lessons = shop.json("lessons model --json");
    let texts =
        lessons["hints"].as_array().unwrap().iter().map(|hint| hint["text"].as_str().unwrap().to_lowercase());
    assert!(
        { texts }.any(|text| text.find("tent").is_some_and(|at| text[at..].contains("stove"))),
        "{lessons}"
    );

    let deep = shop.json("recommend model 0002 0010 --mode deep --json");
    assert!(
        deep["mode"] == "deep" && deep["items"][0]["title"].as_str().unwrap().contains("Stove"),
        "{deep}"
    );

    let model = shop.read("model/model.json");
    assert_eq!(
        (shop.run(&train), shop.read("model/model.json")),
        (printed, model),
        "a warm cache changes nothing"
    );
}

#[test]
fn the_papers_methods_rank_with_a_real_model() {
    let shop = Shop::new();
    shop.write("small.toml", "[judge]\ncandidates = 12\n");
    for method in ["re2llm", "srlf"] {
        shop.run(&format!("{TRAIN} --method {method} --llm {LLM} --max-llm-tokens 6000 --config small.toml"));
        let answer = shop.json("recommend model 0002 0010 --json");
        assert!(answer["mode"] == "deep" && answer["items"].as_array().unwrap().len() == 10, "{answer}");
    }
}

#[test]
fn the_demo_shows_a_session_with_reasons_and_hints() {
    let shop = Shop::new();
    let printed = shop.run(&format!("demo --llm {LLM} --max-llm-tokens 4000 --out model"));
    for part in ["A session: Reservoir Dogs", "same director as", "simulated", "Western"] {
        assert!(printed.contains(part), "{part} is not in {printed}");
    }
    assert_eq!(
        shop.json("recommend model alien blade-runner --json")["unknown_items"],
        serde_json::json!([])
    );
}

#[test]
fn lessons_show_how_a_profile_and_a_description_changed() {
    let shop = Shop::new();
    shop.write("events.csv", &shop.read("events.csv").replace("session_id", "user_id"));
    let tagged = shop
        .read("items.csv")
        .lines()
        .skip(1)
        .map(|row| format!("{row}|{}\n", row.split([',', ' ']).nth(1).unwrap()))
        .collect::<String>();
    shop.write("items.csv", &format!("item_id,title,tags\n{tagged}"));
    let printed = shop.run(&format!("{TRAIN} --method srlf --llm {LLM} --max-llm-tokens 6000"));
    assert!(printed.contains("of 150 users"), "{printed}");

    let lessons = shop.json("lessons model --json");
    for (kind, key) in [("profiles", "user"), ("descriptions", "item")] {
        let (id, text) =
            (lessons[kind][0][key].as_str().unwrap(), lessons[kind][0]["text"].as_str().unwrap());
        let shown = shop.run(&format!("lessons model --{key} {id}"));
        assert!(shown.contains(&format!("1. {text}")) && shown.contains("Cause: "), "{shown}");
        assert_eq!(
            shop.json(&format!("lessons model --{key} {id} --json"))[kind],
            serde_json::json!([lessons[kind][0]])
        );
    }
}
