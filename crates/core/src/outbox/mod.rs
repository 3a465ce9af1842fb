//! What goes out, and what becomes of it when sending fails.

pub mod alerts;
pub mod caller;
mod post;
pub mod retry;
mod view;

pub use post::post;
pub use view::RunView;
