//! The connection to AWS, through which every call goes.

mod call;
mod credentials;
mod discovery;
mod fence;
mod metrics;
mod outage;
mod trust;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use albatross_model::Settings;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::default_provider::use_dual_stack::use_dual_stack_provider;
use aws_config::default_provider::use_fips::use_fips_provider;
use aws_config::identity::IdentityCache;
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{AppName, BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use futures::FutureExt;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

pub use self::call::count_calls;
pub(crate) use self::call::{Call, pages};
use self::credentials::CredentialCache;
pub use self::discovery::ConnectError;
use self::discovery::Metadata;
use self::fence::FenceAtTheWire;
use self::metrics::Metrics;
use self::outage::Silences;
pub(crate) use self::outage::Stalls;
use crate::scheduler::Scheduler;
use crate::{Fence, KeySource, Options, Service};

/// A handle on one account and region. Clones share credentials, connections and rate limits.
#[derive(Clone)]
pub struct Aws {
    shared: Arc<Shared>,
    identity: Arc<Identity>,
    vpc_id: Arc<str>,
}

struct Shared {
    options: Options,
    settings: Arc<Settings>,
    region: String,
    fence: Fence,
    metrics: Metrics,
    config: SdkConfig,
    /// The controller's own, from which roles are assumed.
    own: Arc<Identity>,
    roles: Mutex<HashMap<RoleKey, Arc<Identity>>>,
    silences: Silences,
}

/// A role's ARN and external ID.
type RoleKey = (String, Option<String>);

/// Who calls. Clients are made on first use: most clusters never call WAF or Shield.
struct Identity {
    role: Option<String>,
    credentials: CredentialCache,
    scheduler: Scheduler,
    elb: OnceLock<aws_sdk_elasticloadbalancingv2::Client>,
    ec2: OnceLock<aws_sdk_ec2::Client>,
    acm: OnceLock<aws_sdk_acm::Client>,
    route53: OnceLock<aws_sdk_route53::Client>,
    wafv2: OnceLock<aws_sdk_wafv2::Client>,
    waf_regional: OnceLock<aws_sdk_wafregional::Client>,
    shield: OnceLock<aws_sdk_shield::Client>,
    globalaccelerator: OnceLock<aws_sdk_globalaccelerator::Client>,
}

impl Identity {
    fn new(role: Option<String>, credentials: CredentialCache, scheduler: Scheduler) -> Arc<Self> {
        Arc::new(Self {
            role,
            credentials,
            scheduler,
            elb: OnceLock::new(),
            ec2: OnceLock::new(),
            acm: OnceLock::new(),
            route53: OnceLock::new(),
            wafv2: OnceLock::new(),
            waf_regional: OnceLock::new(),
            shield: OnceLock::new(),
            globalaccelerator: OnceLock::new(),
        })
    }
}

macro_rules! clients {
    ($($name:ident: $sdk:ident, $service:ident $(in $region:literal)?;)+) => {$(
        /// For use inside [`Self::call`] only.
        pub(crate) fn $name(&self) -> &$sdk::Client {
            self.identity.$name.get_or_init(|| {
                let mut config = $sdk::config::Builder::from(&self.shared.config)
                    .credentials_provider(self.identity.credentials.clone())
                    $(.region(Region::new($region)))?
                    .interceptor(FenceAtTheWire);
                if let Some(url) = self.shared.options.endpoints.get(&Service::$service) {
                    config = config.endpoint_url(url);
                }
                $sdk::Client::from_conf(config.build())
            })
        }
    )+};
}

impl Aws {
    /// Finds the region and the VPC. If `options` name both, nothing is sent.
    pub async fn connect(
        options: Options,
        settings: Arc<Settings>,
        fence: Fence,
    ) -> Result<Self, ConnectError> {
        let is_url = |url: &str| url.starts_with("http://") || url.starts_with("https://");
        if let Some((service, url)) = options.endpoints.iter().find(|(_, url)| !is_url(url)) {
            return Err(ConnectError::Endpoint { service: *service, url: url.clone() });
        }
        let http = options.environment.ca_bundle.as_deref().map(trust::client_trusting).transpose()?;
        let metadata = Metadata::new(&options)?;
        let region = discovery::region(&options, &metadata).await?;
        let credentials = own_credentials(&options, &region, &metadata, http.clone());
        let config = loader(&region, &credentials, http).load().await;
        let own = Identity::new(None, credentials, Scheduler::new(&options));
        let (metrics, roles, silences) = (Metrics::new(), Mutex::default(), Silences::default());
        let shared =
            Shared { options, settings, region, fence, metrics, config, own: own.clone(), roles, silences };
        let aws = Self { shared: Arc::new(shared), identity: own, vpc_id: "".into() };
        let vpc_id = discovery::vpc_id(&aws, &metadata).await?.into();
        Ok(Self { vpc_id, ..aws })
    }

    pub fn region(&self) -> &str {
        &self.shared.region
    }

    pub fn vpc_id(&self) -> &str {
        &self.vpc_id
    }

    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Adds the `aws_api_*` metrics.
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.shared.metrics.register(registry);
    }

    /// A handle that calls as `role_arn`. It sends nothing itself, and its credentials are kept.
    pub fn assume_role(&self, role_arn: &str, external_id: Option<&str>) -> Self {
        let key = (role_arn.to_owned(), external_id.filter(|id| !id.is_empty()).map(str::to_owned));
        let mut roles = self.shared.roles.lock();
        // Rate limits belong to the account, whichever of its roles calls.
        let account = |arn: &str| arn.split(':').nth(4).map(str::to_owned);
        let scheduler = (roles.iter().find(|((other, _), _)| account(other) == account(role_arn)))
            .map(|(_, identity)| identity.scheduler.clone());
        let identity = roles.entry(key).or_insert_with_key(|key| {
            let scheduler = scheduler.unwrap_or_else(|| Scheduler::new(&self.shared.options));
            Identity::new(Some(role_arn.to_owned()), self.role_credentials(key.clone()), scheduler)
        });
        Self { identity: identity.clone(), ..self.clone() }
    }

    /// How long after a write AWS's reads may still not show it.
    pub(crate) fn read_lag(&self) -> Duration {
        self.shared.options.read_lag
    }

    clients! {
        elb: aws_sdk_elasticloadbalancingv2, Elb;
        ec2: aws_sdk_ec2, Ec2;
        acm: aws_sdk_acm, Acm;
        route53: aws_sdk_route53, Route53;
        wafv2: aws_sdk_wafv2, Wafv2;
        waf_regional: aws_sdk_wafregional, WafRegional;
        shield: aws_sdk_shield, Shield;
        globalaccelerator: aws_sdk_globalaccelerator, GlobalAccelerator in "us-west-2";
    }

    fn role_credentials(&self, role: RoleKey) -> CredentialCache {
        let is_allowed = |c: &char| c.is_ascii_alphanumeric() || "=,.@_-".contains(*c);
        let session = format!("AWS-LBC-{}", self.settings().cluster_name);
        let session: String = session.chars().filter(is_allowed).take(64).collect();
        let (region, own) = (self.shared.region.clone(), self.shared.own.credentials.clone());
        let endpoint = self.shared.options.endpoints.get(&Service::Sts).cloned();
        let http = self.shared.config.http_client();
        CredentialCache::new(move || {
            let mut loader = loader(&region, &own, http.clone());
            if let Some(url) = &endpoint {
                loader = loader.endpoint_url(url);
            }
            let (role_arn, external_id) = role.clone();
            let mut provider = AssumeRoleProvider::builder(role_arn).session_name(&session);
            async move {
                if let Some(id) = external_id {
                    check_external_id(&id)?;
                    provider = provider.external_id(id);
                }
                provider.configure(&loader.load().await).build().await.provide_credentials().await
            }
            .boxed()
        })
    }
}

