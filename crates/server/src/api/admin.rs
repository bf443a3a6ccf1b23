//! The routes that look after the service.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use reflectrec_core::Mode;
use reflectrec_data::plain_id;
use reflectrec_llm::lock;
use serde::Deserialize;
use serde_json::json;

use super::input::{Fields, stored_id};
use super::{Problem, Reply, State};
use crate::app::Deleted;
use crate::sessions::Deletion;
use crate::{limits, models};

/// It is 200 as long as queries that carry their own items are answered. The causes of faults are in the server's log.
pub async fn health(app: State) -> Reply {
    let model = app.models.current();
    let faults = [("new model", &app.models.refusal), ("session store", &app.store_fault)];
    let failing =
        Vec::from_iter(faults.into_iter().filter(|(_, fault)| lock(fault).is_some()).map(|pair| pair.0));
    let modes =
        Vec::from_iter([Mode::Fast, Mode::Deep].into_iter().filter(|&mode| model.check_mode(mode).is_ok()));
    let status = if failing.is_empty() { "ok" } else { "degraded" };
    Ok(Json(
        json!({"status": status, "failing": failing, "model_id": model.id, "method": model.method(), "modes": modes}),
    ))
}

pub async fn metrics(app: State) -> Result<impl IntoResponse, Problem> {
    app.metrics.waiting.set(i64::from(app.options.queue) - app.places.available_permits() as i64);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &app.metrics.registry)
        .map_err(anyhow::Error::from)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

#[derive(Deserialize)]
pub struct Subject {
    user: Option<String>,
    item: Option<String>,
}

pub async fn lessons(app: State, subject: Result<Query<Subject>, QueryRejection>) -> Reply {
    let Subject { user, item } = subject.map_err(|refusal| Problem::new(StatusCode::BAD_REQUEST, refusal))?.0;
    let model = app.models.current();
    Ok(Json(app.cores.run(move || model.lessons(user.as_deref(), item.as_deref())).await??))
}

pub async fn unavailable(app: State) -> Reply {
    Ok(Json(json!({"items": std::collections::BTreeSet::from_iter(app.unavailable().iter())})))
}

pub async fn mark(app: State, mut fields: Fields) -> Reply {
    fields.only(&["add", "remove"])?;
    let mut ids = |name: &str| -> Result<Vec<String>, Problem> {
        let read = |(n, id)| {
            stored_id(id).map_err(|problem| Problem::field(format!("{name}[{n}]"), problem)).transpose()
        };
        fields.list(name, limits::LIST)?.into_iter().flatten().enumerate().filter_map(read).collect()
    };
    let (add, remove, own) = (ids("add")?, ids("remove")?, app.0.clone());
    to_the_end(async move { own.mark(add, remove).await }).await?;
    Ok(Json(json!({"count": app.unavailable().len()})))
}

pub async fn delete_user(app: State, user: Result<Path<String>, PathRejection>) -> Reply<Deleted> {
    let user = plain_id(&user.map_err(|refusal| Problem::field("user", refusal))?).to_owned();
    to_the_end(async move { app.delete(Deletion { user, sessions: Default::default() }, false).await })
        .await
        .map(Json)
}

pub async fn reload(app: State) -> Reply {
    models::reload(&app).await.map_err(|error| Problem::new(StatusCode::CONFLICT, format!("{error:#}")))?;
    Ok(Json(json!({"model_id": app.models.current().id})))
}

/// A client that hangs up must not leave a change half made.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = anyhow::Result<T>> + Send + 'static,
) -> Result<T, Problem> {
    Ok(tokio::spawn(work).await.map_err(anyhow::Error::from)??)
}
