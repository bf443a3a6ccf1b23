//! One attempt at rating given text, through vLLM's `prompt_logprobs`.

use serde_json::{Value, json};

use super::Server;
use super::chat::shorten;
use super::fault::{Fault, Kind};
use super::paid::Paid;
use crate::model::estimate;
use crate::{Likelihood, Prompt, Scoring, Tokens};

const REMEDY: &str = "The likelihood judge and guided reflection need vLLM or an embedded model; \
                      elsewhere, use judge.style = \"listwise\" and reflection.style = \"open\"";

/// Each continuation is sent with the whole prefix.
fn texts(prefix: &Prompt, request: &Scoring) -> Vec<String> {
    let prefix = prefix.text();
    request.continuations.iter().map(|branch| format!("{prefix}{}{}", branch.context, branch.text)).collect()
}

pub(super) fn most(request: &Scoring) -> Tokens {
    let read = texts(&request.prefix, request).iter().map(|text| text.len() as u64 + 2).sum();
    Tokens { read, written: request.continuations.len() as u64 }
}

pub(super) fn attempt(
    server: &Server,
    request: &Scoring,
    prefix: &mut Prompt,
) -> Result<Paid<Vec<Likelihood>>, Fault> {
    let texts = texts(prefix, request);
    let body = json!({"prompt": texts, "max_tokens": 1, "temperature": 0, "prompt_logprobs": 0});
    let (reply, tokens) = server.post("completions", body).map_err(|fault| match fault.kind {
        Kind::TooLong => shorten(prefix, fault),
        Kind::Refused => Fault { cause: format!("{}. {REMEDY}", fault.cause), ..fault },
        _ => fault,
    })?;
    // llama.cpp answers several prompts with a list of completions.
    let choices = reply.get(0).unwrap_or(&reply)["choices"].as_array().filter(|choices| !choices.is_empty());
    let mut choices = Vec::from_iter(choices.ok_or_else(|| Fault::garbled("a completion"))?);
    if !choices[0]["prompt_logprobs"].is_array() {
        return Err(Fault::new(Kind::Closed, format!("it does not rate given text. {REMEDY}"), true));
    }
    choices.sort_by_key(|choice| choice["index"].as_u64());
    let rated = choices.iter().zip(&request.continuations).map(|(choice, branch)| {
        rate(choice["prompt_logprobs"].as_array()?, &branch.text, request.max_tokens)
    });
    let answer = rated.collect::<Option<Vec<_>>>().filter(|rated| rated.len() == texts.len());
    let guessed =
        || Tokens { read: texts.iter().map(|text| estimate(text)).sum(), written: texts.len() as u64 };
    Ok(Paid {
        answer: answer.ok_or_else(|| Fault::garbled("a rating of each text"))?,
        tokens: tokens.unwrap_or_else(guessed),
    })
}

/// Finds the text's tokens by counting back from the prompt's end.
fn rate(positions: &[Value], text: &str, max_tokens: usize) -> Option<Likelihood> {
    let (mut logprobs, mut covered) = (Vec::new(), 0);
    for position in positions.iter().rev() {
        if covered >= text.len() {
            break;
        }
        // Where the likeliest token is listed too, the prompt's own is the one that ranks lower.
        let token = position.as_object()?.values().max_by_key(|token| token["rank"].as_u64())?;
        // Tokenizers differ in how they spell a leading space, and a part of a character has no spelling.
        covered += token["decoded_token"].as_str()?.replace(['Ġ', '▁', '\u{fffd}'], " ").len();
        logprobs.push(token["logprob"].as_f64()?.max(-1e4) as f32);
    }
    let rated = logprobs.iter().rev().take(max_tokens);
    Some(Likelihood { tokens: rated.len() as u32, logprob: rated.sum() })
}
