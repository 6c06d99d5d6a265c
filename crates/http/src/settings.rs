//! `GET /v1/settings`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use hotlist_formats::Mapping;
use hotlist_model::{Limits, Zone};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::{App, Routes};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_settings))
}

/// All that decides whether a row is accepted.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct InputSettings {
    pub kinds: Vec<String>,
    #[schema(value_type = Option<String>, required)]
    pub timezone: Option<Zone>,
    #[schema(value_type = Object)]
    pub mappings: BTreeMap<String, Arc<Mapping>>,
    #[schema(value_type = Object)]
    pub limits: Limits,
}

/// Read the kinds, time zone, mappings and limits
///
/// With them a client can check its rows before it sends any, as `hotlist import` does.
#[utoipa::path(get, path = "/v1/settings", tag = "operations",
    responses((status = 200, description = "The settings", body = InputSettings)))]
async fn get_settings(State(app): State<App>) -> Json<InputSettings> {
    let catalog = app.node.catalog();
    Json(InputSettings {
        kinds: catalog.kinds().iter().map(|kind| catalog.kinds().name(kind).to_owned()).collect(),
        timezone: catalog.timezone().cloned(),
        mappings: app.options.mappings.clone(),
        limits: app.node.limits().clone(),
    })
}
