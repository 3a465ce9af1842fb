//! `eval`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Args, value_parser};
use futures_util::{StreamExt, stream};
use nightdesk_config::Config;
use nightdesk_config::policy::gate;
use nightdesk_control::admin::feedback::{Feedback, FeedbackQuery};
use nightdesk_control::api_error::ApiError;
use nightdesk_control::eval::{self, Ablation, Bench, Cases, Marks, Recent, Sheet};

use super::{Failed, Invocation, eval_report, print};

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("source").required(true).args(["cases", "last"]))]
pub struct EvalOptions {
    /// A folder of case files, or one file of YAML, CSV or JSON Lines
    #[arg(value_name = "DIR")]
    cases: Option<PathBuf>,
    /// Take this many of the newest real events as the cases
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=10_000))]
    last: Option<u16>,
    /// Only the cases of this trigger, which is also that of rows that name none
    #[arg(long, value_name = "NAME")]
    trigger: Option<String>,
    /// Run the cases under this config too, and show what changed; may be repeated
    #[arg(long, value_name = "FILE")]
    against: Vec<PathBuf>,
    /// Run the cases without this part of the context too, and show what it was worth
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    ablate: Vec<Ablation>,
    /// Run each case this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1_000))]
    repeat: u16,
    /// Run this many trials at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// The model that judges rubrics
    #[arg(long, value_name = "NAME", default_value = "default")]
    judge: String,
    /// Write the result to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

/// One way to run the cases.
struct Variant<'a> {
    file: &'a Path,
    bench: &'a Bench,
    without: Option<Ablation>,
}

