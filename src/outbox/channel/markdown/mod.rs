//! Turns Markdown that anyone may have written into text that is safe to deliver.
