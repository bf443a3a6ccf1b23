//! Errors as JSON.

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::sync::oneshot::error::RecvError;
use tokio::task::JoinError;

use crate::log::Behind;

pub struct Problem {
    status: StatusCode,
    message: String,
    field: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), field: None }
    }

    pub fn field(field: impl ToString, message: impl ToString) -> Self {
        Self { field: Some(field.to_string()), ..Self::new(StatusCode::BAD_REQUEST, message) }
    }

    /// Of one entry of a list.
    pub fn within(self, list: &str, n: usize) -> Self {
        let inner = self.field.map(|field| format!(".{field}")).unwrap_or_default();
        Self {
            field: (self.status == StatusCode::BAD_REQUEST).then(|| format!("{list}[{n}]{inner}")),
            ..self
        }
    }
}

/// What the core refuses is in the query.
impl From<reflectrec_core::Error> for Problem {
    fn from(error: reflectrec_core::Error) -> Self {
        match error {
            reflectrec_core::Error::Field { field, problem } => Self::field(field, problem),
            reflectrec_core::Error::Query(problem) => Self::field("mode", problem),
            other => anyhow::Error::from(other).into(),
        }
    }
}

/// Anything else is a part that failed, and the request may be sent again.
impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        let status = match () {
            () if error.is::<Behind>() => StatusCode::TOO_MANY_REQUESTS,
            // Work that ended with no outcome has panicked.
            () if error.is::<JoinError>() || error.is::<RecvError>() => StatusCode::INTERNAL_SERVER_ERROR,
            () => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, format!("{error:#}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        // A message may quote the input, which can be long.
        let error = json!({"message": format!("{:.500}", self.message), "field": self.field.map(|field| format!("{field:.200}"))});
        let mut response = (self.status, Json(json!({"error": error}))).into_response();
        let header = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
