//! What is known about each provider, so that a model takes two lines of configuration.

use schemars::JsonSchema;
use serde::Deserialize;
use strum::VariantArray;
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    OpenAi,
    Anthropic,
    Gemini,
    OpenRouter,
    DeepSeek,
    Kimi,
    Ollama,
    #[serde(rename = "llama.cpp")]
    LlamaCpp,
    Vllm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
pub enum Api {
    #[serde(rename = "openai-chat")]
    #[strum(serialize = "openai-chat")]
    Chat,
    #[serde(rename = "openai-responses")]
    #[strum(serialize = "openai-responses")]
    Responses,
    #[serde(rename = "anthropic")]
    #[strum(serialize = "anthropic")]
    Anthropic,
}

impl Api {
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Anthropic => "/v1/messages",
        }
    }
}

/// Which JSON Schemas the provider is asked to enforce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Schemas {
    /// Those of tools and of the answer.
    Strict,
    /// That of the answer, and only on a turn without tools, which it would shut out.
    Answer,
    /// None of them.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MediaKind {
    Image,
    Pdf,
}

impl MediaKind {
    /// Only the formats that every provider reads.
    pub fn of(media_type: &str) -> Option<Self> {
        match media_type {
            "image/png" | "image/jpeg" | "image/gif" | "image/webp" => Some(Self::Image),
            "application/pdf" => Some(Self::Pdf),
            _ => None,
        }
    }

    /// Under the lowest limit among the providers, once it is in base64.
    pub fn max_bytes(self) -> usize {
        match self {
            Self::Image => 3_750_000,
            Self::Pdf => 20_000_000,
        }
    }
}

/// What a provider demands in place of its reasoning, on a turn that another model made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandIn {
    Nothing,
    ReasoningContent,
    ThoughtSignature,
}

#[derive(Clone, Copy, Debug)]
pub struct Preset {
    pub api: Api,
    pub base_url: Option<&'static str>,
    pub key_variable: Option<&'static str>,
    pub context: u64,
    pub media: &'static [MediaKind],
    pub schemas: Schemas,
    /// The name of the output limit in `openai-chat`.
    pub limit_field: &'static str,
    pub stand_in: StandIn,
}

impl Preset {
    /// What nearly every compatible server accepts.
    pub const UNKNOWN: Self = Self {
        api: Api::Chat,
        base_url: None,
        key_variable: None,
        context: 128_000,
        media: &[],
        schemas: Schemas::Answer,
        limit_field: "max_tokens",
        stand_in: StandIn::Nothing,
    };

    const fn hosted(base_url: &'static str, key_variable: &'static str) -> Self {
        Self {
            base_url: Some(base_url),
            key_variable: Some(key_variable),
            ..Self::UNKNOWN
        }
    }

    const fn local(base_url: &'static str, context: u64) -> Self {
        Self {
            base_url: Some(base_url),
            context,
            ..Self::UNKNOWN
        }
    }
}

impl Provider {
    /// The hosted provider that `url` belongs to.
    pub fn at(url: &Url) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|provider| {
            let preset = provider.preset();
            let home = preset.base_url.and_then(|home| Url::parse(home).ok());
            preset.key_variable.is_some() && home.is_some_and(|home| home.host() == url.host())
        })
    }

    /// As OpenTelemetry's conventions spell it.
    pub fn telemetry_name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gcp.gemini",
            Self::OpenRouter => "openrouter",
            Self::DeepSeek => "deepseek",
            Self::Kimi => "moonshot_ai",
            Self::Ollama => "ollama",
            Self::LlamaCpp => "llama.cpp",
            Self::Vllm => "vllm",
        }
    }

    pub fn preset(self) -> Preset {
        use MediaKind::{Image, Pdf};
        match self {
            Self::OpenAi => Preset {
                api: Api::Responses,
                media: &[Image, Pdf],
                schemas: Schemas::Strict,
                limit_field: "max_completion_tokens",
                ..Preset::hosted("https://api.openai.com/v1", "OPENAI_API_KEY")
            },
            Self::Anthropic => Preset {
                api: Api::Anthropic,
                context: 200_000,
                media: &[Image, Pdf],
                schemas: Schemas::Strict,
                ..Preset::hosted("https://api.anthropic.com", "ANTHROPIC_API_KEY")
            },
            Self::Gemini => Preset {
                media: &[Image],
                stand_in: StandIn::ThoughtSignature,
                ..Preset::hosted(
                    "https://generativelanguage.googleapis.com/v1beta/openai",
                    "GEMINI_API_KEY",
                )
            },
            Self::OpenRouter => {
                Preset::hosted("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY")
            }
            Self::DeepSeek => Preset {
                schemas: Schemas::None,
                stand_in: StandIn::ReasoningContent,
                ..Preset::hosted("https://api.deepseek.com", "DEEPSEEK_API_KEY")
            },
            Self::Kimi => Preset {
                limit_field: "max_completion_tokens",
                stand_in: StandIn::ReasoningContent,
                ..Preset::hosted("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY")
            },
            // Ollama cuts a longer prompt without an error, so its smallest window is the safe guess.
            Self::Ollama => Preset::local("http://127.0.0.1:11434/v1", 4096),
            Self::LlamaCpp => Preset::local("http://127.0.0.1:8080/v1", 8192),
            Self::Vllm => Preset::local("http://127.0.0.1:8000/v1", 32_768),
        }
    }
}
