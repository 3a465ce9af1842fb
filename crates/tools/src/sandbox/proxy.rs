//! A command's only way out: an HTTP proxy for the hosts of `network`, and its forwarded ports.
//!
//! The proxy looks each name up itself, and connects to the very address that it has checked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use url::{Position, Url};

use super::network::may_reach;
use super::notes::Notes;
use super::plan::Plan;
use crate::hosts::{HostPattern, Listing, listing};

const MAX_HEAD: u64 = 64 << 10;
const MAX_CONNECTIONS: usize = 256;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// These are meant for the proxy, and not for the server.
const HOP_HEADERS: [&str; 5] = [
    "host",
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
];

pub struct Proxy {
    patterns: Vec<HostPattern>,
    /// The setting that lists the hosts.
    key: String,
    pub notes: Notes,
    /// Each connection holds a copy.
    connections: Arc<()>,
}

enum Refusal {
    Malformed,
    Forbidden(String),
    Unreachable(io::Error),
}

impl Proxy {
    /// `listeners` are in the order in which the supervisor sends them.
    pub fn start(plan: &Plan, listeners: Vec<TcpListener>) -> Result<Arc<Self>> {
        let patterns = plan.network.hosts().iter().map(|host| host.parse());
        let proxy = Arc::new(Self {
            patterns: (patterns.collect::<Result<_, String>>()).map_err(anyhow::Error::msg)?,
            key: plan.network_key.clone(),
            notes: Notes::default(),
            connections: Arc::default(),
        });
        let forwarded = plan.network.forwarded().into_iter().map(Some);
        for (listener, target) in listeners
            .into_iter()
            .zip([None].into_iter().chain(forwarded))
        {
            let proxy = proxy.clone();
            thread::Builder::new().spawn(move || proxy.accept(&listener, target.as_deref()))?;
        }
        Ok(proxy)
    }

    fn accept(&self, listener: &TcpListener, target: Option<&[SocketAddr]>) {
        thread::scope(|scope| {
            loop {
                // Further connections wait in the listener's queue.
                let has_room = Arc::strong_count(&self.connections) <= MAX_CONNECTIONS;
                let Some(Ok((client, _))) = has_room.then(|| listener.accept()) else {
                    thread::sleep(Duration::from_millis(20));
                    continue;
                };
                let counted = self.connections.clone();
                let _ = thread::Builder::new().spawn_scoped(scope, move || {
                    let _counted = counted;
                    match target {
                        Some(addresses) => relay(&client, &client, &connect(addresses)?),
                        None => self.serve(&client),
                    }
                });
            }
        });
    }

    fn serve(&self, mut client: &TcpStream) -> io::Result<()> {
        let (mut from_client, mut head) = (BufReader::new(client), Vec::new());
        let mut limited = from_client.by_ref().take(MAX_HEAD);
        // The head ends with an empty line.
        while limited.read_until(b'\n', &mut head)? > 2 {}
        let opened = Request::parse(&head)
            .ok_or(Refusal::Malformed)
            .and_then(|request| Ok((self.open(&request.url)?, request.head)));
        let (status, why) = match opened {
            Ok((mut server, head)) => {
                match head {
                    Some(head) => server.write_all(&head)?,
                    None => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
                }
                return relay(from_client, client, &server);
            }
            Err(Refusal::Malformed) => ("400 Bad Request", "this is an HTTP proxy".to_owned()),
            Err(Refusal::Unreachable(error)) => ("502 Bad Gateway", error.to_string()),
            Err(Refusal::Forbidden(why)) => {
                self.notes.add(why.clone());
                ("403 Forbidden", why)
            }
        };
        let body = format!("The sandbox's proxy: {why}.\n");
        let length = body.len();
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close");
        client.write_all(format!("{head}\r\n\r\n{body}").as_bytes())
    }

    fn open(&self, url: &Url) -> Result<TcpStream, Refusal> {
        let (host, key) = (&url[Position::BeforeHost..Position::AfterPort], &self.key);
        let listing = listing(&self.patterns, url);
        // Before any look-up, which would itself carry the name out.
        if listing == Listing::Unlisted {
            return Err(Refusal::Forbidden(format!("`{key}` does not list {host}")));
        }
        let mut addresses = url.socket_addrs(|| None).map_err(Refusal::Unreachable)?;
        addresses.retain(|address| may_reach(listing, address.ip(), is_own));
        if addresses.is_empty() {
            return Err(Refusal::Forbidden(format!(
                "{host} has a private or local address, and `{key}` does not name it"
            )));
        }
        connect(&addresses).map_err(Refusal::Unreachable)
    }
}

struct Request {
    url: Url,
    /// What the server is sent first. A tunnel has none.
    head: Option<Vec<u8>>,
}

impl Request {
    fn parse(head: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(head).ok().filter(|it| it.is_complete())?;
        let (method, target, version) = (request.method?, request.path?, request.version?);
        if method == "CONNECT" {
            let url = format!("https://{target}").parse().ok()?;
            return Some(Self { url, head: None });
        }
        let url = (target.parse::<Url>().ok()).filter(|url| url.scheme() == "http")?;
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let path = &url[Position::BeforePath..Position::AfterQuery];
        // One request a connection, as the next might be for another host.
        let mut head =
            format!("{method} {path} HTTP/1.{version}\r\nHost: {host}\r\nConnection: close\r\n")
                .into_bytes();
        for header in request.headers.iter() {
            if !HOP_HEADERS.contains(&header.name.to_lowercase().as_str()) {
                head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        head.extend(b"\r\n");
        let head = Some(head);
        Some(Self { url, head })
    }
}

/// The kernel reaches an address of its own from that same address. This sends nothing.
fn is_own(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let any = if address.is_ipv4() {
        "0.0.0.0:0"
    } else {
        "[::]:0"
    };
    let source = UdpSocket::bind(any).and_then(|socket| {
        socket.connect((address, 9))?;
        socket.local_addr()
    });
    source.is_ok_and(|source| source.ip() == address)
}

fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(address, CONNECT_TIME));
    }
    outcome
}

/// Copies both ways until both have ended.
fn relay(from_client: impl Read + Send, client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    fn copy(mut from: impl Read, mut to: &TcpStream) {
        let _ = to.set_nodelay(true);
        let _ = to.shutdown(match io::copy(&mut from, &mut to) {
            Ok(_) => Shutdown::Write,
            Err(_) => Shutdown::Both,
        });
    }
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy(from_client, server))?;
        copy(server, client);
        Ok(())
    })
}
