//! Why an attempt failed, and what can be done about it.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Error;

const SHOWN_CHARACTERS: usize = 300;
const OVERFLOW: [&str; 6] = [
    "context_length",
    "exceed_context_size",
    "context length",
    "context window",
    "context size",
    "prompt is too long",
];

pub(super) enum Kind {
    /// The request was changed to suit the server, and can go again at once.
    Mended,
    Flaky,
    /// The server has too much to do.
    Busy,
    TooLong,
    /// The server objects to something in this request.
    Refused,
    /// It would refuse any request.
    Closed,
    Ours(Box<Error>),
}

pub(super) struct Fault {
    pub kind: Kind,
    pub cause: String,
    /// Whether the provider may charge for the attempt.
    pub billed: bool,
    /// How long the server asked us to wait.
    pub wait: Option<Duration>,
    /// The server's whole reply, in lower case.
    pub said: String,
}

impl Fault {
    pub fn new(kind: Kind, cause: impl Into<String>, billed: bool) -> Self {
        Self { kind, cause: cause.into(), billed, wait: None, said: String::new() }
    }

    pub fn garbled(what: &str) -> Self {
        Self::new(Kind::Flaky, format!("its reply is not {what}"), true)
    }

    pub fn of_transport(error: &reqwest::Error) -> Self {
        let root =
            std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
        let root = root.map(ToString::to_string).unwrap_or_default();
        match () {
            () if error.is_connect() => Self::new(Kind::Flaky, format!("cannot connect: {root}"), false),
            () if error.is_timeout() => {
                Self::new(Kind::Busy, "no reply in time (server.timeout allows more)", true)
            }
            () => Self::new(Kind::Flaky, format!("the connection broke: {root}"), true),
        }
    }

    pub fn of_reply(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let said = body.to_lowercase();
        let kind = match status.as_u16() {
            400 | 413 | 422 | 500 if OVERFLOW.iter().any(|sign| said.contains(sign)) => Kind::TooLong,
            429 if said.contains("insufficient_quota") => Kind::Closed,
            429 | 503 => Kind::Busy,
            408 | 409 | 500.. => Kind::Flaky,
            400 | 413 | 422 => Kind::Refused,
            _ => Kind::Closed,
        };
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let message =
            ["/error/message", "/error", "/message"].iter().find_map(|at| json.pointer(at)?.as_str());
        let message = message.unwrap_or(body).replace(char::is_control, " ");
        let advice = match status.as_u16() {
            300..=399 => " (redirects are not followed; name the final URL)",
            401 | 403 => " (check the key in OPENAI_API_KEY)",
            404 => " (check the model's name and the URL)",
            _ => "",
        };
        let cause = format!("{status}: {message:.SHOWN_CHARACTERS$}{advice}");
        Self { kind, cause, billed: false, wait: asked_wait(headers), said }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(Kind::Ours(error.into()), "", false)
    }
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || {
        let until = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text("retry-after")?).ok()?;
        until.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    number("retry-after-ms", 1e-3).or_else(|| number("retry-after", 1.0)).or_else(date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_in_milliseconds_then_seconds_then_as_a_date() {
        let wait = |pairs: &[(&str, &str)]| {
            asked_wait(&pairs.iter().map(|pair| (pair.0.parse().unwrap(), pair.1.parse().unwrap())).collect())
        };
        assert_eq!(
            wait(&[("retry-after", "9"), ("retry-after-ms", "250")]),
            Some(Duration::from_millis(250))
        );
        assert_eq!(wait(&[("retry-after", "9"), ("retry-after-ms", "soon")]), Some(Duration::from_secs(9)));
        assert!(
            wait(&[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")]) > Some(Duration::from_secs(86_400))
        );
        assert_eq!(
            [wait(&[("retry-after", "Thu, 01 Jan 1970 00:00:00 GMT")]), wait(&[("retry-after", "-1")])],
            [None; 2]
        );
    }
}
