//! The model in use, and its replacement when the folder changes.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reflectrec_core::{Model, Query, Unavailable};
use reflectrec_llm::lock;

use crate::app::{App, TICK, blocking};

/// A refused folder may have been in the middle of a copy, so it is tried again.
const RETRY: Duration = Duration::from_secs(10);

pub struct Models {
    folder: PathBuf,
    /// A request keeps the model that it started with.
    current: Mutex<Arc<Model>>,
    /// Why the folder's model is not the one in use.
    pub refusal: Mutex<Option<String>>,
    turn: Mutex<()>,
}

fn load(folder: &Path) -> Result<Arc<Model>> {
    let model = Model::load_checked(folder)?;
    let first = model.catalog().ids().take(1).map(|item| &model.catalog().item(item).id);
    let answer = model.fall_back(&Query::after(first), &Unavailable::default(), String::new())?;
    ensure!(
        answer.items.iter().all(|item| item.score.is_finite()),
        "the model at {} gives scores that are not numbers",
        folder.display()
    );
    Ok(Arc::new(model))
}

impl Models {
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            current: Mutex::new(load(folder)?),
            refusal: Mutex::default(),
            turn: Mutex::default(),
        })
    }

    pub fn current(&self) -> Arc<Model> {
        lock(&self.current).clone()
    }

    /// Swaps in the folder's model if it is another and is sound. Returns whether it was another.
    fn reload(&self) -> Result<bool> {
        let _turn = lock(&self.turn);
        let changed = Model::id_in(&self.folder).is_none_or(|id| id != self.current().id);
        let loaded = changed.then(|| load(&self.folder)).transpose();
        *lock(&self.refusal) = loaded.as_ref().err().map(|error| format!("{error:#}"));
        let old = loaded?.map(|model| std::mem::replace(&mut *lock(&self.current), model));
        Ok(old.is_some())
    }

    /// Saves the model without the user, and swaps it in. False if it did not have them.
    pub fn forget(&self, user: &str) -> Result<bool> {
        // An update that is under way may be reading their events. A folder that cannot be written has none.
        let turn = Model::reserve(&self.folder);
        self.reload()?;
        if !self.current().knows_user(user) {
            return Ok(false);
        }
        let _turn = turn?;
        Model::load(&self.folder)?.without_user(user).save(&self.folder)?;
        self.reload().map(|_| true)
    }
}

pub async fn reload(app: &Arc<App>) -> Result<()> {
    let own = app.clone();
    let outcome = blocking(move || own.models.reload()).await.flatten();
    match &outcome {
        Ok(false) => {}
        Ok(true) => {
            app.metrics.reloads.add("swapped", 1);
            eprintln!("Now serving model {}", app.models.current().id);
        }
        Err(error) => {
            app.metrics.reloads.add("refused", 1);
            eprintln!("Keeping model {}: {error:#}", app.models.current().id);
        }
    }
    outcome.map(drop)
}

pub async fn watch(app: Arc<App>) {
    let mut refused: Option<(Option<String>, Instant)> = None;
    loop {
        tokio::time::sleep(TICK).await;
        let id = Model::id_in(&app.options.model);
        if refused.as_ref().is_none_or(|(bad, when)| *bad != id || when.elapsed() > RETRY) {
            refused = reload(&app).await.err().map(|_| (id, Instant::now()));
        }
    }
}
