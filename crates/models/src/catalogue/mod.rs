//! What a public catalogue says about each model. The script `update` writes the table.

use jiff::civil::Date;
use nightdesk_core::usage::{LongPrompt, Price};

use crate::provider::{MediaKind, Provider};

/// Searched as text, so that it takes no time at start-up and no heap.
const TABLE: &str = include_str!("models.tsv");
/// The providers that make models, each with the prefix that OpenRouter gives those.
const MAKERS: [(&str, Provider); 6] = [
    ("openai/", Provider::OpenAi),
    ("anthropic/", Provider::Anthropic),
    ("google/", Provider::Gemini),
    ("deepseek/", Provider::DeepSeek),
    ("moonshotai/", Provider::Kimi),
    ("mistralai/", Provider::Mistral),
];
/// How many of the first `MAKERS` keep their weights private. Their models have the same window
/// and price on any server.
const CLOSED_MAKERS: usize = 3;

#[derive(Clone, Debug)]
pub struct Entry {
    pub context: u64,
    pub max_output: Option<u64>,
    pub media: Vec<MediaKind>,
    pub retires: Option<Date>,
    pub price: Option<Price>,
}

/// An unknown server that is asked for a closed model is taken to be a gateway to it.
pub fn find(provider: Option<Provider>, model: &str) -> Option<Entry> {
    let among = |makers: &[(&str, Provider)]| {
        makers.iter().find_map(|(prefix, maker)| {
            let name = model.strip_prefix(prefix).unwrap_or(model);
            let entry = row(*maker, name).or_else(|| row(*maker, &name.replace('.', "-")))?;
            // Only its maker has retired the model; other servers may still have it.
            let retires = None;
            Some(Entry { retires, ..entry })
        })
    };
    match provider {
        None if model.contains("gemma") => None,
        None => among(&MAKERS[..CLOSED_MAKERS]),
        Some(Provider::OpenRouter) => row(Provider::OpenRouter, model).or_else(|| among(&MAKERS)),
        Some(google @ (Provider::Gemini | Provider::Vertex)) => {
            row(google, model.rsplit('/').next()?)
        }
        Some(provider) => row(provider, model),
    }
}

fn row(provider: Provider, model: &str) -> Option<Entry> {
    let (_, rest) = TABLE.split_once(&format!("\n{provider}\t{model}\t"))?;
    let mut fields = rest.lines().next()?.split('\t');
    let mut next = || fields.next().unwrap_or_default();
    let (context, max_output) = (next().parse().ok()?, next().parse().ok());
    let media = next().split(',').filter_map(|kind| kind.parse().ok());
    let (media, retires) = (media.collect(), next().parse().ok());
    let (usual, above, higher) = (price(next()), next().parse().ok(), price(next()));
    let long = above.zip(higher).map(|(above, price)| LongPrompt {
        above,
        input: price.input,
        cached: price.cached,
        cache_write: price.cache_write,
        output: price.output,
    });
    Some(Entry {
        context,
        max_output,
        media,
        retires,
        price: usual.map(|usual| Price { long, ..usual }),
    })
}

fn price(field: &str) -> Option<Price> {
    let mut rates = field.split(',').map(|rate| rate.parse().ok());
    Some(Price {
        input: rates.next()??,
        cached: rates.next()?,
        cache_write: rates.next()?,
        output: rates.next()??,
        long: None,
    })
}
