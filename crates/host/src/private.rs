//! Folders that other users cannot read.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;

/// For a run's files outside `data_dir`. The default mode would show them to other users.
pub fn private_temp_dir(prefix: &str) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(prefix)
        .permissions(Permissions::from_mode(0o700));
    builder.tempdir()
}
