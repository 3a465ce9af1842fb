//! A bare repository, served by git's own HTTP backend.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Output};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tempfile::TempDir;

use crate::support::Received;

pub struct Remote {
    root: TempDir,
    name: &'static str,
}

impl Remote {
    /// With one commit on `main`.
    pub fn new(name: &'static str) -> Self {
        let remote = Self {
            root: TempDir::new().unwrap(),
            name,
        };
        fs::create_dir_all(remote.git_dir()).unwrap();
        remote.git(&["init", "--bare", "--initial-branch=main"]);
        remote.commit("main", &[("README.md", "# Widgets\n")]);
        remote
    }

    fn git_dir(&self) -> PathBuf {
        self.root.path().join(format!("{}.git", self.name))
    }

    fn command(&self) -> Command {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .current_dir(self.git_dir());
        git
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        text(&self.command().args(arguments).output().unwrap())
    }

    pub fn try_git(&self, arguments: &[&str]) -> Option<Vec<u8>> {
        let output = self.command().args(arguments).output().unwrap();
        output.status.success().then_some(output.stdout)
    }

    pub fn tip(&self, branch: &str) -> String {
        self.git(&["rev-parse", branch])
    }

    pub fn branches(&self) -> Vec<String> {
        let list = self.git(&["branch", "--format=%(refname:short)"]);
        list.lines().map(str::to_owned).collect()
    }

    /// Each changed file's path, whether it is new, and its hunks if it is text.
    pub fn diff(&self, base: &str, head: &str) -> Vec<(String, bool, Option<String>)> {
        let diff = self.git(&["diff", &format!("{base}...{head}")]);
        let files = diff.split("diff --git a/").skip(1).map(|file| {
            let hunks = file.find("\n@@").map(|at| file[at..].trim_matches('\n'));
            (
                file.split(' ').next().unwrap().to_owned(),
                file.contains("\nnew file mode"),
                hunks.map(str::to_owned),
            )
        });
        files.collect()
    }

    /// A new branch starts at `main`.
    pub fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        let entries = files.iter().map(|(path, content)| {
            format!(
                "M 100644 inline {path}\ndata {}\n{content}\n",
                content.len()
            )
        });
        self.import(branch, &entries.collect::<String>())
    }

    /// `changes` are in the language of `git fast-import`.
    pub fn import(&self, branch: &str, changes: &str) -> String {
        let known = self.branches();
        let parent = [branch, "main"]
            .into_iter()
            .find(|name| known.iter().any(|known| known == name))
            .map(|name| format!("from {}\n", self.tip(name)));
        let script = format!(
            "commit refs/heads/{branch}\ncommitter Test <test@example.com> 0 +0000\ndata 4\nEdit\n{}{changes}",
            parent.unwrap_or_default()
        );
        text(&self.feed(self.command().arg("fast-import"), script.as_bytes()));
        self.tip(branch)
    }

    fn feed(&self, command: &mut Command, input: &[u8]) -> Output {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, input).unwrap();
        command.stdin(File::open(&file).unwrap()).output().unwrap()
    }
}

fn text(output: &Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// The user and the password that git sent.
pub fn git_credentials(request: &Received) -> Option<(String, String)> {
    let login = request.header("authorization").strip_prefix("Basic ")?;
    let login = String::from_utf8(STANDARD.decode(login).ok()?).ok()?;
    let (user, password) = login.split_once(':')?;
    Some((user.to_owned(), password.to_owned()))
}

impl Remote {
    /// `user` is whom the credentials name, if they are good.
    pub fn serve(&self, request: &Received, user: Option<&str>) -> Response {
        let Some(user) = user else {
            let challenge = [("www-authenticate", r#"Basic realm="git""#)];
            return (axum::http::StatusCode::UNAUTHORIZED, challenge).into_response();
        };
        let mut backend = self.command();
        backend.arg("http-backend").envs([
            ("GIT_PROJECT_ROOT", self.root.path().to_str().unwrap()),
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("GIT_PROTOCOL", request.header("git-protocol")),
            ("REMOTE_USER", user),
            ("REQUEST_METHOD", request.method.as_str()),
            ("PATH_INFO", request.uri.path()),
            ("QUERY_STRING", request.uri.query().unwrap_or_default()),
            ("CONTENT_TYPE", request.header("content-type")),
            ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
        ]);
        let output = self.feed(&mut backend, &request.body).stdout;
        let end = output.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
        let mut response = Response::builder();
        for line in str::from_utf8(&output[..end]).unwrap().lines() {
            response = match line.split_once(": ").unwrap() {
                ("Status", status) => response.status(&status[..3]),
                (name, value) => response.header(name, value),
            };
        }
        response
            .body(Body::from(output[end + 4..].to_vec()))
            .unwrap()
    }
}
