//! Where a model's calls go, and with which key.

use std::net::IpAddr;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use crate::{Error, Result};

const VERSION: &str = "api-version";
const AZURE_VERSION: &str = "2024-10-21";
const AZURE_HOSTS: [&str; 3] = [".azure.com", ".azure.us", ".azure.cn"];
/// A shorter key is a placeholder such as `EMPTY`, and hiding it would garble ordinary words.
const SHORTEST_SECRET: usize = 8;

pub struct Endpoint {
    pub(super) model: String,
    pub(super) base: Url,
    pub(super) headers: HeaderMap,
    key: Option<String>,
}

impl Endpoint {
    /// The key comes from `key_variable`, or else from the provider's usual variable.
    pub fn new(model: &str, url: &str, key_variable: &str) -> Result<Self> {
        // The URL is never quoted here, as it may hold a secret.
        let refuse = |cause: &str| Error::Model { name: format!("openai:{model}"), cause: cause.to_owned() };
        let base = Url::parse(url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut base =
            base.ok_or_else(|| refuse("its URL must start with http:// or https:// and a host"))?;
        if !base.username().is_empty()
            || base.password().is_some()
            || base.query_pairs().any(|pair| pair.0 != VERSION)
        {
            return Err(refuse(
                "its URL may hold no login, and no query but api-version. Keys come from the environment",
            ));
        }
        if model.is_empty() {
            return Err(refuse("the model's name must follow the colon"));
        }

        let path = base.path().trim_end_matches('/');
        let path = ["/chat/completions", "/completions", "/embeddings"]
            .iter()
            .fold(path, |path, end| path.trim_end_matches(end));
        let (path, host) = (path.to_owned(), base.host_str().unwrap_or_default());
        let azure = base.query().is_some()
            || path.contains("/openai/deployments")
            || AZURE_HOSTS.iter().any(|end| host.ends_with(end));
        base.set_fragment(None);
        if azure && !path.ends_with("/v1") {
            base.set_path(path.split("/openai").next().unwrap_or_default());
            base.path_segments_mut().expect("it has a host").pop_if_empty().extend([
                "openai",
                "deployments",
                model,
            ]);
            if base.query().is_none() {
                base.query_pairs_mut().append_pair(VERSION, AZURE_VERSION);
            }
        } else {
            base.set_path(if path.is_empty() { "/v1" } else { &path });
        }

        let variables = [key_variable]
            .into_iter()
            .chain(azure.then_some("AZURE_OPENAI_API_KEY"))
            .chain(["OPENAI_API_KEY"]);
        let key = variables.filter_map(|name| std::env::var(name).ok()).next();
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let mut headers = HeaderMap::new();
        if let Some(key) = &key {
            let (name, value) = if azure {
                (HeaderName::from_static("api-key"), key.clone())
            } else {
                (AUTHORIZATION, format!("Bearer {key}"))
            };
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| refuse("its key has a character that no key has"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Self { model: model.to_owned(), base, headers, key })
    }

    pub(super) fn url(&self, route: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{route}", self.base.path()));
        url
    }

    pub(super) fn is_loopback(&self) -> bool {
        let host = self.base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }

    /// Some servers quote the key back, and whatever they send may be printed or stored.
    pub(super) fn redact(&self, text: String) -> String {
        match self.key.as_ref().filter(|key| key.len() >= SHORTEST_SECRET) {
            Some(key) => text.replace(key, "[key]").replace(&key.replace('/', "\\/"), "[key]"),
            None => text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_works_as_people_paste_it() {
        let azure = "https://x.openai.azure.com/openai/deployments/a%2Fb/embeddings?api-version=";
        for (given, expected) in [
            ("http://localhost:11434", "http://localhost:11434/v1/embeddings"),
            ("http://h/api/v1/", "http://h/api/v1/embeddings"),
            ("http://h/v1/chat/completions", "http://h/v1/embeddings"),
            ("https://x.openai.azure.com/", &format!("{azure}{AZURE_VERSION}")),
            (
                "https://x.openai.azure.com/openai/deployments/other/chat/completions?api-version=7",
                &format!("{azure}7"),
            ),
            ("https://x.openai.azure.com/openai/v1/", "https://x.openai.azure.com/openai/v1/embeddings"),
        ] {
            assert_eq!(Endpoint::new("a/b", given, "UNSET").unwrap().url("embeddings").as_str(), expected);
        }
        for secret in ["localhost:80/hunter2", "http://me:hunter2@h/v1", "http://h/v1?key=hunter2"] {
            assert!(!Endpoint::new("m", secret, "UNSET").err().unwrap().to_string().contains("hunter2"));
        }
    }
}
