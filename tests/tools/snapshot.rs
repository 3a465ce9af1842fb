use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nightdesk_core::tool::Lifespan;
use nightdesk_host::workspace::Workspace;
use nightdesk_tools::snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::kit::{assert_has, put};

struct Place {
    folder: TempDir,
    root: PathBuf,
    workspace: Workspace,
    saved: PathBuf,
}

fn place() -> Place {
    let folder = TempDir::new().unwrap();
    let root = folder.path().join("work");
    fs::create_dir(&root).unwrap();
    Place {
        workspace: Workspace::new(root.clone(), Lifespan::Lasting),
        saved: folder.path().join("snapshots/1"),
        root,
        folder,
    }
}

/// Each path's type and mode, and its content or target.
fn state(root: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(root).into_iter().map(Result::unwrap);
    let describe = |entry: walkdir::DirEntry| {
        let content = match entry.path().read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) => fs::read(entry.path()).unwrap_or_default(),
        };
        let name = entry.path().strip_prefix(root).unwrap().to_owned();
        (name, (entry.metadata().unwrap().mode(), content))
    };
    entries.map(describe).collect()
}

fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Makes one of a few paths into one of a few things. A step that cannot be done is skipped.
fn change(root: &Path, (name, what): (usize, u8)) {
    let long = "ü".repeat(90);
    let path = root.join(["a", "b", "a/x", "a/x/y", "b/new\nline", &long][name]);
    if path.ancestors().skip(1).any(Path::is_symlink) {
        return;
    }
    if what < 5 {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
    let _ = match what {
        0 | 1 => fs::write(&path, [what; 700]),
        2 => fs::create_dir_all(&path),
        3 => symlink(format!("../nowhere/./{long}/"), &path),
        4 => Ok(()),
        _ => fs::set_permissions(&path, fs::Permissions::from_mode(0o700 + u32::from(what))),
    };
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_changes_are_undone_and_any_tree_travels(
        before in prop::collection::vec((0..6usize, 0..7u8), 0..14),
        after in prop::collection::vec((0..6usize, 0..7u8), 0..14),
    ) {
        let (here, there) = (place(), place());
        before.into_iter().for_each(|step| change(&here.root, step));
        let original = state(&here.root);
        snapshot::take(&here.workspace, &here.saved).unwrap();
        let packed = snapshot::pack(&here.workspace, 1 << 20).unwrap().unwrap();
        for step in after {
            change(&here.root, step);
            change(&there.root, step);
        }
        let (changed, aside) = (state(&here.root), here.folder.path().join("aside"));
        snapshot::restore(&here.workspace, &here.saved, &aside).unwrap();
        for (path, (mode, content)) in changed {
            let is_lost = original.get(&path).is_none_or(|(_, old)| *old != content);
            if is_lost && mode & libc::S_IFMT == libc::S_IFREG {
                prop_assert_eq!(&state(&aside.join("1"))[&path].1, &content);
            }
        }
        snapshot::unpack(&there.workspace, &packed).unwrap();
        prop_assert_eq!(&state(&here.root), &original);
        prop_assert_eq!(&state(&there.root), &original);
        prop_assert_eq!(snapshot::diff(&here.workspace, &here.saved).unwrap(), "");
        prop_assert_eq!(snapshot::pack(&there.workspace, 1 << 20).unwrap().unwrap(), packed);
    }
}

#[test]
fn restoring_follows_no_link_and_leaves_untouched_files_alone() {
    let Place {
        folder,
        root,
        workspace,
        saved,
    } = place();
    let outside = put(folder.path().join("outside/file"), "theirs");
    put(root.join("dir/file"), "ours");
    put(root.join("top"), "ours");
    let untouched = put(root.join("same"), "same");
    let (original, inode) = (state(&root), untouched.metadata().unwrap().ino());
    snapshot::take(&workspace, &saved).unwrap();

    fs::remove_dir_all(root.join("dir")).unwrap();
    symlink(outside.parent().unwrap(), root.join("dir")).unwrap();
    fs::remove_file(root.join("top")).unwrap();
    fs::hard_link(&outside, root.join("top")).unwrap();
    put(root.join("locked/deep/file"), "");
    for locked in ["locked/deep", "locked", ""] {
        chmod(root.join(locked), 0);
    }
    for _ in 0..2 {
        snapshot::restore(&workspace, &saved, &folder.path().join("aside")).unwrap();
        assert_eq!(state(&root), original);
    }
    assert_eq!(fs::read_to_string(outside).unwrap(), "theirs");
    assert_eq!(untouched.metadata().unwrap().ino(), inode);
}

#[test]
fn a_second_restore_replaces_nothing_that_was_kept_even_on_another_file_system() {
    let (here, elsewhere) = (place(), TempDir::new_in("/dev/shm").unwrap());
    let aside = elsewhere.path().join("aside");
    let restore = || snapshot::restore(&here.workspace, &here.saved, &aside).unwrap();
    put(here.root.join("plan"), "old");
    snapshot::take(&here.workspace, &here.saved).unwrap();
    restore();
    assert!(!aside.exists());

    put(here.root.join("plan"), "a person's");
    chmod(put(here.root.join("new/deep/file"), "locked"), 0);
    symlink("/nowhere", here.root.join("new/link")).unwrap();
    chmod(here.root.join("new/deep"), 0);
    restore();
    put(here.root.join("plan"), "ol");
    restore();
    let kept = ["1/plan", "1/new/deep/file", "2/plan"]
        .map(|path| fs::read_to_string(aside.join(path)).unwrap());
    assert_eq!(kept, ["a person's", "locked", "ol"]);
    assert!(aside.join("1/new/link").is_symlink() && !here.root.join("new").exists());
}

#[test]
fn a_tree_deeper_than_any_path_is_removed() {
    let Place {
        root,
        workspace,
        folder: _folder,
        ..
    } = place();
    let mut level = workspace.open().unwrap();
    for _ in 0..3000 {
        level.create_dir("down").unwrap();
        level = level.open_dir("down").unwrap();
    }
    drop(level);
    workspace.remove().unwrap();
    assert!(!root.exists());
}

#[test]
fn the_diff_shows_each_kind_of_change_and_is_bounded() {
    let Place {
        root,
        workspace,
        saved,
        folder: _folder,
    } = place();
    for name in ["edited", "gone", "script", ".git/index"] {
        chmod(put(root.join(name), "one\n"), 0o644);
    }
    snapshot::take(&workspace, &saved).unwrap();
    put(root.join("edited"), "two\n");
    put(root.join(".git/index"), "two\n");
    put(root.join("image"), [0, 1]);
    fs::remove_file(root.join("gone")).unwrap();
    chmod(root.join("script"), 0o755);
    assert_eq!(
        snapshot::diff(&workspace, &saved).unwrap(),
        "--- a/edited\n+++ b/edited\n@@ -1 +1 @@\n-one\n+two\n\
         --- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n\
         Binary files /dev/null and b/image differ\n\
         Mode of script: 644 to 755\n"
    );
    for number in 0..20 {
        put(root.join(format!("big{number}")), "line\n".repeat(10_000));
    }
    let diff = snapshot::diff(&workspace, &saved).unwrap();
    assert!(diff.len() < 66_000);
    assert_has(&diff, "more changes");
}

#[test]
fn a_large_workspace_is_not_packed_and_a_cut_archive_changes_nothing() {
    let Place {
        root,
        workspace,
        folder: _folder,
        ..
    } = place();
    put(root.join("a"), [1; 5000]);
    put(root.join("b"), [2; 5000]);
    assert_eq!(snapshot::pack(&workspace, 10_000).unwrap(), None);
    let (packed, original) = (
        snapshot::pack(&workspace, 20_000).unwrap().unwrap(),
        state(&root),
    );
    for length in (0..packed.len()).step_by(256) {
        assert!(
            snapshot::unpack(&workspace, &packed[..length]).is_err(),
            "at {length}"
        );
    }
    assert_eq!(state(&root), original);
}

#[test]
fn a_diff_leaves_out_what_gitignore_named_but_a_run_cannot_hide_its_work() {
    let place = place();
    put(place.root.join(".gitignore"), "build/\n");
    put(place.root.join("src/old.c"), "");
    snapshot::take(&place.workspace, &place.saved).unwrap();
    put(place.root.join("build/deep/out.o"), "built");
    put(place.root.join("src/.gitignore"), "*");
    put(place.root.join("src/old.c"), "written");
    put(place.root.join("src/new.c"), "");
    let diff = snapshot::diff(&place.workspace, &place.saved).unwrap();
    assert!(
        diff.contains("+written") && diff.contains("New file src/new.c") && !diff.contains("out.o"),
        "{diff}"
    );
}
