mod backup;
mod contract;
mod folder;
mod kit;
mod nodes;
pub mod postgres;
