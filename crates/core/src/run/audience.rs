//! Whose a stored text is, and which runs may see it.

use serde::{Deserialize, Serialize};

use crate::id::RunId;
use crate::store::Key;

/// Who a memory or a past run belongs to. With neither field, it is the agent's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// The thread in which it came up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<Key>,
}

/// Who a run works for, and who else reads what it says. The runs that it starts inherit this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Audience {
    #[serde(flatten)]
    pub owner: Owner,
    /// People other than the sender read the thread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
    /// The run was shown something of the sender's from outside this thread.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_private: bool,
    /// The earlier runs of its task and thread, whose own files it may read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<RunId>,
}

impl Audience {
    pub fn may_see(&self, owner: &Owner) -> bool {
        match (&owner.sender, &owner.thread) {
            (None, None) => true,
            (None, Some(_)) => owner.thread == self.owner.thread,
            (Some(_), _) => {
                owner.sender == self.owner.sender && !(self.is_shared && self.is_private(owner))
            }
        }
    }

    /// A run that works for nobody in particular reviews all runs, and any other only its owner's.
    pub fn may_review(&self, run: &Owner) -> bool {
        let nobody = Owner::default();
        self.owner == nobody || (*run != nobody && self.may_see(run))
    }

    /// Whether it is a sender's, and was not said in this thread.
    pub fn is_private(&self, owner: &Owner) -> bool {
        owner.sender.is_some() && (owner.thread.is_none() || owner.thread != self.owner.thread)
    }
}
