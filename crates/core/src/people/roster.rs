//! What the store remembers of the listed people, so that access which has ended stays ended.

use serde::{Deserialize, Serialize};

use super::reach::agents_of;
use crate::env::Change;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::person::{People, Person, Rights, Role};
use crate::policy::Policy;
use crate::store::Op;

/// The name of the secret that signs links to requests.
pub const LINK_SECRET: &str = "approval links";
const MOST_PEOPLE: usize = 100_000;

/// Lasts for as long as its person is listed without a break.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enrolment {
    /// Random. The person's token and sessions hold only with it.
    pub salt: String,
    pub rights: Rights,
}

/// Brings the store in line with the config. `fresh` is the salt of those who are new.
pub fn enrol(people: &People, fresh: &str, facts: &Facts) -> Decided<Change<()>> {
    let mut ops = Vec::new();
    for (key, stored) in facts.scan(keys::people(), MOST_PEOPLE)? {
        let person = people.0.iter().find(|it| keys::person(&it.name) == *key);
        let before: Enrolment = stored.parse()?;
        // A link names nobody, so taking it from one person takes it from all.
        if (before.rights).decide_more_than(person.map(|it| &it.rights)) {
            ops.push(Op::Delete(keys::vault(LINK_SECRET)));
        }
        if person.is_none() {
            ops.push(Op::Delete(key.clone()));
        }
    }
    let own_keys = people.0.iter().flat_map(|person| {
        let address = person.mail.as_deref().map(keys::listed_address);
        address.into_iter().chain([keys::person(&person.name)])
    });
    facts.all_raw(&Vec::from_iter(own_keys))?;
    for person in &people.0 {
        ops.extend(enrol_one(person, fresh, facts)?);
    }
    Ok(Change::new(ops, ()))
}

fn enrol_one(person: &Person, fresh: &str, facts: &Facts) -> Decided<Vec<Op>> {
    let (key, mut ops) = (keys::person(&person.name), Vec::new());
    let before: Option<Enrolment> = facts.document(&key)?;
    let now = Enrolment {
        salt: before.as_ref().map_or(fresh, |it| &it.salt).to_owned(),
        rights: person.rights.clone(),
    };
    if before.as_ref() != Some(&now) {
        ops.extend([facts.unchanged(&key)?, Op::put(key, &now, None)]);
    }
    if let Some(key) = person.mail.as_deref().map(keys::listed_address)
        && facts.raw(&key)?.is_none()
    {
        ops.push(Op::put(key, &true, None));
    }
    Ok(ops)
}

/// A person whom no daemon has enrolled yet is enrolled now.
pub fn salt_of(person: &Person, fresh: &str, facts: &Facts) -> Decided<Change<String>> {
    Ok(
        match facts.document::<Enrolment>(&keys::person(&person.name))? {
            Some(known) => Change::none(known.salt),
            None => Change::new(enrol_one(person, fresh, facts)?, fresh.to_owned()),
        },
    )
}

/// The journal's name for an authenticated `sender` who may decide and reply for the run, or why they may not.
///
/// While the config lists nobody, those whom the approvers' channels write to may, unless they were once listed.
pub fn approver_by_mail(
    sender: &str,
    run: RunId,
    policy: &Policy,
    facts: &Facts,
) -> Decided<Result<String, &'static str>> {
    if let Some(person) = policy.people.by_sender(sender) {
        return Ok(
            match person.rights.may_for_run(Role::Approver, run, facts)? {
                true => Ok(person.name.clone()),
                false => Err("this person may not decide for that agent"),
            },
        );
    }
    let address = sender.strip_prefix("mail:").unwrap_or(sender);
    if !policy.people.is_empty() || facts.raw(&keys::listed_address(address))?.is_some() {
        return Ok(Err("this sender is not among the config's `people`"));
    }
    let mut lists = (agents_of(run, facts)?.into_iter())
        .filter_map(|agent| Some(&policy.agents.get(agent)?.approvers));
    let channels = lists.find(|list| !list.is_empty()).into_iter().flatten();
    let mut asked = channels
        .filter_map(|name| policy.channels.get(name))
        .flat_map(|channel| &channel.responders);
    Ok(match asked.any(|one| one.eq_ignore_ascii_case(sender)) {
        true => Ok(sender.to_owned()),
        false => Err("this sender was not asked"),
    })
}
