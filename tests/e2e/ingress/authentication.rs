//! Cognito, OIDC and JWT validation.

use super::{annotated, secure};
use crate::harness::*;

#[tokio::test]
async fn cognito_and_jwt_validation_guard_their_own_rules() {
    let world = World::new().await;
    let pool = json!({"userPoolARN": "arn:aws:cognito-idp:us-west-2:111122223333:userpool/us-west-2_a",
        "userPoolClientID": "shop", "userPoolDomain": "login.example.com", "authenticationRequestExtraParams": {"lang": "de"}});
    let staff = App::new("staff").annotation("alb.ingress.kubernetes.io/auth-type", "cognito");
    world.apply(staff).await;
    world.apps(&["web"]).await;
    let member = secure(&world, "site").group("shop");
    let session =
        [("auth-scope", "openid email"), ("auth-session-cookie", "crumb"), ("auth-session-timeout", "600")];
    let site = annotated(member.clone().path("/staff", "staff").path("/open", "web"), &session);
    let site = site.annotation("auth-idp-cognito", &pool.to_string());
    let token = json!({"jwksEndpoint": "https://id.example.com/keys", "issuer": "https://id.example.com",
        "additionalClaims": [{"format": "string-array", "name": "aud", "values": ["shop"]}]});
    let mut api = member.path("/api", "web").annotation("jwt-validation", &token.to_string());
    api.0["metadata"]["name"] = json!("api");
    world.apply(&site).await;
    world.apply(api).await;
    let alb = world.hostname("ingress/site").await;

    world.serves(&alb, "https://www.example.com/open", "web").await;
    world.answers(&alb, "https://www.example.com/api", 401).await;
    let sign_in = world.answers(&alb, "https://www.example.com/staff", 302).await;
    for part in ["https://login.example.com/", "client_id=shop", "scope=openid+email", "lang=de"] {
        assert!(sign_in.header("location").contains(part), "{sign_in:?}");
    }
    let actions =
        world.load_balancer(&alb).listeners.remove(0).rules.into_iter().flat_map(|rule| rule.actions);
    let cognito = actions.filter_map(|action| action.authenticate_cognito_config).next().unwrap();
    assert_eq!((cognito.session_cookie_name.as_deref(), cognito.session_timeout), (Some("crumb"), Some(600)));

    world.apply(site.annotation("auth-on-unauthenticated-request", "deny")).await;
    world.answers(&alb, "https://www.example.com/staff", 401).await;
    world.second_pass_writes_nothing().await;
}

fn secret(name: &str, client_secret: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": "default"},
        "stringData": {"clientID": "shop\n", "clientSecret": client_secret}})
}

/// Lets the controller read one Secret, as users grant them.
fn grant(secret: &str) -> String {
    format!(
        r#"
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {{name: {secret}, namespace: default}}
        rules: [{{apiGroups: [""], resources: [secrets], resourceNames: [{secret}], verbs: [get, list, watch]}}]
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {{name: {secret}, namespace: default}}
        roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: {secret}}}
        subjects: [{{kind: ServiceAccount, name: albatross, namespace: kube-system}}]
        "#
    )
}

fn with_oidc(ingress: Ingress, secret: &str) -> Ingress {
    let provider = json!({"issuer": "https://id.example.com", "authorizationEndpoint": "https://id.example.com/authorize",
        "tokenEndpoint": "https://id.example.com/token", "userInfoEndpoint": "https://id.example.com/me", "secretName": secret});
    annotated(ingress, &[("auth-type", "oidc"), ("auth-idp-oidc", &provider.to_string())])
}

/// Waits until the listener's OIDC actions, the rules' and then the default one, have these secrets.
async fn client_secrets_become(world: &World, alb: &str, wanted: &[&str]) {
    let look = async || {
        let listener = world.load_balancer(alb).listeners.remove(0);
        let actions =
            listener.rules.into_iter().flat_map(|rule| rule.actions).chain(listener.default_actions);
        let found: Vec<_> =
            actions.filter_map(|action| action.authenticate_oidc_config?.client_secret).collect();
        if found == wanted { Ok(()) } else { Err(format!("{found:?}")) }
    };
    world.until(&format!("the client secrets {wanted:?}"), look).await;
}

#[tokio::test]
async fn a_rotated_oidc_secret_is_applied_and_a_forbidden_one_refuses_only_its_ingress() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    world.apply(json!([secret("login", "first-hush\n"), secret("partner", "partner-hush")])).await;
    world.apply(grant("login")).await;
    let site =
        with_oidc(secure(&world, "site").group("shop").path("/site", "web").default_backend("web"), "login");
    world.apply(&site).await;
    let alb = world.hostname("ingress/site").await;
    let sign_in = world.answers(&alb, "https://www.example.com/site", 302).await;
    assert!(sign_in.header("location").starts_with("https://id.example.com/authorize?client_id=shop&"));
    client_secrets_become(&world, &alb, &["first-hush"; 2]).await;
    world.second_pass_writes_nothing().await;

    world.apply(with_oidc(secure(&world, "tenant").group("shop").path("/tenant", "web"), "partner")).await;
    let refusal = world.warning("ingress/tenant", "partner").await;
    assert!(refusal.message.contains("auth-idp-oidc"), "{refusal:?}");
    world.apply(secret("login", "second-hush")).await;
    client_secrets_become(&world, &alb, &["second-hush"; 2]).await;

    world.settle().await;
    world.stop().await;
    world.apply(secret("login", "third-hush")).await;
    world.restart().await;
    client_secrets_become(&world, &alb, &["third-hush"; 2]).await;

    world.apply(grant("partner")).await;
    client_secrets_become(&world, &alb, &["third-hush", "partner-hush", "third-hush"]).await;
    world.second_pass_writes_nothing().await;
    let shown = json!([world.logs(), world.list("events").await, world.list("configmaps").await]);
    assert!(!shown.to_string().contains("-hush"));
}
