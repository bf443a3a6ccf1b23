//! One attempt at `/chat/completions`.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Server;
use super::dialect::Dialect;
use super::fault::{Fault, Kind};
use super::paid::Paid;
use crate::model::estimate;
use crate::{Generation, Message, Prompt, Tokens};

/// The tokens that a chat template may add, in all and for each turn.
const TEMPLATE: (usize, usize) = (96, 8);
/// Titles take more tokens than prose does.
const BYTES_PER_TOKEN: usize = 3;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reply {
    pub text: String,
    /// Whether thinking used up the output cap.
    pub starved: bool,
    pub finish_reason: String,
}

fn turns(prompt: &Prompt) -> Vec<Message> {
    match prompt {
        Prompt::Plain(text) => vec![Message::user(text)],
        Prompt::Chat(turns) => turns.clone(),
    }
}

/// No tokenizer makes more than one token of a byte.
pub(super) fn most(request: &Generation, cap: usize) -> Tokens {
    let turns: usize = turns(&request.prompt).iter().map(|turn| turn.content.len() + TEMPLATE.1).sum();
    let schema = request.schema.as_ref().map_or(0, |schema| schema.to_string().len());
    Tokens { read: (TEMPLATE.0 + turns + schema) as u64, written: cap as u64 }
}

/// `prompt` starts as the request's own, and loses history until it fits.
pub(super) fn attempt(
    server: &Server,
    dialect: &Dialect,
    request: &Generation,
    cap: usize,
    prompt: &mut Prompt,
) -> Result<Paid<Reply>, Fault> {
    let window = server.settings.context.unwrap_or(usize::MAX);
    while prompt.text().len() / BYTES_PER_TOKEN + request.max_tokens > window && prompt.drop_oldest_history()
    {
    }
    let (mut body, schema) = (json!({"messages": turns(prompt)}), request.schema.as_ref());
    let rungs = dialect.fill(&mut body, cap, schema);
    let guessed = |text: &str| Tokens { read: estimate(&prompt.text()), written: estimate(text) };

    let (reply, tokens) = match server.post("chat/completions", body) {
        Ok(answered) => answered,
        Err(fault @ Fault { kind: Kind::TooLong, .. }) => return Err(shorten(prompt, fault)),
        // Azure refuses a filtered prompt, where others give an empty reply.
        Err(fault @ Fault { kind: Kind::Refused, .. }) if fault.said.contains("content_filter") => {
            let answer = Reply { finish_reason: "content_filter".to_owned(), ..Reply::default() };
            return Ok(Paid { answer, tokens: guessed("") });
        }
        Err(fault @ Fault { kind: Kind::Refused, .. }) => {
            let mended = dialect.adapt(rungs, schema, &fault.said, server.traffic().answered == 0);
            return Err(Fault { kind: if mended { Kind::Mended } else { Kind::Refused }, ..fault });
        }
        Err(fault) => return Err(fault),
    };
    let choice = &reply["choices"][0];
    let content = &choice["message"]["content"];
    if !choice["message"].is_object() || !(content.is_null() || content.is_string()) {
        return Err(Fault::garbled("a chat completion"));
    }
    let content = content.as_str().unwrap_or_default();
    if tokens.is_some_and(|tokens| was_cut(tokens.read, &prompt.text())) {
        return Err(shorten(prompt, Fault::new(Kind::TooLong, "it cut the prompt to fit its window", true)));
    }

    let text = match content.split_once("</think>") {
        Some((_, answer)) => answer,
        None if content.trim_start().starts_with("<think>") => "",
        None => content,
    };
    let reasoned =
        reply.pointer("/usage/completion_tokens_details/reasoning_tokens").and_then(|count| count.as_u64());
    let thought = text.is_empty() || text.len() < content.len() || reasoned > Some(0);
    let finish_reason = choice["finish_reason"].as_str().unwrap_or_default().replace(char::is_control, " ");
    // Reasoning models refuse `stop`, so it is applied here.
    let text = request.stop.as_ref().and_then(|stop| text.trim().split(stop).next()).unwrap_or(text.trim());
    let answer =
        Reply { text: text.to_owned(), starved: thought && finish_reason == "length", finish_reason };
    Ok(Paid { answer, tokens: tokens.unwrap_or_else(|| guessed(content)) })
}

pub(super) fn shorten(prompt: &mut Prompt, fault: Fault) -> Fault {
    if prompt.drop_oldest_history() {
        return Fault { kind: Kind::Mended, ..fault };
    }
    let remedy =
        "Even with one item of history it is too long: widen the server's context, or lower judge.candidates";
    Fault { cause: format!("{}. {remedy}", fault.cause.trim_end_matches('.')), ..fault }
}

/// Ollama cuts a long prompt without a word. The sign is a count that just fills a window, for a text
/// that should have taken more.
fn was_cut(read: u64, text: &str) -> bool {
    (11..=20).any(|bits| read.abs_diff(1 << bits) <= 4) && (text.len() / BYTES_PER_TOKEN) as u64 > read
}
