//! Serves HTTP so that slow or idle clients cannot hold the daemon.
