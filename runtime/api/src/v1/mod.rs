//! The routes that need a token, one file for each noun.

mod actions;
mod deploy;
mod enqueue;
mod jobs;
mod leases;
mod logs;
mod nodes;
mod queues;
mod schedules;
mod state;
mod workers;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use crate::caller::Gate;

type Routes = OpenApiRouter<Arc<Gate>>;

pub fn routes() -> Routes {
    let nouns = [
        actions::routes(),
        deploy::routes(),
        enqueue::routes(),
        jobs::routes(),
        leases::routes(),
        logs::routes(),
        nodes::routes(),
        queues::routes(),
        schedules::routes(),
        state::routes(),
        workers::routes(),
    ];
    nouns.into_iter().fold(Routes::default(), Routes::merge)
}
