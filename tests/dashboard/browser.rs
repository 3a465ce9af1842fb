//! Headless Chromium, over WebDriver.

use std::path::Path;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::support::{eventually, free_port};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    /// It leads a process group of its own, which holds the browser too.
    driver: Child,
    http: reqwest::Client,
    session: String,
    _home: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let (port, home) = (free_port(), TempDir::new().unwrap());
        let driver = Command::new("chromedriver")
            .arg(format!("--port={port}"))
            .envs([("HOME", home.path()), ("TMPDIR", home.path())])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        let mut browser = Self {
            driver: driver.expect("run tests/setup/dashboard"),
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap(),
            session: format!("http://127.0.0.1:{port}/session"),
            _home: home,
        };
        eventually("chromedriver", async || {
            tokio::net::TcpStream::connect(("127.0.0.1", port))
                .await
                .ok()
        })
        .await;
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wishes = json!({ "goog:chromeOptions": { "args": arguments } });
        let started = browser
            .call("", json!({ "capabilities": { "alwaysMatch": wishes } }))
            .await;
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.emulate(1200, 800, "light").await;
        browser
    }

    async fn attempt(&self, path: &str, body: Value) -> Result<Value, Value> {
        let request = self.http.post(format!("{}{path}", self.session));
        let response = request.json(&body).send().await.unwrap();
        let worked = response.status().is_success();
        let value = response.json::<Value>().await.unwrap()["value"].take();
        if worked { Ok(value) } else { Err(value) }
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        let outcome = self.attempt(path, body.clone()).await;
        outcome.unwrap_or_else(|error| panic!("{path} {body}: {}", error["message"]))
    }

    async fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call(
            "/goog/cdp/execute",
            json!({ "cmd": command, "params": parameters }),
        )
        .await
    }

    pub async fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url })).await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", script(expression)).await
    }

    /// Waits until the expression is true. It cannot be evaluated while a page is being left.
    pub async fn until(&self, expression: &str) {
        eventually(expression, async || {
            let value = self.attempt("/execute/sync", script(expression)).await;
            (value == Ok(Value::Bool(true))).then_some(())
        })
        .await;
    }

    pub async fn text(&self) -> String {
        let text = self
            .attempt("/execute/sync", script("document.body.innerText"))
            .await;
        text.unwrap_or_default()
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// Waits until the page shows these words, and gives all that it shows.
    pub async fn sees(&self, words: &str) -> String {
        eventually(&format!("the page to show `{words}`"), async || {
            let text = self.text().await;
            let is_ours = text.is_empty() || text.contains("nightdesk");
            assert!(is_ours, "a page failed: {text}");
            Some(text).filter(|text| text.contains(words))
        })
        .await
    }

    /// The page may replace an element between finding it and using it, so it is tried again.
    async fn act(&self, xpath: &str, action: &str, body: Value) {
        eventually(xpath, async || {
            let query = json!({ "using": "xpath", "value": xpath });
            let found = self.attempt("/element", query).await.ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            let done = self.attempt(&format!("/element/{id}/{action}"), body.clone()).await;
            if done.is_err() {
                // It may be under the steer box.
                let scroll = json!({ "script": "arguments[0].scrollIntoView({ block: 'center' })", "args": [found] });
                let _ = self.attempt("/execute/sync", scroll).await;
            }
            done.ok()
        })
        .await;
    }

    /// The first button, link or summary with exactly this label.
    pub async fn click(&self, label: &str) {
        self.click_in("", label).await;
    }

    /// `part` is the start of an element's id.
    pub async fn click_in(&self, part: &str, label: &str) {
        self.act(&control(part, label), "click", json!({})).await;
    }

    /// Into the first field of this name.
    pub async fn fill(&self, name: &str, text: &str) {
        self.fill_in("", name, text).await;
    }

    pub async fn fill_in(&self, part: &str, name: &str, text: &str) {
        let xpath = field(part, name);
        self.act(&xpath, "clear", json!({})).await;
        self.act(&xpath, "value", json!({ "text": text })).await;
    }

    /// What a field holds.
    pub async fn value_in(&self, part: &str, name: &str) -> Value {
        self.evaluate(&format!("{}.value", element(&field(part, name))))
            .await
    }

    /// The middle of a control in the window, once it would take a click there.
    pub async fn place_of(&self, part: &str, label: &str) -> (f64, f64) {
        let control = element(&control(part, label));
        self.until(&format!(
            "getComputedStyle({control}).pointerEvents == 'auto'"
        ))
        .await;
        let area = self
            .evaluate(&format!("{control}.getBoundingClientRect().toJSON()"))
            .await;
        let middle = |start: &str, size: &str| {
            area[start].as_f64().unwrap() + area[size].as_f64().unwrap() / 2.0
        };
        (middle("x", "width"), middle("y", "height"))
    }

    /// Waits until a button with this label lies at the place.
    pub async fn finds_at(&self, (x, y): (f64, f64), label: &str) {
        self.until(&format!(
            "[...document.querySelectorAll('button')].some(it => (area => it.innerText == '{label}' \
             && area.left < {x} && {x} < area.right && area.top < {y} && {y} < area.bottom)(it.getBoundingClientRect()))"
        )).await;
    }

    /// With the mouse, on whatever is there.
    pub async fn click_at(&self, (x, y): (f64, f64)) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.devtools("Input.dispatchMouseEvent", event).await;
        }
    }

    /// Stops or starts the clock of every page's animations. While it stands, a click comes at
    /// the very moment of a change, however busy the machine is.
    pub async fn hold_time(&self, is_held: bool) {
        self.devtools("Animation.enable", json!({})).await;
        let rate = json!({ "playbackRate": u8::from(!is_held) });
        self.devtools("Animation.setPlaybackRate", rate).await;
    }

    pub async fn reload(&self) {
        self.call("/refresh", json!({})).await;
    }

    pub async fn back(&self) {
        self.call("/back", json!({})).await;
    }

    pub async fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes });
        self.call("/actions", json!({ "actions": [keyboard] }))
            .await;
    }

    pub async fn emulate(&self, width: u32, height: u64, scheme: &str) {
        let screen =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", screen)
            .await;
        let feature = json!({ "name": "prefers-color-scheme", "value": scheme });
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({ "features": [feature] }),
        )
        .await;
    }

    pub async fn accept_any_certificate(&self) {
        self.devtools(
            "Security.setIgnoreCertificateErrors",
            json!({ "ignore": true }),
        )
        .await;
    }

    pub async fn without_scripts(&self) {
        self.devtools(
            "Emulation.setScriptExecutionDisabled",
            json!({ "value": true }),
        )
        .await;
    }

    /// Saves the whole page in `target/tmp/screenshots`, for a desktop and two phones. None may
    /// need to scroll sideways.
    pub async fn photograph(&self, name: &str) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
        std::fs::create_dir_all(&folder).unwrap();
        for (device, width, scheme) in [
            ("narrow", 320, "light"),
            ("phone", 390, "dark"),
            ("desktop", 1100, "light"),
        ] {
            self.emulate(width, 500, scheme).await;
            let size =
                "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]";
            let size = self.evaluate(size).await;
            self.emulate(width, size[1].as_u64().unwrap().min(4000), scheme)
                .await;
            let shot = self.devtools("Page.captureScreenshot", json!({})).await;
            let png = BASE64_STANDARD
                .decode(shot["data"].as_str().unwrap())
                .unwrap();
            std::fs::write(folder.join(format!("{name}-{device}.png")), png).unwrap();
            assert_eq!(size[0], width, "{name} is too wide for a {device}");
        }
        self.emulate(1200, 800, "light").await;
    }

    /// What scripts and the content security policy have complained of.
    pub async fn complaints(&self) -> Vec<Value> {
        let log = self.call("/se/log", json!({ "type": "browser" })).await;
        let entries = log.as_array().unwrap().iter();
        entries
            .filter(|it| it["source"] != "network")
            .cloned()
            .collect()
    }
}

fn control(part: &str, label: &str) -> String {
    let kinds = "self::button or self::a or self::summary or self::option";
    format!("//*[starts-with(@id, '{part}')]//*[{kinds}][normalize-space()='{label}']")
}

fn field(part: &str, name: &str) -> String {
    format!("//*[starts-with(@id, '{part}')]//*[self::input or self::textarea][@name='{name}']")
}

/// An expression for the first match.
fn element(xpath: &str) -> String {
    format!("document.evaluate({xpath:?}, document).iterateNext()")
}

fn script(expression: &str) -> Value {
    json!({ "script": format!("return {expression}"), "args": [] })
}

impl Drop for Browser {
    fn drop(&mut self) {
        let leader = self
            .driver
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let Some(group) = leader.filter(|pid| !pid.is_init()) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
