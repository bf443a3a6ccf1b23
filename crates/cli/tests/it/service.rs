//! A running `reflectrec serve`, and a client of it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::Shop;

/// Killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub struct Service {
    pub process: Process,
    pub url: String,
    pub client: Client,
}

pub fn reply(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap())
}

pub fn ids(answer: &Value) -> Vec<&str> {
    answer["items"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap()).collect()
}

/// For what another thread or process will get to.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    assert!((0..1200).any(|_| holds() || (std::thread::sleep(Duration::from_millis(50)), false).1), "{what}");
}

impl Shop {
    pub fn serve(&self, flags: &str) -> Service {
        Service::start(&mut self.command(format!("serve model --listen 127.0.0.1:0 {flags}").trim_end()))
    }
}

impl Service {
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = lines
            .by_ref()
            .inspect(|line| println!("{line}"))
            .find_map(|line| Some(line.strip_prefix("Listening on ")?.to_owned()))
            .unwrap();
        std::thread::spawn(move || lines.for_each(|line| println!("{line}")));
        Self { process, url, client: Client::builder().no_proxy().build().unwrap() }
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> Value {
        reply(self.request("GET", path)).1
    }

    pub fn send(&self, path: &str, body: Value) -> (u16, Value) {
        reply(self.request("POST", path).json(&body))
    }

    /// Of a request that must succeed.
    pub fn post(&self, path: &str, body: Value) -> Value {
        let (status, reply) = self.send(path, body);
        assert_eq!(status, 200, "{reply}");
        reply
    }

    pub fn items(&self, query: Value) -> Value {
        self.post("/v1/recommend", query)["items"].take()
    }

    pub fn record(&self, session: &str, items: &[&str]) -> Value {
        let event =
            |item: &&str| json!({"id": format!("{session}-{item}"), "session": session, "item": item});
        self.post("/v1/events", json!({"events": Value::from_iter(items.iter().map(event))}))
    }

    pub fn metrics(&self) -> String {
        self.request("GET", "/metrics").send().unwrap().text().unwrap()
    }
}
