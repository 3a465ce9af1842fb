//! What approvers are shown, and which of their replies decide.