/// STS's own refusal of a malformed ID would quote it.
fn check_external_id(id: &str) -> Result<(), CredentialsError> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_+=,.@:/-".contains(c);
    if (2..=1224).contains(&id.len()) && id.chars().all(is_allowed) {
        return Ok(());
    }
    let refusal = aws_smithy_types::error::ErrorMetadata::builder()
        .code("ValidationError")
        .message("the external ID must be 2 to 1224 letters, digits or characters of _+=,.@:/-");
    Err(CredentialsError::invalid_configuration(refusal.build()))
}

fn loader(
    region: &str,
    credentials: &CredentialCache,
    http: Option<SharedHttpClient>,
) -> aws_config::ConfigLoader {
    let mut loader = aws_config::defaults(BehaviorVersion::v2026_12_14())
        .region(Region::new(region.to_owned()))
        .credentials_provider(credentials.clone())
        .identity_cache(IdentityCache::no_cache())
        .retry_config(RetryConfig::disabled());
    if let Some(http) = http {
        loader = loader.http_client(http);
    }
    match AppName::new(concat!("albatross-", env!("CARGO_PKG_VERSION"))) {
        Ok(name) => loader.app_name(name),
        Err(_) => loader,
    }
}

fn own_credentials(
    options: &Options,
    region: &str,
    metadata: &Metadata,
    http: Option<SharedHttpClient>,
) -> CredentialCache {
    if let Some(KeySource(keys)) = options.keys.clone() {
        return CredentialCache::new(move || {
            let (id, secret) = keys();
            let credentials =
                Credentials::new(id, secret.reveal().unwrap_or_default(), None, None, "albatross");
            std::future::ready(Ok(credentials)).boxed()
        });
    }
    let (region, imds) = (Region::new(region.to_owned()), metadata.client.clone());
    CredentialCache::new(move || {
        // A new chain each time, because a chain reads the credentials file only once.
        let chain = DefaultCredentialsChain::builder().region(region.clone()).imds_client(imds.clone());
        let config = provider_config(http.clone());
        async move { chain.configure(config.await).build().await.provide_credentials().await }.boxed()
    })
}

/// A chain that is built by hand ignores `AWS_USE_FIPS_ENDPOINT` and `AWS_USE_DUALSTACK_ENDPOINT`, and so
/// would send the IRSA token to STS's ordinary endpoint.
async fn provider_config(http: Option<SharedHttpClient>) -> ProviderConfig {
    let config = http.into_iter().fold(ProviderConfig::without_region(), ProviderConfig::with_http_client);
    let (fips, dual_stack) = (use_fips_provider(&config).await, use_dual_stack_provider(&config).await);
    config.with_use_fips(fips).with_use_dual_stack(dual_stack)
}
