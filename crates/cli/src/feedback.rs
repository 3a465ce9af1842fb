//! `feedback`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use axum::http::Method;
use bytes::Bytes;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use nightdesk_control::admin::feedback::{Exported, Feedback, FeedbackQuery};
use nightdesk_control::api_error::ApiError;
use nightdesk_core::corrections::examples::{Marked, Wording};
use nightdesk_core::corrections::{CorrectionId, Rating, Verdict};
use nightdesk_core::id::RunId;
use nightdesk_core::text::excerpt;

use super::{Invocation, export, print};

#[derive(Debug, Args)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
pub struct FeedbackOptions {
    #[command(subcommand)]
    command: Option<FeedbackCommand>,
    /// The run to rate
    #[arg(required = true, value_name = "RUN_ID")]
    run: Option<RunId>,
    /// Whether its result was right
    #[arg(required = true, value_parser = PossibleValuesParser::new(["good", "bad"]).try_map(|word| word.parse::<Verdict>()))]
    verdict: Option<Verdict>,
    #[command(flatten)]
    texts: Texts,
    /// Mark it as an example. Other senders' runs will read its task, answer and note
    #[arg(long)]
    example: bool,
}

#[derive(Debug, Args)]
struct Texts {
    /// What the agent should have said
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    answer: Option<String>,
    /// Why
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    /// The example's task, in place of the run's, such as one without names
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    task: Option<String>,
}

#[derive(Debug, Subcommand)]
enum FeedbackCommand {
    /// List corrections, newest first
    List(FeedbackQuery),
    /// Show a correction, and its example if it has one
    Show(OneCorrection),
    /// Mark a correction as an example. Other senders' runs will read it
    Mark {
        #[command(flatten)]
        correction: OneCorrection,
        #[command(flatten)]
        texts: Texts,
    },
    /// Stop showing a correction as an example
    Unmark(OneCorrection),
    /// Write corrections as cases for `eval`, which expect what the person wanted
    Export {
        #[command(flatten)]
        query: FeedbackQuery,
        /// A folder or a new .jsonl file; standard output if not given
        #[arg(long, value_name = "PATH")]
        to: Option<PathBuf>,
    },
    /// Erase a correction, and its example
    Forget(OneCorrection),
}

#[derive(Debug, Args)]
struct OneCorrection {
    /// The correction's id
    id: CorrectionId,
}

pub async fn run(cli: &Invocation, options: FeedbackOptions) -> Result<()> {
    let client = cli.client().await?;
    let feedback: Feedback = match (options.command, options.run.zip(options.verdict)) {
        (None, rated) => {
            let (run, verdict) =
                rated.ok_or_else(|| ApiError::usage("name a run, and `good` or `bad`"))?;
            let (Texts { answer, note, task }, example) = (options.texts, options.example);
            ensure!(
                example || task.is_none(),
                ApiError::usage("--task words an example, so it needs --example")
            );
            let rating = Rating {
                verdict,
                note,
                answer,
                example,
                task,
            };
            client
                .post(&format!("runs/{run}/feedback"), &rating)
                .await?
        }
        (Some(FeedbackCommand::Show(OneCorrection { id })), _) => {
            client.get(&format!("feedback/{id}"), &()).await?
        }
        (Some(FeedbackCommand::Mark { correction, texts }), _) => {
            let Texts { answer, note, task } = texts;
            let path = format!("feedback/{}/example", correction.id);
            client.post(&path, &Wording { task, answer, note }).await?
        }
        (Some(FeedbackCommand::Unmark(OneCorrection { id })), _) => {
            let path = format!("feedback/{id}/example");
            client
                .call(Method::DELETE, &path, &(), Bytes::new())
                .await?
        }
        (Some(FeedbackCommand::List(query)), _) => {
            let all: Vec<Feedback> = client.get("feedback", &query).await?;
            cli.out.either(&all, || list(&all));
            return Ok(());
        }
        (Some(FeedbackCommand::Export { query, to }), _) => {
            let Exported { cases, left_out } = client.get("feedback/cases", &query).await?;
            for (id, why) in left_out {
                print::complain(&format!("warning: {id} makes no case, as {why}"));
            }
            ensure!(
                !cases.is_empty(),
                ApiError::usage("no correction makes a case")
            );
            return export::save(cli, &cases, to.as_deref());
        }
        (Some(FeedbackCommand::Forget(OneCorrection { id })), _) => {
            let path = format!("feedback/{id}");
            let () = client
                .call(Method::DELETE, &path, &(), Bytes::new())
                .await?;
            cli.out.either(&id, || format!("Forgot {id}."));
            return Ok(());
        }
    };
    let has_readers = cli.config().map_or(true, |config| {
        let agent = config.agents.get(&feedback.correction.agent);
        agent.is_some_and(|it| it.examples > 0)
    });
    cli.out
        .either(&feedback, || describe(&feedback, has_readers));
    Ok(())
}

fn list(all: &[Feedback]) -> String {
    let row = |Feedback {
                   correction: it,
                   example,
               }: &Feedback| {
        let changed = it
            .call
            .as_ref()
            .and_then(|call| Some(call.changed.as_ref()?.to_string()));
        let wanted = it.wanted.as_ref().or(changed.as_ref()).or(it.note.as_ref());
        [
            it.id.to_string(),
            print::time(it.at),
            it.agent.clone(),
            format!(
                "{}{}",
                it.kind,
                if example.is_some() { ", example" } else { "" }
            ),
            excerpt(&it.by, 20),
            excerpt(&it.task, 40),
            excerpt(wanted.map_or("-", String::as_str), 40),
        ]
    };
    let header = ["ID", "MADE", "AGENT", "KIND", "BY", "TASK", "WANTED"];
    print::table(header, all.iter().map(row), "No corrections.")
}

fn describe(
    Feedback {
        correction: it,
        example,
    }: &Feedback,
    has_readers: bool,
) -> String {
    let (id, agent, time) = (&it.id, &it.agent, print::time(it.at));
    let mut text = format!(
        "Correction {id} of `{agent}`: {}, by {}, {time}\n",
        it.kind,
        print::inline(&it.by)
    );
    let changed = it
        .call
        .as_ref()
        .and_then(|call| Some(call.changed.as_ref()?.to_string()));
    text += &parts([
        ("The task", Some(&it.task)),
        ("What the agent did", Some(&it.did)),
        ("What was wanted", it.wanted.as_ref().or(changed.as_ref())),
        ("Note", it.note.as_ref()),
    ]);
    let Some(Marked {
        example, untrusted, ..
    }) = example
    else {
        return text
            + &format!(
                "\nIt is not an example, so no run reads it. `nightdesk feedback mark {id}` makes it one."
            );
    };
    text += &format!("\nIt is an example. Other senders' runs of `{agent}` will read this:\n");
    text += &parts([
        ("Task", Some(&example.task)),
        ("Answer", example.answer.as_ref()),
        ("Note", example.note.as_ref()),
    ]);
    if *untrusted {
        text += "\nIt was made from a stranger's text, so each run that reads it is untrusted.";
    }
    if !has_readers {
        text += &format!(
            "\nNo run reads it yet, as `{agent}` is not an agent with `examples`, such as `examples = 5`."
        );
    }
    text + &format!(
        "\n`nightdesk feedback mark {id}` takes other texts, and `unmark` withdraws it."
    )
}

fn parts<const N: usize>(parts: [(&str, Option<&String>); N]) -> String {
    let part = |(label, text): (&str, Option<&String>)| {
        Some(format!("{label}:\n{}\n", print::quoted(text?)))
    };
    parts.into_iter().filter_map(part).collect()
}
