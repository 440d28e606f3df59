//! A relay between the controller and the API server, which makes a list or a watch slow.

use axum::body::Body;
use axum::extract::Request;
use futures::StreamExt;
use tokio::sync::watch;

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Slow {
    ListOfPods,
    /// By the plural of its kind.
    WholeList(&'static str),
    WatchOfIngresses,
}

impl World {
    /// Has new replicas reach the API server through a relay, which gives them one Pod of the cluster's list and holds the
    /// rest back until it is sent `true`.
    pub async fn hold_the_list_of_pods(&self) -> watch::Sender<bool> {
        self.until("a second Pod, to hold back", async || self.list("pods").await.len() > 1).await;
        self.relay(Slow::ListOfPods, false).await
    }

    /// Has new replicas reach the API server through a relay, which holds back the list of a kind until it is sent `true`.
    pub async fn hold_the_list_of(&self, plural: &'static str) -> watch::Sender<bool> {
        self.relay(Slow::WholeList(plural), false).await
    }

    /// Has new replicas reach the API server through a relay, which holds back the changes to Ingresses from when it is
    /// sent `false` until it is sent `true`.
    pub async fn relay_the_watch_of_ingresses(&self) -> watch::Sender<bool> {
        self.relay(Slow::WatchOfIngresses, true).await
    }

    async fn relay(&self, slow: Slow, is_released: bool) -> watch::Sender<bool> {
        let (release, released) = watch::channel(is_released);
        let wait = move || {
            let mut released = released.clone();
            async move { _ = released.wait_for(|is_released| *is_released).await }
        };
        let server = format!("https://127.0.0.1:{}", self.control_plane.port());
        let root = reqwest::Certificate::from_pem(self.control_plane.certificate().as_bytes()).unwrap();
        let (http, origin) = (sandbox::http_client().tls_certs_only([root]).build().unwrap(), server.clone());
        let relay = axum::Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let mut url = format!("{origin}{}", head.uri);
            let is_slow_list = slow == Slow::ListOfPods && head.uri.path() == "/api/v1/pods";
            let is_slow_watch = slow == Slow::WatchOfIngresses
                && head.uri.path().ends_with("/ingresses")
                && url.contains("watch=");
            let is_held =
                matches!(slow, Slow::WholeList(plural) if head.uri.path().ends_with(&format!("/{plural}")));
            if is_held || (is_slow_list && url.contains("continue=")) {
                wait().await;
            } else if is_slow_list {
                url = url.replace("limit=250", "limit=1");
            }
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let reply = http.request(head.method, url).headers(head.headers).body(body).send().await.unwrap();
            let hold = move |chunk| {
                let released = wait();
                async move {
                    released.await;
                    chunk
                }
            };
            axum::http::Response::from(reply).map(Body::new).map(|body| match is_slow_watch {
                true => Body::from_stream(body.into_data_stream().then(hold)),
                false => body,
            })
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut launch = self.launch();
        let kubeconfig = std::fs::read_to_string(&launch.kubeconfig).unwrap();
        let kubeconfig = kubeconfig.replace(&server, &format!("http://{}", listener.local_addr().unwrap()));
        launch.kubeconfig = must(self.scratch.write("relayed.kubeconfig", kubeconfig));
        self.set_launch(launch);
        tokio::spawn(axum::serve(listener, relay).into_future());
        release
    }
}
