//! The Ingress, Service and binding reconcilers.
