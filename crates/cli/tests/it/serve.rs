use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, RwLock};

use serde_json::{Value, json};

use crate::mock::{Mock, http};
use crate::service::{Service, eventually, ids, reply};
use crate::{Shop, TRAIN};

const RETRAIN: &str = "--llm none --encoder none --seed 1";

fn count(shop: &Shop, sql: &str) -> i64 {
    rusqlite::Connection::open(shop.0.path().join("model.log.sqlite"))
        .unwrap()
        .query_row(sql, [], |row| row.get(0))
        .unwrap()
}

#[test]
fn answers_equal_those_of_the_command() {
    let shop = Shop::trained();
    let queries = [
        json!({}),
        json!({"items": ["0002", "what", "0010"], "k": 3}),
        json!({"items": ["0010"], "cap": {"category": 1}, "exclude": ["0001"]}),
        json!({"candidates": ["0003", "what"], "filter": {"category": "Boot"}}),
    ];
    shop.write("queries.jsonl", &queries.iter().map(|query| format!("{query}\n")).collect::<String>());
    let (printed, service) = (shop.run("recommend model --input queries.jsonl"), shop.serve(""));
    let batch = service.post("/v1/recommend/batch", json!({"queries": queries}));
    for ((query, line), batched) in
        queries.iter().zip(printed.lines()).zip(batch["answers"].as_array().unwrap())
    {
        for mut answer in [service.post("/v1/recommend", query.clone()), batched.clone()] {
            assert_eq!(answer["model_id"], service.get("/healthz")["model_id"]);
            answer.as_object_mut().unwrap().retain(|name, _| !name.ends_with("_id"));
            assert_eq!(answer, serde_json::from_str::<Value>(line).unwrap());
        }
    }
    let similar = service.post("/v1/similar", json!({"item": "0010", "k": 2}));
    assert!(ids(&similar).len() == 2 && !ids(&similar).contains(&"0010"), "{similar}");
    assert_eq!(ids(&service.get("/v1/items?q=alpine+TENT+101")), ["0050"]);
}

#[test]
fn the_loop_closes_from_a_session_to_a_new_model() {
    let shop = Shop::trained();
    let service = shop.serve("");
    assert_eq!(service.record("s", &["0002", "0010"])["recorded"], 2);
    assert_eq!(service.record("s", &["0002"])["duplicates"], 1);
    let answer = service.post("/v1/recommend", json!({"session": "s"}));
    assert_eq!(answer["items"], service.items(json!({"items": ["0002", "0010"]})));
    let click = json!({"id": "c", "session": "s", "user": "ann", "item": ids(&answer)[0], "request_id": answer["request_id"]});
    service.post("/v1/events", click);
    service
        .post("/v1/events", json!({"id": "r", "session": "s", "item": "0005", "type": "remove_from_cart"}));
    assert_eq!(
        count(&shop, "SELECT count(*) FROM shown JOIN events USING (request_id) WHERE items ->> 0 = item"),
        1
    );
    assert!(service.metrics().contains("reflectrec_events_total{kind=\"cited\"} 1"));

    let history = json!({"items": ["0002", "0010", ids(&answer)[0]]});
    assert_eq!(service.items(json!({"session": "s"})), service.items(history.clone()));
    assert!(shop.run("update model").contains("Added 3 events"));
    assert!(shop.run("update model model.log.sqlite").contains("Added 0 events"));
    eventually("the swap", || service.get("/v1/lessons?user=ann")["profiles"].is_array());
    assert_eq!(service.items(json!({"user": "ann"})), service.items(history));
    assert_eq!(shop.json("inspect model.log.sqlite --json")["events"], 3);
}

