//! The configs that `init` writes, but for their model.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Use {
    /// Say what a posted event means
    Webhook,
    /// Draft answers to mail
    Inbox,
    /// Triage new GitHub issues
    #[value(alias = "github-bot")]
    Github,
    /// Report on this machine's disks and units each night
    Maintenance,
    /// Mend a project's failing tests each night
    Coding,
    /// Route a sample GitHub issue to its team, with one tool
    Quickstart,
}

pub struct Starter {
    pub tables: &'static str,
    /// The name and the content of each file that goes beside the config.
    pub samples: &'static [(&'static str, &'static str)],
    /// Files in the folder of secrets that get a random one.
    pub made_up: &'static [&'static str],
    /// Those that are left empty for the user.
    pub to_fill: &'static [&'static str],
    /// What the user must do before it works.
    pub chores: &'static [&'static str],
    /// The command that follows `doctor`.
    pub command: &'static str,
}

impl Use {
    /// Further lines for the starter's last table.
    pub fn spending_limits(self, has_price: bool) -> &'static str {
        match (self, has_price) {
            (Self::Coding, true) => {
                "# Each turn sends the whole conversation again, mostly from the provider's cache, so go by dollars.\n\
                 usd = 5.0\nusd_per_day = 20.0\ntokens = 30_000_000\ntokens_per_day = 200_000_000\n"
            }
            (Self::Coding, false) => {
                "# Give the model a `price`, and you can go by dollars instead, with `usd`.\ntokens = 5_000_000\n"
            }
            _ => "",
        }
    }

    pub fn starter(self) -> Starter {
        match self {
            Self::Webhook => Starter {
                tables: include_str!("webhook.toml"),
                samples: &[],
                made_up: &["hook-token"],
                to_fill: &[],
                chores: &[],
                command: "run hello",
            },
            Self::Inbox => Starter {
                tables: include_str!("inbox.toml"),
                samples: &[],
                made_up: &[],
                to_fill: &["mail-password"],
                chores: &[
                    "Replace each example.com in it with your own hosts and addresses.",
                    "Put the mailbox's password in secrets/mail-password.",
                ],
                command: "serve",
            },
            Self::Github => Starter {
                tables: include_str!("github.toml"),
                samples: &[],
                made_up: &["github-webhook"],
                to_fill: &["github-token"],
                chores: &[
                    "Put a token for your repository's issues in secrets/github-token.",
                    "Point the repository's webhook at /hooks/github, with the secret in secrets/github-webhook.",
                ],
                command: "serve",
            },
            Self::Maintenance => Starter {
                tables: include_str!("maintenance.toml"),
                samples: &[],
                made_up: &[],
                to_fill: &[],
                chores: &[],
                command: "run nightly",
            },
            Self::Coding => Starter {
                tables: include_str!("coding.toml"),
                samples: &[],
                made_up: &[],
                to_fill: &[],
                chores: &["Clone your project into project/, and put its test command in `check`."],
                command: "run mend",
            },
            Self::Quickstart => Starter {
                tables: include_str!("quickstart.toml"),
                samples: &[
                    (
                        "owners.txt",
                        include_str!("../../../../deploy/sample/owners.txt"),
                    ),
                    (
                        "issue-opened.json",
                        include_str!("../../../../deploy/sample/issue-opened.json"),
                    ),
                ],
                made_up: &["github-webhook"],
                to_fill: &[],
                chores: &[],
                command: "run issues --event issue-opened.json --type issues",
            },
        }
    }
}
