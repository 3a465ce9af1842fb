//! Which hosts and addresses `fetch` and commands may reach. Nothing here touches the network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use url::{Host, Url};

/// Networks that are private, local, reserved or for documentation, with their prefix lengths.
const SPECIAL_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    // Azure's platform address.
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

/// Whether the address is one of the public internet.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|(network, length)| {
            (address.to_bits() ^ u32::from_be_bytes(*network)) >> (32 - length) == 0
        }),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => {
            is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
        }
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// One entry of `hosts`.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPattern {
    name: Name,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Name {
    Any,
    /// Any name that ends in this, which starts with a dot.
    Below(String),
    Exactly(String),
}

/// What `hosts` says about a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    Unlisted,
    /// A wildcard covers it, so it must have a public address.
    Covered,
    /// It is listed by name, so any address will do.
    Named,
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || {
            format!(
                r#"`{text}` is not a host; write it like "example.com", "*.example.com", "localhost:8080" or "*""#
            )
        };
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| wrong())?)),
            None => (text, None),
        };
        let canonical = |name: &str| match Host::parse(name) {
            Ok(host) if !name.contains('*') => {
                Ok(host.to_string().trim_end_matches('.').to_owned())
            }
            _ => Err(wrong()),
        };
        let name = match name.strip_prefix("*.") {
            _ if name == "*" => Name::Any,
            Some(parent) => Name::Below(format!(".{}", canonical(parent)?)),
            None => Name::Exactly(canonical(name)?),
        };
        Ok(Self { name, port })
    }
}

pub fn listing(patterns: &[HostPattern], url: &Url) -> Listing {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let judge = |pattern: &HostPattern| match &pattern.name {
        _ if pattern.port.is_some() && pattern.port != url.port_or_known_default() => {
            Listing::Unlisted
        }
        Name::Exactly(name) if name == host => Listing::Named,
        Name::Below(suffix) if host.ends_with(suffix) => Listing::Covered,
        Name::Any => Listing::Covered,
        _ => Listing::Unlisted,
    };
    patterns
        .iter()
        .map(judge)
        .max()
        .unwrap_or(Listing::Unlisted)
}
