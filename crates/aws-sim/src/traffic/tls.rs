//! TLS on listeners, with certificates from an authority that exists only in this process.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::{Acceptor, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use crate::account::{Account, Listener, LoadBalancer};

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// The key of every certificate that it issues.
    key: KeyPair,
    issued: Mutex<HashMap<Vec<String>, CertificateDer<'static>>>,
}

/// What a listener offers to clients.
pub(super) struct Offer {
    default: Vec<String>,
    others: Vec<Vec<String>>,
    alpn: &'static [&'static str],
    verifies_clients: bool,
}

impl Offer {
    pub fn of(account: &Account, balancer: &LoadBalancer, listener: &Listener) -> Option<Self> {
        let domains = |arn: &String| account.certificates.get(arn).map(|it| it.spec.domains.clone());
        let http2 = balancer.attributes.get("routing.http2.enabled").map(String::as_str);
        Some(Self {
            default: domains(listener.default_certificate.as_ref()?)?,
            others: listener.certificates.iter().filter_map(domains).collect(),
            alpn: match http2.or(listener.alpn_policy.as_deref()) {
                Some("true" | "HTTP2Preferred") => &["h2", "http/1.1"],
                Some("false" | "HTTP1Only") => &["http/1.1"],
                Some("HTTP2Optional") => &["http/1.1", "h2"],
                Some("HTTP2Only") => &["h2"],
                _ => &[],
            },
            verifies_clients: listener.verifies_clients(),
        })
    }

    /// The listed certificate for a name, exact before wildcard, or else the default one.
    fn choose(&self, name: &str) -> &Vec<String> {
        let wildcard = format!("*.{}", name.split_once('.').unwrap_or_default().1);
        let with = |name: &str| {
            self.others.iter().find(|it| it.iter().any(|domain| domain.eq_ignore_ascii_case(name)))
        };
        with(name).or_else(|| with(&wildcard)).unwrap_or(&self.default)
    }
}

fn named(common_name: &str, domains: &[String]) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(domains)?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}

impl Authority {
    pub fn new() -> Result<Self, rcgen::Error> {
        let mut params = named("aws-sim", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        Ok(Self { issuer, key: KeyPair::generate()?, issued: Mutex::default() })
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    pub fn client_identity(&self, common_name: &str) -> Result<String, rcgen::Error> {
        Ok(named(common_name, &[])?.signed_by(&self.key, &self.issuer)?.pem() + &self.key.serialize_pem())
    }

    fn certificate(&self, domains: &Vec<String>) -> Option<CertificateDer<'static>> {
        let mut issued = self.issued.lock();
        if !issued.contains_key(domains) {
            let certificate =
                named(domains.first()?, domains).ok()?.signed_by(&self.key, &self.issuer).ok()?;
            issued.insert(domains.clone(), certificate.der().clone());
        }
        issued.get(domains).cloned()
    }

    fn config(&self, offer: &Offer, name: &str) -> Option<ServerConfig> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = if offer.verifies_clients {
            let mut roots = RootCertStore::empty();
            roots.add(self.issuer.der().clone()).ok()?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().ok()?
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let chain = vec![self.certificate(offer.choose(name))?];
        let key = PrivatePkcs8KeyDer::from(self.key.serialize_der()).into();
        let builder =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().ok()?;
        let mut config = builder.with_client_cert_verifier(verifier).with_single_cert(chain, key).ok()?;
        config.alpn_protocols = offer.alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
        Some(config)
    }

    /// Shakes hands with a client. `None` if that fails.
    pub(super) async fn accept(&self, offer: &Offer, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await.ok()?;
        let config = self.config(offer, start.client_hello().server_name().unwrap_or_default())?;
        start.into_stream(Arc::new(config)).await.ok()
    }
}

/// The subject of the certificate that a client has shown.
pub(super) fn client_subject(stream: &TlsStream<TcpStream>) -> Option<String> {
    let certificate = stream.get_ref().1.peer_certificates()?.first()?;
    Some(x509_parser::parse_x509_certificate(certificate).ok()?.1.subject().to_string())
}