#[test]
fn a_log_of_format_1_opens_whole() {
    let shop = Shop::trained();
    std::fs::write(shop.0.path().join("model.log.sqlite"), include_bytes!("../format-1/served.sqlite"))
        .unwrap();
    let counts = shop.json("inspect model.log.sqlite --json");
    assert_eq!(
        (&counts["events"], &counts["examples"][0]["user"], &counts["last_time"]),
        (&json!(2), &json!("ann"), &json!("2026-01-01T10:01:00Z"))
    );
    let service = shop.serve("--keep-shown 99999d");
    assert_eq!(service.get("/v1/unavailable")["items"], json!(["0001"]));
    assert_eq!(
        service.post("/v1/events", json!({"id": "e1", "session": "s1", "item": "i13"}))["duplicates"],
        1
    );
    assert_eq!(count(&shop, "SELECT count(*) FROM shown"), 2);

    let _service = shop.serve("--keep-shown 1ms");
    eventually("the end of what was shown", || count(&shop, "SELECT count(*) FROM shown") == 0);
    assert_eq!(count(&shop, "SELECT count(*) FROM events"), 2);
}

#[test]
fn an_unavailable_item_is_never_served_even_after_a_restart() {
    let (shop, query) = (Shop::trained(), json!({"items": ["0010"]}));
    let service = shop.serve("");
    let best = service.items(query.clone())[0]["id"].clone();
    service.post("/v1/unavailable", json!({"add": [best]}));
    drop(service);
    let service = shop.serve("");
    assert_eq!(service.items(query.clone()), service.items(json!({"items": ["0010"], "exclude": [best]})));
    assert_eq!(service.items(json!({"candidates": [best]})), json!([]));
    service.post("/v1/unavailable", json!({"remove": [best]}));
    assert_eq!(service.items(query)[0]["id"], best);
}

