//! Two replicas and a real Valkey. `.ci/run` installs one, and names it in `VALKEY`.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::Shop;
use crate::service::{Process, eventually, reply};

fn valkey(port: u16) -> Process {
    let mut command = Command::new(std::env::var("VALKEY").unwrap_or("valkey-server".to_owned()));
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]).stdout(Stdio::null());
    let process = Process(command.spawn().expect("set VALKEY to the path of valkey-server"));
    eventually("Valkey", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

#[test]
#[ignore = "needs valkey-server"]
fn replicas_share_sessions_marks_and_deletions_and_outlive_the_store() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (shop, store) = (Shop::trained(), valkey(port));
    let [a, b] = ["a", "b"]
        .map(|name| shop.serve(&format!("--session-store redis://127.0.0.1:{port} --log {name}.sqlite")));
    a.record("s", &["0002"]);
    b.record("s", &["0010"]);
    a.record("s", &["0010"]);
    let history = json!({"items": ["0002", "0010"]});
    assert!(
        [&a, &b].iter().all(|replica| replica.items(json!({"session": "s"})) == a.items(history.clone()))
    );
    a.post("/v1/unavailable", json!({"add": ["0001"]}));
    eventually("the mark", || b.get("/v1/unavailable")["items"] == json!(["0001"]));

    // Only one replica knows whose the session is, and the other is told to delete her.
    b.record("hers", &["0003"]);
    a.post("/v1/events", json!({"id": "login", "session": "hers", "user": "ann", "item": "0004"}));
    assert_eq!(reply(b.request("DELETE", "/v1/users/ann")).0, 200);
    eventually("the deletion", || shop.json("inspect a.sqlite b.sqlite --json")["events"] == 2);
    assert_eq!(b.items(json!({"session": "hers"})), b.items(json!({})));

    drop(store);
    assert_eq!(b.items(json!({"session": "s", "items": ["0002", "0010"]})), a.items(history));
    assert_eq!(a.send("/v1/recommend", json!({"session": "s"})).0, 503);
    assert_eq!(
        a.record("t", &["0005"]),
        json!({"recorded": 1, "duplicates": 0, "live": false, "unknown_items": []})
    );
    eventually("word of the fault", || b.get("/healthz")["status"] == "degraded");

    let _store = valkey(port);
    eventually("the store's return", || {
        a.record("t", &["0005"])["live"] == true && b.get("/healthz")["status"] == "ok"
    });
    assert_eq!(b.items(json!({"session": "t"})), b.items(json!({"items": ["0005"]})));
    assert_eq!(b.get("/v1/unavailable")["items"], json!(["0001"]));
    assert!(shop.run("update model a.sqlite b.sqlite").contains("Added 3 events"));
}
