//! A thread for each core. Each takes the next job the moment that it is free, in the order of arrival.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use reflectrec_llm::lock;
use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

pub struct Cores(Sender<Job>);

impl Cores {
    pub fn start() -> Self {
        let (sender, jobs) = channel::<Job>();
        let jobs = Arc::new(Mutex::new(jobs));
        for jobs in std::iter::repeat_n(jobs, rayon::current_num_threads()) {
            std::thread::spawn(move || {
                std::iter::from_fn(|| lock(&jobs).recv().ok())
                    .for_each(|job| drop(catch_unwind(AssertUnwindSafe(job))))
            });
        }
        Self(sender)
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        // Work for a client that has hung up is skipped.
        let job = move || drop((!reply.is_closed()).then(|| reply.send(work())));
        self.0.send(Box::new(job)).map_err(|_| anyhow!("the cores have stopped"))?;
        Ok(outcome.await?)
    }
}
