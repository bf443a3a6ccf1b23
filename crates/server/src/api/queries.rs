//! The routes that rank or search.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use futures_util::{StreamExt, TryStreamExt, stream};
use reflectrec_core::{Answer, Mode, Model, Query};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;
use uuid::Uuid;

use super::input::{Fields, at_most, needed};
use super::{Problem, Reply, State};
use crate::app::App;
use crate::limits;
use crate::log::{Shown, now};

const FIELDS: [&str; 10] =
    ["items", "user", "session", "candidates", "exclude", "filter", "cap", "k", "mode", "deadline_ms"];
const SIMILAR_FIELDS: [&str; 7] = ["item", "user", "session", "exclude", "filter", "cap", "k"];
/// Of a batch, so that it cannot take every place ahead of single queries.
const AT_ONCE: usize = 8;
const FOUND: usize = 20;

struct Asked {
    query: Query,
    session: Option<String>,
    mode: Option<Mode>,
    deadline: Instant,
}

#[derive(Serialize)]
pub struct Served {
    #[serde(flatten)]
    answer: Answer,
    request_id: String,
    model_id: String,
}

#[derive(Serialize)]
pub struct Batch {
    answers: Vec<Served>,
}

impl Asked {
    fn read(mut fields: Fields, known: &[&str], app: &App) -> Result<Self, Problem> {
        fields.only(known)?;
        let (session, user, mode) = (fields.owner("session")?, fields.owner("user")?, fields.take("mode")?);
        let patience = fields
            .take("deadline_ms")?
            .map_or(Duration::MAX, Duration::from_millis)
            .min(app.options.deadline);
        let query = Query { user, ..fields.rest()? };
        for (name, list) in
            [("items", &query.items), ("candidates", &query.candidates), ("exclude", &query.exclude)]
        {
            at_most(name, list.as_ref().map_or(0, Vec::len), limits::LIST)?;
        }
        at_most(
            "filter",
            query.filter.iter().flat_map(|filter| filter.0.values()).map(Vec::len).sum(),
            limits::LIST,
        )?;
        at_most("k", query.k.unwrap_or_default(), limits::K)?;
        Ok(Self { query, session, mode, deadline: Instant::now() + patience })
    }

    async fn answer(&mut self, app: &App, model: Arc<Model>) -> Result<Answer, Problem> {
        if let Some(session) = self.session.as_ref().filter(|_| self.query.items.is_none()) {
            let steps =
                app.sessions.get(session).await.inspect_err(|_| app.metrics.failures.add("store", 1))?;
            self.query.user =
                self.query.user.take().or_else(|| steps.iter().rev().find_map(|step| step.user.clone()));
            self.query.items = (!steps.is_empty()).then(|| steps.into_iter().map(|step| step.item).collect());
        }
        let (unavailable, mut cause) = (app.unavailable(), None);
        if self.mode.unwrap_or(model.default_mode()) == Mode::Deep {
            match app
                .judges
                .clone()
                .recommend(model.clone(), self.query.clone(), unavailable.clone(), self.deadline)
                .await
            {
                Ok(answer) => return Ok(answer),
                Err(error) => cause = Some(format!("{error:#}")),
            }
        }
        let user = self.query.user.clone();
        let query = std::mem::replace(&mut self.query, Query { user, ..Query::default() });
        let rank = move || match cause {
            Some(cause) => model.fall_back(&query, &unavailable, cause),
            None => model.recommend_without(&query, &unavailable),
        };
        Ok(app.cores.run(rank).await??)
    }

    /// Gives the answer its id, and logs it.
    fn show(self, answer: Answer, app: &App, model: &Model) -> Result<Served, Problem> {
        let mode = match answer.mode {
            Mode::Deep => "deep",
            Mode::Fast if answer.fallback.is_some() => "fallback",
            Mode::Fast => "fast",
        };
        let served = Served { answer, request_id: Uuid::now_v7().to_string(), model_id: model.id.clone() };
        app.log.show(Shown {
            request_id: served.request_id.clone(),
            time: now(),
            model_id: model.id.clone(),
            mode,
            user: self.query.user,
            session: self.session,
            items: Value::from_iter(served.answer.items.iter().map(|item| item.id.as_str())).to_string(),
        })?;
        app.metrics.answers.add(mode, 1);
        Ok(served)
    }
}

