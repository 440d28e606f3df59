//! Actions of listeners and rules.

use std::collections::{BTreeMap, HashMap};

use albatross_model::{
    Action, Claim, Cognito, FixedResponse, Forward, Hidden, JwtValidation, Oidc, Redirect, Session,
    Stickiness, Token, WeightedTargetGroup,
};
use aws_sdk_elasticloadbalancingv2::types as sdk;
use itertools::Itertools;

use super::{literal, non_empty, text};

/// In the order in which they run.
pub(crate) fn read_actions(actions: Option<Vec<sdk::Action>>) -> Vec<Action> {
    let sorted = actions.into_iter().flatten().sorted_by_key(|action| action.order);
    let mut read: Vec<_> = sorted.map(read_action).collect();
    // Collecting reuses the SDK's list, which takes kilobytes for each rule that the inventory keeps.
    read.shrink_to_fit();
    read
}

fn read_action(action: sdk::Action) -> Action {
    use sdk::ActionTypeEnum as Kind;
    // A missing type is told by whichever settings are there.
    let is = |kind| action.r#type.as_ref().is_none_or(|given| *given == kind);
    let forward = read_forward(action.forward_config, action.target_group_arn);
    if let Some(config) = forward.filter(|_| is(Kind::Forward)) {
        Action::Forward { config }
    } else if let Some(it) = action.fixed_response_config.filter(|_| is(Kind::FixedResponse)) {
        let status_code = text(it.status_code);
        let config =
            FixedResponse { content_type: it.content_type, message_body: it.message_body, status_code };
        Action::FixedResponse { config }
    } else if let Some(it) = action.redirect_config.filter(|_| is(Kind::Redirect)) {
        let sdk::RedirectActionConfig { host, path, port, protocol, query, status_code, .. } = it;
        Action::Redirect {
            config: Redirect { host, path, port, protocol, query, status_code: text(status_code) },
        }
    } else if let Some(it) = action.authenticate_cognito_config.filter(|_| is(Kind::AuthenticateCognito)) {
        Action::AuthenticateCognito { config: Box::new(read_cognito(it)) }
    } else if let Some(it) = action.authenticate_oidc_config.filter(|_| is(Kind::AuthenticateOidc)) {
        Action::AuthenticateOidc { config: Box::new(read_oidc(it)) }
    } else if let Some(it) = action.jwt_validation_config.filter(|_| is(Kind::JwtValidation)) {
        Action::JwtValidation { config: read_jwt(it) }
    } else {
        Action::Unknown { kind: text(action.r#type) }
    }
}

/// AWS gives a forward as a list of groups, as one bare ARN, or as both.
fn read_forward(config: Option<sdk::ForwardActionConfig>, bare: Option<String>) -> Option<Forward> {
    let (groups, stickiness) = config.map(|it| (it.target_groups, it.target_group_stickiness_config)).unzip();
    let group = |arn: Option<String>, weight| {
        Some(WeightedTargetGroup { target_group: Token::Literal(arn?), weight })
    };
    let mut target_groups: Vec<_> = groups
        .flatten()
        .into_iter()
        .flatten()
        .filter_map(|it| group(it.target_group_arn, it.weight))
        .collect();
    if target_groups.is_empty() {
        target_groups.push(group(bare, None)?);
    }
    let stickiness = stickiness
        .flatten()
        .map(|it| Stickiness { enabled: it.enabled, duration_seconds: it.duration_seconds });
    Some(Forward { target_groups, stickiness })
}

/// Cognito's and OIDC's settings have the same fields in unrelated types.
macro_rules! read_session {
    ($config:ident) => {
        Session {
            authentication_request_extra_params: BTreeMap::from_iter(
                $config.authentication_request_extra_params.unwrap_or_default(),
            ),
            on_unauthenticated_request: $config.on_unauthenticated_request.map(|it| it.to_string()),
            scope: $config.scope,
            session_cookie_name: $config.session_cookie_name,
            session_timeout: $config.session_timeout,
        }
    };
}

macro_rules! write_session {
    ($builder:expr, $session:expr) => {{
        let extra = &$session.authentication_request_extra_params;
        $builder
            .set_authentication_request_extra_params(
                (!extra.is_empty()).then(|| HashMap::from_iter(extra.clone())),
            )
            .set_on_unauthenticated_request($session.on_unauthenticated_request.as_deref().map(Into::into))
            .set_scope($session.scope.clone())
            .set_session_cookie_name($session.session_cookie_name.clone())
            .set_session_timeout($session.session_timeout)
    }};
}

fn read_cognito(config: sdk::AuthenticateCognitoActionConfig) -> Cognito {
    Cognito {
        session: read_session!(config),
        user_pool_arn: text(config.user_pool_arn),
        user_pool_client_id: text(config.user_pool_client_id),
        user_pool_domain: text(config.user_pool_domain),
    }
}

fn read_oidc(config: sdk::AuthenticateOidcActionConfig) -> Oidc {
    Oidc {
        session: read_session!(config),
        issuer: text(config.issuer),
        authorization_endpoint: text(config.authorization_endpoint),
        token_endpoint: text(config.token_endpoint),
        user_info_endpoint: text(config.user_info_endpoint),
        client_id: config.client_id.map(Hidden::new).unwrap_or_default(),
        ..Oidc::default()
    }
}

fn read_jwt(config: sdk::JwtValidationActionConfig) -> JwtValidation {
    let claims = config.additional_claims.into_iter().flatten().map(|claim| Claim {
        format: text(claim.format),
        name: text(claim.name),
        values: claim.values.unwrap_or_default(),
    });
    JwtValidation {
        jwks_endpoint: text(config.jwks_endpoint),
        issuer: text(config.issuer),
        additional_claims: claims.collect(),
    }
}

/// Without `weighted`, for regions that lack weighted forwards, a lone group is sent as a bare ARN.
pub(crate) fn write_actions(actions: &[Action], weighted: bool) -> Option<Vec<sdk::Action>> {
    non_empty((1..).zip(actions).map(|(order, action)| write_action(action, weighted).order(order).build()))
}

fn write_action(action: &Action, weighted: bool) -> sdk::builders::ActionBuilder {
    use sdk::ActionTypeEnum as Kind;
    let of = |kind| sdk::Action::builder().r#type(kind);
    match action {
        Action::Forward { config } => match config.target_groups.as_slice() {
            [only] if !weighted => of(Kind::Forward).target_group_arn(literal(&only.target_group)),
            _ => of(Kind::Forward).forward_config(write_forward(config)),
        },
        Action::FixedResponse { config } => of(Kind::FixedResponse).fixed_response_config(
            sdk::FixedResponseActionConfig::builder()
                .set_content_type(config.content_type.clone())
                .set_message_body(config.message_body.clone())
                .status_code(&config.status_code)
                .build(),
        ),
        Action::Redirect { config } => of(Kind::Redirect).redirect_config(
            sdk::RedirectActionConfig::builder()
                .set_host(config.host.clone())
                .set_path(config.path.clone())
                .set_port(config.port.clone())
                .set_protocol(config.protocol.clone())
                .set_query(config.query.clone())
                .status_code(config.status_code.as_str().into())
                .build(),
        ),
        Action::AuthenticateCognito { config } => of(Kind::AuthenticateCognito).authenticate_cognito_config(
            write_session!(sdk::AuthenticateCognitoActionConfig::builder(), config.session)
                .user_pool_arn(&config.user_pool_arn)
                .user_pool_client_id(&config.user_pool_client_id)
                .user_pool_domain(&config.user_pool_domain)
                .build(),
        ),
        Action::AuthenticateOidc { config } => {
            of(Kind::AuthenticateOidc).authenticate_oidc_config(write_oidc(config))
        }
        Action::JwtValidation { config } => of(Kind::JwtValidation).jwt_validation_config(write_jwt(config)),
        Action::Unknown { kind } => of(kind.as_str().into()),
    }
}

fn write_forward(config: &Forward) -> sdk::ForwardActionConfig {
    let groups = config.target_groups.iter().map(|group| {
        sdk::TargetGroupTuple::builder()
            .target_group_arn(literal(&group.target_group))
            .set_weight(group.weight)
            .build()
    });
    let stickiness = config.stickiness.map(|it| {
        sdk::TargetGroupStickinessConfig::builder()
            .set_enabled(it.enabled)
            .set_duration_seconds(it.duration_seconds)
            .build()
    });
    sdk::ForwardActionConfig::builder()
        .set_target_groups(non_empty(groups))
        .set_target_group_stickiness_config(stickiness)
        .build()
}

fn write_oidc(config: &Oidc) -> sdk::AuthenticateOidcActionConfig {
    let secret = config.client_secret.reveal();
    write_session!(sdk::AuthenticateOidcActionConfig::builder(), config.session)
        .issuer(&config.issuer)
        .authorization_endpoint(&config.authorization_endpoint)
        .token_endpoint(&config.token_endpoint)
        .user_info_endpoint(&config.user_info_endpoint)
        .set_client_id(config.client_id.reveal().map(str::to_owned))
        .set_client_secret(secret.map(str::to_owned))
        .set_use_existing_client_secret(secret.is_none().then_some(true))
        .build()
}

fn write_jwt(config: &JwtValidation) -> sdk::JwtValidationActionConfig {
    let claims = config.additional_claims.iter().map(|claim| {
        sdk::JwtValidationActionAdditionalClaim::builder()
            .format(claim.format.as_str().into())
            .name(&claim.name)
            .set_values(Some(claim.values.clone()))
            .build()
    });
    sdk::JwtValidationActionConfig::builder()
        .jwks_endpoint(&config.jwks_endpoint)
        .issuer(&config.issuer)
        .set_additional_claims(non_empty(claims))
        .build()
}
