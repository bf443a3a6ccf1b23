use crate::{Shop, TRAIN};

#[test]
fn training_ends_with_its_hints_and_a_table() {
    let printed = Shop::new().run(&format!("{TRAIN} --llm none --encoder none"));
    let rows: Vec<&str> = printed.lines().rev().take(3).collect();
    assert!(
        rows[2].contains("popularity") && rows[1].contains("base ranker") && rows[0].contains('±'),
        "{printed}"
    );
    assert!(printed.starts_with("Hints"), "{printed}");
}

#[test]
fn a_file_of_queries_gets_the_answers_of_single_ones() {
    let shop = Shop::trained();
    shop.write(
        "queries.jsonl",
        "\u{feff}{\"items\": [\"0002\", \"0010\"]}\r\n\r\n{\"items\": [\"0003\"], \"k\": 1}\r\n",
    );
    let singles =
        shop.run("recommend model 0002 0010 -k 3 --json") + &shop.run("recommend model 0003 -k 1 --json");
    assert_eq!(shop.run("recommend model --input queries.jsonl -k 3"), singles);

    let answer = shop.json("recommend model 0002 10 0010 --json");
    assert_eq!((&answer["mode"], &answer["unknown_items"]), (&"fast".into(), &serde_json::json!(["10"])));
    let title = answer["items"][0]["title"].as_str().unwrap();
    assert!(
        title.contains("Stove") && shop.run("recommend model 0002 0010").contains(&format!("1. {title}"))
    );
    assert!(!shop.0.path().join("cache").exists(), "fast mode opens no cache");
}

#[test]
fn an_update_takes_new_items_and_measures_a_written_hint() {
    let shop = Shop::trained();
    shop.write("new.csv", "item_id,title,category\nnew,Glacier Stove 900,Stove\n");
    let rows: String =
        (0..80).map(|n| format!("n{n},{:04}\nn{n},{:04}\n", n % 40 * 10 + 8, n * 7 % 40 * 10 + 9)).collect();
    shop.write("more.csv", &format!("session_id,item_id\n{rows}"));
    let mine = "[[hint]]\ntext = 'Socks go with hats.'\nwhen.last_has = { field = 'title', value = 'hat' }\n\
                prefer.has = { field = 'title', value = 'sock' }\n";
    shop.write("model/hints.toml", &(shop.read("model/hints.toml") + mine));
    assert!(shop.run("update model more.csv --items new.csv").contains("Added 160 events and 1 items"));
    assert!(shop.run("recommend model 0010 -k 60").contains("Glacier Stove"));
    assert!(shop.run("recommend model 0008 -k 1").contains("fits the hint \"Socks go with hats.\""));
}

#[test]
fn completions_and_help_cover_every_command() {
    let (shop, commands) = (
        Shop::new(),
        "demo inspect train recommend lessons update evaluate reproduce serve cache data completions",
    );
    let script = shop.run("completions bash");
    for command in commands.split(' ') {
        assert!(
            script.contains(command) && shop.run(&format!("{command} --help")).contains("Example"),
            "{command}"
        );
    }
}

#[test]
fn settings_come_from_a_file() {
    let shop = Shop::new();
    shop.write("settings.toml", "[re2llm]\nhints = 1\n");
    shop.run(&format!("{TRAIN} --llm none --encoder none --config settings.toml"));
    assert_eq!(shop.json("lessons model --json")["hints"].as_array().unwrap().len(), 1);
}

#[test]
fn the_quick_preset_gives_defaults_that_a_file_overrides() {
    let shop = Shop::new();
    shop.write("settings.toml", "[ranker]\nmax_examples = 500\n");
    shop.run(&format!("{TRAIN} --preset quick --encoder none --config settings.toml"));
    let model: serde_json::Value = serde_json::from_str(&shop.read("model/model.json")).unwrap();
    let ranker = &model["pipeline"]["settings"]["ranker"];
    assert!(model["llm"].is_null() && ranker["sasrec"] == false && ranker["max_examples"] == 500, "{ranker}");
}

#[test]
fn the_library_updates_a_folder() {
    let shop = Shop::trained();
    shop.write("more.csv", "session_id,item_id\nlate,0010\nlate,kettle\n");
    let (folder, events) = (shop.0.path().join("model"), shop.0.path().join("more.csv"));
    let trainer = reflectrec::Trainer::new().cache_dir(shop.0.path().join("cache"));
    let model = trainer.update(folder, vec![reflectrec::Source::Path(events)], Vec::new()).unwrap();
    assert!(model.catalog().find("kettle").is_some());
    assert_eq!(shop.json("recommend model kettle --json")["unknown_items"], serde_json::json!([]));
}

#[test]
fn the_documented_settings_are_the_defaults() {
    let page = include_str!("../../../../docs/settings.md");
    let example = page.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    let mut defaults = toml::Table::try_from(reflectrec_core::Settings::default()).unwrap();
    let server = reflectrec_llm::remote::ServerSettings::default();
    defaults.insert("server".into(), toml::Value::try_from(server).unwrap());
    let mut documented: toml::Table = example.parse().unwrap();
    assert_eq!(documented.to_string().lines().count(), defaults.to_string().lines().count());
    assert_eq!(documented.remove("server"), defaults.remove("server"));
    assert_eq!(documented.try_into::<reflectrec_core::Settings>().unwrap(), Default::default());
}

#[test]
fn a_model_folder_of_format_1_gives_the_answers_that_it_gave() {
    let stored = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1");
    let run = |line: &str| {
        String::from_utf8(Shop::new().command(line).current_dir(&stored).output().unwrap().stdout).unwrap()
    };
    let printed =
        run("recommend model --user u1 -k 5") + &run("lessons model") + &run("lessons model --user u1");
    assert_eq!(printed, std::fs::read_to_string(stored.join("printed.txt")).unwrap());
}
