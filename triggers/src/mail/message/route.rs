//! Who wrote a mail, and which group or web form passed it on.

use super::authentication::{Receiver, Results};
use super::{Head, Person};

/// The addresses that pass other people's words on, in lower case.
#[derive(Clone, Debug, Default)]
pub struct Relays {
    pub groups: Vec<String>,
    pub forms: Vec<String>,
}

impl Relays {
    pub fn contains(&self, address: &str) -> bool {
        (self.groups.iter().chain(&self.forms)).any(|relay| relay == address)
    }
}

/// What the headers claim. [`Route::authenticate`] says whether to believe it.
#[derive(Debug)]
pub struct Route {
    pub writer: Person,
    /// The writer's address is one that anybody could have typed.
    pub is_unverified: bool,
    pub group: Option<Group>,
    pub form: Option<String>,
}

#[derive(Debug)]
pub struct Group {
    pub address: String,
    pub kind: GroupKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    /// It passes mail on nearly unchanged, as an Exchange distribution list does.
    Alias,
    /// It adds a mailing list's headers, and sends the mail anew.
    List,
    /// A list that also put itself in From, as Google Groups does for a strict DMARC policy.
    ListAsSender,
}

impl Route {
    pub fn of(head: &Head, relays: &Relays) -> Self {
        let mut route = Self {
            writer: Person {
                address: head.from.clone(),
                name: head.from_name.clone(),
            },
            is_unverified: false,
            group: group_of(head, &relays.groups),
            form: None,
        };
        if route.group_kind() == Some(GroupKind::ListAsSender) {
            match (original_sender(head), munged_sender(head)) {
                (Some(writer), _) => route.writer = writer,
                (None, Some(writer)) => (route.writer, route.is_unverified) = (writer, true),
                // The group's own mail, such as a notice to its moderators.
                (None, None) => route.group = None,
            }
        }
        if relays.forms.contains(&route.writer.address) {
            route.form = Some(route.writer.address.clone());
            route.is_unverified = true;
            route.writer = head.only_person("Reply-To").unwrap_or(route.writer);
        }
        route
    }

    pub fn group_kind(&self) -> Option<GroupKind> {
        self.group.as_ref().map(|group| group.kind)
    }

    /// The form or the group that the writer wrote to.
    pub fn via(&self) -> Option<&str> {
        (self.form.as_deref()).or(self.group.as_ref().map(|group| group.address.as_str()))
    }

    /// Whether the receiving server had the mail from its writer, and so judged the writer itself.
    pub fn is_first_hand(&self) -> bool {
        self.form.is_none() && matches!(self.group_kind(), None | Some(GroupKind::Alias))
    }

    /// Whether it is from a form that does not say whom to answer.
    pub fn is_anonymous(&self) -> bool {
        self.form.as_ref() == Some(&self.writer.address)
    }

    /// Says why not, unless each step of the route is vouched for by the next.
    pub fn authenticate(&self, head: &Head, receiver: &Receiver) -> Result<(), String> {
        let Some(group) = (self.group.as_ref()).filter(|group| group.kind != GroupKind::Alias)
        else {
            return receiver.verify(head);
        };
        let judged: Vec<Results> = (head.values("X-Original-Authentication-Results"))
            .map(|header| Results::parse(&header))
            .collect();
        // A list breaks the sender's signature, so its own verdict on the sender stands in.
        let has_judged = group.kind == GroupKind::List
            && !judged.is_empty()
            && (receiver.results(head)).is_ok_and(|results| results.show_group(&group.address));
        if !has_judged {
            receiver.verify(head)?;
        }
        // The sender may have written one of them, so all must agree.
        let sender = self.form.as_ref().unwrap_or(&self.writer.address);
        (judged.iter().try_for_each(|results| results.verify(sender)))
            .map_err(|reason| format!("at the group {}, {reason}", group.address))
    }
}

/// The address that the headers of a mailing list give for posting to it.
pub fn list_address(head: &Head) -> Option<String> {
    ["List-Post", "Mailing-list"].iter().find_map(|name| {
        let value = head.topmost(name)?.to_ascii_lowercase();
        let mut words = value.split(|c: char| c.is_whitespace() || "<>,;:?".contains(c));
        words.find(|word| word.contains('@')).map(str::to_owned)
    })
}

fn group_of(head: &Head, groups: &[String]) -> Option<Group> {
    let list_id = head.topmost("List-Id").map(|id| id.to_ascii_lowercase());
    let list_id = (list_id.as_deref()).and_then(|id| id.trim_end_matches('>').rsplit('<').next());
    let list_address = list_address(head);
    let find = |kind, matches: &dyn Fn(&String) -> bool| {
        let address = groups.iter().find(|group| matches(group))?.clone();
        Some(Group { address, kind })
    };
    let is_the_list = |group: &String| {
        list_address.as_ref() == Some(group) || list_id == Some(&group.replace('@', "."))
    };
    let is_addressed = |group: &String| head.to.contains(group) || head.cc.contains(group);
    find(GroupKind::ListAsSender, &|group| *group == head.from)
        .or_else(|| find(GroupKind::List, &is_the_list))
        .or_else(|| find(GroupKind::Alias, &is_addressed))
}

/// Google Groups writes these headers. Mailman would pass on ones that the sender wrote.
fn original_sender(head: &Head) -> Option<Person> {
    let mut names = ["X-Original-From", "X-Original-Sender"].into_iter();
    let name = names.find(|name| head.topmost(name).is_some())?;
    (head.only_person(name)).filter(|_| head.topmost("X-Mailman-Version").is_none())
}

/// Other lists write "Ann via Help" in From, and name Ann only in Reply-To, which she may have set.
fn munged_sender(head: &Head) -> Option<Person> {
    (head.only_person("Reply-To")).filter(|_| head.from_name.contains(" via "))
}
