//! Mistakes in a config that would give a wrong result or a leak.
