use std::net::TcpListener;
use std::process::Command;

use crate::mock::fixed;
use crate::{Shop, TRAIN};

/// The command must fail with one message that holds `expected`, and leave the model as it was.
fn fails(shop: &Shop, mut command: Command, expected: &str) {
    let before = (shop.read("model/model.json"), shop.run("recommend model 0010"));
    let output = command.output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{log}");
    assert!(log.matches("error: ").count() == 1 && log.contains(expected), "{log}");
    assert_eq!((shop.read("model/model.json"), shop.run("recommend model 0010")), before);
}

#[test]
fn bad_input_gets_one_clear_message() {
    let shop = Shop::trained();
    shop.write("columns.csv", "who,item_id\nu,1\n");
    shop.write("empty.csv", "user_id,item_id\n");
    shop.write("typo.toml", "[re2llm]\nhint = 3\n");
    shop.write("range.toml", "[policy]\nexploration = 2\n");
    shop.write("typo.jsonl", "{}\n{\"history\": []}\n");
    shop.write("filter.jsonl", "{\"filter\": {\"colour\": \"red\"}}\n");
    for (line, expected) in [
        ("train nowhere.csv --out model", "cannot read nowhere.csv"),
        ("train columns.csv --out model", "columns.csv has no user or session column"),
        ("train empty.csv --out model", "empty.csv holds no events"),
        ("train events.csv --out .", "is not a model folder"),
        ("train events.csv --out events.csv/model", "is a file"),
        (&format!("{TRAIN} --llm ./nowhere"), "unknown model `./nowhere`"),
        (&format!("{TRAIN} --llm none --encoder none --method re2llm"), "nothing without an LLM"),
        (&format!("{TRAIN} --config typo.toml"), "unknown field `hint`"),
        (&format!("{TRAIN} --config range.toml"), "policy.exploration is 2"),
        ("lessons model --user nobody", "no user `nobody`"),
        ("recommend nowhere 0010", "it has no model.json"),
        ("recommend model 0010 --mode deep", "trained with --llm none"),
        ("recommend model --input typo.jsonl", "line 2: unknown field `history`"),
        ("recommend model --input filter.jsonl", "line 1: the filter names `colour`"),
    ] {
        fails(&shop, shop.command(line), expected);
    }
}

fn with_hub(shop: &Shop, hub: &TcpListener) -> Command {
    let mut command = shop.command(&format!("{TRAIN} --llm nobody/nothing"));
    command
        .env("HF_ENDPOINT", format!("http://{}", hub.local_addr().unwrap()))
        .env("HF_HUB_CACHE", shop.0.path().join("hub"));
    command.env("HF_HOME", shop.0.path()).env_remove("HF_TOKEN").env_remove("HF_HUB_OFFLINE");
    command
}

#[test]
fn an_unknown_model_name_gets_one_clear_message() {
    let shop = Shop::trained();
    let hub = fixed(
        "HTTP/1.1 401 Unauthorized\r\nx-error-code: RepoNotFound\r\ncontent-length: 0\r\nconnection: close\r\n\r\n".to_owned(),
    );
    fails(&shop, with_hub(&shop, &hub), "unknown model `nobody/nothing`");
}

#[test]
fn no_network_gets_one_clear_message() {
    let (shop, hub) = (Shop::trained(), fixed(String::new()));
    fails(&shop, with_hub(&shop, &hub), "cannot download `nobody/nothing`");
    let mut offline = with_hub(&shop, &hub);
    offline.env("HF_HUB_OFFLINE", "1");
    fails(&shop, offline, "HF_HUB_OFFLINE is set");
}
