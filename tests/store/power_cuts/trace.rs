//! Reads what a process did to files from the output of `strace`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Only calls that succeeded, each on one line, with paths and all data in hexadecimal.
pub const STRACE: &str = "strace -f -qq --seccomp-bpf -z -y -xx -s 16000000 -e signal=none \
    -e trace=%file,write,pwrite64,copy_file_range,ftruncate,fsync,fdatasync,syncfs";

pub enum Call {
    MakeFolder,
    Create { truncate: bool },
    Append(Vec<u8>),
    WriteAt(usize, Vec<u8>),
    AppendFrom(PathBuf, usize),
    SetLength(usize),
    RenameTo(PathBuf),
    Remove,
    Sync,
    SyncEverything,
}

/// The calls that change something below `root`, each with the path that it concerns.
pub fn calls(trace: &str, root: &Path) -> Vec<(PathBuf, Call)> {
    let all = trace.lines().filter_map(call);
    all.filter(|(path, _)| path.starts_with(root)).collect()
}

/// A line is such as `71 pwrite64(3<\x2f\x61>, "\x00", 1, 20) = 1`.
fn call(line: &str) -> Option<(PathBuf, Call)> {
    let (name, rest) = line.split_once(' ')?.1.trim_start().split_once('(')?;
    let (arguments, result) = rest.rsplit_once(" = ")?;
    let arguments = Vec::from_iter(arguments.trim_end().strip_suffix(')')?.split(", "));
    let bytes = |index: usize| {
        let quoted = arguments[index]
            .split(['<', '>', '"'])
            .nth(1)
            .unwrap_or_default();
        hex::decode(quoted.replace("\\x", "")).unwrap()
    };
    let path = |index| PathBuf::from(OsString::from_vec(bytes(index)));
    let path_at = |index| path(index).join(path(index + 1));
    let number = |index: usize| arguments[index].parse::<usize>().unwrap();
    Some(match name {
        "mkdir" => (path(0), Call::MakeFolder),
        "mkdirat" => (path_at(0), Call::MakeFolder),
        "openat" if arguments[2].contains("O_CREAT") => {
            let truncate = arguments[2].contains("O_TRUNC");
            (path_at(0), Call::Create { truncate })
        }
        "write" => (path(0), Call::Append(bytes(1))),
        "pwrite64" => (path(0), Call::WriteAt(number(3), bytes(1))),
        "copy_file_range" => (path(2), Call::AppendFrom(path(0), result.parse().unwrap())),
        "ftruncate" => (path(0), Call::SetLength(number(1))),
        "rename" => (path(0), Call::RenameTo(path(1))),
        "renameat" | "renameat2" => (path_at(0), Call::RenameTo(path_at(2))),
        "unlink" | "rmdir" => (path(0), Call::Remove),
        "unlinkat" => (path_at(0), Call::Remove),
        "fsync" | "fdatasync" => (path(0), Call::Sync),
        "syncfs" => (path(0), Call::SyncEverything),
        _ => return None,
    })
}
