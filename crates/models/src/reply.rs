//! Turns what a protocol has read into a reply: cleans its text, checks it, and prices it.

use nightdesk_core::json::{self, is_too_deep};
use nightdesk_core::model::{Native, Reply, Stop, Turn};
use nightdesk_core::text::excerpt;
use nightdesk_core::usage::Usd;
use nightdesk_host::model::Request;

use crate::calls::Calls;
use crate::exchange::{Draft, End, Exchange};
use crate::{leak, strict};

pub fn from_draft(exchange: &Exchange, mut draft: Draft) -> Reply {
    let stop = draft.end.stop();
    draft.text = leak::without_reasoning(&draft.text);
    if stop == Stop::Refusal {
        (draft.calls, draft.native) = (Vec::new(), None);
    } else if let Some(flaw) = flaw(exchange, &draft) {
        // The run asks the model again after a call with a fault, and after a blank answer.
        let may_call = !exchange.request.tools.is_empty() && !exchange.forbids_tools();
        let call = may_call.then(|| Calls::new(exchange, stop).broken(&draft.text, flaw));
        (draft.text, draft.calls, draft.native) = (String::new(), Vec::from_iter(call), None);
    }
    if let Some(schema) = exchange
        .output()
        .filter(|schema| exchange.strict(schema).is_some())
        && let Ok(mut answer) = json::parse(&draft.text)
        && strict::loosen(&mut answer, schema)
    {
        draft.text = answer.to_string();
    }
    let list_price = exchange
        .profile
        .list_price
        .filter(|_| draft.usage.usd <= Usd(0));
    if let Some(price) = exchange.profile.price.or(list_price) {
        draft.usage.usd = price.of(&draft.usage, draft.cache_writes);
    }
    draft.usage.usd = draft.usage.usd.max(Usd(0));
    let native = draft.native.filter(|message| !is_too_deep(message));
    Reply {
        turn: Turn {
            text: draft.text,
            calls: draft.calls,
            native: native.map(|message| Native {
                maker: exchange.profile.maker.clone(),
                message,
            }),
        },
        stop,
        // No prompt is free: zero means that the server does not count.
        usage: Some(draft.usage).filter(|usage| usage.input_tokens > 0),
        read_web: draft.read_web,
    }
}

/// Why the reply is neither a usable answer nor a usable set of calls.
fn flaw(exchange: &Exchange, draft: &Draft) -> Option<String> {
    let Request { tools, output, .. } = *exchange.request;
    match &draft.end {
        End::Broken(why) => Some(why.clone()),
        _ if !draft.calls.is_empty() => None,
        End::Calls | End::Stop(Stop::Complete) if leak::is_call(&draft.text, tools, output) => {
            Some(format!(
                "it was written as text ({}), and must be made as a tool call",
                excerpt(&draft.text, 300)
            ))
        }
        End::Calls => Some("the provider announced a call, and sent none".to_owned()),
        End::Stop(_) => None,
    }
}
