//! The connection to the API server.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use kube::client::Body;
use kube::config::{InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::BoxError;

use crate::Fence;
use crate::metrics::{Counters, counters};

/// For the head of a response, so it does not cut a watch short.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(65);

static REQUESTS: LazyLock<Counters<3>> = LazyLock::new(|| {
    counters("rest_client_requests", "Requests to the API server", ["code", "host", "method"])
});

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use --kubeconfig {0}")]
    Kubeconfig(PathBuf, #[source] Box<KubeconfigError>),
    #[error("not running in a Pod, so --kubeconfig is needed")]
    InCluster(#[source] InClusterError),
    #[error("cannot set up the Kubernetes client")]
    Client(#[source] Box<kube::Error>),
}

/// A client for the cluster in `kubeconfig`, or else for the one that this Pod runs in. Its requests are
/// counted and time out.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Client, ConnectError> {
    let config = match kubeconfig {
        Some(path) => read(path).await.map_err(|error| ConnectError::Kubeconfig(path.to_owned(), error))?,
        None => Config::incluster().map_err(ConnectError::InCluster)?,
    };
    instrumented(config)
}

/// As [`connect`], but with no `kubeconfig` it first tries the one that kubectl would use. The controller
/// must not: started by mistake on a workstation, it would write to whatever cluster is current there.
pub async fn connect_as_user(kubeconfig: Option<&Path>) -> Result<Client, ConnectError> {
    if kubeconfig.is_none()
        && let Ok(config) = Config::from_kubeconfig(&KubeConfigOptions::default()).await
    {
        return instrumented(config);
    }
    connect(kubeconfig).await
}

fn instrumented(config: Config) -> Result<Client, ConnectError> {
    let namespace = config.default_namespace.clone();
    let host = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
    let plain = Client::try_from(config).map_err(|error| ConnectError::Client(Box::new(error)))?;
    let service = tower::service_fn(move |mut request: http::Request<Body>| {
        let (plain, host) = (plain.clone(), host.clone());
        async move {
            let agent = concat!("albatross/", env!("CARGO_PKG_VERSION"));
            request.headers_mut().insert(http::header::USER_AGENT, http::HeaderValue::from_static(agent));
            let method = request.method().clone();
            let response = tokio::time::timeout(RESPONSE_TIMEOUT, plain.send(request)).await;
            let response = response.map_err(BoxError::from).and_then(|sent| sent.map_err(BoxError::from));
            let status = response.as_ref().map(http::Response::status);
            REQUESTS
                .with([status.as_ref().map_or("<error>", |status| status.as_str()), &host, method.as_str()])
                .inc();
            response
        }
    });
    Ok(Client::new(service, namespace))
}

/// The same client, but its writes fail while `fence` is shut. A leader that wakes from a freeze could
/// otherwise delete a binding or a finalizer on stale grounds, and its successor would act on that.
pub fn fenced(client: Client, fence: Fence) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (client, fence) = (client.clone(), fence.clone());
        async move {
            if request.method() != http::Method::GET && !fence.may_write() {
                return Err(BoxError::from("not sent: this replica may no longer be the leader"));
            }
            Ok(client.send(request).await?)
        }
    });
    Client::new(service, namespace)
}

async fn read(path: &Path) -> Result<Config, Box<KubeconfigError>> {
    Ok(Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?)
}
