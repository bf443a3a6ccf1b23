//! What a language model is asked, and what it answers.

use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

impl Message {
    pub fn user(content: impl Into<String>) -> Self {
        Self { role: Role::User, content: content.into() }
    }

    pub fn assistant(content: impl Into<String>) -> Self {
        Self { role: Role::Assistant, content: content.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Prompt {
    /// Text to continue as it stands.
    Plain(String),
    /// A conversation, laid out by the model's chat template.
    Chat(Vec<Message>),
}

impl Prompt {
    /// The words of the prompt, without any template.
    pub fn text(&self) -> String {
        match self {
            Self::Plain(text) => text.clone(),
            Self::Chat(turns) => {
                turns.iter().map(|turn| turn.content.as_str()).collect::<Vec<_>>().join("\n\n")
            }
        }
    }
}

/// One branch after a shared prefix: `context` is read, then `text` is rated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Continuation {
    pub context: String,
    pub text: String,
}

impl<T: Into<String>> From<T> for Continuation {
    fn from(text: T) -> Self {
        Self { context: String::new(), text: text.into() }
    }
}

/// A request to rate continuations. Each sees the prefix and itself, never another.
#[derive(Clone, Debug, Deserialize)]
pub struct Scoring {
    pub prefix: Prompt,
    pub continuations: Vec<Continuation>,
    /// Only this many tokens of each text are rated.
    pub max_tokens: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Likelihood {
    /// The sum of the rated tokens' natural log-probabilities.
    pub logprob: f32,
    pub tokens: u32,
}

/// A request for the model's likeliest reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Generation {
    pub prompt: Prompt,
    pub max_tokens: usize,
    /// The reply ends before this text.
    pub stop: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Completion {
    pub text: String,
    pub tokens: u32,
}

/// An answer must depend on its own prompt alone, not on its batch: the cache stores each by itself.
pub trait LanguageModel: Send + Sync {
    /// Names everything about the model that affects its answers.
    fn id(&self) -> &str;

    fn score(&self, request: &Scoring) -> Result<Vec<Likelihood>>;

    fn generate(&self, requests: &[Generation]) -> Result<Vec<Completion>>;

    /// The tokens that `score` reads.
    fn scoring_cost(&self, request: &Scoring) -> Result<u64> {
        let branches = request.continuations.iter().map(|c| estimate(&c.context) + estimate(&c.text));
        Ok(estimate(&request.prefix.text()) + branches.sum::<u64>())
    }

    /// The tokens that `generate` reads before it writes.
    fn prompt_cost(&self, requests: &[Generation]) -> Result<u64> {
        Ok(requests.iter().map(|request| estimate(&request.prompt.text())).sum())
    }
}

/// For models whose tokenizer is not at hand: about four bytes a token.
fn estimate(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
