//! What an agent can look up: memories, knowledge, skills and earlier runs.