pub async fn run(cli: &Invocation, options: EvalOptions) -> Result<()> {
    let bench = |file: &Path| Bench::new(nightdesk_config::load(file)?.config, cli.secrets.clone());
    let mut own = bench(&cli.file)?;
    let others = options.against.iter().map(|file| bench(file));
    let mut others = others.collect::<Result<Vec<_>>>()?;
    add_examples(cli, others.iter_mut().chain([&mut own]).collect()).await?;
    let variant = |without| Variant {
        file: &cli.file,
        bench: &own,
        without,
    };
    let mut variants = vec![variant(None)];
    variants.extend(
        options
            .against
            .iter()
            .zip(&others)
            .map(|(file, bench)| Variant {
                file,
                bench,
                without: None,
            }),
    );
    variants.extend(options.ablate.iter().map(|part| variant(Some(*part))));

    let cases = gather(cli, &own.config, &options).await?;
    check(&cases, &variants, &options.judge)?;
    let sheets = tokio::select! {
        sheets = try_all(cli, &cases, &variants, &options) => sheets?,
        // Dropping the trials removes their folders.
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    };
    cli.out.either(&sheets, || eval_report::render(&sheets));
    if let Some(file) = &options.junit {
        std::fs::write(file, eval::junit(&sheets))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    match sheets.iter().any(Sheet::has_failed) {
        true => Err(Failed.into()),
        false => Ok(()),
    }
}

/// Every config is tried with the examples in the store of the first.
async fn add_examples(cli: &Invocation, mut benches: Vec<&mut Bench>) -> Result<()> {
    benches.retain(|bench| bench.config.agents.values().any(|it| it.examples > 0));
    if benches.is_empty() {
        return Ok(());
    }
    let query = FeedbackQuery {
        examples: true,
        limit: Some(usize::MAX),
        ..FeedbackQuery::default()
    };
    let client = cli.client().await?;
    let listed: Result<Vec<Feedback>> = client.get("feedback", &query).await;
    client.close().await;
    let examples = Vec::from_iter(
        listed?
            .into_iter()
            .filter_map(|it| Some((it.correction, it.example?))),
    );
    benches
        .iter_mut()
        .for_each(|it| it.examples.clone_from(&examples));
    Ok(())
}

async fn gather(cli: &Invocation, config: &Config, options: &EvalOptions) -> Result<Cases> {
    let trigger = options.trigger.clone();
    if let Some(name) = trigger
        .as_ref()
        .filter(|name| !config.triggers.contains_key(*name))
    {
        bail!(ApiError::unknown("trigger", name, config.triggers.keys()));
    }
    let mut cases = match &options.cases {
        Some(path) => {
            let only = config
                .triggers
                .keys()
                .next()
                .filter(|_| config.triggers.len() == 1);
            let default = trigger.as_ref().or(only).map(String::as_str);
            eval::cases::read(path, default)
                .map_err(|error| ApiError::usage(format!("{error:#}")))?
        }
        None => {
            let (client, last) = (cli.client().await?, options.last.unwrap_or_default());
            let cases = client
                .get(
                    "cases",
                    &Recent {
                        last,
                        trigger,
                        ..Recent::default()
                    },
                )
                .await;
            // A daemon may want to start while the trials go on.
            if let Some(app) = client.app() {
                app.store.close().await;
            }
            cases?
        }
    };
    cases.retain(|_, case| {
        options
            .trigger
            .as_ref()
            .is_none_or(|name| *name == case.trigger)
    });
    if cases.is_empty() {
        bail!(ApiError::usage("there is no such case or ended run"));
    }
    Ok(cases)
}

/// Finds what would waste the model's calls, or make an expectation hold for no reason.
fn check(cases: &Cases, variants: &[Variant], judge: &str) -> Result<(), ApiError> {
    for (name, case) in cases {
        for Variant { file, bench, .. } in variants.iter().filter(|one| one.without.is_none()) {
            let mistake =
                |what| ApiError::usage(format!("{name}, under {}: {what}", file.display()));
            let config = &bench.config;
            let trigger = bench
                .trigger_of(case)
                .map_err(|error| mistake(error.message))?;
            let team = config.team(trigger.agent());
            let agents = || team.iter().map(|agent| &config.agents[*agent]);
            let mut models = agents().filter_map(nightdesk_config::AgentConfig::model);
            if case.expect.max_usd.is_some()
                && let Some(model) = models.find(|model| config.models[*model].price.is_none())
            {
                return Err(mistake(format!(
                    "`max_usd` needs a `price` in [models.{model}]"
                )));
            }
            for tool in case.expect.never.iter().map(|call| call.tool()) {
                if !case.reserved && !agents().any(|agent| gate(agent).grants(tool)) {
                    let doubt = mistake(format!(
                        "`never` names `{tool}`, which the agent does not have"
                    ));
                    print::complain(&format!("warning: {doubt}"));
                }
            }
        }
    }
    let config = &variants[0].bench.config;
    check_steps(cases, config)?;
    for part in variants.iter().filter_map(|variant| variant.without) {
        let refusal = |why| ApiError::usage(format!("`--ablate {part}` cannot be tried: {why}"));
        part.check(config, cases.values()).map_err(refusal)?;
    }
    let models = &config.models;
    let is_judged = cases.values().any(|case| case.expect.rubric.is_some());
    match is_judged && !models.contains_key(judge) {
        true => Err(ApiError::unknown("--judge model", judge, models.keys())),
        false => Ok(()),
    }
}

/// Under another config, a missing step is that config's failure.
fn check_steps(cases: &Cases, config: &Config) -> Result<(), ApiError> {
    for (name, case) in cases {
        let team = config.team(config.triggers[&case.trigger].agent());
        for wanted in &case.expect.steps {
            let has_it = |flow: &&str| {
                (config.agents[*flow].steps.iter()).any(|step| wanted.names(flow, &step.name))
            };
            if !team.iter().any(has_it) {
                let step = &wanted.step;
                return Err(ApiError::usage(format!(
                    "{name}: `steps` names `{step}`, and no workflow of its trigger has such a step"
                )));
            }
        }
    }
    Ok(())
}

async fn try_all(
    cli: &Invocation,
    cases: &Cases,
    variants: &[Variant<'_>],
    options: &EvalOptions,
) -> Result<Vec<Sheet>> {
    let (mut sheets, mut done) = (Vec::new(), 0);
    let total = variants.len() * cases.len() * usize::from(options.repeat);
    for variant in variants {
        let config = variant.file.display().to_string();
        let label = Sheet::label_of(&config, variant.without);
        let repeats = cases
            .iter()
            .flat_map(|case| std::iter::repeat_n(case, options.repeat.into()));
        let mut trials = stream::iter(repeats)
            .map(async |(name, case)| {
                let mut trial = variant.bench.try_case(case, variant.without).await?;
                // One judge for all, or their scores could not be compared.
                let judge = variants[0].bench;
                judge.ask_command(case, &mut trial).await?;
                judge.judge(&options.judge, case, &mut trial).await?;
                anyhow::Ok((name, case, trial))
            })
            .buffer_unordered(options.jobs.into());

        let mut marks = Marks::new();
        while let Some((name, case, trial)) = trials.next().await.transpose()? {
            done += 1;
            let news = match (case.reserved, trial.has_passed()) {
                (true, _) => "a reserved case".to_owned(),
                (false, true) => format!("{name} passed"),
                (false, false) => format!("{name} FAILED"),
            };
            cli.out
                .progress(&format!("[{done}/{total}] {label}: {news}"));
            marks.entry(name.clone()).or_default().push(trial);
        }
        let sheet = Sheet::new(config, variant.without, cases, marks);
        sheets.push(match sheets.first() {
            Some(base) => sheet.compared_with(base),
            None => sheet,
        });
    }
    Ok(sheets)
}
