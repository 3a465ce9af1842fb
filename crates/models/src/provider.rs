//! What is known about each provider, so that a model takes two lines of configuration.

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{Display, EnumString, VariantArray};
use url::Url;

// In the order in which `nightdesk init` looks for a key.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, VariantArray, Display, EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    Anthropic,
    OpenAi,
    Gemini,
    OpenRouter,
    DeepSeek,
    Kimi,
    Groq,
    Mistral,
    Azure,
    Bedrock,
    Vertex,
    Ollama,
    #[serde(rename = "llama.cpp")]
    #[strum(serialize = "llama.cpp")]
    LlamaCpp,
    Vllm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Display)]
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
    /// That of the answer, and only on a turn without tools, as it would prevent calls.
    Answer,
    /// None of them.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MediaKind {
    Image,
    Pdf,
}

impl MediaKind {
    /// Only the formats that every provider reads.
    pub fn types(self) -> &'static [&'static str] {
        match self {
            Self::Image => &["image/png", "image/jpeg", "image/gif", "image/webp"],
            Self::Pdf => &["application/pdf"],
        }
    }

    pub fn of(media_type: &str) -> Option<Self> {
        [Self::Image, Self::Pdf]
            .into_iter()
            .find(|kind| kind.types().contains(&media_type))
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
pub enum ReasoningPlaceholder {
    Nothing,
    ReasoningContent,
    ThoughtSignature,
}

/// How a server departs from OpenAI's `openai-chat`.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// It wants `max_completion_tokens` in place of `max_tokens`.
    pub has_newer_limit_field: bool,
    /// It reports a stream's usage unasked, and has no field for asking.
    pub always_counts: bool,
    pub reasoning_placeholder: ReasoningPlaceholder,
    /// Ids are nine letters or digits, and a user's message may not follow a tool's.
    pub has_mistral_rules: bool,
    /// It passes `cache_control` on to Claude, which caches nothing without it.
    pub relays_cache_control: bool,
    /// It cuts a long prompt without an error.
    pub cuts_prompts: bool,
}

impl Dialect {
    const PLAIN: Self = Self {
        has_newer_limit_field: false,
        always_counts: false,
        reasoning_placeholder: ReasoningPlaceholder::Nothing,
        has_mistral_rules: false,
        relays_cache_control: false,
        cuts_prompts: false,
    };
    const OPENAI: Self = Self {
        has_newer_limit_field: true,
        ..Self::PLAIN
    };
    const GEMINI: Self = Self {
        reasoning_placeholder: ReasoningPlaceholder::ThoughtSignature,
        ..Self::PLAIN
    };
}

#[derive(Clone, Copy, Debug)]
pub struct Preset {
    pub api: Api,
    /// `None` where each account has its own.
    pub base_url: Option<&'static str>,
    /// The path that is put on an address that has none.
    pub root: &'static str,
    pub key_variable: Option<&'static str>,
    /// The model to start with. Every model name that the project ships is one of these.
    pub model: Option<&'static str>,
    /// For a model that is not in the catalogue, as is `media`.
    pub context: u64,
    pub media: &'static [MediaKind],
    pub schemas: Schemas,
    pub dialect: Dialect,
}

impl Preset {
    /// What nearly every compatible server accepts.
    pub const UNKNOWN: Self = Self {
        api: Api::Chat,
        base_url: None,
        root: "",
        key_variable: None,
        model: None,
        context: 128_000,
        media: &[],
        schemas: Schemas::Answer,
        dialect: Dialect::PLAIN,
    };

    const fn cloud(key_variable: &'static str, model: &'static str) -> Self {
        Self {
            key_variable: Some(key_variable),
            model: Some(model),
            ..Self::UNKNOWN
        }
    }

    const fn hosted(url: &'static str, key_variable: &'static str, model: &'static str) -> Self {
        Self {
            base_url: Some(url),
            ..Self::cloud(key_variable, model)
        }
    }

    const fn local(base_url: &'static str, context: u64) -> Self {
        Self {
            base_url: Some(base_url),
            context,
            ..Self::UNKNOWN
        }
    }

    pub fn is_hosted(&self) -> bool {
        self.key_variable.is_some()
    }
}

