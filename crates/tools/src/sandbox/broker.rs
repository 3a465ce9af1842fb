//! Decides the system calls that depend on which file, process or address they name.
//!
//! A path or an address lies in the caller's memory, where it could change after a check. So the
//! broker checks a copy of its own, and makes the call on the caller's behalf.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::caller::Caller;
use super::connections::Connections;
use super::loopback::Loopback;
use super::plan::Sockets;
use super::syscalls::{ON_PROCESSES, ON_SOCKETS};
use super::{attributes, descendants};

pub struct Broker {
    pub listener: Arc<OwnedFd>,
    connections: Arc<Connections>,
    loopback: Loopback,
}

impl Broker {
    pub fn new(listener: OwnedFd, connections: Arc<Connections>) -> Self {
        Self {
            listener: Arc::new(listener),
            connections,
            loopback: Loopback::default(),
        }
    }

    /// Answers one call that waits on the listener.
    pub fn answer(&mut self) {
        let Ok(caller) = Caller::receive(&self.listener) else {
            return;
        };
        let plan = &self.connections.plan;
        if ON_PROCESSES.contains(&caller.call) {
            match descendants::require_member(caller.arguments[0] as i32) {
                Ok(()) => caller.let_through(),
                refusal => caller.answer(refusal),
            }
        } else if !ON_SOCKETS.contains(&caller.call) {
            caller.answer(attributes::change(&caller, &plan.paths));
        } else if plan.sockets() == Sockets::Namespaced {
            self.connections.connect(caller);
        } else {
            caller.answer(self.loopback.serve(&caller, &self.connections));
        }
    }
}
