mod config;
mod deciding;
mod desk;
mod fake_slack;
mod fake_telegram;
mod slack;
mod telegram;
