//! Ollama cuts a prompt that is longer than its window, and answers as if it had read all of it.

use nightdesk_core::model::Message;
use nightdesk_host::model::Request;
use serde_json::Value;

/// Beside its OpenAI API, the list of the loaded models with their windows.
pub const LOADED_MODELS: &str = "../../api/ps";
/// Ollama's smallest default window. A prompt of fewer bytes than this cannot have been cut.
pub const ALWAYS_FITS: u64 = 2048;

pub fn window(loaded: &Value, model: &str) -> Option<u64> {
    let tagged = format!("{model}:latest");
    let mut models = loaded["models"].as_array()?.iter();
    models.find(|loaded| loaded["name"] == model || loaded["name"] == tagged)?["context_length"]
        .as_u64()
}

/// `read` is the number of tokens that it says it has read of a prompt of so many `bytes`.
pub fn was_cut(bytes: u64, read: Option<u64>, window: Option<u64>) -> bool {
    // Few texts have more than four bytes to a token, and hardly any has six.
    match (window, read) {
        (Some(window), _) if bytes / 4 > window => true,
        // It cuts a single long message to the whole window, or to two tokens more than half.
        (Some(window), Some(read)) => bytes > window && (read >= window || read == window / 2 + 2),
        // Its default windows are powers of two.
        (None, Some(read)) if read >= ALWAYS_FITS && read.is_power_of_two() => bytes > read,
        (None, Some(read)) => bytes / 4 > ALWAYS_FITS && bytes / 6 > read,
        (_, None) => false,
    }
}

pub fn prompt_bytes(request: &Request) -> u64 {
    let tools = request.tools.iter();
    let tools = tools.map(|tool| tool.description.len() + tool.parameters.to_string().len());
    let messages = request.messages.iter().map(|message| match message {
        Message::User(content) => content.text.len(),
        Message::Assistant(turn) => {
            let calls = turn
                .calls
                .iter()
                .map(|call| call.arguments.to_string().len());
            turn.text.len() + calls.sum::<usize>()
        }
        Message::Results(results) => results.iter().map(|one| one.content.text.len()).sum(),
    });
    (request.instructions.len() + tools.chain(messages).sum::<usize>()) as u64
}
