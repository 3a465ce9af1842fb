//! Webhooks in. A request is read within limits (`body`), authenticated (`verify`), decoded
//! (`payload`), described in its sender's terms (`sender`) and submitted (`hook`).

mod body;
mod config;
mod form;
mod headers;
mod hook;
mod payload;
mod refusal;
mod route;
mod sample;
mod sender;
mod standard;
mod verify;
mod waiting;

pub use config::WebhookConfig;
pub use hook::Hook;
pub use route::Hooks;
pub use standard::StandardKey;
