//! What a language model is asked, and what it answers.

use serde::{Deserialize, Serialize};

use crate::Result;

/// A dashed list after this is a history, oldest first. It is what a prompt loses if it is too long.
pub const HISTORY_HEADING: &str = "Items that one person chose, in order:";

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
    /// Drops the older half of the history. False if there is at most one item of it.
    pub(crate) fn drop_oldest_history(&mut self) -> bool {
        let text = match self {
            Self::Plain(text) => Some(text),
            Self::Chat(turns) => turns.first_mut().map(|turn| &mut turn.content),
        };
        let Some((at, text)) =
            text.and_then(|text| Some((text.find(&format!("{HISTORY_HEADING}\n"))?, text)))
        else {
            return false;
        };
        let start = at + HISTORY_HEADING.len() + 1;
        let entries = text[start..].split_inclusive('\n').take_while(|line| line.starts_with("- "));
        let lengths: Vec<usize> = entries.map(str::len).collect();
        text.drain(start..start + lengths[..lengths.len() / 2].iter().sum::<usize>());
        lengths.len() > 1
    }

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
#[derive(Clone, Debug, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub prompt: Prompt,
    pub max_tokens: usize,
    /// The reply ends before this text.
    pub stop: Option<String>,
    /// A JSON schema for the reply. Only some servers heed it, so the prompt must ask for a form too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<serde_json::Value>,
}

impl Generation {
    pub fn new(prompt: Prompt, max_tokens: usize) -> Self {
        Self { prompt, max_tokens, stop: None, schema: None }
    }

    pub fn question(text: String, max_tokens: usize) -> Self {
        Self::new(Prompt::Chat(vec![Message::user(text)]), max_tokens)
    }

    /// The reply ends with its first line.
    pub fn one_line(self) -> Self {
        Self { stop: Some("\n".to_owned()), ..self }
    }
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
pub(crate) fn estimate(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
