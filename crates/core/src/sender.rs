//! How a person names a sender, in a search or an erasure.

/// An address or a name, with or without its service: `mail:ann@example.com`, `octocat`.
#[derive(Clone, Copy, Debug)]
pub struct SenderName<'a>(pub &'a str);

impl SenderName<'_> {
    /// `sender` is an event's.
    pub fn names(self, sender: &str) -> bool {
        let wanted = self.0.trim();
        let (service, name) = split(sender);
        // A form may give a name with its address: `Ann <ann@example.com>`.
        let address = name.strip_suffix('>').and_then(|it| it.rsplit_once('<'));
        if address.is_some_and(|(_, it)| it.contains('@') && it.eq_ignore_ascii_case(wanted)) {
            return true;
        }
        // A `sender` template may well tell two users apart by their letters' case.
        let is_same = |wanted: &str| match service == "user" && !name.contains('@') {
            true => name == wanted,
            false => name.to_lowercase() == wanted.to_lowercase(),
        };
        let (wanted_service, wanted_name) = split(wanted);
        is_same(wanted) || (wanted_service.eq_ignore_ascii_case(service) && is_same(wanted_name))
    }
}

/// The service and the name. What a web form says of an address counts as that address's.
pub fn split(sender: &str) -> (&str, &str) {
    match sender.split_once(':') {
        Some(("unverified", address)) => ("mail", address),
        Some(parts) => parts,
        None => ("", sender),
    }
}
