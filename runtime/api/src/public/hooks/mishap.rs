//! Why a hook did not take a request: in full for the operator, and in little for the caller.

use axum::http::StatusCode;
use wharfie_engine::{Error, JwtError};
use wharfie_model::secret::MissingSecret;

use crate::problem::Problem;

#[derive(Debug)]
pub struct Mishap {
    /// For the caller.
    pub problem: Problem,
    /// For the hook's journal. It holds no secret, signature or token.
    pub reason: String,
    /// Whether the reason is for the operator alone, and so not for a tenant's journal.
    pub tells_of_node: bool,
}

impl Mishap {
    fn new(problem: Problem, reason: String) -> Self {
        Self { problem, reason, tells_of_node: false }
    }

    pub fn unverified(reason: String) -> Self {
        let detail = "the request could not be verified; whoever runs this server can see why";
        Self::new(Problem::new(StatusCode::UNAUTHORIZED, detail), reason)
    }

    pub fn unavailable(reason: String) -> Self {
        let detail = "the hook cannot answer at the moment; try again later";
        Self::new(Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail), reason)
    }

    pub fn failed(reason: String) -> Self {
        let detail = "the hook failed; whoever runs this server can see why";
        Self::new(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail), reason)
    }
}

pub fn no_such_hook() -> Problem {
    Problem::not_found("there is no such hook; check the address with whoever runs this server")
}

impl From<Problem> for Mishap {
    fn from(problem: Problem) -> Self {
        Self { reason: problem.detail.clone(), problem, tells_of_node: false }
    }
}

/// Keeps the status, but not the engine's words: they suggest names and quote the database.
impl From<Error> for Mishap {
    fn from(error: Error) -> Self {
        let (reason, tells_of_node) = (error.to_string(), error.tells_of_node());
        let problem = match error {
            Error::Bad(bad) => bad.into(),
            Error::NotFound(_) => no_such_hook(),
            Error::OverQuota(_, wait) => {
                Problem::too_many("the hook's owner is past a quota; send the request again later", wait)
            }
            _ => {
                let detail = "the server could not confirm that the request is stored; send it again later";
                Problem::new(Problem::from(error).status, detail)
            }
        };
        Self { problem, reason, tells_of_node }
    }
}

impl From<JwtError> for Mishap {
    fn from(error: JwtError) -> Self {
        match error {
            JwtError::Refused(reason) => Self::unverified(reason),
            JwtError::Unavailable(reason) => Self::unavailable(reason),
        }
    }
}

/// The sender is not at fault, and some never retry a 401.
impl From<MissingSecret> for Mishap {
    fn from(missing: MissingSecret) -> Self {
        Self::unavailable(missing.to_string())
    }
}

#[cfg(test)]
mod tests {
    use wharfie_engine::StoreError;

    use super::*;

    #[test]
    fn a_stranger_learns_the_status_of_a_failure_but_not_its_cause() {
        let cause = || "db.internal".to_owned();
        for (error, status) in [
            (Error::NotFound(cause()), 404),
            (Error::Internal(cause()), 500),
            (StoreError::Unavailable(cause()).into(), 503),
            (StoreError::Full(cause()).into(), 507),
        ] {
            let Mishap { problem, reason, tells_of_node } = error.into();
            assert_eq!((problem.status.as_u16(), tells_of_node), (status, status != 404));
            assert!(!problem.detail.contains(&cause()) && reason.contains(&cause()), "{problem:?}");
        }
    }
}
