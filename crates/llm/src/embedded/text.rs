//! Prompts to tokens and back, through the model's tokenizer and chat template.

use minijinja::{Environment, ErrorKind, context};
use tokenizers::Tokenizer;

use super::files::ModelFiles;
use crate::{Message, Prompt, Result};

pub(super) struct Text {
    files: ModelFiles,
    tokenizer: Tokenizer,
    /// Spellings that the tokenizer would take for control tokens.
    controls: Vec<String>,
    template: Option<String>,
    bos: String,
    eos: String,
}

impl Text {
    pub fn load(files: &ModelFiles) -> Result<Self> {
        let tokenizer = files.tokenizer()?;
        let config: serde_json::Value = files.json("tokenizer_config.json")?;
        let token = |name: &str| {
            config[name].as_str().or(config[name]["content"].as_str()).unwrap_or_default().to_owned()
        };
        let template = match config["chat_template"].as_str() {
            Some(template) => Some(template.to_owned()),
            None => files.find("chat_template.jinja")?.map(|path| files.read(&path)).transpose()?,
        };
        let added = tokenizer.get_added_tokens_decoder().into_values();
        let mut controls: Vec<String> =
            added.map(|token| token.content).filter(|text| text.starts_with(['<', '['])).collect();
        controls.sort();
        Ok(Self {
            files: files.clone(),
            tokenizer,
            controls,
            template,
            bos: token("bos_token"),
            eos: token("eos_token"),
        })
    }

    pub fn vocabulary(&self) -> usize {
        self.tokenizer.get_vocab_size(true)
    }

    pub fn end_token(&self) -> Option<u32> {
        self.tokenizer.token_to_id(&self.eos)
    }

    pub fn template(&self) -> &str {
        self.template.as_deref().unwrap_or_default()
    }

    pub fn prompt(&self, prompt: &Prompt) -> Result<Vec<u32>> {
        let tokens = match (prompt, &self.template) {
            (Prompt::Chat(turns), Some(template)) => self.encode(&self.render(template, turns)?, false)?,
            (Prompt::Chat(_), None) => self.encode(&self.defuse(&(prompt.text() + "\n\n")), true)?,
            (Prompt::Plain(text), _) => self.encode(&self.defuse(text), true)?,
        };
        if tokens.is_empty() {
            return Err(self.files.fault("it cannot continue an empty prompt"));
        }
        Ok(tokens)
    }

    /// Text that goes on from a prompt.
    pub fn piece(&self, text: &str) -> Result<Vec<u32>> {
        self.encode(&self.defuse(text), false)
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer.decode(tokens, true).map_err(|e| self.files.fault(e))
    }

    fn encode(&self, text: &str, opening_tokens: bool) -> Result<Vec<u32>> {
        let encoding = self.tokenizer.encode_fast(text, opening_tokens).map_err(|e| self.files.fault(e))?;
        Ok(encoding.get_ids().to_vec())
    }

    /// Breaks up control tokens, so that a title cannot end a turn or open another.
    fn defuse(&self, text: &str) -> String {
        let present = self.controls.iter().filter(|control| text.contains(*control));
        present.fold(text.to_owned(), |text, control| {
            text.replace(control, &format!("{} {}", &control[..1], &control[1..]))
        })
    }

    fn render(&self, template: &str, turns: &[Message]) -> Result<String> {
        let messages: Vec<Message> = turns
            .iter()
            .map(|turn| Message { role: turn.role, content: self.defuse(&turn.content) })
            .collect();
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |why: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, why))
        });
        // Today's date in a prompt would change the answers from day to day.
        jinja.add_function("strftime_now", |_format: String| "01 January 2025");
        // transformers marks the assistant's words with these tags, which print nothing.
        let template = template.replace("{% generation %}", "").replace("{% endgeneration %}", "");
        let values = context! { messages, bos_token => self.bos, eos_token => self.eos, add_generation_prompt => true, enable_thinking => false };
        jinja.render_str(&template, values).map_err(|e| self.files.fault(format!("chat template: {e}")))
    }
}
