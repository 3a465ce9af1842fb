//! Emulates a TCP loopback of the command's own, where it has no network namespace.
//!
//! The command never binds or connects a socket. The broker does that with a new one, which takes
//! the old one's place. Its servers get free ports of the machine's loopback, whichever they ask
//! for, so that none can pose as a service of the machine. Its clients reach only those servers
//! and the proxy.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::Errno;

use super::caller::{Caller, ip_address, name_of};
use super::connections::Connections;
use super::network::{in_family_of, is_local};
use super::{descendants, notes};

/// A connection on loopback is made at once, unless the server's queue is full. The supervisor
/// counts no memory while it waits.
const CONNECT_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Loopback {
    /// By port and by whether it is for IPv6. Each is here under the port that it asked for, and
    /// under the one that it got.
    servers: HashMap<(u16, bool), Server>,
    /// The ports that the kernel has picked. A program may ask for one of those again.
    picked: HashSet<u16>,
}

#[derive(Clone)]
struct Server {
    address: SocketAddr,
    /// As /proc shows it: `socket:[INODE]`.
    socket: PathBuf,
    is_listening: bool,
}

impl Loopback {
    pub fn serve(&mut self, caller: &Caller, connections: &Connections) -> io::Result<()> {
        let socket = caller.descriptor(caller.arguments[0]).read_link();
        let socket = socket.map_err(|_| Errno::BADF)?;
        if !socket.to_string_lossy().starts_with("socket:") {
            return Err(Errno::NOTSOCK.into());
        }
        if caller.call == libc::SYS_listen {
            return self.listen(&socket);
        }
        let address = ip_address(&caller.socket_address()?).ok_or(Errno::PERM)?;
        if caller.call == libc::SYS_bind {
            return self.bind(caller, address);
        }
        let route = connections.routes.to(address);
        let Some(route) = route.or_else(|| self.server_at(address)) else {
            (connections.notes).add(notes::no_route(address, &connections.plan));
            return Err(match is_local(address.ip()) {
                true => Errno::CONNREFUSED.into(),
                false => Errno::NETUNREACH.into(),
            });
        };
        let stream = TcpStream::connect_timeout(&route, CONNECT_TIME)
            .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::TIMEDOUT))?;
        stream.set_nodelay(true)?;
        caller.replace_socket(stream)
    }

    fn bind(&mut self, caller: &Caller, asked: SocketAddr) -> io::Result<()> {
        if !is_local(asked.ip()) {
            return Err(Errno::ADDRNOTAVAIL.into());
        }
        let key = |port| (port, asked.is_ipv6());
        let holder = self.servers.get(&key(asked.port()));
        if holder.is_some_and(|holder| descendants::have_open(&holder.socket)) {
            return Err(Errno::ADDRINUSE.into());
        }
        let mut address = match asked {
            SocketAddr::V4(_) => SocketAddr::from((Ipv4Addr::LOCALHOST, 0)),
            _ if asked.ip() == Ipv6Addr::LOCALHOST => (Ipv6Addr::LOCALHOST, 0).into(),
            // Like `::`, this serves both families.
            _ => (Ipv4Addr::LOCALHOST.to_ipv6_mapped(), 0).into(),
        };
        let again = self.picked.get(&asked.port());
        let again = again.and_then(|port| TcpListener::bind((address.ip(), *port)).ok());
        let listener = again.map_or_else(|| TcpListener::bind(address), Ok)?;
        rustix::net::listen(&listener, libc::SOMAXCONN)?;
        address.set_port(listener.local_addr()?.port());
        let server = Server {
            address,
            socket: name_of(&listener).read_link()?,
            is_listening: false,
        };
        caller.replace_socket(OwnedFd::from(listener))?;
        self.picked.insert(address.port());
        if asked.port() != 0 {
            self.servers.insert(key(asked.port()), server.clone());
        }
        self.servers.insert(key(address.port()), server);
        Ok(())
    }

    /// The kernel's socket listens already, and this lets the command's clients reach it.
    fn listen(&mut self, socket: &Path) -> io::Result<()> {
        let mut outcome = Err(Errno::DESTADDRREQ.into());
        for server in self.servers.values_mut().filter(|it| it.socket == socket) {
            (server.is_listening, outcome) = (true, Ok(()));
        }
        outcome
    }

    /// A port that the command has closed may be another program's by now.
    fn server_at(&self, address: SocketAddr) -> Option<SocketAddr> {
        let families = [address.is_ipv6(), address.is_ipv4()].into_iter();
        families
            .filter_map(|is_ipv6| self.servers.get(&(address.port(), is_ipv6)))
            .filter(|server| is_local(address.ip()) && server.is_listening)
            .filter(|server| descendants::have_open(&server.socket))
            .find_map(|server| in_family_of(address, server.address))
    }
}
