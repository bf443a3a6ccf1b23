//! Deep mode, behind a bounded queue and a deadline.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rayon::{ThreadPool, ThreadPoolBuilder};
use reflectrec_core::{Answer, Mode, Model, Query, Unavailable};
use reflectrec_llm::{Llm, lock};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::Llms;
use crate::app::blocking;

const QUEUE: usize = 32;
/// An LLM that could not be opened is not tried again for so long.
const REST: Duration = Duration::from_secs(30);
const LATE: &str = "deep mode did not answer by the deadline";

/// The id of the model that an LLM was opened for, when, and the outcome.
type Opened = (String, Instant, Result<Arc<Llm>, String>);

pub struct Judges {
    pub llms: Box<dyn Llms>,
    opened: Mutex<Option<Opened>>,
    places: Arc<Semaphore>,
    /// An embedded LLM judges one query at a time, on threads that give way to all others.
    turn: Mutex<()>,
    pool: ThreadPool,
}

impl Judges {
    pub fn new(llms: Box<dyn Llms>) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().start_handler(|_| give_way()).build()?;
        Ok(Self {
            llms,
            opened: Mutex::default(),
            places: Arc::new(Semaphore::new(QUEUE)),
            turn: Mutex::default(),
            pool,
        })
    }

    /// An error is the reason why fast mode must answer.
    pub async fn recommend(
        self: Arc<Self>,
        model: Arc<Model>,
        query: Query,
        unavailable: Arc<Unavailable>,
        deadline: Instant,
    ) -> Result<Answer> {
        model.check_mode(Mode::Deep)?;
        let place = self
            .places
            .clone()
            .try_acquire_owned()
            .map_err(|_| anyhow!("the queue for deep mode is full"))?;
        let work = blocking(move || {
            let (_place, llm) = (place, self.llm(&model)?);
            let _turn = (!llm.is_remote()).then(|| lock(&self.turn));
            ensure!(Instant::now() < deadline, LATE);
            let judge = || Ok(model.deep(&llm)?.recommend_without(&query, &unavailable)?);
            if llm.is_remote() { judge() } else { self.pool.install(judge) }
        });
        timeout_at(deadline, work).await.map_err(|_| anyhow!(LATE))??
    }

    fn llm(&self, model: &Model) -> Result<Arc<Llm>> {
        let mut opened = lock(&self.opened);
        opened.take_if(|(id, when, llm)| *id != model.id || (llm.is_err() && when.elapsed() > REST));
        let (.., llm) = opened.get_or_insert_with(|| {
            let llm = self
                .pool
                .install(|| self.llms.judge(model))
                .map(Arc::new)
                .map_err(|error| format!("{error:#}"));
            (model.id.clone(), Instant::now(), llm)
        });
        llm.clone().map_err(anyhow::Error::msg)
    }
}

/// Only on Linux is niceness a thread's own.
fn give_way() {
    #[cfg(target_os = "linux")]
    rustix::process::nice(19).ok();
}
