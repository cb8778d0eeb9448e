//! The routes that need a token, one file for each noun.

mod deploy;
mod enqueue;
mod jobs;
mod logs;
mod nodes;
mod queues;
mod state;
mod workers;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use crate::caller::Gate;

type Routes = OpenApiRouter<Arc<Gate>>;

pub fn routes() -> Routes {
    let nouns = [
        deploy::routes(),
        enqueue::routes(),
        jobs::routes(),
        logs::routes(),
        nodes::routes(),
        queues::routes(),
        state::routes(),
        workers::routes(),
    ];
    nouns.into_iter().fold(Routes::default(), Routes::merge)
}
