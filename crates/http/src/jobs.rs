//! The routes under `/v1/jobs`.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use hotlist_model::Duration;
use hotlist_node::jobs::JobStatus;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::error::Reply;
use crate::request::{Path, Query, Upload};
use crate::{App, Routes, Scope};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_jobs)).routes(routes!(get_job)).routes(routes!(run_job))
}

#[derive(Serialize, ToSchema)]
struct Jobs {
    jobs: Vec<JobStatus>,
}

/// Messages and rows are the application's data, and a key that only reads may be in a browser.
fn shown_to(app: &App, headers: &HeaderMap, mut job: JobStatus) -> JobStatus {
    if app.options.keys.scope(headers) != Ok(Scope::Admin) {
        job.set_aside.clear();
    }
    job
}

/// List the jobs
///
/// Every source and sink, with its schedule, next firings and past runs. `set_aside` is empty
/// unless the key has the scope `admin`.
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs",
    responses((status = 200, description = "The jobs, by name", body = Jobs)))]
async fn list_jobs(State(app): State<App>, headers: HeaderMap) -> Reply<Json<Jobs>> {
    let jobs = app.node.jobs.statuses().await?.into_iter().map(|job| shown_to(&app, &headers, job)).collect();
    Ok(Json(Jobs { jobs }))
}

/// Read one job
#[utoipa::path(get, path = "/v1/jobs/{name}", tag = "jobs", params(("name" = String, Path)),
    responses((status = 200, description = "The job", body = JobStatus)))]
async fn get_job(
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Reply<Json<JobStatus>> {
    Ok(Json(shown_to(&app, &headers, app.node.jobs.status(&name).await?)))
}

/// Run a job now
///
/// If a run is under way, this one follows it. Requests that are waiting come to one run.
#[utoipa::path(post, path = "/v1/jobs/{name}/run", tag = "jobs",
    params(
        ("name" = String, Path),
        ("wait" = Option<Duration>, Query, description = "Holds the reply for up to this long, until the run ends"),
        ("full" = Option<bool>, Query, description = "Has a sink write everything, and not only what changed"),
    ),
    responses(
        (status = 200, description = "The run has ended, well or not", body = JobStatus),
        (status = 202, description = "The request is on disk", body = JobStatus),
    ))]
async fn run_job(
    State(app): State<App>,
    Path(name): Path<String>,
    upload: Upload,
) -> Reply<(StatusCode, Json<JobStatus>)> {
    let mut query = Query::of(&upload.parts.uri);
    let (wait, full) = (query.one::<Duration>("wait")?, query.flag("full")?);
    query.finish()?;
    let ended = app.node.jobs.request_run(&name, full, upload.idempotency).await?;
    let ended = match wait {
        Some(wait) => app.closing.run_until_cancelled(tokio::time::timeout(wait.into(), ended)).await,
        None => None,
    };
    let status = if matches!(ended, Some(Ok(()))) { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Json(app.node.jobs.status(&name).await?)))
}
