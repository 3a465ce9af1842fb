use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use nightdesk_tools::files;
use serde_json::json;

use super::kit::{Kit, assert_has, put};

fn kit() -> Kit {
    Kit::new(|_| files::toolset())
}

#[tokio::test]
async fn write_edit_read_list_and_search() {
    let kit = kit();
    kit.text(
        "write_file",
        json!({"path": "src/a.txt", "content": "one\ntwo\nthree\n"}),
    )
    .await;
    let edit = json!({"path": "./src/a.txt", "old": "two", "new": "$1 (2)"});
    let diff = kit.call("edit_file", edit).await.unwrap().diff.unwrap();
    assert_has(&diff, " one\n-two\n+$1 (2)\n three\n");

    let page = kit
        .text(
            "read_file",
            json!({"path": kit.inside("src/a.txt"), "offset": 2, "limit": 1}),
        )
        .await;
    assert_eq!(page, "$1 (2)\n\n[Lines 2-2 of 3. Go on with offset=3.]");
    put(kit.inside(".git/config"), "three");
    assert_eq!(
        kit.text("list_files", json!({})).await,
        ".git/\nsrc/\nsrc/a.txt (17 bytes)\n"
    );
    assert_eq!(
        kit.text("search", json!({"pattern": "e$"})).await,
        "src/a.txt:1:one\nsrc/a.txt:3:three\n[These were not searched, as `path` does not name them: .git]"
    );
    assert_eq!(
        kit.text("search", json!({"pattern": "e$", "path": ".git"}))
            .await,
        ".git/config:1:three\n"
    );
}

#[tokio::test]
async fn no_path_or_link_leads_out() {
    let kit = kit();
    let secret = put(kit.environment.path("outside/secret.txt"), "hunter2");
    symlink(&secret, kit.inside("link")).unwrap();
    symlink("../../../outside", kit.inside("folder")).unwrap();
    let absolute = secret.to_str().unwrap();
    for path in [
        absolute,
        "../../../outside/secret.txt",
        "link",
        "folder/secret.txt",
        "folder/new/file",
    ] {
        let arguments =
            json!({"path": path, "content": "x", "old": "hunter2", "new": "x", "pattern": "."});
        for tool in [
            "read_file",
            "write_file",
            "edit_file",
            "search",
            "list_files",
        ] {
            assert_has(
                &kit.failure(tool, arguments.clone()).await,
                "outside the workspace",
            );
        }
    }
    assert_eq!(
        kit.text("search", json!({"pattern": "hunter"})).await,
        "Nothing matches."
    );
    assert_eq!(fs::read_to_string(&secret).unwrap(), "hunter2");
    assert_eq!(
        fs::read_dir(kit.environment.path("outside"))
            .unwrap()
            .count(),
        1
    );

    put(kit.inside("real"), "old");
    symlink("real", kit.inside("alias")).unwrap();
    kit.text("write_file", json!({"path": "alias", "content": "new"}))
        .await;
    assert_eq!(fs::read_to_string(kit.inside("real")).unwrap(), "new");
}

