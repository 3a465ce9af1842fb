//! Tells templates who is looking, so that a page offers only what they may do.

use minijinja::{Environment, Error, ErrorKind};
use nightdesk_control::admin::{Access, Caller};
use nightdesk_core::people::Role;

tokio::task_local! {
    /// Set while a request is served, because imported macros do not see a page's values.
    pub static VISITOR: (Caller, Access);
}

pub fn add_functions(pages: &mut Environment) {
    pages.add_function("may", |role: &str| {
        let unknown = |_| Error::new(ErrorKind::InvalidOperation, "there is no such role");
        let role: Role = role.parse().map_err(unknown)?;
        Ok::<_, Error>(VISITOR.try_with(|(_, it)| it.role >= role).unwrap_or(false))
    });
    pages.add_function("is_limited", || {
        VISITOR.try_with(|(_, it)| it.is_limited()).unwrap_or(true)
    });
    pages.add_function("visitor", || {
        let describe = |(Caller(name), it): &(Caller, Access)| format!("{name} ({})", it.role);
        VISITOR.try_with(describe).unwrap_or_default()
    });
}
