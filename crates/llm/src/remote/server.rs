//! One model on one server: single attempts over HTTP, and what they have cost.

use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::redirect::Policy;
use serde_json::Value;

use super::fault::{Fault, Kind};
use super::gate::Gate;
use super::{Endpoint, ServerSettings};
use crate::meter::Meter;
use crate::threads::lock;
use crate::{Error, Price, Result, Tokens, Wallet};

const MAX_REPLY_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Nobody waits, so an outage of a minute or two is sat out.
    Training,
    /// Somebody waits, and fast mode can answer in its place.
    Answering,
}

/// What this process sent. Unlike [`crate::Usage`], it leaves out what the cache answered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub answered: u64,
    pub failed: u64,
    pub tokens: Tokens,
    /// Of the tokens read, those that the server had in its own prefix cache.
    pub cached_tokens: u64,
}

pub struct Server {
    pub settings: ServerSettings,
    pub(super) purpose: Purpose,
    pub(super) gate: Gate,
    endpoint: Endpoint,
    wallet: Arc<Wallet>,
    client: Client,
    timeout: Duration,
    traffic: Mutex<Traffic>,
}

impl Server {
    pub fn new(
        endpoint: Endpoint,
        settings: ServerSettings,
        purpose: Purpose,
        wallet: Arc<Wallet>,
    ) -> Result<Arc<Self>> {
        let refuse = |cause: String| Error::Model { name: format!("openai:{}", endpoint.model), cause };
        settings.check().map_err(refuse)?;
        let (timeout, retries) = if purpose == Purpose::Training { (300.0, 11) } else { (30.0, 2) };
        let timeout = Duration::from_secs_f64(settings.timeout.unwrap_or(timeout));
        // A redirect could take the key and the prompt to a host that nobody named.
        let client = Client::builder().redirect(Policy::none()).connect_timeout(Duration::from_secs(10));
        let client = if endpoint.is_loopback() { client.no_proxy() } else { client };
        let client = client
            .default_headers(endpoint.headers.clone())
            .build()
            .map_err(|error| refuse(error.to_string()))?;
        let gate = Gate::new(settings.concurrency, timeout, settings.retries.unwrap_or(retries));
        Ok(Arc::new(Self {
            settings,
            purpose,
            gate,
            endpoint,
            wallet,
            client,
            timeout,
            traffic: Mutex::default(),
        }))
    }

    pub fn model(&self) -> &str {
        &self.endpoint.model
    }

    pub fn price(&self) -> Option<Price> {
        self.settings.prices.get(self.model()).copied()
    }

    pub fn traffic(&self) -> Traffic {
        *lock(&self.traffic)
    }

    /// Two servers can have different models under one name.
    pub(super) fn id(&self) -> String {
        format!("{} at {}", self.model(), self.endpoint.base)
    }

    pub(super) fn meter(&self, max_tokens: Option<u64>) -> Meter {
        Meter::remote(max_tokens, self.wallet.clone(), self.price().unwrap_or_default())
    }

    pub fn error(&self, cause: impl Into<String>) -> Error {
        Error::Server { name: self.id(), cause: cause.into() }
    }

    pub(super) fn call<T>(&self, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T> {
        let counted = || {
            let (outcome, mut traffic) = (attempt(), lock(&self.traffic));
            *if outcome.is_ok() { &mut traffic.answered } else { &mut traffic.failed } += 1;
            outcome
        };
        self.gate.call(counted).map_err(|fault| match fault.kind {
            Kind::Ours(error) => *error,
            _ => self.error(fault.cause),
        })
    }

    /// The reply, and the tokens that it says it took.
    pub(super) fn post(&self, route: &str, mut body: Value) -> Result<(Value, Option<Tokens>), Fault> {
        body["model"] = self.model().into();
        let request = self.client.post(self.endpoint.url(route)).timeout(self.timeout).json(&body);
        let response = request.send().map_err(|error| Fault::of_transport(&error))?;
        let (status, headers, mut bytes) = (response.status(), response.headers().clone(), Vec::new());
        let whole = response.take(MAX_REPLY_BYTES).read_to_end(&mut bytes);
        let text = self.endpoint.redact(String::from_utf8_lossy(&bytes).into_owned());
        if !status.is_success() {
            return Err(Fault::of_reply(status, &headers, &text));
        }
        whole.map_err(|error| Fault::new(Kind::Flaky, format!("the reply broke off: {error}"), true))?;
        let reply: Value = serde_json::from_str(&text).map_err(|_| Fault::garbled("JSON"))?;

        let count = |name: &str| reply.pointer(&format!("/usage/{name}"))?.as_u64();
        let tokens = count("prompt_tokens").filter(|&read| read > 0);
        let tokens =
            tokens.map(|read| Tokens { read, written: count("completion_tokens").unwrap_or_default() });
        let mut traffic = lock(&self.traffic);
        traffic.tokens = traffic.tokens + tokens.unwrap_or_default();
        let cached = count("prompt_tokens_details/cached_tokens").unwrap_or_default();
        traffic.cached_tokens = traffic.cached_tokens.saturating_add(cached);
        Ok((reply, tokens))
    }
}
