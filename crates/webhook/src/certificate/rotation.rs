//! How one certificate follows another without a moment of distrust. No I/O.
//!
//! Each certificate has an authority of its own, whose key is thrown away once it has signed. The next
//! authority is trusted for a while before its certificate is served, and the last one for long after.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use time::OffsetDateTime;
use x509_parser::extensions::GeneralName;

/// Allows for an API server whose clock is behind ours.
const BACKDATE: Duration = Duration::from_secs(60 * 60);
const LONGEST_OVERLAP: Duration = Duration::from_secs(10 * 60);

/// The Secret's keys for a generation's authority, certificate and key.
const CURRENT: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];
const NEXT: [&str; 3] = ["next-ca.crt", "next-tls.crt", "next-tls.key"];
const PREVIOUS_AUTHORITY: &str = "previous-ca.crt";

type Data = BTreeMap<String, ByteString>;

/// All in PEM.
#[derive(Clone, PartialEq)]
pub struct Generation {
    authority: Vec<u8>,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    expires: OffsetDateTime,
}

/// What the replicas share.
#[derive(Clone, PartialEq)]
pub struct Keyring {
    previous_authority: Option<Vec<u8>>,
    pub current: Generation,
    next: Option<Generation>,
}

impl Keyring {
    /// Every authority that callers must trust now.
    pub fn bundle(&self) -> Vec<u8> {
        let next = self.next.iter().map(|next| &next.authority);
        self.previous_authority
            .iter()
            .chain([&self.current.authority])
            .chain(next)
            .flatten()
            .copied()
            .collect()
    }

    /// Every key of the Secret that is ours. `None` removes one.
    pub fn entries(&self) -> BTreeMap<&'static str, Option<ByteString>> {
        let parts = |generation: Option<&Generation>| match generation.cloned() {
            Some(Generation { authority, certificate, key, .. }) => [authority, certificate, key].map(Some),
            None => Default::default(),
        };
        let current = CURRENT.into_iter().zip(parts(Some(&self.current)));
        let next = NEXT.into_iter().zip(parts(self.next.as_ref()));
        let all = current.chain(next).chain([(PREVIOUS_AUTHORITY, self.previous_authority.clone())]);
        all.map(|(key, value)| (key, value.map(ByteString))).collect()
    }
}

pub struct Rotation {
    /// The name that callers dial.
    pub host: String,
    pub lifetime: Duration,
}

impl Rotation {
    /// How long the next authority is trusted before its certificate is served.
    pub fn overlap(&self) -> Duration {
        LONGEST_OVERLAP.min(self.lifetime / 6)
    }

    /// `None` unless the Secret holds a certificate that can be served now.
    pub fn read(&self, data: &Data, now: OffsetDateTime) -> Option<Keyring> {
        Some(Keyring {
            previous_authority: data.get(PREVIOUS_AUTHORITY).map(|bytes| bytes.0.clone()),
            current: self.read_generation(data, CURRENT, now)?,
            next: self.read_generation(data, NEXT, now),
        })
    }

    /// Takes the next step, if one is due. `trusted_for` is how long all callers have had `keyring`'s bundle.
    pub fn advance(
        &self,
        keyring: Option<Keyring>,
        trusted_for: Duration,
        now: OffsetDateTime,
    ) -> Result<Keyring, rcgen::Error> {
        Ok(match keyring {
            None => Keyring { previous_authority: None, current: self.issue(now)?, next: None },
            Some(Keyring { current, next: Some(next), .. }) if trusted_for >= self.overlap() => {
                Keyring { previous_authority: Some(current.authority), current: next, next: None }
            }
            Some(Keyring { current, next: None, .. }) if current.expires - now < self.lifetime / 3 => {
                Keyring { previous_authority: None, current, next: Some(self.issue(now)?) }
            }
            Some(unchanged) => unchanged,
        })
    }

