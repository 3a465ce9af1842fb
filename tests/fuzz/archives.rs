//! Workspace archives and backups. Their checksums are put right, so that changes reach the readers.

use std::fs;
use std::os::unix::fs::symlink;

use aws_lc_rs::digest::{SHA256, digest};
use nightdesk_core::tool::Lifespan;
use nightdesk_host::workspace::Workspace;
use nightdesk_tools::snapshot::{pack, unpack};

use super::{Target, files};
use crate::support::Project;
use crate::support::model::{Answer, FakeModel};

const BLOCK: usize = 512;

fn with_header_checksums(archive: &[u8]) -> Vec<u8> {
    let mut archive = archive.to_vec();
    for block in archive.as_chunks_mut::<BLOCK>().0 {
        if block[257..].starts_with(b"ustar") {
            block[148..156].fill(b' ');
            let sum: u32 = block.iter().copied().map(u32::from).sum();
            block[148..156].copy_from_slice(format!("{sum:07o}\0").as_bytes());
        }
    }
    archive
}

#[tokio::test]
async fn workspace_archives() {
    let folder = tempfile::tempdir().unwrap();
    let [source, workspace] = ["source", "a/b/target"]
        .map(|name| Workspace::new(folder.path().join(name), Lifespan::PerRun));
    let outside = folder.path().join("a/b/outside");
    fs::create_dir_all(&outside).unwrap();
    source.write("d/f", b"content").unwrap();
    source.write("e".repeat(120), b"").unwrap();
    symlink("../outside", source.path().unwrap().join("c")).unwrap();
    let sound = pack(&source, usize::MAX).unwrap().unwrap();
    // The fields that say what goes where. The rest of a header is mostly zeros.
    let is_field = |at: &usize| matches!(at % BLOCK, ..12 | 100..108 | 124..148 | 156..170);
    let places = Vec::from_iter((0..sound.len() - 2 * BLOCK).filter(is_field));
    let target = Target {
        name: "workspace",
        samples: vec![places.iter().map(|at| sound[*at]).collect()],
        words: &[],
        inputs: 200,
    };
    let check = async |fields: &[u8]| {
        let mut archive = sound.to_vec();
        places
            .iter()
            .zip(fields)
            .for_each(|(at, byte)| archive[*at] = *byte);
        let is_unpacked = unpack(&workspace, &with_header_checksums(&archive)).is_ok();
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
        assert!(fs::read_dir(outside.parent().unwrap()).unwrap().count() <= 2);
        // Whatever it has left, a sound archive mends.
        unpack(&workspace, &sound).unwrap();
        assert_eq!(pack(&workspace, usize::MAX).unwrap().unwrap(), sound);
        is_unpacked
    };
    target.run(check).await;
}

fn with_trailer(items: &[u8]) -> Vec<u8> {
    let mut backup = Vec::new();
    for line in items.split(|it| *it == b'\n').filter(|it| !it.is_empty()) {
        backup.extend([line, b"\n"].concat());
    }
    let sha256 = hex::encode(digest(&SHA256, &backup));
    backup.extend(format!("{{\"sha256\":\"{sha256}\"}}\n").bytes());
    backup
}

/// The samples are in earlier formats, so the upgrade reads them too.
#[tokio::test]
async fn backups() {
    let mut backups = files("tests/fixtures", &["json"]);
    backups.retain(|file| file.starts_with(b"{\"nightdesk_backup\""));
    let backups = Vec::from_iter(backups.iter().map(|file| {
        let mut lines = Vec::from_iter(file.trim_ascii_end().split(|it| *it == b'\n'));
        lines.pop();
        lines
    }));
    let places = (backups.iter()).flat_map(|lines| (0..lines.len()).map(move |at| (lines, at)));
    let places = Vec::from_iter(places);
    // An input is one line, after two bytes that say which it replaces.
    let samples = (places.iter().zip(0_u16..))
        .map(|((lines, at), place)| [&place.to_le_bytes()[..], lines[*at]].concat());
    let target = Target {
        name: "backup",
        samples: samples.collect(),
        words: &["0", "9", "a", "/"],
        inputs: 80,
    };
    let model = FakeModel::script(vec![Answer::text("Fine.")]).await;
    let config = format!(
        "[models.default]\n{}\n[agents.a]\ninstructions = 'Work.'",
        model.config()
    );
    let check = async |input: &[u8]| {
        let Some((place, line)) = input.split_first_chunk() else {
            return false;
        };
        // Lines that are no JSON are all refused in one way, so few of them are worth a process.
        if serde_json::from_slice::<serde_json::Value>(line).is_err() && line.len() % 16 != 0 {
            return false;
        }
        let (lines, at) = places[usize::from(u16::from_le_bytes(*place)) % places.len()];
        let mut lines = lines.clone();
        lines[at] = line;
        let items = &lines.join(&b'\n');
        let project = Project::new(&config);
        project.write("backup.json", with_trailer(items));
        for command in [&["restore", "backup.json"][..], &["runs", "list"]] {
            let finished = project.cli(command).await;
            assert!(
                matches!(finished.code, 0..=2) && !finished.stderr.contains("panicked"),
                "{finished:?}"
            );
            if finished.code != 0 {
                return false;
            }
        }
        true
    };
    target.run(check).await;
}
