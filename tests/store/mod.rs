mod backup;
mod contract;
mod daemon;
mod folder;
mod growth;
mod kit;
mod nodes;
pub mod postgres;
mod twins;
