//! Which hosts and addresses a command may reach. Nothing here touches the network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::hosts::{Listing, is_public};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Network {
    /// Those that match one of these patterns, through the proxy.
    Hosts(Vec<String>),
    /// The machine's own network, with no proxy.
    Unrestricted,
}

impl Network {
    pub const CLOSED: Self = Self::Hosts(Vec::new());

    pub fn is_closed(&self) -> bool {
        *self == Self::CLOSED
    }

    pub fn and(&self, more: &Self) -> Self {
        match (self, more) {
            (Self::Hosts(hosts), Self::Hosts(more)) => Self::Hosts([&hosts[..], more].concat()),
            _ => Self::Unrestricted,
        }
    }

    /// The patterns that the proxy serves.
    pub fn hosts(&self) -> &[String] {
        match self {
            Self::Hosts(hosts) => hosts,
            Self::Unrestricted => &[],
        }
    }

    /// For each entry that is an address with a port, the addresses that it stands for. A command
    /// can connect to those itself, so they serve programs that know of no proxy.
    pub fn forwarded(&self) -> Vec<Vec<SocketAddr>> {
        let addresses = |host: &String| match host.strip_prefix("localhost:") {
            Some(port) => {
                let port: u16 = port.parse().ok()?;
                let (v4, v6) = (Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST);
                Some(vec![(v4, port).into(), (v6, port).into()])
            }
            None => Some(vec![host.parse().ok()?]),
        };
        self.hosts().iter().filter_map(addresses).collect()
    }
}

/// Whether the proxy may connect to `address`, which a host with this listing has. `is_own` tells
/// whether a public address is this machine's.
pub fn may_reach(listing: Listing, address: IpAddr, is_own: impl FnOnce(IpAddr) -> bool) -> bool {
    match listing {
        Listing::Unlisted => false,
        Listing::Covered => is_public(address) && !is_own(address),
        Listing::Named => true,
    }
}

/// Whether a connection to `address` stays on the machine.
pub fn is_local(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified()
}

/// `address` as a socket of the same family as `like` must be given it, if it can be.
pub fn in_family_of(like: SocketAddr, address: SocketAddr) -> Option<SocketAddr> {
    let ip: IpAddr = match (like, address.ip().to_canonical()) {
        (SocketAddr::V4(_), IpAddr::V6(_)) => return None,
        (SocketAddr::V6(_), IpAddr::V4(ip)) => ip.to_ipv6_mapped().into(),
        (_, ip) => ip,
    };
    Some((ip, address.port()).into())
}

/// The listeners that lead out of the sandbox, on the command's loopback.
#[derive(Clone, Default)]
pub struct Routes {
    pub proxy: Option<SocketAddr>,
    /// Each forwarded address, and the listener that stands in for it.
    pub forwarded: Vec<(SocketAddr, SocketAddr)>,
}

impl Routes {
    /// The listener that takes a connection to `address`.
    pub fn to(&self, address: SocketAddr) -> Option<SocketAddr> {
        let plain = SocketAddr::new(address.ip().to_canonical(), address.port());
        let proxy = self.proxy.map(|proxy| (proxy, proxy));
        let mut all = proxy.iter().chain(&self.forwarded);
        in_family_of(address, all.find(|(named, _)| *named == plain)?.1)
    }

    /// What tells programs to use the proxy for all but the command's own loopback.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let Some(proxy) = self.proxy else {
            return Vec::new();
        };
        let through = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
        let through = through.map(|name| (name, format!("http://{proxy}")));
        let past = ["no_proxy", "NO_PROXY"].map(|name| (name, "localhost,127.0.0.1,::1".into()));
        [&through[..], &past, &[("NODE_USE_ENV_PROXY", "1".into())]].concat()
    }
}
