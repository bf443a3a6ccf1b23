use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Price;
use crate::client::WAVE;

/// The `[server]` table of the settings. No model stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    /// The most calls in flight.
    pub concurrency: usize,
    /// In seconds, for one attempt. Unset, it and `retries` follow the [`super::Purpose`].
    pub timeout: Option<f64>,
    pub retries: Option<u32>,
    /// The window in tokens, for a server that does not say when a prompt is too long.
    pub context: Option<usize>,
    /// Added to the output cap of a model that thinks before it answers.
    pub thinking_tokens: usize,
    /// By the model's name.
    pub prices: BTreeMap<String, Price>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        let prices = BTreeMap::new();
        Self { concurrency: 32, timeout: None, retries: None, context: None, thinking_tokens: 4096, prices }
    }
}

impl ServerSettings {
    pub fn check(&self) -> Result<(), String> {
        let limits = [
            ("concurrency", Some(self.concurrency as f64), 1.0, WAVE as f64),
            ("timeout", self.timeout, 0.01, 86_400.0),
            ("retries", self.retries.map(f64::from), 0.0, 1000.0),
            ("context", self.context.map(|tokens| tokens as f64), 256.0, 1e8),
            ("thinking_tokens", Some(self.thinking_tokens as f64), 1.0, 1e6),
        ];
        let prices = self.prices.values().flat_map(|price| [price.input, price.output]);
        for (name, value, least, most) in
            limits.into_iter().chain(prices.map(|price| ("prices", Some(price), 0.0, 1e6)))
        {
            if let Some(value) = value.filter(|value| !(least..=most).contains(value)) {
                return Err(format!(
                    "the setting server.{name} is {value}; it must be from {least} to {most}"
                ));
            }
        }
        Ok(())
    }
}
