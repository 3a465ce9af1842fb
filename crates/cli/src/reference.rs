//! `reference`: documents that are made from the code, for the manual and for packages.

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use clap_mangen::Man;
use nightdesk_config::Config;

use super::args::Reference;
use super::{Arguments, reference_config};

pub fn print(document: Reference) -> Result<()> {
    let mut text = Vec::new();
    match document {
        Reference::Config => write!(text, "{}", reference_config::page(&Config::schema()))?,
        Reference::Schema => writeln!(text, "{:#}", Config::schema())?,
        Reference::Man => man_page(&mut text)?,
        Reference::Completions { shell } => {
            clap_complete::generate(shell, &mut Arguments::command(), "nightdesk", &mut text)
        }
    }
    match io::stdout().write_all(&text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// One page for all, where clap_mangen would refer to a page for each command.
fn man_page(out: &mut Vec<u8>) -> io::Result<()> {
    let command = Arguments::command();
    let man = Man::new(command.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_options_section(out)?;
    writeln!(out, ".SH COMMANDS")?;
    describe_commands(&command, "nightdesk", out)?;
    man.render_version_section(out)
}

fn describe_commands(parent: &clap::Command, words: &str, out: &mut Vec<u8>) -> io::Result<()> {
    for command in parent.get_subcommands().filter(|one| !one.is_hide_set()) {
        let words = format!("{words} {}", command.get_name());
        if command.has_subcommands() {
            describe_commands(command, &words, out)?;
            continue;
        }
        let man = Man::new(command.clone().bin_name(&words).disable_help_flag(true));
        let mut sections = Vec::new();
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        writeln!(out, ".SS \"{words}\"")?;
        for line in String::from_utf8_lossy(&sections).lines() {
            let is_heading = line.starts_with(".SH ");
            writeln!(out, "{}", if is_heading { ".PP" } else { line })?;
        }
    }
    Ok(())
}
