//! Mail servers on loopback. `tests/setup/mail` installs the real ones.

mod dovecot;
mod mailpit;
mod scripted_imap;
mod scripted_smtp;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use tokio::net::TcpStream;

use crate::support::eventually;

pub use dovecot::Dovecot;
pub use mailpit::{Mailpit, Outgoing};
pub use scripted_imap::{ScriptedImap, Trick};
pub use scripted_smtp::ScriptedSmtp;

/// A server in a process group of its own, which ends with this value.
pub struct Process(Child);

impl Process {
    pub async fn listening(command: &mut Command, ports: &[u16]) -> Self {
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe {
            // A test binary that is killed drops nothing.
            command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?));
        }
        let child = command.process_group(0).stdout(Stdio::null()).spawn();
        let mut process = Self(child.unwrap_or_else(|error| {
            panic!("cannot start {command:?}: {error}; run the scripts in tests/setup")
        }));
        for port in ports {
            let connect = async || {
                assert_eq!(process.0.try_wait().unwrap(), None, "{command:?} ended");
                TcpStream::connect(("127.0.0.1", *port)).await.ok()
            };
            eventually("a server to listen", connect).await;
        }
        process
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once the leader is reaped, its id may be someone else's.
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}

/// Writes `cert.pem` and `key.pem` for localhost.
pub fn make_certificate(dir: &Path) {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
        -subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
        -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out cert.pem";
    let mut openssl = Command::new("openssl");
    let made = openssl.args(arguments.split_whitespace()).current_dir(dir);
    assert!(made.output().unwrap().status.success());
}
