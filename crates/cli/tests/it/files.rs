//! `inspect`, the flags for reading, and `data`.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::mock::{fixed, http};
use crate::{Shop, TRAIN};

#[test]
fn inspect_counts_what_comes_on_standard_input() {
    let log = "Kunde;Artikel;Datum;Menge;Description\nu;007;13/01/2024 10:00;1;Tea\nu;8;01/02/2024 09:30;2;\n;9;13/01/2024;1;\nv;8;13/01/2024;-1;\n";
    let shop = Shop::new();
    let mut command =
        shop.command("inspect - --json --user-column kunde --item-column 2 --quantity-column Menge");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(log.as_bytes()).unwrap();
    let mut counts: serde_json::Value =
        serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(counts.as_object_mut().unwrap().remove("examples").unwrap()[0]["items"][0]["id"], "007");
    let expected = json!({
        "rows": 4, "events": 2, "dropped": {"no user or session": 1, "a quantity of zero or less": 1}, "users": 1, "sessions": 1,
        "items": 2, "titled_items": 1, "first_time": "2024-01-13T10:00:00Z", "last_time": "2024-02-01T09:30:00Z",
    });
    assert_eq!(counts, expected);
    assert!(
        shop.run("inspect events.csv --items items.csv")
            .contains("session = session_id, item = item_id, no time")
    );
}

#[test]
fn a_purchase_can_count_more_than_a_view_also_after_an_update() {
    let shop = Shop::new();
    let rows = |users: std::ops::Range<u32>, item, kind| {
        users.map(|user| format!("{user},{item},{kind}\n")).collect::<String>()
    };
    shop.write(
        "events.csv",
        &format!("who,item_id,action\n{}{}", rows(0..5, "0001", "view"), rows(0..2, "0002", "Buy")),
    );
    let best = || shop.json("recommend model --json")["items"][0]["id"].clone();
    shop.run(&format!("{TRAIN} --method popular --user-column who"));
    assert_eq!(best(), "0001");
    shop.run(&format!("{TRAIN} --method popular --user-column who --events view,buy=3"));
    assert_eq!(best(), "0002");
    shop.write(
        "more.csv",
        &format!("who,item_id,action\n{}{}", rows(1..4, "0003", "buy"), rows(0..20, "0004", "hover")),
    );
    assert!(shop.run("update model more.csv").contains("Added 3 events"));
    assert_eq!(best(), "0003");
}

#[test]
fn data_get_shows_the_licence_and_keeps_only_a_whole_file() {
    let shop = Shop::new();
    assert!(shop.run("data list").contains("hetrec"));
    let get = |reply: String| {
        format!("data get ml-1m --out sets --mirror http://{}", fixed(reply).local_addr().unwrap())
    };
    for (reply, cause) in [
        (http(404, "", ""), "404"),
        (http(200, "", "<html>"), "sent a page"),
        (http(200, "", "PK whole")[..42].to_owned(), "cannot download"),
    ] {
        assert!(shop.error(&get(reply)).contains(cause), "{cause}");
        assert_eq!(shop.0.path().join("sets").read_dir().unwrap().count(), 0);
    }
    let printed = shop.run(&get(http(200, "", "PK whole")));
    assert!(printed.contains("no commercial use") && printed.contains("train sets/ml-1m.zip"), "{printed}");
    assert_eq!(shop.read("sets/ml-1m.zip"), "PK whole");
}
