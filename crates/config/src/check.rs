//! Has each table check itself, and checks what lies between tables.

use std::collections::BTreeMap;

use nightdesk_core::outbox::RunView;
use nightdesk_core::problems::Problems;
use nightdesk_host::setting::Setting;

use super::names::Names;
use super::{Config, Permissions};

pub fn check(config: &Config, names: &Names, problems: &mut Problems) {
    config
        .daemon
        .check(config, names, &mut problems.at("daemon"));
    each(
        &config.models,
        &mut problems.at("models"),
        |name, model, problems| {
            model.check(problems);
            match &model.fallback {
                Some(other) if other == name => problems
                    .at("fallback")
                    .error("a model cannot be its own fallback"),
                Some(other) => problems
                    .at("fallback")
                    .require_known("model", other, &names.models),
                None => {}
            }
        },
    );
    each(
        &config.agents,
        &mut problems.at("agents"),
        |name, agent, problems| {
            if agent.steps.is_empty() && names.agents.iter().any(|written| written == name) {
                agent.check(name, config, names, problems);
            }
        },
    );
    each(
        &config.workflows,
        &mut problems.at("workflows"),
        |name, workflow, problems| {
            workflow.check(name, config, names, problems);
        },
    );
    let built_in = Permissions::default().built_in();
    each(
        &config.tools,
        &mut problems.at("tools"),
        |name, tool, problems| {
            tool.check(problems);
            if built_in.iter().any(|offer| offer.name == name) {
                problems.error("a built-in tool has the same name");
            }
        },
    );
    each(
        &config.mcp,
        &mut problems.at("mcp"),
        |_, server, problems| server.check(problems),
    );
    each(
        &config.triggers,
        &mut problems.at("triggers"),
        |_, trigger, problems| trigger.check(config, names, problems),
    );
    each(
        &config.channels,
        &mut problems.at("channels"),
        |_, channel, problems| {
            if let Some(forge) = channel.forge().filter(|it| !names.forges.contains(it)) {
                problems.error(format!("it needs a [{}] table", forge.key()));
            }
            if let Some(settings) = channel.settings(&config.forges) {
                settings.check(problems);
                settings.subject().iter().for_each(|subject| {
                    subject.check(RunView::VARIABLES, &mut problems.at("subject"))
                });
            }
        },
    );
    config
        .search
        .iter()
        .for_each(|search| search.check(&mut problems.at("search")));
    for table in config.forges.all() {
        table.check_table(&mut problems.at(table.kind().key()));
    }
    if let Some(Setting::Command {
        refresh: Some(_), ..
    }) = config.daemon.database
    {
        problems
            .at("daemon")
            .at("database")
            .error("it is read once, at the start, so it takes no `refresh`");
    }
    super::people::check(config, names, problems);
    super::locks::check(config, problems);
    if names.triggers.is_empty() {
        problems
            .at("triggers")
            .warning("there are none, so nothing will start a run");
    }
}

fn each<T>(
    section: &BTreeMap<String, T>,
    problems: &mut Problems,
    check: impl Fn(&str, &T, &mut Problems),
) {
    for (name, entry) in section {
        check(name, entry, &mut problems.at(name));
    }
}