#[test]
fn a_kill_under_load_loses_no_acknowledged_event() {
    let shop = Shop::trained();
    let (mut service, sent) = (shop.serve(""), &AtomicUsize::new(0));
    let (client, url) = (service.client.clone(), format!("{}/v1/events", service.url));
    let event = |n: usize| json!({"id": n, "session": n % 50, "item": format!("{:04}", n % 400)});
    let acknowledged: Vec<usize> = std::thread::scope(|scope| {
        let lands =
            |n: &usize| client.post(&url).json(&event(*n)).send().is_ok_and(|reply| reply.status() == 200);
        let writers = [(); 8].map(|()| {
            scope.spawn(move || {
                Vec::from_iter(std::iter::repeat_with(|| sent.fetch_add(1, SeqCst)).take_while(lands))
            })
        });
        eventually("the load", || sent.load(SeqCst) > 400);
        service.process.0.kill().unwrap();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    let service = shop.serve("");
    assert_ne!(service.items(json!({"session": 7})), service.items(json!({})), "live sessions come back");
    assert!(acknowledged.len() > 390);
    for part in acknowledged.chunks(1000) {
        assert_eq!(
            service.post("/v1/events", json!({"events": Value::from_iter(part.iter().copied().map(event))}))
                ["recorded"],
            0
        );
    }
}

#[test]
fn a_new_model_drops_no_request_and_a_broken_one_is_refused() {
    let shop = Shop::trained();
    let (service, done) = (shop.serve(""), AtomicBool::new(false));
    let id = || service.post("/v1/recommend", json!({"items": ["0010"]}))["model_id"].take();
    let first = id();
    std::thread::scope(|scope| {
        scope.spawn(|| std::iter::repeat_with(id).take(100_000).any(|_| done.load(SeqCst)));
        shop.run(&format!("{TRAIN} {RETRAIN}"));
        eventually("the swap", || id() != first);
        done.store(true, SeqCst);
    });

    let (second, mut manifest) =
        (id(), serde_json::from_str::<Value>(&shop.read("model/model.json")).unwrap());
    let catalog = format!("model/{}/catalog.json", manifest["data"].as_str().unwrap());
    shop.write(&catalog, &shop.read(&catalog).replace("Tent", "Tant"));
    manifest["llm"] = "another".into();
    shop.write("model/model.json", &manifest.to_string());
    let (status, refusal) = service.send("/v1/reload", json!({}));
    assert!(status == 409 && refusal.to_string().contains("damaged"), "{refusal}");
    assert_eq!((id(), &service.get("/healthz")["failing"]), (second, &json!(["new model"])));
}

#[test]
fn deep_mode_falls_back_when_the_llm_is_slow_swamped_or_down() {
    let (gate, down) = (Arc::new(RwLock::new(())), Arc::new(AtomicBool::new(false)));
    let (own_gate, own_down) = (gate.clone(), down.clone());
    let mock = Mock::new(move |request| {
        drop(own_gate.read());
        if own_down.load(SeqCst) { http(500, "retry-after-ms: 1\r\n", "") } else { request.ok() }
    });
    let shop = Shop::new();
    shop.run(&format!("{TRAIN} --method llmrank {}", mock.flags()));
    let service = shop.serve(&format!("--llm-url {} --deadline 10m --queue 40", mock.url));
    let query = |n: usize| json!({"items": [format!("{n:04}")]});
    assert_eq!(service.post("/v1/recommend", query(0))["mode"], "deep");
    let falls_back = |query: Value, cause: &str| {
        let answer = service.post("/v1/recommend", query);
        assert!(
            answer["mode"] == "fast"
                && ids(&answer).len() == 10
                && answer["fallback"].as_str().unwrap().contains(cause),
            "{answer}"
        );
    };

    let closed = gate.write().unwrap();
    falls_back(json!({"items": ["0001"], "deadline_ms": 2000}), "deadline");
    std::thread::scope(|scope| {
        (2..33).for_each(|n| {
            drop(scope.spawn({
                let service = &service;
                move || service.items(query(n))
            }))
        });
        eventually("a full queue", || service.metrics().contains("reflectrec_waiting_queries 31"));
        falls_back(query(40), "queue");
        assert_eq!(service.send("/v1/recommend/batch", json!({"queries": vec![json!({}); 10]})).0, 429);
        service.post("/v1/similar", json!({"item": "0010"}));
        drop(closed);
    });
    down.store(true, SeqCst);
    falls_back(query(41), "500");
}

#[test]
fn deleting_a_user_leaves_no_trace_of_them_and_spares_the_others() {
    let (shop, mock) = (Shop::of(30), Mock::plain());
    let events = shop.read("events.csv").replace("session_id", "user_id").replace("\n7,", "\nmarguerite,");
    shop.write("events.csv", &events);
    let train = format!("{TRAIN} --method srlf {}", mock.flags());
    shop.run(&train);
    let service = shop.serve(&format!("--llm-url {}", mock.url));
    assert!(service.get("/v1/lessons").to_string().contains("marguerite"));
    service.record("hers", &["0002"]);
    service.record("other", &["0003"]);
    service
        .post("/v1/events", json!({"id": "login", "session": "hers", "user": "marguerite", "item": "0010"}));
    service.items(json!({"session": "hers"}));

    let (status, deleted) = reply(service.request("DELETE", "/v1/users/marguerite"));
    assert!(
        status == 200
            && deleted["events"] == 2
            && deleted["in_model"] == true
            && deleted["cached_answers"].as_u64() > Some(0),
        "{deleted}"
    );
    assert_eq!(
        (count(&shop, "SELECT count(*) FROM events"), count(&shop, "SELECT count(*) FROM shown")),
        (1, 0)
    );
    let mut folders = vec![shop.0.path().to_owned()];
    while let Some(folder) = folders.pop() {
        for path in folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| !path.ends_with("events.csv"))
        {
            match std::fs::read(&path) {
                Ok(bytes) => assert!(!String::from_utf8_lossy(&bytes).contains("marguerite"), "{path:?}"),
                Err(_) => folders.push(path),
            }
        }
    }
    assert_eq!(service.items(json!({"session": "hers"})), service.items(json!({})));
    assert!(service.get("/v1/lessons?user=8")["profiles"].is_array());
    // Her prompts are asked again, and the others' are not.
    let before = mock.take().len();
    shop.run(&train);
    assert!((1..before / 4).contains(&mock.count()), "{} of {before}", mock.count());
}

#[test]
fn bad_input_is_refused_with_its_field() {
    let shop = Shop::trained();
    let service = shop.serve("");
    let event = json!({"id": "e", "session": "s", "item": "0001"});
    for (path, body, field) in [
        ("recommend", json!({"k": 501}), "k"),
        ("recommend", json!({"k": -1}), "k"),
        ("recommend", json!({"items": vec!["0001"; 5001]}), "items"),
        ("recommend", json!({"itmes": []}), "itmes"),
        ("recommend", json!({"mode": "slow"}), "mode"),
        ("recommend", json!({"cap": {"category": 0}}), "cap.category"),
        ("recommend/batch", json!({"queries": [{}, {"filter": {"colour": "red"}}]}), "queries[1].filter"),
        ("similar", json!({"item": "what"}), "item"),
        ("events", json!({"id": "e", "item": "0001"}), "session"),
        ("events", json!({"events": [event, {"id": "f", "user": "null", "item": "0001"}]}), "events[1].user"),
        ("events", json!({"id": "e", "user": "u", "item": "0001", "time": "today"}), "time"),
    ] {
        let (status, reply) = service.send(&format!("/v1/{path}"), body);
        assert_eq!((status, reply["error"]["field"].as_str()), (400, Some(field)), "{reply}");
    }
    assert_eq!(count(&shop, "SELECT count(*) FROM events"), 0);
    let status = |body: String| reply(service.request("POST", "/v1/recommend").body(body)).0;
    assert_eq!(
        [status("{".into()), status("[".repeat(100_000)), status(" ".repeat((1 << 20) + 1))],
        [400, 400, 413]
    );
    assert_eq!(
        ["/v1/nothing", "/v1/recommend"].map(|path| reply(service.request("GET", path)).0),
        [404, 405]
    );
}

#[test]
fn only_its_own_machine_and_page_are_served_without_a_key() {
    let shop = Shop::trained();
    assert!(shop.error("serve model --listen 0.0.0.0:0").contains("REFLECTREC_API_KEY"));
    let status = |service: &Service, name: &str, value: &str| {
        reply(service.request("POST", "/v1/recommend").header(name, value).body("{}")).0
    };
    let open = shop.serve("");
    let headers = [
        ("origin", &open.url[..]),
        ("origin", "http://shop.example"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
        ("host", "shop.example"),
    ];
    assert_eq!(headers.map(|(name, value)| status(&open, name, value)), [200, 403, 403, 403, 403]);

    let locked =
        Service::start(shop.command("serve model --listen 127.0.0.1:0").env("REFLECTREC_API_KEY", "made-up"));
    assert_eq!(
        ["Bearer made-up", "Bearer made-u", ""].map(|value| status(&locked, "authorization", value)),
        [200, 401, 401]
    );
    assert_eq!(
        ["/healthz", "/metrics", "/v1/lessons"].map(|path| reply(locked.request("GET", path)).0),
        [200, 401, 401]
    );
}

#[cfg(unix)]
#[test]
fn a_stop_lets_a_request_finish_and_logs_it() {
    let gate = Arc::new(RwLock::new(()));
    let own = gate.clone();
    let (shop, mock) = (Shop::new(), Mock::new(move |request| (drop(own.read()), request.ok()).1));
    shop.run(&format!("{TRAIN} --method llmrank {}", mock.flags()));
    let (mut service, closed) =
        (shop.serve(&format!("--llm-url {} --deadline 10m", mock.url)), gate.write().unwrap());
    std::thread::scope(|scope| {
        let answer = scope.spawn(|| service.post("/v1/recommend", json!({})));
        eventually("the call", || mock.count() == 1);
        std::process::Command::new("sh")
            .args(["-c", &format!("kill {}", service.process.0.id())])
            .status()
            .unwrap();
        eventually("the closed door", || {
            std::net::TcpStream::connect(&service.url["http://".len()..]).is_err()
        });
        drop(closed);
        assert_eq!(answer.join().unwrap()["mode"], "deep");
    });
    assert!(service.process.0.wait().unwrap().success());
    assert_eq!(count(&shop, "SELECT count(*) FROM shown"), 1);
}
