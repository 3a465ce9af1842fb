//! The patterns of `allow`.

use nightdesk_core::problems::Problems;

pub fn allows(pattern: &str, address: &str) -> bool {
    let pattern = pattern.trim().to_ascii_lowercase();
    let domain = address.rsplit_once('@').map_or("", |(_, domain)| domain);
    match pattern.strip_prefix("*@") {
        Some(wanted) => match wanted.strip_prefix('*') {
            Some(ending) => domain.ends_with(ending),
            None => domain == wanted,
        },
        None => pattern == "*" || pattern == address,
    }
}

pub fn check_pattern(pattern: &str, problems: &mut Problems) {
    let is_valid = match pattern.trim().split_once('@') {
        Some(("*", domain)) => is_plain(domain.strip_prefix("*.").unwrap_or(domain)),
        Some((local, domain)) => is_plain(local) && is_plain(domain),
        None => pattern.trim() == "*",
    };
    if !is_valid {
        problems.error(format!(
            "`{pattern}` matches nobody; write \"ann@example.com\", \"*@example.com\", \"*@*.example.com\" or \"*\""
        ));
    }
}

/// Whether it can be one half of an address, with no pattern in it.
pub fn is_plain(part: &str) -> bool {
    !part.is_empty() && !part.contains(['*', '@', ' ', '<', '>', ','])
}
