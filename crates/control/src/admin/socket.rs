//! The Unix socket in `data_dir`. Whoever may open it may do anything.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixStream};

/// Reached through an open folder, since a socket's path may have only 107 bytes.
pub struct ControlSocket(File);

impl ControlSocket {
    pub fn in_folder(data_dir: &Path) -> io::Result<Self> {
        File::open(data_dir).map(Self)
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/control.sock", self.0.as_raw_fd()).into()
    }

    /// False if no daemon listens.
    pub async fn is_served(&self) -> io::Result<bool> {
        match UnixStream::connect(self.path()).await {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                ) =>
            {
                Ok(false)
            }
            outcome => outcome.map(|_| true),
        }
    }

    pub async fn bind(&self) -> io::Result<UnixListener> {
        if self.is_served().await? {
            return Err(io::Error::other(
                "another daemon uses this `data_dir`; each needs its own",
            ));
        }
        let (path, draft) = (self.path(), self.path().with_extension("new"));
        let _ = std::fs::remove_file(&draft);
        let listener = UnixListener::bind(&draft)?;
        std::fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
        std::fs::rename(draft, path)?;
        Ok(listener)
    }

    pub fn remove(&self) {
        let _ = std::fs::remove_file(self.path());
    }
}
