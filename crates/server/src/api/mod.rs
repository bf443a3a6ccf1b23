//! The routes.

mod admin;
mod events;
mod guard;
mod input;
mod openapi;
mod problem;
mod queries;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::routing::{MethodRouter, delete, get, post};
use axum::{Json, Router, middleware};
use problem::Problem;

use crate::app::App;
use crate::limits;

type State = axum::extract::State<Arc<App>>;
type Reply<T = serde_json::Value> = Result<Json<T>, Problem>;

/// These need no key, and show nothing of the users or the catalogue.
const OPEN: [&str; 4] = ["/", "/page.js", "/openapi.json", "/healthz"];
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/", asset("text/html; charset=utf-8", include_str!("../page/page.html")))
        .route("/page.js", asset("text/javascript; charset=utf-8", include_str!("../page/page.js")))
        .route("/openapi.json", get(async || Json(openapi::document())))
        .route("/healthz", get(admin::health))
        .route("/metrics", get(admin::metrics))
        .route("/v1/recommend", post(queries::recommend))
        .route("/v1/recommend/batch", post(queries::batch))
        .route("/v1/similar", post(queries::similar))
        .route("/v1/items", get(queries::search))
        .route("/v1/events", post(events::record))
        .route("/v1/lessons", get(admin::lessons))
        .route("/v1/unavailable", get(admin::unavailable).post(admin::mark))
        .route("/v1/users/{user}", delete(admin::delete_user))
        .route("/v1/reload", post(admin::reload))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .layer(DefaultBodyLimit::max(limits::BODY_BYTES))
        .layer(middleware::from_fn_with_state(app.clone(), guard::guard))
        .with_state(app)
}

fn asset(kind: &'static str, text: &'static str) -> MethodRouter<Arc<App>> {
    get(async move || ([(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, POLICY)], text))
}
