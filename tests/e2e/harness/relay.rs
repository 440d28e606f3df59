//! A relay between the controller and the API server, which makes a list slow.

use axum::body::Body;
use axum::extract::Request;
use tokio::sync::watch;

use super::*;

impl World {
    /// Has new replicas reach the API server through a relay, which gives them one Pod of the cluster's list and holds the
    /// rest back until it is sent `true`.
    pub async fn hold_the_list_of_pods(&self) -> watch::Sender<bool> {
        self.until("a second Pod, to hold back", async || self.list("pods").await.len() > 1).await;
        let (release, released) = watch::channel(false);
        let server = format!("https://127.0.0.1:{}", self.control_plane.port());
        let root = reqwest::Certificate::from_pem(self.control_plane.certificate().as_bytes()).unwrap();
        let (http, origin) = (sandbox::http_client().tls_certs_only([root]).build().unwrap(), server.clone());
        let relay = axum::Router::new().fallback(async move |request: Request| {
            let (head, body) = request.into_parts();
            let mut url = format!("{origin}{}", head.uri);
            if head.uri.path() == "/api/v1/pods" && url.contains("continue=") {
                _ = released.clone().wait_for(|is_released| *is_released).await;
            } else if head.uri.path() == "/api/v1/pods" {
                url = url.replace("limit=250", "limit=1");
            }
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let reply = http.request(head.method, url).headers(head.headers).body(body).send().await.unwrap();
            axum::http::Response::from(reply).map(Body::new)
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
