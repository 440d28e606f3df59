//! Admission webhooks and their certificate.
