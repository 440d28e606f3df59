//! The certificate that the webhooks are served with, and where it comes from.

mod rotation;
mod self_issued;

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use albatross_runtime::error_chain;
use albatross_runtime::health::{self, Condition};
use albatross_runtime::metrics::{Gauges, gauges};
use kube::Client;
use parking_lot::RwLock;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};

pub use self::self_issued::SelfIssued;

const POLL_FILES_EVERY: Duration = Duration::from_secs(2);

static EXPIRY: LazyLock<Gauges<0>> = LazyLock::new(|| {
    gauges(
        "albatross_webhook_certificate_expiry_timestamp_seconds",
        "When the certificate being served expires",
        [],
    )
});

#[derive(Clone, Debug)]
pub enum CertificateSource {
    /// Someone else writes these. No Secret or webhook configuration is touched.
    Files {
        certificate: PathBuf,
        key: PathBuf,
    },
    SelfIssued(SelfIssued),
}

/// None of these holds any part of a key.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {0}")]
    Read(PathBuf, #[source] std::io::Error),
    #[error("the certificate is not in PEM")]
    Certificate(#[from] pem::Error),
    #[error("the key is not in PEM")]
    Key,
    #[error("the certificate cannot be used")]
    Unusable(#[from] rustls::Error),
    #[error("the file holds no certificate authority")]
    NoAuthority(#[from] rustls::server::VerifierBuilderError),
}

#[derive(Debug, Default)]
struct Current {
    key: RwLock<Option<Arc<CertifiedKey>>>,
    /// Why the last attempt to get one failed.
    trouble: RwLock<Option<String>>,
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.key.read().clone()
    }
}

/// The certificate in use. A new one applies to new connections only.
pub struct Certificate {
    current: Arc<Current>,
    config: Arc<ServerConfig>,
    _probe: health::Registration,
}

impl Certificate {
    /// Keeps the process unready until there is one. Callers must be certified by `client_authority`, if given.
    pub fn new(client_authority: Option<&Path>) -> Result<Self, TlsError> {
        let current = Arc::new(Current::default());
        let verifier =
            client_authority.map(verifier).transpose()?.unwrap_or_else(WebPkiClientVerifier::no_client_auth);
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(current.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        let watched = current.clone();
        let probe = health::register(move || match (&*watched.key.read(), &*watched.trouble.read()) {
            (Some(_), _) => Condition::Fine,
            (None, Some(trouble)) => Condition::Unready(format!("no webhook certificate: {trouble}")),
            (None, None) => Condition::Unready("no webhook certificate yet".to_owned()),
        });
        Ok(Self { current, config: Arc::new(config), _probe: probe })
    }

    /// Follows `source` for ever. After a failure the last good certificate stays in use.
    pub async fn follow(&self, source: CertificateSource, client: &Client) -> Infallible {
        match source {
            CertificateSource::SelfIssued(names) => names.maintain(client, self).await,
            CertificateSource::Files { certificate, key } => loop {
                self.report(self.load(&certificate, &key));
                tokio::time::sleep(POLL_FILES_EVERY).await;
            },
        }
    }

    pub(crate) fn server_config(&self) -> Arc<ServerConfig> {
        self.config.clone()
    }

    fn load(&self, certificate: &Path, key: &Path) -> Result<(), TlsError> {
        self.install(&read(certificate)?, &read(key)?)
    }

    fn install(&self, certificate: &[u8], key: &[u8]) -> Result<(), TlsError> {
        let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<Vec<_>, _>>()?;
        if self.current.key.read().as_ref().is_some_and(|serving| serving.cert == chain) {
            return Ok(());
        }
        let certified = certified_key(chain, key)?;
        if let Ok((_, leaf)) = x509_parser::parse_x509_certificate(certified.end_entity_cert()?) {
            EXPIRY.with([]).set(leaf.validity().not_after.timestamp());
            tracing::info!(logger = "webhooks", expires = %leaf.validity().not_after, "serving a new certificate");
        }
        *self.current.key.write() = Some(Arc::new(certified));
        Ok(())
    }

    /// Logs a failure once, however often it repeats.
    fn report(&self, attempt: Result<(), impl std::error::Error + 'static>) {
        let trouble = attempt.err().map(|error| error_chain(&error));
        let before = std::mem::replace(&mut *self.current.trouble.write(), trouble.clone());
        if let Some(error) = trouble.filter(|trouble| before.as_ref() != Some(trouble)) {
            tracing::warn!(logger = "webhooks", error, "cannot update the webhook certificate; retrying");
        }
    }
}

/// Fails unless the key is the certificate's.
fn certified_key(chain: Vec<CertificateDer<'static>>, key: &[u8]) -> Result<CertifiedKey, TlsError> {
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| TlsError::Key)?;
    Ok(CertifiedKey::from_der(chain, key, &provider())?)
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn verifier(authority: &Path) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&read(authority)?) {
        roots.add(certificate?)?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider()).build()?)
}

fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    std::fs::read(path).map_err(|error| TlsError::Read(path.to_owned(), error))
}
