//! What someone may do in a repository, as a collaborator or through a team.

use std::collections::HashMap;

use nightdesk_core::permission::Permission;
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{ForgeError, Result};
use crate::github::wire::User;
use crate::rest::Scope;

#[derive(Deserialize)]
struct Collaborator {
    /// `owner`, `admin`, `write`, `read` or `none`.
    permission: String,
}

#[derive(Deserialize)]
struct Team {
    id: u64,
    name: String,
    /// Its permission for each part of a repository.
    units_map: Option<HashMap<String, String>>,
}

impl Team {
    fn writes_code(&self) -> bool {
        let code = self.units_map.as_ref().and_then(|it| it.get("repo.code"));
        code.is_some_and(|permission| permission == "write")
    }
}

pub async fn permits(scope: &Scope, login: &str, least: Permission) -> Result<bool> {
    let request = scope.at("collaborators").segment(login).path("permission");
    let role = match request.get::<Collaborator>().await {
        Ok(it) if it.permission == "owner" => Some(Permission::Admin),
        Ok(it) => it.permission.parse().ok(),
        Err(error) if error.is_missing("user does not exist") => return Ok(false),
        Err(error) if error.is(StatusCode::FORBIDDEN) => {
            return Err(ForgeError::Failed(format!(
                "{error}. For `min_permission`, make the bot an administrator of {}",
                scope.name
            )));
        }
        Err(error) => return Err(error),
    };
    if role >= Some(least) {
        return Ok(true);
    }
    Ok(least <= Permission::Write && writes_through_team(scope, login).await?)
}

/// Gitea says `read` for the members of a team whose rights are set part by part, as is usual.
async fn writes_through_team(scope: &Scope, login: &str) -> Result<bool> {
    // Every writer can be assigned, and so can some readers, but no stranger.
    let assignable: Vec<User> = scope.at("assignees").get().await?;
    if !assignable
        .iter()
        .any(|it| it.login.eq_ignore_ascii_case(login))
    {
        return Ok(false);
    }
    let teams: Vec<Team> = scope.at("teams").get().await?;
    let mut hidden = None;
    for team in teams.into_iter().filter(Team::writes_code) {
        let request = scope.at_root(&format!("teams/{}", team.id));
        // A team that the bot may not see answers as if nobody were in it.
        if !exists(request.get().await)? {
            hidden = Some(team.name);
        } else if exists(request.path("members").segment(login).get().await)? {
            return Ok(true);
        }
    }
    hidden.map_or(Ok(false), |team| {
        Err(ForgeError::Failed(format!(
            "the bot cannot see whether {login} is in the team {team}; add the bot to that team \
             or to Owners, and give its token the scope read:organization"
        )))
    })
}

fn exists(answer: Result<IgnoredAny>) -> Result<bool> {
    match answer {
        Ok(_) => Ok(true),
        Err(error) if error.is(StatusCode::NOT_FOUND) || error.is(StatusCode::FORBIDDEN) => {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}
