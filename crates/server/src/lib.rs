//! The HTTP service. docs/serving.md describes it.
//!
//! Only this edge is asynchronous. Ranking, the LLM and the log each have threads of their own.

mod api;
mod app;
mod cores;
mod deep;
mod limits;
mod listen;
mod log;
mod metrics;
mod models;
mod sessions;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use log::{default_log, read_logs};
use reflectrec_core::Model;
use reflectrec_llm::Llm;

pub struct Options {
    pub model: PathBuf,
    pub listen: String,
    pub key: Option<String>,
    pub log: PathBuf,
    /// The URL of a Valkey or Redis server.
    pub session_store: Option<String>,
    pub session_ttl: Duration,
    /// Of a query for deep mode.
    pub deadline: Duration,
    pub keep_shown: Duration,
    /// The most queries that may wait.
    pub queue: u32,
}

/// The language models, and their cache.
pub trait Llms: Send + Sync {
    fn judge(&self, model: &Model) -> Result<Llm>;
    /// Removes the cached answers about a user, and returns how many there were.
    fn forget(&self, user: &str) -> Result<usize>;
}

/// Serves until the process is interrupted or told to terminate.
pub fn serve(options: Options, llms: Box<dyn Llms>) -> Result<()> {
    let address: SocketAddr = (options.listen.to_socket_addrs().ok().and_then(|mut found| found.next()))
        .with_context(|| {
            format!("--listen takes an address and a port, such as 127.0.0.1:8080, not `{}`", options.listen)
        })?;
    ensure!(
        address.ip().is_loopback() || options.key.is_some(),
        "other machines can reach {address}, so it needs a key. Set REFLECTREC_API_KEY, or listen on 127.0.0.1"
    );
    // A request takes some ten times as long to rank as to read and write.
    let threads = rayon::current_num_threads().div_ceil(4);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind(address))
        .with_context(|| format!("cannot listen on {address}"))?;
    let app = Arc::new(runtime.block_on(app::App::start(options, llms))?);
    runtime.spawn(app.clone().keep_house());
    runtime.spawn(models::watch(app.clone()));
    let served = runtime.block_on(async {
        listen::until_stopped(listener, api::router(app.clone()), app.options.deadline).await?;
        app.log.flush().await
    });
    // An LLM call that is past its deadline is not waited for.
    runtime.shutdown_background();
    served
}
