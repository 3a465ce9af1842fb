//! POSTs messages as JSON.
