//! The routes that need a token, one file for each noun.

mod actions;
mod blobs;
mod bridges;
mod connections;
mod consents;
mod content;
mod deploy;
mod enqueue;
mod flows;
mod hooks;
mod jobs;
mod leases;
mod logs;
mod nodes;
mod overrides;
mod queues;
mod recordings;
mod schedules;
mod secrets;
mod state;
mod workers;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use crate::caller::Gate;

type Routes = OpenApiRouter<Arc<Gate>>;

pub fn routes() -> Routes {
    let nouns = [
        actions::routes(),
        blobs::routes(),
        bridges::routes(),
        connections::routes(),
        content::routes(),
        consents::routes(),
        deploy::routes(),
        enqueue::routes(),
        flows::routes(),
        hooks::routes(),
        jobs::routes(),
        leases::routes(),
        logs::routes(),
        nodes::routes(),
        overrides::routes(),
        queues::routes(),
        recordings::routes(),
        schedules::routes(),
        secrets::routes(),
        state::routes(),
        workers::routes(),
    ];
    nouns.into_iter().fold(Routes::default(), Routes::merge)
}
