//! Reads a request field by field, so that an error can name one.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use reflectrec_core::deserialize_id;
use reflectrec_data::{check_id, is_missing, plain_id};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Problem;
use crate::limits;

const PATIENCE: Duration = Duration::from_secs(10);

/// A JSON object. A field that is null counts as absent.
pub struct Fields(pub Map<String, Value>);

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly");
        let bytes = tokio::time::timeout(PATIENCE, Bytes::from_request(request, state))
            .await
            .map_err(slow)?
            .map_err(|refusal| match refusal.status() {
                status @ StatusCode::PAYLOAD_TOO_LARGE => Problem::new(
                    status,
                    format!("the body is past the limit of {} bytes", limits::BODY_BYTES),
                ),
                status => Problem::new(status, refusal.body_text()),
            })?;
        let value = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        Self::of(value.map_err(|error| {
            Problem::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {error}"))
        })?)
    }
}

impl Fields {
    pub fn of(value: Value) -> Result<Self, Problem> {
        match value {
            Value::Object(fields) => Ok(Self(fields)),
            _ => Err(Problem::new(StatusCode::BAD_REQUEST, "it must be a JSON object")),
        }
    }

    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Problem> {
        serde_json::from_value(self.0.remove(name).unwrap_or_default())
            .map_err(|error| Problem::field(name, error))
    }

    /// An id that is to be stored.
    pub fn id(&mut self, name: &str) -> Result<Option<String>, Problem> {
        stored_id(self.0.remove(name).unwrap_or_default()).map_err(|problem| Problem::field(name, problem))
    }

    /// A user's or a session's id, as files give it.
    pub fn owner(&mut self, name: &str) -> Result<Option<String>, Problem> {
        Ok(self.id(name)?.map(|id| plain_id(&id).to_owned()))
    }

    pub fn list(&mut self, name: &str, most: usize) -> Result<Option<Vec<Value>>, Problem> {
        let list: Option<Vec<Value>> = self.take(name)?;
        at_most(name, list.as_ref().map_or(0, Vec::len), most).map(|()| list)
    }

    /// The fields that are left.
    pub fn rest<T: DeserializeOwned>(self) -> Result<T, Problem> {
        serde_path_to_error::deserialize(Value::Object(self.0))
            .map_err(|error| Problem::field(error.path(), error.inner()))
    }

    /// Fails if a field is left that is not one of these.
    pub fn only(&self, known: &[&str]) -> Result<(), Problem> {
        let unknown = self.0.keys().find(|name| !known.contains(&name.as_str()));
        unknown.map_or(Ok(()), |name| {
            Err(Problem::field(name, format!("unknown field `{name}`; the fields are {}", known.join(", "))))
        })
    }
}

/// It must come out of the log as it went in.
pub fn stored_id(value: Value) -> Result<Option<String>, String> {
    let Some(id) = deserialize_id(value).map_err(|error| error.to_string())? else { return Ok(None) };
    if id.len() > limits::ID_BYTES || id.contains(char::is_control) || id.trim() != id {
        return Err(format!(
            "an id has at most {} bytes, no control characters, and no space at either end",
            limits::ID_BYTES
        ));
    }
    if is_missing(&id) {
        return Err(format!("`{id}` stands for no value. Leave the field out, or send null"));
    }
    check_id(&id).map(|()| Some(id))
}

pub fn at_most(field: &str, size: usize, most: usize) -> Result<(), Problem> {
    if size > most {
        Err(Problem::field(field, format!("{field} is past the limit of {most}")))
    } else {
        Ok(())
    }
}

pub fn needed<T>(field: &str, value: Option<T>) -> Result<T, Problem> {
    value.ok_or_else(|| Problem::field(field, format!("`{field}` is missing")))
}
