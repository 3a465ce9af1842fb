//! The promises under faults and load.
