//! The names that the file defines, even in tables that have mistakes of their own.

use nightdesk_core::forge::ForgeKind;
use nightdesk_core::problems::Problems;
use serde_json::Value;

use super::Config;

pub struct Names {
    pub models: Vec<String>,
    pub agents: Vec<String>,
    pub workflows: Vec<String>,
    pub tools: Vec<String>,
    pub mcp: Vec<String>,
    pub triggers: Vec<String>,
    pub channels: Vec<String>,
    pub forges: Vec<ForgeKind>,
}

impl Names {
    /// Names end up in URLs, file names and tool names.
    pub fn read(file: &Value, problems: &mut Problems) -> Self {
        let mut of = |section: &str| -> Vec<String> {
            let names = file[section]
                .as_object()
                .into_iter()
                .flat_map(|table| table.keys());
            let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
            let check = |name: &&String| {
                if name.is_empty() || name.len() > 64 || !name.chars().all(is_plain) {
                    problems
                        .at(section)
                        .at(name)
                        .error("a name is 1 to 64 ASCII letters, digits, `_` and `-`");
                }
            };
            names.inspect(check).cloned().collect()
        };
        of("people");
        Self {
            models: of("models"),
            agents: of("agents"),
            workflows: of("workflows"),
            tools: of("tools"),
            mcp: of("mcp"),
            triggers: of("triggers"),
            channels: of("channels"),
            forges: (ForgeKind::ALL.into_iter())
                .filter(|forge| file.get(forge.key()).is_some())
                .collect(),
        }
    }

    /// For channels whose messages must not go to whoever sent the event.
    pub fn require_fixed_channels(
        &self,
        config: &Config,
        channels: &[String],
        problems: &mut Problems,
    ) {
        for (index, name) in channels.iter().enumerate() {
            let mut problems = problems.at(index);
            problems.require_known("channel", name, &self.channels);
            if config
                .channel(name)
                .is_some_and(|channel| channel.answers_sender())
            {
                problems.error(format!(
                    "the channel `{name}` answers the event's sender; name one with a fixed destination"
                ));
            }
        }
    }
}
