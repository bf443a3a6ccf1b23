//! OpenAI-compatible servers. docs/servers.md says what each kind of server needs.

mod chat;
mod dialect;
mod embeddings;
mod endpoint;
mod fault;
mod gate;
mod paid;
mod scoring;
mod server;
mod settings;

pub use embeddings::Embeddings;
pub use endpoint::Endpoint;
pub(crate) use paid::Remote;
pub use server::{Purpose, Server, Traffic};
pub use settings::ServerSettings;
