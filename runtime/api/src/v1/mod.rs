//! The routes that need a token, one file for each noun.

mod actions;
mod audit;
mod backups;
mod blobs;
mod bridges;
mod connections;
mod consents;
mod content;
mod deploy;
mod enqueue;
mod errors;
mod flows;
mod hooks;
mod jobs;
mod keys;
mod leases;
mod logs;
mod namespaces;
mod nodes;
mod overrides;
mod queues;
mod recordings;
mod rollouts;
mod schedules;
mod secrets;
mod state;
mod status;
mod tokens;
mod usage;
mod workers;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use crate::caller::Gate;

type Routes = OpenApiRouter<Arc<Gate>>;

pub fn routes() -> Routes {
    let nouns = [
        actions::routes(),
        audit::routes(),
        backups::routes(),
        blobs::routes(),
        bridges::routes(),
        connections::routes(),
        consents::routes(),
        content::routes(),
        deploy::routes(),
        enqueue::routes(),
        errors::routes(),
        flows::routes(),
        hooks::routes(),
        jobs::routes(),
        keys::routes(),
        leases::routes(),
        logs::routes(),
        namespaces::routes(),
        nodes::routes(),
        overrides::routes(),
        queues::routes(),
        recordings::routes(),
        rollouts::routes(),
        schedules::routes(),
        secrets::routes(),
        state::routes(),
        status::routes(),
        tokens::routes(),
        usage::routes(),
        workers::routes(),
    ];
    nouns.into_iter().fold(Routes::default(), Routes::merge)
}
