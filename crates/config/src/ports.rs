//! Where the daemon listens when the config does not say.

use nightdesk_core::problems::Problems;
use serde_json::Value;

use super::Config;

/// The container image sets it, since a published port does not reach loopback.
const DEFAULT_LISTEN: &str = "NIGHTDESK_DEFAULT_LISTEN";

/// `file` is the config as it is written.
pub fn take_default(config: &mut Config, file: &Value, problems: &mut Problems) {
    let (None, Ok(text)) = (file["daemon"].get("listen"), std::env::var(DEFAULT_LISTEN)) else {
        return;
    };
    match text.parse() {
        Ok(address) => config.daemon.listen = address,
        Err(_) => problems.at("daemon").at("listen").error(format!(
            r#"{DEFAULT_LISTEN} is `{text}`, which is not an IP address and port like "0.0.0.0:8080""#
        )),
    }
}

/// Keeps the daemon off the port of a model's server. Its default port is llama.cpp's too.
pub fn separate(config: &mut Config, file: &Value, problems: &mut Problems) {
    let listen = &mut config.daemon.listen;
    let model_at = |port| {
        let mut models = config.models.iter();
        models.find(|(_, model)| model.local_port() == Some(port))
    };
    let Some((name, _)) = model_at(listen.port()) else {
        return;
    };
    if file["daemon"].get("listen").is_some() {
        let message =
            format!("the server of [models.{name}] is on this port too; move one of them");
        return problems.at("daemon").at("listen").warning(message);
    }
    let admin = config.daemon.admin.map(|admin| admin.port());
    let is_free = |&port: &u16| model_at(port).is_none() && admin != Some(port);
    if let Some(port) = (listen.port()..=u16::MAX).find(is_free) {
        listen.set_port(port);
    }
}
