//! The fields of a chat request that servers disagree on. All are sent at first, and a refusal that
//! names one moves it down its ladder for good.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

const FIELDS: usize = 5;
/// The first ladders, which are all optional.
const EXTRAS: usize = 3;

#[derive(Default)]
pub(super) struct Dialect {
    rungs: [AtomicUsize; FIELDS],
}

/// The rungs that one request stood on.
pub(super) type Rungs = [usize; FIELDS];

/// Past its last rung a field is left out, except that a request always has its cap.
fn ladders(cap: usize, schema: Option<&Value>) -> [Vec<(&'static str, Value)>; FIELDS] {
    let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}});
    [
        vec![("chat_template_kwargs", json!({"enable_thinking": false}))],
        vec![("reasoning_effort", json!("none")), ("reasoning_effort", json!("low"))],
        schema.map(|schema| ("response_format", format(schema))).into_iter().collect(),
        vec![("temperature", json!(0))],
        // Ollama ignores the newer name, and would write without end.
        vec![("max_tokens", json!(cap)), ("max_completion_tokens", json!(cap))],
    ]
}

impl Dialect {
    pub fn fill(&self, body: &mut Value, cap: usize, schema: Option<&Value>) -> Rungs {
        let rungs = self.rungs.each_ref().map(|rung| rung.load(Relaxed));
        for (ladder, rung) in ladders(cap, schema).into_iter().zip(rungs) {
            if let Some((name, value)) = ladder.into_iter().nth(rung) {
                body[name] = value;
            }
        }
        rungs
    }

    /// Learns from what a server `said` in refusing a request. False if that leaves nothing new to try.
    /// With `guess`, a refusal that names no field costs the first optional one.
    pub fn adapt(&self, sent: Rungs, schema: Option<&Value>, said: &str, guess: bool) -> bool {
        let ladders = ladders(0, schema);
        let movable = (0..FIELDS).filter(|&n| sent[n] + usize::from(n == FIELDS - 1) < ladders[n].len());
        let named = |&n: &usize| match ladders[n][sent[n]].0 {
            "response_format" => said.contains("response_format") || said.contains("schema"),
            "reasoning_effort" => said.contains("reasoning_effort") || said.contains("think"),
            name => said.contains(name),
        };
        let mut moved: Vec<usize> = movable.clone().filter(named).collect();
        if moved.is_empty() && guess {
            moved.extend(movable.take_while(|&n| n < EXTRAS).take(1));
        }
        moved.iter().for_each(|&n| _ = self.rungs[n].fetch_max(sent[n] + 1, Relaxed));
        !moved.is_empty()
    }
}
