//! Keeps the daemon off the port of a model's server. Its default port is llama.cpp's too.

use nightdesk_core::problems::Problems;
use serde_json::Value;

use super::Config;

/// `file` is the config as it is written.
pub fn separate(config: &mut Config, file: &Value, problems: &mut Problems) {
    let listen = &mut config.daemon.listen;
    let model_at = |port| {
        let mut models = config.models.iter();
        models.find(|(_, model)| model.local_port() == Some(port))
    };
    while let Some((name, _)) = model_at(listen.port()) {
        if file["daemon"].get("listen").is_some() {
            let message =
                format!("the server of [models.{name}] is on this port too; move one of them");
            return problems.at("daemon").at("listen").warning(message);
        }
        listen.set_port(listen.port() + 1);
    }
}
