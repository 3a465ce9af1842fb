//! Mail through SMTP.