fn places(app: &App, count: usize) -> Result<SemaphorePermit<'_>, Problem> {
    let refusal = |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many queries are waiting");
    app.places.try_acquire_many(app.options.queue.min(count as u32)).map_err(refusal)
}

pub async fn recommend(app: State, fields: Fields) -> Reply<Served> {
    let (_place, model, mut asked) =
        (places(&app, 1)?, app.models.current(), Asked::read(fields, &FIELDS, &app)?);
    let answer = asked.answer(&app, model.clone()).await?;
    asked.show(answer, &app, &model).map(Json)
}

pub async fn batch(app: State, mut fields: Fields) -> Reply<Batch> {
    fields.only(&["queries"])?;
    let queries = needed("queries", fields.list("queries", limits::BATCH)?)?;
    let (_places, model) = (places(&app, queries.len())?, app.models.current());
    let read = |(n, query)| {
        Fields::of(query)
            .and_then(|fields| Asked::read(fields, &FIELDS, &app))
            .map_err(|problem| problem.within("queries", n))
    };
    let asked = queries.into_iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
    let answers = stream::iter(asked.into_iter().enumerate()).map(|(n, mut asked)| {
        let (app, model) = (app.0.clone(), model.clone());
        async move {
            asked
                .answer(&app, model)
                .await
                .map(|answer| (asked, answer))
                .map_err(|problem| problem.within("queries", n))
        }
    });
    let answered: Vec<_> = answers.buffered(AT_ONCE).try_collect().await?;
    let answers = answered
        .into_iter()
        .map(|(asked, answer)| asked.show(answer, &app, &model))
        .collect::<Result<_, _>>()?;
    Ok(Json(Batch { answers }))
}

pub async fn similar(app: State, mut fields: Fields) -> Reply<Served> {
    let (_place, item) = (places(&app, 1)?, needed("item", fields.id("item")?)?);
    let (asked, model) = (Asked::read(fields, &SIMILAR_FIELDS, &app)?, app.models.current());
    let (own, query, unavailable) = (model.clone(), asked.query.clone(), app.unavailable());
    let answer = app.cores.run(move || own.similar(&item, &query, &unavailable)).await??;
    asked.show(answer, &app, &model).map(Json)
}

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

/// The item with that id, and then those whose titles hold every word, the shortest first.
pub async fn search(app: State, search: Result<axum::extract::Query<Search>, QueryRejection>) -> Reply {
    let (_place, model, unavailable) = (places(&app, 1)?, app.models.current(), app.unavailable());
    let Search { q } = search.map_err(|refusal| Problem::field("q", refusal))?.0;
    at_most("q", q.len(), limits::ID_BYTES)?;
    let find = move || {
        let (catalog, words) = (model.catalog(), q.to_lowercase());
        let exact = catalog.find(q.trim());
        let matches = |name: String| words.split_whitespace().all(|word| name.contains(word));
        let mut found = Vec::from_iter(
            catalog.ids().filter(|&item| exact == Some(item) || matches(catalog.name(item).to_lowercase())),
        );
        found.sort_by_key(|&item| {
            (exact != Some(item), if words.is_empty() { 0 } else { catalog.name(item).len() })
        });
        let entry = |(item, facts): (&reflectrec_data::Item, String)| json!({"id": item.id, "title": item.title, "facts": facts, "available": !unavailable.contains(&item.id)});
        json!({"items": Value::from_iter(found.into_iter().take(FOUND).map(|item| entry((catalog.item(item), catalog.facts(item)))))})
    };
    Ok(Json(app.cores.run(find).await?))
}
