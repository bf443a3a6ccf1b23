//! An OpenAI-compatible server on loopback, whose model answers from a digest of the prompt.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
    /// How many requests came before it, and how many are in flight with it.
    pub number: usize,
    pub in_flight: usize,
}

/// All that is sent back. An empty one cuts the connection.
pub type Reply = String;
pub type Respond = fn(&Request) -> Reply;

pub struct Mock {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub fn http(status: u16, headers: &str, body: &str) -> Reply {
    format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
}

pub fn refusal(status: u16, error: Value) -> Reply {
    http(status, "retry-after-ms: 1\r\n", &json!({"error": error}).to_string())
}

impl Request {
    pub fn prompt(&self) -> String {
        let turns = self.body["messages"].as_array().into_iter().flatten();
        Vec::from_iter(turns.map(|turn| turn["content"].as_str().unwrap())).join("\n\n")
    }

    pub fn has(&self, field: &str) -> bool {
        self.body.get(field).is_some()
    }

    pub fn cap(&self) -> u64 {
        self.body["max_tokens"].as_u64().or(self.body["max_completion_tokens"].as_u64()).unwrap()
    }

    /// It ranks a stove first after a tent, and with a hint it ranks in another order.
    pub fn text(&self, structured: bool) -> String {
        let prompt = self.prompt();
        let entries = |text: &str| {
            Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("- ").map(str::to_owned)))
        };
        if let Some((old, new)) = prompt.split_once("\nNew: ") {
            let same = [("author", "author"), ("new r", "latest")].iter().any(|pair| {
                old.ends_with('.')
                    && old.rsplit("Old: ").next().unwrap().contains(pair.0)
                    && new.contains(pair.1)
            });
            return if same { "Yes" } else { "No" }.into();
        }
        if prompt.contains("Turn each cause") {
            return Vec::from_iter(
                (0..2).map(|n| format!("- Mind the pattern p{}.", digest((n, &prompt)) % 1000)),
            )
            .join("\n");
        }
        if let Some((_, items)) = prompt.split_once("\n\nItems:\n") {
            let labels = (1..=items.lines().count()).map(|n| n.to_string()).chain(["together".into()]);
            let ratings = labels.map(|label| (digest((&label, &prompt)) % 100, label));
            return match structured {
                true => Value::from_iter(ratings.map(|(rating, label)| (label, rating))).to_string(),
                false => ratings.map(|(rating, label)| format!("{label}: {rating}\n")).collect(),
            };
        }
        let Some((history, rest)) =
            prompt.split_once("Candidates:").filter(|_| !prompt.contains("What mistakes"))
        else {
            return format!("Leans to style s{}.", digest(&prompt) % 100);
        };
        let (after_tent, mut titles) =
            (entries(history).last().is_some_and(|last| last.contains("Tent")), entries(rest));
        titles.sort_by_key(|title| (!(after_tent && title.contains("Stove")), digest((title, &prompt))));
        titles.truncate(10);
        match structured {
            true => json!({"ranking": titles}).to_string(),
            false => (1..).zip(titles).map(|(n, title)| format!("{n}. {title}\n")).collect(),
        }
    }

    pub fn completion(&self, content: Option<&str>, finish_reason: &str) -> Value {
        let usage = json!({"prompt_tokens": self.prompt().len() / 4, "completion_tokens": content.unwrap_or_default().len() / 4});
        json!({"choices": [{"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}], "usage": usage})
    }

    /// What a server with every feature sends.
    pub fn answer(&self) -> Value {
        let texts = |field: &str| {
            self.body[field].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).enumerate().rev()
        };
        if self.has("input") {
            let vector = |text: &str| {
                Vec::from_iter((0..16).map(|n| text.split(' ').filter(|word| digest(word) % 16 == n).count()))
            };
            return json!({"data": Vec::from_iter(texts("input").map(|(n, text)| json!({"index": n, "embedding": vector(text)})))});
        }
        if self.has("prompt_logprobs") {
            let rate = |(n, text): (usize, &str)| {
                let lines: Vec<&str> = text.lines().collect();
                let after_tent = lines[lines.len().saturating_sub(2)].contains("Tent");
                let token = |word: &str| {
                    let logprob = if after_tent && word == "Stove" {
                        -1.0
                    } else {
                        -5.0 - (digest(word) % 10) as f64 / 10.0
                    };
                    json!({"7": {"logprob": logprob, "rank": 9, "decoded_token": format!("Ġ{word}")}})
                };
                json!({"index": n, "prompt_logprobs": Vec::from_iter([Value::Null].into_iter().chain(text.split(' ').skip(1).map(token)))})
            };
            return json!({"choices": Vec::from_iter(texts("prompt").map(rate))});
        }
        self.completion(Some(&self.text(self.has("response_format"))), "stop")
    }

    pub fn ok(&self) -> Reply {
        http(200, "", &self.answer().to_string())
    }
}

impl Mock {
    pub fn new(respond: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let shared = Arc::new((respond, mock.requests.clone(), AtomicUsize::new(0)));
        let serve = move |mut stream: TcpStream| {
            let (respond, requests, in_flight) = &*shared;
            let mut reader = BufReader::new(stream.try_clone().unwrap());
            while let Some((head, body)) = read(&mut reader) {
                let mut log = requests.lock().unwrap();
                let request =
                    Request { head, body, number: log.len(), in_flight: in_flight.fetch_add(1, SeqCst) + 1 };
                log.push(request.clone());
                drop(log);
                let reply = respond(&request);
                in_flight.fetch_sub(1, SeqCst);
                if reply.is_empty() || stream.write_all(reply.as_bytes()).is_err() {
                    break;
                }
            }
        };
        std::thread::spawn(move || {
            for (stream, serve) in listener.incoming().flatten().zip(std::iter::repeat(serve)) {
                std::thread::spawn(move || serve(stream));
            }
        });
        mock
    }

    pub fn plain() -> Self {
        Self::new(Request::ok)
    }

    /// The requests since the last time.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    pub fn flags(&self) -> String {
        format!("--llm openai:m --encoder none --llm-url {}", self.url)
    }
}

/// A server on loopback that gives every request this reply.
pub fn fixed(reply: Reply) -> TcpListener {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let listener = server.try_clone().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            stream.write_all(reply.as_bytes()).ok();
        }
    });
    server
}

fn read(reader: &mut impl BufRead) -> Option<(String, Value)> {
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = Vec::from_iter(lines).join("\n").to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?;
    Some((head, serde_json::from_reader(reader.take(length)).ok()?))
}
