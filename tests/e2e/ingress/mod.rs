//! The effect in AWS, and on real requests, of each thing that an Ingress can ask for.

mod authentication;
mod frontend_nlb;
mod routing;
mod settings;
mod tls;

use aws_sim::CertificateSpec;

use crate::harness::*;

/// An Ingress with an HTTPS port alone, and a certificate for every host under `example.com`.
fn secure(world: &World, name: &str) -> Ingress {
    let certificate = world.aws.add_certificate(CertificateSpec::new(&["*.example.com"]));
    Ingress::new(name).annotation("certificate-arn", &certificate)
}

fn annotated(ingress: Ingress, pairs: &[(&str, &str)]) -> Ingress {
    pairs.iter().fold(ingress, |ingress, (key, value)| ingress.annotation(key, value))
}
