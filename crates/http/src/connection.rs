//! One connection: checking access to each of its requests, and ending it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::FromRequest;
use axum::http::{HeaderValue, Method, Request, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::{Either, FutureExt, select};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use crate::error::Failure;
use crate::request::Upload;
use crate::{App, events, lists};

/// A connection on which no request has begun or ended for one to two times this is closed. It is
/// longer than the minute after which proxies drop their idle connections, so they never
/// reuse one as it closes.
const IDLE_TIME: Duration = Duration::from_secs(75);
/// A client that reads none of its reply for this long is cut off, so that the reply's memory comes free.
#[cfg(target_os = "linux")]
const UNREAD_REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long to go on reading a request that has been refused.
const LINGER: Duration = Duration::from_secs(5);
/// Lets one system call take in a large part of a large request.
const READ_BUFFER_BYTES_MAX: usize = 512 << 10;
/// A body of up to this size arrives with the head of its request.
const SHORT_BODY_BYTES_MAX: u64 = 4 << 10;

pub async fn serve(mut stream: TcpStream, router: Router, app: App) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    #[cfg(target_os = "linux")]
    rustix::net::sockopt::set_tcp_user_timeout(&stream, UNREAD_REPLY_TIMEOUT.as_millis() as u32)?;
    let steps = Arc::new(AtomicU64::new(0));
    let step = || steps.store(steps.load(Relaxed) + 1, Relaxed);
    let service = service_fn(|request: Request<Incoming>| {
        step();
        let is_long = request.size_hint().upper().is_none_or(|bytes| bytes > SHORT_BODY_BYTES_MAX);
        respond(request, &router, &app).map(move |mut response| {
            step();
            // hyper closes the connection if a body is left unread. A client that is not told so
            // would send its retry there.
            if is_long && !response.status().is_success() {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        })
    });
    // In a task of its own it is not polled with every request, as hyper's own timer would be.
    let ending = app.closing.child_token().run_until_cancelled_owned(fall_idle(steps.clone()));
    let ending = AbortOnDropHandle::new(tokio::spawn(ending));
    {
        let mut http = http1::Builder::new();
        let serving =
            http.max_buf_size(READ_BUFFER_BYTES_MAX).serve_connection(TokioIo::new(&mut stream), service);
        // hyper would wait for the rest of a first request's head, however long that takes.
        if let Either::Right((_, mut serving)) = select(std::pin::pin!(serving), ending).await
            && steps.load(Relaxed) > 0
        {
            serving.as_mut().graceful_shutdown();
            serving.await.ok();
        }
    }
    // Closing with unread input would reset the connection, and the client would lose the reply
    // that says why its upload was refused.
    stream.shutdown().await?;
    app.closing
        .run_until_cancelled(timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())))
        .await;
    Ok(())
}

async fn fall_idle(steps: Arc<AtomicU64>) {
    let mut seen = None;
    while seen.replace(steps.load(Relaxed)) != seen {
        sleep(IDLE_TIME).await;
    }
}

/// The two busiest kinds of request skip the router. It would add a fifth to the server's own share of
/// their cost, and takes 7% off the rate of the benchmark row `single`.
async fn respond(request: Request<Incoming>, router: &Router, app: &App) -> Response {
    if let Err(refusal) = app.options.keys.admit(&request) {
        return Failure(refusal).into_response();
    }
    if let Some(page) = app.shortcuts.find(&request, &app.node) {
        return lists::reply(&page, request.headers());
    }
    if request.method() == Method::POST && request.uri().path() == "/v1/events" {
        let counting =
            async { events::count(app, Upload::from_request(request.map(Body::new), app).await?).await };
        // Its future is large, and would make that of every other request as large.
        return Box::pin(counting).await.into_response();
    }
    router.clone().oneshot(request).await.into_response()
}
