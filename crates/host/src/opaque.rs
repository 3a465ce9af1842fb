//! For each `#[async_trait]` method, rustc checks anew that every type within its reach is `Send`.
//! With those of a large library that takes seconds, and a trait object ends the search.

use std::borrow::Borrow;
use std::ops::Deref;

/// A `T` behind a trait object. The futures that use it must be boxed too.
pub struct Opaque<T>(Box<dyn Borrow<T> + Send + Sync>);

impl<T: Send + Sync + 'static> From<T> for Opaque<T> {
    fn from(value: T) -> Self {
        Self(Box::new(value))
    }
}

impl<T> Deref for Opaque<T> {
    type Target = T;

    fn deref(&self) -> &T {
        (*self.0).borrow()
    }
}