impl Provider {
    /// The hosted provider that `url` belongs to.
    pub fn at(url: &Url) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|provider| {
            let preset = provider.preset();
            let home = preset.base_url.and_then(|home| Url::parse(home).ok());
            preset.is_hosted() && home.is_some_and(|home| home.host() == url.host())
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
            Self::Groq => "groq",
            Self::Mistral => "mistral_ai",
            Self::Azure => "azure.ai.openai",
            Self::Bedrock => "aws.bedrock",
            Self::Vertex => "gcp.vertex_ai",
            Self::Ollama => "ollama",
            Self::LlamaCpp => "llama.cpp",
            Self::Vllm => "vllm",
        }
    }

    /// Bedrock serves each maker's models at a path, and in a protocol, of their own.
    pub fn preset_for(self, model: &str) -> Preset {
        let preset = self.preset();
        let is = |prefix| model.starts_with(prefix);
        let (api, root) = match self {
            Self::Bedrock if is("anthropic.") => (Api::Anthropic, "/anthropic"),
            Self::Bedrock if is("openai.") && !is("openai.gpt-oss") => {
                (Api::Responses, "/openai/v1")
            }
            Self::Bedrock if is("xai.") || is("google.gemma-4") => (Api::Chat, "/openai/v1"),
            _ => (preset.api, preset.root),
        };
        Preset {
            api,
            root,
            ..preset
        }
    }

    pub fn preset(self) -> Preset {
        use MediaKind::{Image, Pdf};
        const GPT: &str = "gpt-6.1-terra";
        match self {
            Self::OpenAi => Preset {
                api: Api::Responses,
                media: &[Image, Pdf],
                schemas: Schemas::Strict,
                dialect: Dialect::OPENAI,
                ..Preset::hosted("https://api.openai.com/v1", "OPENAI_API_KEY", GPT)
            },
            Self::Azure => Preset {
                base_url: None,
                root: "/openai/v1",
                key_variable: Some("AZURE_OPENAI_API_KEY"),
                ..Self::OpenAi.preset()
            },
            Self::Anthropic => Preset {
                api: Api::Anthropic,
                context: 200_000,
                media: &[Image, Pdf],
                schemas: Schemas::Strict,
                ..Preset::hosted(
                    "https://api.anthropic.com",
                    "ANTHROPIC_API_KEY",
                    "claude-sonnet-5-5",
                )
            },
            Self::Gemini => Preset {
                media: &[Image],
                dialect: Dialect::GEMINI,
                ..Preset::hosted(
                    "https://generativelanguage.googleapis.com/v1beta/openai",
                    "GEMINI_API_KEY",
                    "gemini-flash-latest",
                )
            },
            Self::Vertex => Preset {
                media: &[Image],
                dialect: Dialect::GEMINI,
                ..Preset::cloud("VERTEX_ACCESS_TOKEN", "google/gemini-3.8-flash")
            },
            Self::Bedrock => Preset {
                root: "/v1",
                ..Preset::cloud("AWS_BEARER_TOKEN_BEDROCK", "openai.gpt-6.1-terra")
            },
            Self::OpenRouter => Preset {
                dialect: Dialect {
                    relays_cache_control: true,
                    ..Dialect::PLAIN
                },
                ..Preset::hosted(
                    "https://openrouter.ai/api/v1",
                    "OPENROUTER_API_KEY",
                    "anthropic/claude-sonnet-5.5",
                )
            },
            Self::DeepSeek => Preset {
                schemas: Schemas::None,
                dialect: Dialect {
                    reasoning_placeholder: ReasoningPlaceholder::ReasoningContent,
                    ..Dialect::PLAIN
                },
                ..Preset::hosted(
                    "https://api.deepseek.com",
                    "DEEPSEEK_API_KEY",
                    "deepseek-flash",
                )
            },
            Self::Kimi => Preset {
                dialect: Dialect {
                    reasoning_placeholder: ReasoningPlaceholder::ReasoningContent,
                    ..Dialect::OPENAI
                },
                ..Preset::hosted("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY", "kimi-k3")
            },
            Self::Groq => Preset {
                dialect: Dialect {
                    always_counts: true,
                    ..Dialect::OPENAI
                },
                ..Preset::hosted(
                    "https://api.groq.com/openai/v1",
                    "GROQ_API_KEY",
                    "openai/gpt-oss-120b",
                )
            },
            Self::Mistral => Preset {
                dialect: Dialect {
                    always_counts: true,
                    has_mistral_rules: true,
                    ..Dialect::PLAIN
                },
                ..Preset::hosted(
                    "https://api.mistral.ai/v1",
                    "MISTRAL_API_KEY",
                    "mistral-large-latest",
                )
            },
            Self::Ollama => Preset {
                dialect: Dialect {
                    cuts_prompts: true,
                    ..Dialect::PLAIN
                },
                ..Preset::local("http://127.0.0.1:11434/v1", 4096)
            },
            Self::LlamaCpp => Preset::local("http://127.0.0.1:8080/v1", 8192),
            Self::Vllm => Preset::local("http://127.0.0.1:8000/v1", 32_768),
        }
    }
}
