//! `forget`

use anyhow::Result;
use nightdesk_control::admin::forget::{ForgetOrder, Forgotten};
use nightdesk_core::erasure::Erased;

use super::{Invocation, print};

pub async fn run(cli: &Invocation, order: ForgetOrder) -> Result<()> {
    let forgotten: Forgotten = cli.client().await?.post("forget", &order).await?;
    cli.out.either(&forgotten, || describe(&forgotten, &order));
    Ok(())
}

fn describe(Forgotten { erased, not_erased }: &Forgotten, order: &ForgetOrder) -> String {
    let senders = Vec::from_iter(erased.senders.iter().map(|it| print::inline(it))).join(" and ");
    let mut lines = vec![match (&*senders, order.dry_run) {
        ("", _) => format!(
            "No run, thread, memory or correction of {} is stored.",
            order.sender
        ),
        (_, true) => format!("This would erase, of {senders}:"),
        (_, false) => format!("Erased, of {senders}:"),
    }];
    let counts = erased.counts().into_iter().filter(|(count, _)| *count > 0);
    lines.extend(counts.map(|(count, what)| format!("{count:>6} {what}")));
    if !erased.kept_runs.is_empty() {
        lines.push(format!("\n{}", Erased::ABOUT_KEPT_RUNS));
        lines.extend(erased.kept_runs.iter().map(|run| format!("  {run}")));
    }
    lines.push("\nnightdesk cannot erase:".to_owned());
    lines.extend(not_erased.iter().map(|what| format!("- {what}")));
    lines.join("\n")
}
