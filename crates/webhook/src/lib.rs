//! The admission webhooks, and the certificate that they are served with.
//!
//! Each hook is a function from a request to a verdict. The server around them swaps its certificate
//! without dropping a connection, whether that comes from files or is issued here.

mod certificate;
mod hooks;
mod review;
mod server;

pub use certificate::{Certificate, CertificateSource, SelfIssued, TlsError};
pub use hooks::ingress::disabled_annotations;
pub use hooks::{AgentConfigs, Webhooks};
pub use server::serve;
