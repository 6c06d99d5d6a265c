//! Connections: accepting them, checking access, and ending them.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::FromRequest;
use axum::http::{Method, Request};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use crate::error::Failure;
use crate::request::Upload;
use crate::timer::IdleTimer;
use crate::{App, events, lists};

/// How long a connection may be idle, or take over the head of a request. It is longer than the
/// minute after which proxies drop their idle connections, so they never reuse one as it closes.
const IDLE_TIME_MAX: Duration = Duration::from_secs(75);
/// How long the requests under way have to finish at shutdown.
const GRACE: Duration = Duration::from_secs(10);
/// How long to go on reading a request that has been refused.
const LINGER: Duration = Duration::from_secs(5);
/// Lets one system call take in a large part of a large request.
const READ_BUFFER_BYTES_MAX: usize = 512 << 10;

pub async fn run(listener: TcpListener, router: Router, app: App) {
    let connections = TaskTracker::new();
    while let Some(accepted) = app.closing.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => drop(connections.spawn(connection(stream, router.clone(), app.clone()))),
            Err(error) => {
                // Most likely the process is out of file descriptors, until some connection ends.
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    timeout(GRACE, connections.wait()).await.ok();
}

async fn connection(mut stream: TcpStream, router: Router, app: App) {
    stream.set_nodelay(true).ok();
    let service = service_fn(|request| respond(request, &router, &app));
    let mut http = http1::Builder::new();
    http.timer(IdleTimer::new()).header_read_timeout(IDLE_TIME_MAX).max_buf_size(READ_BUFFER_BYTES_MAX);
    // Each connection has a token of its own, so that they do not all poll one lock.
    let closing = app.closing.child_token();
    {
        let mut serving = std::pin::pin!(http.serve_connection(TokioIo::new(&mut stream), service));
        if closing.run_until_cancelled(&mut serving).await.is_none() {
            serving.as_mut().graceful_shutdown();
            serving.await.ok();
        }
    }
    // Closing with unread input would reset the connection, and the client would lose the reply
    // that says why its upload was refused.
    stream.shutdown().await.ok();
    closing.run_until_cancelled(timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink()))).await;
}

/// The two busiest kinds of request skip the router, which would add a fifth to their cost.
async fn respond(request: Request<Incoming>, router: &Router, app: &App) -> Result<Response, Infallible> {
    if let Err(refusal) = app.options.keys.admit(&request) {
        return Ok(Failure(refusal).into_response());
    }
    if let Some(head) = app.shortcuts.find(&request, &app.node) {
        return Ok(lists::reply(&head, request.headers()));
    }
    if request.method() == Method::POST && request.uri().path() == "/v1/events" {
        let counting =
            async { events::count(app, Upload::from_request(request.map(Body::new), app).await?).await };
        // Its future is large, and would make that of every other request as large.
        return Ok(Box::pin(counting).await.into_response());
    }
    router.clone().oneshot(request).await
}
