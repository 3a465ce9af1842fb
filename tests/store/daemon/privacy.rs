//! Other users can read nothing that the daemon keeps in `data_dir`.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::json;
use walkdir::WalkDir;

use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, Server, repository};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}

/// The files with content that another user can reach, by the modes of the folders above them.
fn within_reach(folder: &Path) -> Vec<PathBuf> {
    let is_open =
        |entry: &walkdir::DirEntry| !entry.file_type().is_dir() || mode(entry.path()) & 0o077 != 0;
    let entries = WalkDir::new(folder)
        .into_iter()
        .filter_entry(is_open)
        .map(Result::unwrap);
    let files =
        entries.filter(|entry| entry.file_type().is_file() && entry.metadata().unwrap().len() > 0);
    files
        .map(|file| file.path().strip_prefix(folder).unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn a_data_dir_that_was_open_to_all_keeps_nothing_within_their_reach() {
    let write = json!({ "path": "payslip.txt", "content": "Private." });
    let model = FakeModel::script(vec![
        Answer::call("write_file", write),
        Answer::text("Done."),
    ])
    .await;
    let receiver = Server::answering("").await;
    for (data_dir, before, after, left) in [
        ("data", 0o755, 0o700, vec![]),
        ("shared", 0o1777, 0o1777, vec![]),
        (".", 0o755, 0o755, vec!["agent.toml", "daemon.log"]),
    ] {
        let project = Project::basic(
            &model,
            &receiver,
            "trusted = true",
            "tools = ['write_file']",
        );
        let project = project.with("daemon", &format!("data_dir = '{data_dir}'"));
        let folder = project.path(data_dir);
        for earlier in ["store", "snapshots"] {
            project.write(&format!("{data_dir}/{earlier}/earlier"), "Private.");
            fs::set_permissions(folder.join(earlier), Permissions::from_mode(0o755)).unwrap();
        }
        fs::set_permissions(&folder, Permissions::from_mode(before)).unwrap();
        let daemon = project.serve().await;
        let id = daemon.task("Go.").await;
        daemon.ended(&id, "done").await;

        assert!(folder.join(format!("workspaces/{id}/payslip.txt")).exists());
        let mut found = within_reach(&folder);
        found.sort();
        assert_eq!(
            found,
            Vec::from_iter(left.iter().map(Path::new)),
            "{data_dir}"
        );
        assert_eq!(mode(&folder), after, "{data_dir}");
    }
}

#[test]
fn every_folder_that_the_code_keeps_in_data_dir_is_listed() {
    let joined = Regex::new(r#"data_dir(?:\(\))?\s*\.join\("([\w-]+)"#).unwrap();
    let sources =
        ["src", "crates", "triggers/src"].map(|folder| WalkDir::new(repository().join(folder)));
    let mut used = BTreeSet::new();
    for file in sources.into_iter().flatten().map(Result::unwrap) {
        let text = fs::read_to_string(file.path()).unwrap_or_default();
        used.extend(joined.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    assert!(used.remove("store"), "the search no longer finds them");
    used.retain(|name| !nightdesk_control::app::data_dir::FOLDERS.contains(&name.as_str()));
    assert_eq!(used, BTreeSet::new());
}
