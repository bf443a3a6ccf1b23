//! Who may ask, and the count of what was asked.

use std::net::IpAddr;
use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::{OPEN, Problem, State};

pub async fn guard(app: State, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let start = Instant::now();
    let mut response = match admit(&request, app.options.key.as_deref(), &route) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    let labels = [("route", route), ("status", response.status().as_str().to_owned())];
    app.metrics.seconds.get_or_create(&labels).observe(start.elapsed().as_secs_f64());
    response
}

fn admit(request: &Request, key: Option<&str>, route: &str) -> Result<(), Problem> {
    let header = |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    // A browser says where a request comes from. Other clients say nothing, and carry no ambient rights.
    let foreign = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => !["same-origin", "none"].contains(&site),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != header("host")),
        (None, None) => false,
    };
    if foreign && !request.method().is_safe() {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "a page on another origin may not write here; call from your own server",
        ));
    }
    let Some(key) = key else {
        // A page can point its own name at 127.0.0.1, and is then of the same origin.
        let refusal = "with no key, only localhost is served; set REFLECTREC_API_KEY to serve other names";
        return header("host")
            .is_none_or(is_loopback)
            .then_some(())
            .ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, refusal));
    };
    let given = header("authorization")
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    // The time to compare two digests says nothing of the key.
    if OPEN.contains(&route) || given.is_some_and(|(_, given)| Sha256::digest(given) == Sha256::digest(key)) {
        return Ok(());
    }
    Err(Problem::new(StatusCode::UNAUTHORIZED, "send the API key as `Authorization: Bearer KEY`"))
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
