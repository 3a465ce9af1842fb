//! Both real mail servers, and configs that use them.

use toml::{Table, Value};

use super::letter::{DESK, SERVER};
use super::servers::{Dovecot, Mailpit};
use crate::service::trigger_when;
use crate::support::model::FakeModel;
use crate::support::{Daemon, Project, Server};

pub struct Office {
    pub dovecot: Dovecot,
    pub mailpit: Mailpit,
    pub receiver: Server,
}

impl Office {
    pub async fn start() -> Self {
        let (dovecot, mailpit) = tokio::join!(Dovecot::start(), Mailpit::start("implicit"));
        Self {
            dovecot,
            mailpit,
            receiver: Server::answering("").await,
        }
    }

    /// [`Project::basic`], with the trigger `inbox` and the channels `reply` and `boss`.
    pub fn project(&self, model: &FakeModel, trigger: &str, agent: &str) -> Project {
        let (imap, smtp) = (Value::from(self.imap()), Value::from(self.smtp()));
        let tables = format!(
            "{agent}\n\
            [triggers.inbox]\ntype = 'mail'\nimap = {imap}\nallow = ['*@example.test']\n\
            authserv_id = '{SERVER}'\nagent = 'worker'\ndeliver = ['reply']\n{trigger}\n\
            [channels.reply]\ntype = 'mail'\nsmtp = {smtp}\nfrom = '{DESK}'\n\
            [channels.boss]\ntype = 'mail'\nsmtp = {smtp}\nfrom = '{DESK}'\nto = 'boss@board.test'\n"
        );
        Project::basic(model, &self.receiver, "", &tables)
    }

    /// An example with nothing changed but its servers and their accounts' names.
    pub fn example(&self, name: &str, model: &FakeModel) -> Project {
        let fake: Table = model.config().parse().unwrap();
        let project = Project::example(name, |config| {
            config["models"]["default"] = fake.into();
            for (section, key, ours) in [
                ("triggers", "imap", self.imap()),
                ("channels", "smtp", self.smtp()),
            ] {
                let tables = config[section].as_table_mut().unwrap().iter_mut();
                for account in tables.filter_map(|(_, table)| table.get_mut(key)?.as_table_mut()) {
                    account.extend(
                        ours.clone()
                            .into_iter()
                            .filter(|(key, _)| key != "password"),
                    );
                }
            }
        });
        project.env("MAIL_PASSWORD", "pass")
    }

    fn imap(&self) -> Table {
        account(self.dovecot.tls_port, &self.dovecot.ca_file())
    }

    fn smtp(&self) -> Table {
        account(self.mailpit.port, &self.mailpit.ca_file())
    }
}

pub fn account(port: u16, ca_file: &std::path::Path) -> Table {
    let keys = format!(
        "host = '127.0.0.1'\nport = {port}\nca_file = {ca_file:?}\nuser = '{DESK}'\npassword = 'pass'"
    );
    keys.parse().unwrap()
}

/// Returns once the trigger `inbox` has seen its mailbox, so that what comes next is new.
pub async fn serve(project: Project) -> Daemon {
    let daemon = project.serve().await;
    trigger_when(&daemon, "inbox", |inbox| inbox["health"] == "good").await;
    daemon
}