    fn read_generation(&self, data: &Data, keys: [&str; 3], now: OffsetDateTime) -> Option<Generation> {
        let [authority, certificate, key] = keys.map(|key| data.get(key).map(|bytes| bytes.0.clone()));
        let (authority, certificate, key) = (authority?, certificate?, key?);
        CertificateDer::from_pem_slice(&authority).ok()?;
        let der = CertificateDer::from_pem_slice(&certificate).ok()?;
        super::certified_key(vec![der.clone()], &key).ok()?;
        let (_, leaf) = x509_parser::parse_x509_certificate(&der).ok()?;
        let names = &leaf.subject_alternative_name().ok()??.value.general_names;
        let expires = leaf.validity().not_after.to_datetime();
        let is_usable = names.contains(&GeneralName::DNSName(&self.host)) && now < expires;
        is_usable.then_some(Generation { authority, certificate, key, expires })
    }

    fn issue(&self, now: OffsetDateTime) -> Result<Generation, rcgen::Error> {
        let expires = now + self.lifetime;
        let params = |name: String, hosts: Vec<String>| {
            let mut params = CertificateParams::new(hosts)?;
            params.distinguished_name.push(DnType::CommonName, name);
            (params.not_before, params.not_after) = (now - BACKDATE, expires);
            Ok::<_, rcgen::Error>(params)
        };
        let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);

        let mut authority =
            params(format!("albatross webhook authority {}", now.unix_timestamp()), Vec::new())?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

        let mut leaf = params("albatross webhook".to_owned(), vec![self.host.clone()])?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Generation {
            certificate: leaf.signed_by(&key, &authority)?.pem().into_bytes(),
            authority: authority.pem().into_bytes(),
            key: key.serialize_pem().into_bytes(),
            expires,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 60 * 60);

    fn rotation(host: &str) -> Rotation {
        Rotation { host: host.to_owned(), lifetime: 30 * DAY }
    }

    fn stored(keyring: &Keyring) -> Data {
        keyring.entries().into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    fn trusts(keyring: &Keyring, generation: &Generation) -> bool {
        keyring.bundle().windows(generation.authority.len()).any(|window| window == generation.authority)
    }

    #[test]
    fn whoever_is_one_step_behind_still_trusts_and_is_trusted() {
        let (rotation, start) = (rotation("a.b.svc"), OffsetDateTime::now_utc());
        let mut keyring = rotation.advance(None, Duration::ZERO, start).unwrap();
        let mut replaced = 0;
        for now in (1..100).map(|day| start + day * DAY) {
            let before = rotation.read(&stored(&keyring), now).expect("it must never expire");
            keyring = rotation.advance(Some(before.clone()), DAY, now).unwrap();
            assert!(trusts(&before, &keyring.current) && trusts(&keyring, &before.current));
            replaced += u32::from(before.current != keyring.current);
        }
        assert_eq!(replaced, 4);
    }

    #[test]
    fn the_next_certificate_waits_until_it_has_been_trusted_for_the_overlap() {
        let (rotation, start) = (rotation("a.b.svc"), OffsetDateTime::now_utc());
        let first = rotation.advance(None, Duration::ZERO, start).unwrap();
        let due = start + 21 * DAY;
        let announced = rotation.advance(Some(first.clone()), DAY, due).unwrap();
        let after =
            |trusted_for| rotation.advance(Some(announced.clone()), trusted_for, due).unwrap().current;
        assert!(after(LONGEST_OVERLAP / 2) == first.current);
        assert!(after(LONGEST_OVERLAP) != first.current);
    }

    #[test]
    fn a_certificate_that_is_expired_misnamed_or_without_its_key_is_not_served() {
        let (ours, now) = (rotation("a.b.svc"), OffsetDateTime::now_utc());
        let mut data = stored(&ours.advance(None, Duration::ZERO, now).unwrap());
        assert!(ours.read(&data, now).is_some());
        assert!(ours.read(&data, now + 31 * DAY).is_none());
        assert!(rotation("c.b.svc").read(&data, now).is_none());
        data.insert("tls.key".to_owned(), ByteString(ours.issue(now).unwrap().key));
        assert!(ours.read(&data, now).is_none());
    }
}
