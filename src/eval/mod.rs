//! Past runs as tests.
