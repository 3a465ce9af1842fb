//! Carries listeners out of the command's network: the supervisor makes them, and the launcher
//! serves them.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, send, sendmsg,
};

use super::network::{Network, Routes};

const ROOM: usize = rustix::cmsg_space!(ScmRights(1));

/// Sends the proxy's listener, then one for each of [`Network::forwarded`], then an empty message.
pub fn open_routes(network: &Network, launcher: impl AsFd) -> io::Result<Routes> {
    let open = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (descriptors, mut room) = ([listener.as_fd()], [MaybeUninit::uninit(); ROOM]);
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let byte = [IoSlice::new(&[0])];
        sendmsg(&launcher, &byte, &mut control, SendFlags::empty())?;
        listener.local_addr()
    };
    let mut routes = Routes::default();
    if !network.hosts().is_empty() {
        routes.proxy = Some(open()?);
    }
    for addresses in network.forwarded() {
        let listener = open()?;
        let pairs = addresses.into_iter().map(|address| (address, listener));
        routes.forwarded.extend(pairs);
    }
    send(&launcher, &[0], SendFlags::empty())?;
    Ok(routes)
}

pub fn receive(supervisor: impl AsFd) -> io::Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    loop {
        let (mut byte, mut room) = ([0], [MaybeUninit::uninit(); ROOM]);
        let mut control = RecvAncillaryBuffer::new(&mut room);
        let into = &mut [IoSliceMut::new(&mut byte)];
        if recvmsg(&supervisor, into, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(sent)) => {
                listeners.extend(sent.map(TcpListener::from));
            }
            _ => return Ok(listeners),
        }
    }
}
