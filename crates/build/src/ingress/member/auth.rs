//! The action that guards a backend: a sign-in with Cognito or OIDC, or a check of a token.

use std::collections::BTreeMap;

use albatross_model::facts::SecretData;
use albatross_model::{Action, Cognito, Hidden, JwtValidation, ObjectName, Oidc, Session};
use k8s_openapi::api::core::v1::Service;

use super::{Builder, Layers};
use crate::annotations::{Annotations, Grammar, Key};
use crate::ingress::contribution::SecretVersion;
use crate::ingress::keys;
use crate::ingress::syntax::AuthType;
use crate::{Fault, ObjectKind, Stop};

impl Builder<'_> {
    pub(super) fn guard(&self, layers: Layers, has_https: bool) -> Option<(Action, Option<SecretVersion>)> {
        let sign_in = layers.or_default(&keys::AUTH_TYPE).filter(|kind| *kind != AuthType::None);
        let token = self.own.get(&keys::JWT_VALIDATION);
        let token = token.filter(|token| self.own.take(&keys::JWT_VALIDATION, check_token(token)).is_some());
        let place = || match sign_in {
            Some(_) => layers.holder(&keys::AUTH_TYPE).place(&keys::AUTH_TYPE),
            None => self.own.place(&keys::JWT_VALIDATION),
        };
        match (sign_in, token) {
            (None, None) => None,
            _ if !has_https => {
                let cause = "requests are not authenticated: an ALB does that on HTTPS ports, and the Ingress has none";
                self.report.warn(place(), Fault::new(cause, "add one to the listen-ports annotation"));
                None
            }
            (Some(_), Some(_)) => {
                let cause = "a rule cannot both sign users in and have jwt-validation";
                self.report.refuse(place(), Fault::new(cause, "keep one of the two"));
                None
            }
            (None, Some(config)) => Some((Action::JwtValidation { config }, None)),
            (Some(AuthType::Cognito), None) => Some((cognito(layers)?, None)),
            (Some(_), None) => self.oidc(layers).map(|(action, secret)| (action, Some(secret))),
        }
    }

    /// A rule has one guard, so in a split only the Ingress's counts.
    pub(super) fn warn_of_lost_sign_in(&self, service: &Service) {
        let of_service = Annotations::new(ObjectKind::Service, &service.metadata, self.report);
        let wanted = of_service.text(&keys::AUTH_TYPE).filter(|kind| *kind != "none");
        if wanted.is_some() && wanted != self.own.text(&keys::AUTH_TYPE) {
            let cause = "it has no effect on a forward to several target groups";
            of_service.warn(&keys::AUTH_TYPE, Fault::new(cause, "set the auth annotations on the Ingress"));
        }
    }

    fn oidc(&self, layers: Layers) -> Option<(Action, SecretVersion)> {
        let provider = provider(layers, &keys::AUTH_OIDC)?;
        let config = Oidc {
            session: session(layers, provider.authentication_request_extra_params),
            issuer: provider.issuer,
            authorization_endpoint: provider.authorization_endpoint,
            token_endpoint: provider.token_endpoint,
            user_info_endpoint: provider.user_info_endpoint,
            ..Oidc::default()
        };
        let version = layers.take(&keys::AUTH_OIDC, self.secret_version(&provider.secret_name))?;
        Some((
            Action::AuthenticateOidc { config: Box::new(config) },
            SecretVersion { name: provider.secret_name, version },
        ))
    }

    /// The version of the Secret, if it can be used.
    fn secret_version(&self, name: &str) -> Result<String, Stop> {
        let name = ObjectName::new(&self.own.object.name.namespace, name);
        let missing = || Fault::new(format!("there is no Secret {name}"), "create it, or correct secretName");
        let secret = self.context.facts.secret(&name)?.ok_or_else(missing)?;
        if let Some((key, value)) = &self.context.settings.required_secrets_label
            && secret.labels.get(key) != Some(value)
        {
            let cause = format!("Secret {name} lacks the label that --required-secrets-label asks for");
            return Err(Fault::new(cause, format!("label it {key}={value}")).into());
        }
        if credentials(secret).is_none() {
            return Err(
                Fault::new(format!("Secret {name} lacks clientID or clientSecret"), "add both keys").into()
            );
        }
        Ok(secret.version.clone())
    }
}

/// The client's ID and secret, without the line ends that `echo` leaves.
pub(in crate::ingress) fn credentials(secret: &SecretData) -> Option<(Hidden, Hidden)> {
    let id = secret.data.get("clientID").or_else(|| secret.data.get("clientId"))?.reveal()?;
    let key = secret.data.get("clientSecret")?.reveal()?;
    Some((Hidden::new(id.trim_end()), Hidden::new(key.trim_end_matches(char::is_control))))
}

fn cognito(layers: Layers) -> Option<Action> {
    let provider = provider(layers, &keys::AUTH_COGNITO)?;
    let config = Cognito {
        session: session(layers, provider.authentication_request_extra_params),
        user_pool_arn: provider.user_pool_arn,
        user_pool_client_id: provider.user_pool_client_id,
        user_pool_domain: provider.user_pool_domain,
    };
    Some(Action::AuthenticateCognito { config: Box::new(config) })
}

fn provider<G: Grammar>(layers: Layers, key: &Key<G>) -> Option<G::Value> {
    if !layers.holder(key).has(key) {
        let fault = Fault::new(format!("it needs the annotation {}", key.as_str()), "add that");
        layers.holder(&keys::AUTH_TYPE).refuse(&keys::AUTH_TYPE, fault);
    }
    layers.get(key)
}

fn session(layers: Layers, extra_params: BTreeMap<String, String>) -> Session {
    Session {
        authentication_request_extra_params: extra_params,
        on_unauthenticated_request: layers
            .or_default(&keys::AUTH_ON_UNAUTHENTICATED)
            .map(|then| then.to_string()),
        scope: layers.or_default(&keys::AUTH_SCOPE),
        session_cookie_name: layers.or_default(&keys::AUTH_SESSION_COOKIE),
        session_timeout: layers.or_default(&keys::AUTH_SESSION_TIMEOUT),
    }
}

fn check_token(token: &JwtValidation) -> Result<(), Fault> {
    if token.jwks_endpoint.is_empty() || token.issuer.is_empty() {
        return Err(Fault::new("jwksEndpoint or issuer is empty", "give both"));
    }
    let mut claims = token.additional_claims.iter();
    if claims.any(|claim| claim.format.is_empty() || claim.name.is_empty() || claim.values.is_empty()) {
        return Err(Fault::new(
            "an item of additionalClaims is incomplete",
            "give it a format, a name and values",
        ));
    }
    Ok(())
}