#[tokio::test]
async fn an_edit_keeps_line_endings_odd_bytes_and_the_mode() {
    let kit = kit();
    let file = put(kit.inside("run.bat"), b"\xef\xbb\xbfa\r\nb\r\ncaf\xe9\r\n");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o750)).unwrap();
    kit.text(
        "edit_file",
        json!({"path": "run.bat", "old": "a\nb", "new": "x\ny\nz"}),
    )
    .await;
    assert_eq!(
        fs::read(&file).unwrap(),
        b"\xef\xbb\xbfx\r\ny\r\nz\r\ncaf\xe9\r\n"
    );
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[tokio::test]
async fn errors_say_what_to_do() {
    let kit = kit();
    put(kit.inside("d/a"), "same same");
    fs::File::create(kit.inside("huge"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, kit.inside("pipe"), 0o600.into()).unwrap();
    for (tool, arguments, expected) in [
        (
            "read_file",
            json!({"path": "absent"}),
            "does not exist. Check its spelling",
        ),
        ("read_file", json!({"path": "d"}), "is a folder"),
        ("read_file", json!({"path": "pipe"}), "not a regular file"),
        ("read_file", json!({"path": "huge"}), "the limit is"),
        (
            "read_file",
            json!({"path": "d/a", "offset": 9}),
            "only 1 lines",
        ),
        (
            "write_file",
            json!({"path": "d", "content": ""}),
            "is a folder",
        ),
        (
            "edit_file",
            json!({"path": "d/a", "old": "same", "new": ""}),
            "occurs 2 times",
        ),
        (
            "edit_file",
            json!({"path": "d/a", "old": "other", "new": ""}),
            "Read the file again",
        ),
        (
            "search",
            json!({"pattern": "f("}),
            "Escape special characters",
        ),
    ] {
        assert_has(&kit.failure(tool, arguments).await, expected);
    }
    assert_eq!(
        fs::read_dir(kit.inside("")).unwrap().count(),
        3,
        "a draft was left behind"
    );
}

#[tokio::test]
async fn pages_add_up_to_the_file_even_if_it_is_one_line() {
    let kit = kit();
    let content = format!("{}needle{}\nend", "é1".repeat(20_000), "-".repeat(9_000));
    put(kit.inside("long"), &content);
    let (mut whole, mut offset) = (String::new(), 1);
    loop {
        let page = kit
            .text("read_file", json!({"path": "long", "offset": offset}))
            .await;
        assert!(page.len() < 16_100);
        let Some((text, footer)) = page.split_once("\n[Lines ") else {
            assert_eq!(whole + &page, content);
            break;
        };
        whole += text;
        offset = footer.split(['=', '.']).nth(2).unwrap().parse().unwrap();
    }
    let found = kit.text("search", json!({"pattern": "needle"})).await;
    assert!(found.starts_with("long:1:"), "{found}");
    let line = found
        .split_once("[offset=")
        .unwrap()
        .1
        .trim_end_matches([']', '\n']);
    let line: usize = line.parse().unwrap();
    assert_has(
        &kit.text(
            "read_file",
            json!({"path": "long", "offset": line, "limit": 1}),
        )
        .await,
        "needle",
    );
}

#[tokio::test]
async fn a_long_listing_shows_the_top_and_says_that_there_is_more() {
    let kit = kit();
    for number in 0..1500 {
        put(kit.inside(&format!("a/{number}")), "");
    }
    put(kit.inside("z"), "");
    let listing = kit.call("list_files", json!({})).await.unwrap();
    assert!(listing.text.starts_with("a/\nz (0 bytes)\n"));
    assert_has(&format!("{:?}", listing.extent), "there is more");
}

#[tokio::test]
async fn lines_can_be_numbered_from_any_offset() {
    let kit = kit();
    put(kit.inside("a.py"), "one\n\nthree\nfour");
    let numbered = json!({"path": "a.py", "offset": 2, "line_numbers": true});
    assert_eq!(
        kit.text("read_file", numbered).await,
        "2\t\n3\tthree\n4\tfour"
    );
}

#[tokio::test]
async fn an_edit_can_replace_all_and_a_miss_shows_the_nearest_passage() {
    let kit = kit();
    let code = "import os\n\ndef total(items):\n\treturn sum(items)\n\ndef mean(items):\n\treturn total(items) / len(items)\n";
    let file = put(kit.inside("a.py"), code);
    let old = "def mean(items):\n    return total(items) / size(items)";
    let miss = json!({"path": "a.py", "old": old, "new": ""});
    assert_has(
        &kit.failure("edit_file", miss).await,
        "line 6:\ndef mean(items):\n\treturn total(items) / len(items)",
    );
    let all = json!({"path": "a.py", "old": "items", "new": "$0s", "replace_all": true});
    kit.text("edit_file", all).await;
    let edited = fs::read_to_string(file).unwrap();
    assert_eq!(edited, code.replace("items", "$0s"));
}

#[tokio::test]
async fn a_search_takes_a_glob_and_shows_each_line_around_a_match_once() {
    let kit = kit();
    put(kit.inside("src/deep/a.py"), "1\n2\nhit\n4\nhit\n6\n7\n");
    put(kit.inside("src/b.rs"), "hit");
    for (path, glob) in [
        ("", "*.py"),
        ("", "src/**/*.{py,pyi}"),
        ("src", "deep/*.py"),
        ("src", "!*.rs"),
        ("", "./src/deep/*.py"),
    ] {
        let search = json!({"pattern": "hit", "path": path, "glob": glob, "context": 1});
        assert_eq!(
            kit.text("search", search)
                .await
                .replace("src/deep/a.py", ""),
            "-2-2\n:3:hit\n-4-4\n:5:hit\n-6-6\n",
            "{glob}"
        );
    }
    let unfit = json!({"pattern": "hit", "glob": "*.py,*.rs"});
    assert_has(&kit.text("search", unfit).await, "No file fits `glob`");
    let broken = json!({"pattern": "hit", "glob": "*.{py"});
    assert_has(&kit.failure("search", broken).await, "Bad `glob`");
}

#[tokio::test]
async fn what_gitignore_names_is_left_out_unless_a_call_names_it_or_a_workflow_asks() {
    let mut kit = kit();
    put(kit.inside(".gitignore"), "\u{feff}*.log\r\n/dist/\r\n");
    put(kit.inside("src/.gitignore"), "!kept.log\n");
    for name in ["run.log", "dist/a.log", "src/kept.log", "src/dist/b.js"] {
        put(kit.inside(name), "needle");
    }
    assert_eq!(
        kit.text("search", json!({"pattern": "needle"})).await,
        "src/kept.log:1:needle\nsrc/dist/b.js:1:needle\n\
         [These were not searched, as `path` does not name them: dist, run.log]"
    );
    let listing = kit.text("list_files", json!({})).await;
    assert!(listing.ends_with("[These are left out, as .gitignore names them: run.log]"));
    assert!(!listing.contains("dist/a.log"), "{listing}");
    let named = json!({"pattern": "needle", "path": "dist"});
    assert_eq!(kit.text("search", named).await, "dist/a.log:1:needle\n");
    kit.run.reader = nightdesk_core::tool::Reader::Workflow;
    let all = kit.text("search", json!({"pattern": "needle"})).await;
    assert_eq!(all.lines().count(), 4, "{all}");
}

#[tokio::test]
async fn an_edit_refuses_matches_that_overlap_and_a_file_that_it_would_garble() {
    let kit = kit();
    put(kit.inside("rows"), "x\nx\nx\n");
    put(kit.inside("wide"), b"\xff\xfex\0");
    for (path, old, why) in [("rows", "x\nx", "occurs 2 times"), ("wide", "x", "UTF-16")] {
        let edit = json!({"path": path, "old": old, "new": "yes"});
        assert_has(&kit.failure("edit_file", edit).await, why);
    }
}
